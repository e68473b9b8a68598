// DynamicRNN is a `while` over arrays of steps in rank order. Where a loop has just that form it becomes a `scan`,
// which moves no data and whose products are hoisted. Any other use of its ops runs as they say.

#include "lodc/formats/paddle/import/rules.h"
#include "lodc/operators/ops.h"

namespace lodc::paddle {
namespace {

/// Empty unless the slot has one variable.
std::string one_in(const SlotMap& slots, std::string_view slot) {
  return names_in(slots, slot).size() == 1 ? names_in(slots, slot).front() : "";
}

/// The last op of the block before `end` that writes `name`.
const Op* writer_of(Translator& translator, const std::string& name, const Op& end) {
  const std::vector<Op>& ops = translator.source().blocks[translator.block()].ops;
  const auto found = std::find_if(ops.rend() - (&end - ops.data()), ops.rend(),
                                  [&](const Op& op) { return translator.writes(op, name); });
  return found == ops.rend() ? nullptr : &*found;
}

class DynamicRnn {
 public:
  DynamicRnn(Call& loop, size_t block) : translator_(loop.translator()), loop_(loop.op()), block_(block) {}

  bool matches() {
    return find_counter() && std::ranges::all_of(body(), [&](const Op& op) { return classify(op); }) && is_closed();
  }

  void translate() {
    std::vector<Var> inputs;
    std::vector<Var> states;
    ScanOptions options{.level = 0};
    inputs.reserve(steps_.size());
    for (const Link& step : steps_) inputs.push_back(held<Steps>(step.outer)->source);
    states.reserve(memories_.size());
    for (const Link& memory : memories_)
      states.push_back(in_own_order(held<Array>(memory.outer)->latest, memory.outer));
    for (const Link& each : context_)
      options.context.push_back(in_own_order(translator_.tensor(each.outer), each.outer));
    if (states.empty()) states.push_back(zero_state(inputs.front(), {1}, 0));

    const auto cell = [&](const ScanStep& step) {
      Values given;
      for (size_t k = 0; k < steps_.size(); ++k) given[steps_[k].inner] = step.inputs[k];
      for (size_t k = 0; k < memories_.size(); ++k) given[memories_[k].inner] = step.states[k];
      for (size_t k = 0; k < context_.size(); ++k) given[context_[k].inner] = step.context[k];
      Values bound = translator_.run_block(block_, given, [&](const Op& op) { return !machinery_.contains(&op); });
      const auto result = [&](const std::string& name) {
        require(bound.contains(name) && std::holds_alternative<Var>(bound[name]), "its body does not give {}",
                spell(name));
        return std::get<Var>(bound[name]);
      };
      CellResult next{step.states};
      for (size_t k = 0; k < memories_.size(); ++k) next.states[k] = result(updates_.at(memories_[k].outer));
      for (const Link& output : outputs_) next.outputs.push_back(result(output.inner));
      return next;
    };
    const RankTable table = *table_;
    const ScanResult result = scan(inputs, states, cell, options);
    for (size_t k = 0; k < outputs_.size(); ++k) translator_.bind(outputs_[k].outer, Steps{result.outputs[k], table});
    translator_.bind(counter_, translator_.tensor(limit_));
  }

 private:
  /// An outer array or tensor, and the name of its part in a step.
  struct Link {
    std::string outer;
    std::string inner;
  };

  const std::vector<Op>& body() const { return translator_.source().blocks[block_].ops; }
  template <class T>
  const T* held(const std::string& name) const {
    return translator_.find(name) == nullptr ? nullptr : std::get_if<T>(translator_.find(name));
  }
  bool is_zero(const Var& index) const {
    const Shape* known = translator_.known().sizes(index);
    return known != nullptr && *known == Shape{0};
  }
  size_t reads(size_t block, const std::string& name) const {
    const auto& counts = translator_.usage(block).reads;
    return counts.contains(name) ? counts.at(name) : 0;
  }

  /// The loop must count from 0 while below `max_sequence_len`.
  bool find_counter() {
    const std::string condition = one_in(loop_.inputs, "Condition");
    const Op* first_test = writer_of(translator_, condition, loop_);
    if (first_test == nullptr || body().empty()) return false;
    for (const Op* test : {first_test, &body().back()}) {
      if (test->type != "less_than" || test->inputs != first_test->inputs || one_in(test->outputs, "Out") != condition)
        return false;
    }
    counter_ = one_in(first_test->inputs, "X");
    limit_ = one_in(first_test->inputs, "Y");
    const Op* measure = writer_of(translator_, limit_, loop_);
    if (measure == nullptr || measure->type != "max_sequence_len" || measure > first_test) return false;
    table_name_ = one_in(measure->inputs, "RankTable");
    table_ = held<RankTable>(table_name_);
    machinery_.insert(&body().back());
    return table_ != nullptr && table_->lod.size() == 1 && held<Var>(counter_) != nullptr &&
           is_zero(*held<Var>(counter_)) && writer_of(translator_, counter_, loop_) < first_test &&
           reads(0, condition) == 1;
  }

  /// False if the op uses the counter in a way that a scan cannot.
  bool classify(const Op& op) {
    const std::string x = one_in(op.inputs, "X");
    const std::string out = one_in(op.outputs, "Out");
    if (op.type == "increment" && x == counter_) {
      machinery_.insert(&op);
      const auto step = op.attrs.find("step");
      return out == counter_ && !std::exchange(counted_, true) && step != op.attrs.end() &&
             step->second.reals == Reals{1};
    }
    if (one_in(op.inputs, "I") != counter_) return true;
    machinery_.insert(&op);
    if (op.type == "write_to_array") {
      if (counted_) return updates_.emplace(out, x).second;
      outputs_.push_back({out, x});
      return translator_.find(out) == nullptr && !translator_.usage(block_).reads.contains(out);
    }
    if (counted_) return false;
    if (op.type == "shrink_rnn_memory") {
      const auto read = unshrunk_.find(x);
      read == unshrunk_.end() ? context_.push_back({x, out}) : memories_.push_back({read->second, out});
      return one_in(op.inputs, "RankTable") == table_name_ && (read != unshrunk_.end() || held<Var>(x) != nullptr);
    }
    if (op.type != "read_from_array") return false;
    if (const auto* steps = held<Steps>(x)) {
      steps_.push_back({x, out});
      return steps->table.lod == table_->lod;
    }
    const auto* memory = held<Array>(x);
    unshrunk_[out] = x;
    return memory != nullptr && memory->latest && memory->latest.lod().empty() && is_zero(memory->latest_index) &&
           reads(0, x) == 1 && reads(0, out) == 1;
  }

  /// True if nothing else enters or leaves a step.
  bool is_closed() const {
    NameSet written{counter_, one_in(loop_.inputs, "Condition")};
    for (const Link& output : outputs_) written.insert(output.outer);
    for (const Link& memory : memories_) written.insert(memory.outer);
    const auto is_updated = [&](const Link& memory) { return updates_.contains(memory.outer); };
    return counted_ && !steps_.empty() && !outputs_.empty() && written == translator_.usage(block_).written &&
           written.size() == 2 + outputs_.size() + memories_.size() && memories_.size() == unshrunk_.size() &&
           std::ranges::all_of(memories_, is_updated) && reads(block_, counter_) == machinery_.size();
  }

  /// A scan takes sequences in their own order. `x`, which is in the variable or array `name`, is in rank order.
  Var in_own_order(const Var& x, const std::string& name) {
    const Dim count = table_->lod.front().groups();
    if (const double* number = translator_.known().number(x); number != nullptr && x.lod().empty())
      return fill_constant(translator_.builder(), x.type().with_rows(count).shape, x.dtype(), *number);
    const Op* maker = writer_of(translator_, name, loop_);
    if (maker != nullptr && maker->type == "write_to_array")
      maker = writer_of(translator_, one_in(maker->inputs, "X"), *maker);
    if (maker != nullptr && maker->type == "reorder_lod_tensor_by_rank" &&
        one_in(maker->inputs, "RankTable") == table_name_) {
      const std::string source = one_in(maker->inputs, "X");
      if (writer_of(translator_, source, loop_) < maker) return translator_.tensor(source);
    }
    return x.lod().empty() ? take_rows(x, table_->ranks) : sequence_gather(x, table_->ranks, 0);
  }

  Translator& translator_;
  const Op& loop_;
  size_t block_;
  std::string counter_;
  std::string limit_;
  std::string table_name_;
  const RankTable* table_ = nullptr;
  bool counted_ = false;
  /// The ops that the scan stands for. Each reads the counter once.
  std::set<const Op*> machinery_;
  std::vector<Link> steps_;
  std::vector<Link> memories_;
  std::vector<Link> context_;
  std::vector<Link> outputs_;
  /// The array that each memory is read from, and what is written to each such array.
  std::map<std::string, std::string> unshrunk_;
  std::map<std::string, std::string> updates_;
};

}  // namespace

bool translate_as_scan(Call& loop, size_t block) {
  DynamicRnn rnn(loop, block);
  if (!rnn.matches()) return false;
  try {
    rnn.translate();
    return true;
  } catch (const Error&) {
    return false;  // a result that no scan can give; a real mistake is found again in the plain loop
  }
}

}  // namespace lodc::paddle
