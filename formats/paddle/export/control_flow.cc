// Paddle's blocks have no arguments: they read and overwrite the variables around them by name.

#include "lodc/formats/paddle/export/exporter.h"
#include "lodc/operators/control/scan_parts.h"

namespace lodc::paddle {
namespace {

using Tensors = std::vector<Written>;

constexpr auto step_scopes = static_cast<Kind>(11);
constexpr auto rank_table = static_cast<Kind>(12);

Written like(const Type& type) { return {"", type.dtype, type.shape, type.lod}; }

Tensors as_given(Exporter& out, const std::vector<Var>& vars) {
  Tensors tensors;
  for (const Var& var : vars) tensors.push_back(out.shaped(var, var.shape()));
  return tensors;
}

void overwrite(Exporter& out, const Written& target, const Written& value) {
  out.add_op("assign", {{"X", {value}}}, {}, {{"Out", {target}}});
}

/// All are copied first, since a value may be one of the targets, or take a size from one.
void overwrite(Exporter& out, const Tensors& targets, const std::vector<Var>& values) {
  Tensors copies;
  for (const Var& value : values) copies.push_back(out.unfused(out.exact(value)));
  for (size_t k = 0; k < targets.size(); ++k) overwrite(out, targets[k], copies[k]);
}

void add_while(Exporter& out, const Written& condition, Tensors written, const std::function<void()>& body) {
  written.push_back(condition);
  const auto [block, read] = out.add_block(written, body);
  out.add_op("while", {{"Condition", {condition}}, {"X", read}}, {{"sub_block", block}, {"is_test", true}},
             {{"Out", written}, {"StepScopes", {out.declare_other(step_scopes)}}});
}

/// The parts of Paddle's DynamicRNN, which walks the sequences of a level longest first.
class DynamicRnn {
 public:
  DynamicRnn(Exporter& out, const OpVars& scan)
      : out_(out), level_(scan.attr<LoD>("lod").back()), reverse_(scan.attr<bool>("reverse")) {
    table_ = out.declare_other(rank_table);
    out.add_op("lod_rank_table", {{"X", {out.carrier({level_})}}}, {{"level", 0}}, {{"Out", {table_}}});
    steps_ = out.add("max_sequence_len", {{"RankTable", {table_}}}, {}, {"", i64, {1}});
    step_ = out.filled({1}, i64, 0);
    more_ = out.declare({"", boolean, {1}});
    test();
  }

  Written array_of(const Var& items) {
    const Written rows = in_walking_order(out_.with_lod(out_.shaped(items, as_rows(items.shape())), {level_}));
    const Written array = new_array(items.type());
    out_.add_op("lod_tensor_to_array", {{"X", {rows}}, {"RankTable", {table_}}}, {}, {{"Out", {array}}});
    return array;
  }

  Written rows_of(const Written& array) {
    Written rows{"", array.dtype, array.shape, LoD{level_}};
    rows.shape[0] = level_.items();
    return in_walking_order(out_.add("array_to_lod_tensor", {{"X", {array}}, {"RankTable", {table_}}}, {}, rows));
  }

  /// The last row that was written for each sequence, or for an empty one, its row of `initial`.
  Written last_of(const Written& array, const Var& initial) {
    require(array.dtype == f32, "Paddle can give only last states of f32");
    const Written first = out_.with_lod(out_.shaped(initial, as_rows(initial.shape())), {});
    const Written last =
        out_.add("sequence_pool", {{"X", {rows_of(array)}}},
                 {{"pooltype", reverse_ ? "FIRST" : "LAST"}, {"pad_value", 0.0}, {"is_test", true}}, first);
    const Written lengths = out_.shaped(out_.lengths({level_}), {level_.groups()});
    const Written is_empty =
        out_.add("relu", {{"X", {out_.add("scale", {{"X", {lengths}}}, {{"scale", -1.0}, {"bias", 1.0}}, lengths)}}},
                 {}, lengths);
    const Written kept = out_.add("elementwise_mul", {{"X", {first}}, {"Y", {is_empty}}}, {{"axis", 0}}, first);
    return out_.add("elementwise_add", {{"X", {last}}, {"Y", {kept}}}, {{"axis", 0}}, first);
  }

  Written longest_first(const Var& per_sequence) {
    const Written rows = out_.with_lod(out_.shaped(per_sequence, as_rows(per_sequence.shape())), {});
    return out_.add("reorder_lod_tensor_by_rank", {{"X", {rows}}, {"RankTable", {table_}}}, {}, rows);
  }

  Written new_array(const Type& entry) {
    Shape shape = as_rows(entry.shape);
    shape[0] = -1;
    return out_.declare_other(Kind::tensor_array, {"", entry.dtype, shape});
  }

  Written read(const Written& array, Dim rows) {
    Written entry = array;
    entry.shape[0] = rows;
    return out_.add("read_from_array", {{"X", {array}}, {"I", {step_}}}, {}, entry);
  }

  void write(const Written& array, const Written& entry) {
    out_.add_op("write_to_array", {{"X", {entry}}, {"I", {step_}}}, {}, {{"Out", {array}}});
  }
  void write(const Written& array, const Var& entry) {
    write(array, out_.with_lod(out_.shaped(entry, as_rows(entry.shape())), {}));
  }

  /// The rows of the sequences that are still running.
  Written running(const Written& all, Dim rows) {
    Written some = all;
    some.shape[0] = rows;
    return out_.add("shrink_rnn_memory", {{"X", {all}}, {"I", {step_}}, {"RankTable", {table_}}}, {}, some);
  }

  void advance() { out_.add_op("increment", {{"X", {step_}}}, {{"step", 1.0}}, {{"Out", {step_}}}); }

  void loop(Tensors written, const std::function<void()>& body) {
    written.push_back(step_);
    add_while(out_, more_, written, [&] {
      body();
      test();
    });
  }

 private:
  void test() { out_.add_op("less_than", {{"X", {step_}}, {"Y", {steps_}}}, {}, {{"Out", {more_}}}); }

  Written in_walking_order(const Written& rows) {
    if (!reverse_) return rows;
    const Written reversed = out_.declare(rows);
    out_.add_op("sequence_reverse", {{"X", {rows}}}, {}, {{"Y", {reversed}}});
    return reversed;
  }

  Exporter& out_;
  Level level_;
  bool reverse_;
  Written table_;
  Written steps_;
  Written step_;
  Written more_;
};

}  // namespace

void write_cond(Exporter& out, const OpVars& op) {
  const Tensors inputs = as_given(out, op.inputs("X"));
  Tensors results;
  for (const Var& result : op.outputs("Out")) {
    results.push_back(out.unfused(out.with_lod(out.filled(result.shape(), result.dtype(), 0), result.lod())));
    out.bind(result, results.back());
  }
  const Written holds = out.shaped(op.input("Cond"), {1});
  const Written fails = out.add("logical_not", {{"X", {holds}}}, {}, holds);
  for (const auto& branch : {std::pair{"if_true", holds}, {"if_false", fails}}) {
    const auto [block, read] = out.add_block(
        results, [&] { overwrite(out, results, out.write_block(op.attr<BlockId>(branch.first), inputs)); });
    out.add_op("conditional_block", {{"Cond", {branch.second}}, {"Input", read}},
               {{"sub_block", block}, {"is_scalar_condition", true}},
               {{"Out", results}, {"Scope", {out.declare_other(step_scopes)}}});
  }
}

void write_while(Exporter& out, const OpVars& op) {
  const BlockId body = op.attr<BlockId>("body");
  Tensors targets{out.unfused(out.shaped(op.input("Cond"), {1}))};
  for (size_t k = 0; k < op.inputs("Init").size(); ++k) {
    const Written first = out.exact(op.input("Init", k));
    targets.push_back(out.declare(like(op.output("Out", k).type())));
    overwrite(out, targets.back(), first);
    out.bind(op.output("Out", k), targets.back());
  }
  const Tensors whole = as_given(out, op.inputs("Whole"));
  add_while(out, targets.front(), {targets.begin() + 1, targets.end()}, [&] {
    Tensors arguments;
    for (size_t k = 1; k < targets.size(); ++k) {
      const Type taken = op.program().var(op.program().block(body).arguments[k - 1]).type;
      arguments.push_back(out.add("assign", {{"X", {targets[k]}}}, {}, like(taken)));
    }
    overwrite(out, targets, out.write_block(body, joined({arguments, whole})));
  });
}

void write_scan(Exporter& out, const OpVars& op) {
  const ScanSpec spec = scan_spec(op);
  const Dim rows = step_rows(op.program(), op.view().block("body"));
  const auto is_plain = [&](const Type& type) { return has_plain_rows(type, rows); };
  require(std::ranges::all_of(joined({spec.arguments.steps, spec.arguments.context}), is_plain),
          "lodc writes for Paddle only cells that take rows, not sequences");
  require(!spec.rewind && op.outputs("ContextSum").empty() && op.outputs("Total").empty(),
          "Paddle's DynamicRNN cannot rewind, or sum over steps");

  DynamicRnn rnn(out, op);
  Tensors memories;
  Tensors inputs;
  Tensors contexts;
  for (const Var& state : spec.inputs.states)
    rnn.write(memories.emplace_back(rnn.new_array(state.type())), rnn.longest_first(state));
  for (const Var& items : spec.inputs.steps) inputs.push_back(rnn.array_of(items));
  for (const Var& context : spec.inputs.context) contexts.push_back(rnn.longest_first(context));
  const Tensors whole = as_given(out, spec.inputs.whole);
  const std::vector<Var> results = joined({op.outputs("Final"), op.outputs("Out")});
  // The steps of each result that is used, by its position.
  std::map<size_t, Written> histories;
  Tensors written = memories;
  for (size_t k = 0; k < results.size(); ++k) {
    if (out.is_used(results[k])) written.push_back(histories[k] = rnn.new_array(results[k].type()));
  }

  rnn.loop(written, [&] {
    Tensors arguments;
    for (const Written& memory : memories) arguments.push_back(rnn.running(rnn.read(memory, -1), rows));
    for (const Written& input : inputs) arguments.push_back(rnn.read(input, rows));
    for (const Written& context : contexts) arguments.push_back(rnn.running(context, rows));
    const std::vector<Var> values = out.write_block(op.attr<BlockId>("body"), joined({arguments, whole}));
    for (const auto& [k, history] : histories) rnn.write(history, values[k]);
    rnn.advance();
    for (size_t k = 0; k < memories.size(); ++k) rnn.write(memories[k], values[k]);
  });
  for (size_t k = 0; k < results.size(); ++k) {
    out.bind(results[k], !histories.contains(k) ? Written()
                         : k < memories.size()  ? rnn.last_of(histories[k], spec.inputs.states[k])
                                                : rnn.rows_of(histories[k]));
  }
}

}  // namespace lodc::paddle
