// The gradient of a scan works each step out again from the saved states, and hoisting turns that into ops over all
// items. Each of those that repeats an op of the forward body can be a result of the forward scan instead.

#include <unordered_map>
#include <unordered_set>

#include "lodc/operators/basic_ops.h"
#include "lodc/passes/optimize/passes.h"
#include "lodc/passes/optimize/scan_copy.h"

namespace lodc {
namespace {

bool is_relabelling(const Program& program, const OpDesc& op) {
  return op.type() == "view" && program.var(op.inputs[0][0]).type.shape == program.var(op.outputs[0][0]).type.shape;
}

/// Finds the ops of the root block that repeat those of scans.
class Repeats {
 public:
  explicit Repeats(const Program& program) : program_(program), sources_(program.var_count()) {
    for (size_t k = 0; k < sources_.size(); ++k) sources_[k] = static_cast<VarId>(k);
    for (const OpDesc& op : program.ops()) {
      if (is_relabelling(program, op)) {
        sources_[index_of(op.outputs[0][0])] = source(op.inputs[0][0]);
        continue;
      }
      by_type_[op.schema].push_back(&op);
      for (const VarId input : flatten(op.inputs)) readers_[source(input)].push_back(&op);
    }
    // An inner variable stands for its value in the first scan that has that body.
    std::unordered_set<BlockId> bodies;
    for (const OpDesc& op : program.ops()) {
      if (op.type() == "scan" && bodies.insert(op.attr<BlockId>("body")).second) match_body(op);
    }
    for (const OpDesc& op : program.ops()) {
      if (is_dropped(op)) continue;
      for (const VarId input : flatten(op.inputs)) need(input);
    }
    for (const Output& output : program.outputs) need(output.var);
    for (const Update& update : program.updates) need(update.value);
  }

  bool empty() const { return needed_.empty(); }
  /// True if a scan can give all that the op does.
  bool is_dropped(const OpDesc& op) const { return steps_.contains(source(op.outputs[0][0])); }
  bool is_needed(VarId outer) const { return needed_.contains(outer); }
  /// The variable of a scan's body that `outer` holds for every item.
  VarId inner(VarId outer) const { return steps_.at(source(outer)); }
  bool is_wanted(VarId inner) const { return wanted_.contains(inner); }

 private:
  /// What `var` is a view of, if only the LoD differs.
  VarId source(VarId var) const { return sources_[index_of(var)]; }

  void need(VarId outer) {
    if (!steps_.contains(source(outer))) return;
    needed_.insert(outer);
    wanted_.insert(inner(outer));
  }

  const OpDesc* twin_of(const OpDesc& op, const std::vector<VarId>& inputs) {
    for (const OpDesc* other : inputs.empty() ? by_type_[op.schema] : readers_[inputs.front()]) {
      if (other->schema != op.schema || other->attributes != op.attributes || is_dropped(*other)) continue;
      const bool same_slots = std::ranges::equal(other->inputs, op.inputs, {}, std::ranges::size, std::ranges::size);
      if (same_slots && std::ranges::equal(flatten(other->inputs), inputs, {}, [&](VarId var) { return source(var); }))
        return other;
    }
    return nullptr;
  }

  void match_body(const OpDesc& scan) {
    const Block& body = program_.block(scan.attr<BlockId>("body"));
    const Dim rows = step_rows(program_, body);
    const ScanParts<VarId> inputs{scan.inputs[0], scan.inputs[1], scan.inputs[2], scan.inputs[3]};
    const ScanParts<VarId> arguments = inputs.deal(body.arguments);
    const auto is_plain = [&](VarId var) { return has_plain_rows(program_.var(var).type, rows); };
    if (!std::ranges::all_of(joined({arguments.steps, arguments.context}), is_plain)) return;

    std::unordered_map<VarId, VarId> outside;
    for (size_t k = 0; k < inputs.steps.size(); ++k) outside[arguments.steps[k]] = source(inputs.steps[k]);
    for (size_t k = 0; k < inputs.whole.size(); ++k) outside[arguments.whole[k]] = source(inputs.whole[k]);
    std::unordered_set<VarId> follows_state;
    for (size_t k = 0; k < scan.outputs[1].size(); ++k) {
      const VarId given = body.results[inputs.states.size() + k];
      if (!std::ranges::contains(arguments.states, given)) continue;
      outside[given] = scan.outputs[1][k];
      follows_state.insert(given);
    }
    for (const OpDesc& op : body.ops) {
      std::vector<VarId> operands = flatten(op.inputs);
      if (!std::ranges::all_of(operands, [&](VarId var) { return outside.contains(var); })) continue;
      const bool is_kept = std::ranges::any_of(operands, [&](VarId var) { return follows_state.contains(var); });
      if (is_kept ? !is_row_wise(program_, op, rows)
                  : !is_row_wise(program_, op, rows) && !is_invariant(program_, op, rows))
        continue;
      for (VarId& operand : operands) operand = outside.at(operand);
      const OpDesc* twin = twin_of(op, operands);
      if (twin == nullptr) continue;
      const std::vector<VarId> repeated = flatten(twin->outputs);
      for (size_t k = 0; const VarId output : flatten(op.outputs)) {
        outside[output] = repeated[k++];
        if (!is_kept) continue;
        follows_state.insert(output);
        steps_[outside[output]] = output;
      }
    }
  }

  const Program& program_;
  std::vector<VarId> sources_;
  std::unordered_map<const OpSchema*, std::vector<const OpDesc*>> by_type_;
  std::unordered_map<VarId, std::vector<const OpDesc*>> readers_;
  /// From an outer variable to the inner one that it repeats.
  std::unordered_map<VarId, VarId> steps_;
  std::unordered_set<VarId> needed_;
  std::unordered_set<VarId> wanted_;
};

}  // namespace

void keep_scan_values(Program& program) {
  const auto rewinds = [](const OpDesc& op) { return op.type() == "scan" && op.attr<bool>("rewind"); };
  if (std::ranges::none_of(program.ops(), rewinds)) return;
  const Repeats repeats(program);
  if (repeats.empty()) return;
  std::unordered_map<VarId, Var> kept;
  rewrite(program, [&](Rewriter& r) {
    if (repeats.is_dropped(r.op())) {
      for (const Var& old : vars_of(program, flatten(r.op().outputs))) {
        if (repeats.is_needed(old.id()))
          r.redirect(old.id(), view(kept.at(repeats.inner(old.id())), old.shape(), old.lod()));
      }
      return r.erase();
    }
    if (!r.is("scan")) return;
    ScanCopy copy(r);
    for (const OpDesc& op : r.view().block("body").ops) {
      std::ranges::copy_if(flatten(op.outputs), std::back_inserter(copy.more_results),
                           [&](VarId var) { return repeats.is_wanted(var); });
    }
    if (copy.more_results.empty()) return;
    for (size_t k = 0; const Var& value : copy.replace()) kept.try_emplace(copy.more_results[k++], value);
  });
  remove_dead_code(program);
}

}  // namespace lodc
