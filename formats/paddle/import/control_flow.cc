// Paddle's blocks read and write outer variables by name. Here those become arguments and results.

#include "lodc/formats/paddle/import/rules.h"
#include "lodc/framework/graph/mentions.h"
#include "lodc/operators/control/block_support.h"
#include "lodc/operators/control/while.h"
#include "lodc/operators/ops.h"
#include "lodc/operators/sequence/levels.h"

namespace lodc::paddle {
namespace {

/// The tensor that stands for a value in a loop. Empty if the value has none yet.
Var& tensor_in(Value& value) {
  if (auto* array = std::get_if<Array>(&value)) return array->only_latest ? array->latest : array->entries;
  require(std::holds_alternative<Var>(value), "a block can change only tensors and plain arrays");
  return std::get<Var>(value);
}

/// A value that a block may replace. Paddle lets it change in any way, so its type starts as it is and is loosened
/// until it holds what the block gives.
class Carried {
 public:
  Carried(std::string name, Value start) : name_(std::move(name)), start_(std::move(start)) {
    if (auto* array = std::get_if<Array>(&start_); array != nullptr && !array->only_latest) array->latest = {};
    if (has_start()) open_.resize(tensor_in(start_).rank());
  }

  bool has_start() { return static_cast<bool>(tensor_in(start_)); }
  bool is_fixed() const { return !std::ranges::contains(open_, true); }
  std::vector<Var> first() { return has_start() ? packed(start_) : std::vector<Var>(); }

  /// What the loop carries for it. A loop lets only rows vary, so where another size does, that is its elements as a
  /// vector, and an empty tensor with so many rows for each such size.
  std::vector<Var> packed(Value value) {
    Var x = tensor_in(value);
    const Type type = tensor_in(start_).type();
    if (x.rank() != type.rank() && x.type().numel() == 1 && type.numel() == 1) x = view(x, type.shape);
    if (type.lod.empty()) x = without_lod(x);
    if (!is_flat() || x.rank() != type.rank()) return {x};
    std::vector<Var> parts{view(x, {x.type().numel()})};
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (open_[axis]) parts.push_back(fill_constant(Builder(x), {x.dim(axis), 0}, boolean, 0));
    }
    return parts;
  }

  Value unpacked(Dealer<Var>& parts) {
    Value value = start_;
    if (!has_start()) return value;
    Shape shape = tensor_in(start_).shape();
    Var& x = tensor_in(value) = parts.take(1).front();
    if (!is_flat()) return value;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (open_[axis]) shape[axis] = parts.take(1).front().dim(0);
    }
    x = view(x, shape);
    return value;
  }

  /// Makes room for `next`, which the block gave, and returns whether there was none. `local` is unknown outside it.
  bool widen(Value next, const Mentions& local, bool lod_matters) {
    if (!tensor_in(next)) return false;
    const Type type = tensor_in(next).type();
    if (!has_start()) {
      *this = Carried(name_, stand_in(next, local));
      return true;
    }
    require(next.index() == start_.index(), "{} is a tensor at one time and an array at another", spell(name_));
    const Carried before = *this;
    bool changed = false;
    if (auto* array = std::get_if<Array>(&start_);
        array != nullptr && array->rows && array->rows != std::get<Array>(next).rows) {
      array->rows.reset();
      changed = true;
    }
    Var& start = tensor_in(start_);
    if (start.type().numel() == 1 && type.numel() == 1 && start.lod().empty()) return changed;
    // Paddle passes LoDs along that nothing reads.
    const bool sheds_lod =
        !lod_matters && type.lod.size() != start.lod().size() && (type.lod.empty() || start.lod().empty());
    require(type.rank() == start.rank() && type.dtype == start.dtype() &&
                (sheds_lod || type.lod.size() == start.lod().size()),
            "{} starts as {}, and cannot become {}", spell(name_), start.type(), type);
    if (sheds_lod && !start.lod().empty()) {
      start = without_lod(start);
      changed = true;
    }
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (type.shape[axis] != start.dim(axis) || (axis == 0 && !sheds_lod && type.lod != start.lod()))
        open_[axis] = true;
    }
    require(!is_flat() || start.lod().empty(), "{} has a LoD, so its rows cannot change from {} to {}", spell(name_),
            start.type(), type);
    return changed || open_ != before.open_;
  }

 private:
  bool is_flat() const { return !open_.empty() && std::count(open_.begin() + 1, open_.end(), true) > 0; }

  /// What a variable holds before the block has first written it, which is unset in Paddle: zeros, or no rows.
  static Value stand_in(Value value, const Mentions& local) {
    Var& x = tensor_in(value);
    const Builder builder(x);
    Type type = x.type();
    const auto is_local = [&](Dim symbol) { return local.symbols.contains(symbol); };
    for (Dim& size : type.shape) {
      if (std::ranges::any_of(size.symbols(), is_local)) size = 0;
    }
    const bool has_local_level =
        std::ranges::any_of(type.lod, [&](Level level) { return local.levels.contains(level); });
    x = has_local_level || std::holds_alternative<Array>(value)
            ? without_rows(builder, type)
            : view(fill_constant(builder, type.shape, type.dtype, 0), type.shape, type.lod);
    return value;
  }

  std::string name_;
  Value start_;
  /// The axes whose sizes vary.
  std::vector<bool> open_;
};

/// The extents and levels that a block's ops, and its `loose` arguments, bring in.
Mentions own_mentions(const Program& program, BlockId id, const std::vector<Type>& loose) {
  Mentions own;
  for (const Type& type : loose) {
    own.symbols.insert(type.dim(0));
    for (const Level level : type.lod) own.add(level);
  }
  for (const OpDesc& op : program.block(id).ops) {
    for (const NewLevel& made : op.new_levels) {
      own.levels.insert(made.level);
      if (made.level.items() != made.bound) own.symbols.insert(made.level.items());
    }
  }
  return own;
}

struct Repetition {
  /// Whether to make the first pass.
  Var condition;
  /// Replaces the values, and gives whether to go on; or nothing, if there is at most one pass.
  std::function<Var(std::vector<Value>&)> body;
  /// The body has an op that gives other results for an input with a LoD.
  bool lod_matters = false;
};

std::vector<Value> repeat(const Builder& builder, std::vector<Carried> carried, const Repetition& how) {
  const std::string prefix = block_prefix(builder.program(), "pass");
  const auto unpack_all = [&](const std::vector<Var>& vars) {
    Dealer<Var> parts(vars);
    std::vector<Value> values;
    values.reserve(carried.size());
    for (Carried& each : carried) values.push_back(each.unpacked(parts));
    return values;
  };
  for (;;) {
    std::vector<Var> initial;
    std::vector<Type> types;
    std::vector<Type> loose;
    for (Carried& each : carried) {
      for (const Var& part : each.first()) {
        if (!each.is_fixed()) loose.push_back(loosened(part.type(), fmt::format("{}.{}", prefix, types.size())));
        types.push_back(each.is_fixed() ? part.type() : loose.back());
        initial.push_back(part);
      }
    }
    std::vector<Value> next;
    bool once = false;
    const BuiltBlock block = builder.block(types, [&](const std::vector<Var>& arguments) {
      next = unpack_all(arguments);
      const Var again = how.body(next);
      once = !again;
      std::vector<Var> results{once ? fill_constant(builder, {}, boolean, 0) : again};
      for (size_t k = 0; k < carried.size(); ++k) {
        if (!carried[k].has_start()) continue;
        require(static_cast<bool>(tensor_in(next[k])), "a block cannot empty an array");
        std::ranges::copy(carried[k].packed(next[k]), std::back_inserter(results));
      }
      return results;
    });

    const Mentions local = own_mentions(builder.program(), block.id, loose);
    bool widened = false;
    for (size_t k = 0; k < carried.size(); ++k) widened |= carried[k].widen(next[k], local, how.lod_matters);
    if (widened) continue;
    if (initial.empty()) return unpack_all({});
    if (!once || !loose.empty()) {
      const Inputs inputs{{"Cond", how.condition}, {"Init", initial}, {"Whole", block.captures}};
      return unpack_all(builder.append_op("while", inputs, {{"body", block.id}}).all());
    }
    const auto taken = [&] {
      const std::vector<Var> results = builder.inline_block(block.id, joined({initial, block.captures}));
      return std::vector(results.begin() + 1, results.end());
    };
    return unpack_all(cond(how.condition, taken, [&] { return initial; }));
  }
}

size_t block_of(Call& call) {
  call.ignore({"sub_block"});
  const std::optional<size_t> block = sub_block_of(call.op());
  require(block.has_value(), "it has no sub_block");
  return *block;
}

size_t reads_in(const Usage& usage, const std::string& name) {
  const auto found = usage.reads.find(name);
  return found == usage.reads.end() ? 0 : found->second;
}

/// The counter, if each pass reads the array only there, and then writes it only at the counter's new value.
std::optional<std::string> cursor_of(Translator& translator, size_t block, const std::string& name) {
  const auto* array = translator.find(name) == nullptr ? nullptr : std::get_if<Array>(translator.find(name));
  if (array == nullptr || !array->latest || !translator.is_local(name)) return std::nullopt;
  const std::vector<Op>& ops = translator.source().blocks[block].ops;
  const auto writes = [&](const std::string& written) {
    return [&](const Op& op) { return translator.writes(op, written); };
  };
  const auto write = std::ranges::find_if(ops, writes(name));
  if (write == ops.end() || write->type != "write_to_array" || names_in(write->inputs, "I").size() != 1)
    return std::nullopt;
  const std::string& counter = names_in(write->inputs, "I").front();
  const auto reads_here = [&](const Op& op) {
    return op.type == "read_from_array" && names_in(op.inputs, "X") == Names{name} &&
           names_in(op.inputs, "I") == Names{counter};
  };
  const auto step = std::find_if(ops.begin(), write, writes(counter));
  const bool fits =
      step != write && std::none_of(write + 1, ops.end(), writes(counter)) &&
      std::none_of(write + 1, ops.end(), writes(name)) && translator.find(counter) != nullptr &&
      static_cast<size_t>(std::count_if(ops.begin(), step, reads_here)) == reads_in(translator.usage(0), name) &&
      same_index(translator.known(), translator.tensor(counter), array->latest_index);
  return fits ? std::optional(counter) : std::nullopt;
}

/// Runs a block while `condition` holds, or at most once if that has no name.
void run_in_place(Call& call, size_t block, const Var& condition, const std::string* condition_name) {
  Translator& translator = call.translator();
  const Usage& usage = translator.usage(block);
  Names names;
  std::vector<Carried> carried;
  std::map<std::string, std::string> cursors;
  for (const std::string& name : usage.written) {
    const bool read_elsewhere = reads_in(translator.usage(0), name) > reads_in(usage, name);
    const Variable* declared = translator.declared(name);
    if (!read_elsewhere && !usage.incoming.contains(name) && (declared == nullptr || !declared->persistable)) continue;
    const Value* start = translator.find(name);
    Value first = start == nullptr || std::holds_alternative<Dropped>(*start) ? Var() : *start;
    if (const auto cursor = condition_name != nullptr ? cursor_of(translator, block, name) : std::nullopt) {
      std::get<Array>(first).only_latest = true;
      cursors[name] = *cursor;
    }
    names.push_back(name);
    carried.emplace_back(name, first);
  }

  const auto body = [&](std::vector<Value>& values) {
    Values given;
    for (size_t k = 0; k < names.size(); ++k) {
      if (tensor_in(values[k])) given[names[k]] = values[k];
    }
    for (const auto& [name, counter] : cursors) {
      require(given.contains(counter), "its counter {} has no value", spell(counter));
      std::get<Array>(given[name]).latest_index = tensor_in(given[counter]);
    }
    Values bound = translator.run_block(block, given);
    for (size_t k = 0; k < names.size(); ++k) {
      const auto found = bound.find(names[k]);
      if (found != bound.end() && !std::holds_alternative<Dropped>(found->second)) values[k] = found->second;
    }
    if (condition_name == nullptr) return Var();
    require(usage.written.contains(*condition_name) && bound.contains(*condition_name),
            "its body never changes its condition");
    return tensor_in(bound[*condition_name]);
  };
  const bool lod_matters = std::ranges::any_of(translator.source().blocks[block].ops, [](const Op& op) {
    return op.type == "sequence_expand" || op.type == "fill_constant_batch_size_like" || sub_block_of(op);
  });
  std::vector<Value> last = repeat(call.builder(), carried, {condition, body, lod_matters});
  for (size_t k = 0; k < names.size(); ++k) {
    if (tensor_in(last[k])) translator.bind(names[k], last[k]);
  }
}

void while_rule(Call& call) {
  const size_t block = block_of(call);
  call.ignore({"X"});
  call.set_by_name("Out");
  const std::string& condition = call.name("Condition");
  if (!translate_as_scan(call, block)) run_in_place(call, block, call.translator().tensor(condition), &condition);
}

void conditional_rule(Call& call) {
  call.ignore({"Input", "Cond"});
  call.set_by_name("Out");
  Var condition;
  if (call.attr("is_scalar_condition", false)) {
    condition = without_lod(call.input("Cond"));
  } else {
    Dim least = 1;
    for (const Var& input : call.inputs("Input")) least = min(least, input.type().numel());
    condition = extent(call.builder(), least) > 0;
  }
  run_in_place(call, block_of(call), view(condition, {}), nullptr);
}

void select_rule(Call& call) {
  const Names& choices = names_in(call.op().inputs, "X");
  require(!choices.empty(), "it has nothing to choose from");
  call.ignore({"X"});
  const Var mask = view(call.input("Mask"), {});
  Value chosen = call.translator().value(choices.front());
  for (size_t k = 1; k < choices.size(); ++k) {
    const auto choose = [&](std::vector<Value>& values) {
      values[0] = call.translator().value(choices[k]);
      return Var();
    };
    chosen = repeat(call.builder(), {{choices[k], chosen}}, {equal(mask, static_cast<double>(k)), choose}).front();
  }
  call.set("Out", chosen);
}

/// StaticRNN steps along axis 0, and its body may do anything with the rest. So the batch is one row of one sequence.
void recurrent_rule(Call& call) {
  const size_t block = block_of(call);
  call.ignore({"parameters", "has_states", "is_train"});
  const Names previous = call.attr<Names>("ex_states");
  const Names states = call.attr<Names>("states");
  const Names& outputs = names_in(call.op().outputs, "outputs");
  std::vector<Var> inputs = call.inputs("inputs");
  std::vector<Var> initial = call.inputs("initial_states");
  require(!inputs.empty() && previous.size() == initial.size() && states.size() == initial.size(),
          "it needs an input, and two names for each state");
  const Level steps = even_level(call.builder(), 1, inputs.front().dim(0));
  for (Var& input : inputs) input = view(input, input.type().with_rows(steps.items()).shape, {steps});
  const auto as_row = [](const Var& x, Dim rows) { return view(x, joined<Dim>({{rows}, x.shape()})); };
  const auto from_row = [](const Var& x) { return view(x, {x.shape().begin() + 1, x.shape().end()}); };
  for (Var& state : initial) state = as_row(state, 1);
  if (initial.empty()) initial.push_back(zero_state(inputs.front(), {1}));

  const auto cell = [&](const ScanStep& step) {
    Values given;
    for (size_t k = 0; k < inputs.size(); ++k)
      given[names_in(call.op().inputs, "inputs")[k]] = from_row(step.inputs[k]);
    for (size_t k = 0; k < previous.size(); ++k) given[previous[k]] = from_row(step.states[k]);
    Values bound = call.translator().run_block(block, given);
    const auto result = [&](const std::string& name) {
      require(bound.contains(name) && std::holds_alternative<Var>(bound[name]), "its body does not give {}",
              spell(name));
      return std::get<Var>(bound[name]);
    };
    CellResult next{step.states};
    for (size_t k = 0; k < states.size(); ++k) next.states[k] = view(result(states[k]), step.states[k].shape());
    for (const std::string& name : outputs) next.outputs.push_back(as_row(result(name), step.states[0].dim(0)));
    return next;
  };
  std::vector<Var> results = scan(inputs, initial, cell, {.reverse = call.attr("reverse", false)}).outputs;
  results.resize(outputs.size());
  for (Var& result : results) result = without_lod(result);
  call.set_all("outputs", results);
}

}  // namespace

Rules control_flow_rules() {
  return {
      {"while", while_rule},
      {"conditional_block", conditional_rule},
      {"select_input", select_rule},
      {"recurrent", recurrent_rule},
  };
}

}  // namespace lodc::paddle
