#include "lodc/framework/graph/rewriter.h"

#include <numeric>

#include "lodc/framework/base/names.h"
#include "lodc/framework/ir/inference.h"

namespace lodc {
namespace {

/// An op that has been moved from has none left.
void forget_results(Program& program, const OpDesc& op) {
  for (const auto& slot : op.outputs) {
    for (const VarId output : slot) program.forget(output);
  }
}

}  // namespace

Rewriter::Rewriter(Program& program, const OpDesc& first)
    : OpVars(program, first), replacements_(program.var_count()), uses_(program.var_count()) {
  for (size_t k = 0; k < replacements_.size(); ++k) replacements_[k] = static_cast<VarId>(k);
  for (const OpDesc& op : program.ops()) {
    for (const auto& slot : op.inputs) {
      for (const VarId input : slot) ++uses_[index_of(input)];
    }
  }
  for (const Output& output : program.outputs) ++uses_[index_of(output.var)];
  for (const Update& update : program.updates) ++uses_[index_of(update.value)];
}

void Rewriter::index_new_ops() const {
  producers_.resize(program().var_count());
  uses_.resize(program().var_count());
  for (; indexed_ops_ < program().ops().size(); ++indexed_ops_) {
    const OpDesc& added = program().ops()[indexed_ops_];
    const bool is_new = index_of(added.outputs.front().front()) >= replacements_.size();
    for (const auto& slot : added.outputs) {
      for (const VarId output : slot) producers_[index_of(output)] = &added;
    }
    if (!is_new) continue;
    for (const VarId input : flatten(added.inputs)) ++uses_[index_of(input)];
  }
}

std::optional<OpVars> Rewriter::producer(const Var& var, std::string_view type) const {
  index_new_ops();
  const OpDesc* found = producers_[index_of(var.id())];
  if (found == nullptr || (!type.empty() && found->type() != type)) return std::nullopt;
  return OpVars(program(), *found);
}

int Rewriter::uses(const Var& var) const {
  index_new_ops();
  return uses_[index_of(var.id())];
}

VarId Rewriter::resolve(VarId var) const {
  return index_of(var) < replacements_.size() ? replacements_[index_of(var)] : var;
}

void Rewriter::replace(const std::vector<Var>& values) {
  const std::vector<VarId> results = flatten(op().outputs);
  require(values.size() == results.size(), "it has {} results, and cannot be replaced by {}", results.size(),
          values.size());
  for (size_t k = 0; k < values.size(); ++k) redirect(results[k], values[k]);
  erase();
}

void Rewriter::redirect(VarId old, const Var& value) {
  const VarDesc& was = program().var(old);
  require(was.type == value.type(), "{} is {}, and cannot be replaced by {}", spell(was.name), was.type, value.type());
  require(value.id() != old, "{} cannot replace itself", spell(was.name));
  const size_t index = index_of(value.id());
  replacements_.at(index_of(old)) = value.id();
  uses_.resize(program().var_count());
  uses_[index] += uses_[index_of(old)];
  // A value made for the purpose carries on the name, which keeps dumps easy to follow.
  inherited_.resize(program().var_count());
  if (index >= first_new_var_ && !inherited_[index] && value.desc().kind == VarKind::result) {
    inherited_[index] = true;
    program().inherit_name(value.id(), old);
  }
}

bool Rewriter::visit(OpDesc& op, int position, const RewriteRule& rule) {
  for (auto& slot : op.inputs) {
    for (VarId& input : slot) input = resolve(input);
  }
  look_at(op);
  position_ = position;
  erased_ = false;
  first_new_var_ = program().var_count();
  const ProvenanceScope scope(program(), derived_from(op), true);
  explain_failure(program(), op, [&] { rule(*this); });
  if (!erased_) {
    program().block().ops.push_back(std::move(op));
    return false;
  }
  program().assumptions.insert(program().assumptions.end(), op.checks.begin(), op.checks.end());
  return true;
}

bool rewrite(Program& program, const RewriteRule& rule, std::optional<std::span<const int>> order) {
  if (program.ops().empty()) return false;
  std::vector<int> all(program.ops().size());
  std::iota(all.begin(), all.end(), 0);
  if (!rule) {
    std::deque<OpDesc> old = std::exchange(program.block().ops, {});
    for (const int position : order.value_or(all)) program.block().ops.push_back(std::move(old[position]));
    for (const OpDesc& dropped : old) forget_results(program, dropped);
    return false;
  }
  Rewriter rewriter(program, program.ops().front());
  std::deque<OpDesc> old = std::exchange(program.block().ops, {});
  const size_t vars_before = program.var_count();

  bool changed = false;
  for (const int position : order.value_or(all)) changed |= rewriter.visit(old[position], position, rule);
  for (Output& output : program.outputs) output.var = rewriter.resolve(output.var);
  for (Update& update : program.updates) update.value = rewriter.resolve(update.value);
  for (const OpDesc& dropped : old) forget_results(program, dropped);
  return changed || program.var_count() != vars_before;
}

void keep_ops(Program& program, const std::vector<bool>& keep) {
  std::deque<OpDesc>& ops = program.block().ops;
  size_t kept = 0;
  for (size_t position = 0; position < ops.size(); ++position) {
    if (!keep.at(position)) {
      forget_results(program, ops[position]);
    } else if (kept++ != position) {
      ops[kept - 1] = std::move(ops[position]);
    }
  }
  ops.resize(kept);
}

}  // namespace lodc
