#include "lodc/passes/training/optimizer.h"

#include <cmath>
#include <unordered_set>

#include "lodc/framework/base/names.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/operators/nn/initializer.h"
#include "lodc/operators/nn/training.h"

namespace lodc {
namespace {

bool is_present(const Gradient& gradient) { return gradient.missing.empty(); }

std::vector<Var> present_values(const std::vector<Gradient>& gradients) {
  std::vector<Var> values;
  for (const Gradient& each : gradients) {
    if (is_present(each)) values.push_back(each.grad);
  }
  return values;
}

Var as_type(const Var& var, DType dtype) { return var.dtype() == dtype ? var : cast(var, dtype); }

void check_max_norm(double max_norm, Location where) {
  require(max_norm > 0 && std::isfinite(max_norm), "{}: gradients cannot be clipped to the norm {}", where, max_norm);
}

void check_options(const OptimizerOptions& options, Location where) {
  if (const auto* number = std::get_if<double>(&options.learning_rate)) {
    require(std::isfinite(*number) && *number >= 0, "{}: the learning rate cannot be {}", where, *number);
  } else {
    const Var& rate = std::get<Var>(options.learning_rate);
    require(rate && rate.type().numel() == 1, "{}: the learning rate must be one number", where);
  }
  require(std::isfinite(options.weight_decay) && options.weight_decay >= 0, "{}: the weight decay cannot be {}", where,
          options.weight_decay);
  if (options.clip_norm) check_max_norm(*options.clip_norm, where);
}

void clip_to(std::vector<Gradient>& gradients, const Var& norm, double max_norm) {
  // A norm that is NaN leaves the gradients as they are, so that a later check blames the right one.
  const Var factor = where(norm > max_norm, max_norm / norm, 1);
  for (Gradient& each : gradients) {
    if (is_present(each)) each.grad = each.grad * as_type(factor, each.grad.dtype());
  }
}

/// In the widest type that any of the gradients has.
Var rate_for(const LearningRate& rate, const std::vector<Var>& gradients) {
  const DType dtype = std::ranges::contains(gradients, f64, &Var::dtype) ? f64 : f32;
  if (const auto* number = std::get_if<double>(&rate)) return fill_constant(Builder(gradients[0]), {}, dtype, *number);
  return as_type(std::get<Var>(rate), dtype);
}

std::unordered_set<VarId> lookup_tables(const Program& program) {
  std::unordered_set<VarId> tables;
  for (const OpDesc& op : program.ops()) {
    if (op.type().starts_with("lookup_table") || op.type() == "take_rows") tables.insert(op.inputs[0][0]);
  }
  return tables;
}

}  // namespace

std::vector<Gradient> Optimizer::minimize(const Arg& loss, const BackwardOptions& options) const {
  check_options(options_, loss.where);
  std::vector<Gradient> gradients = append_backward(loss, options);
  require(std::ranges::any_of(gradients, is_present), "{}: no parameter gets a gradient, so there is nothing to train",
          loss.where);
  apply(gradients, loss.where);
  return gradients;
}

void Optimizer::apply(const std::vector<Gradient>& gradients, Location where) const {
  check_options(options_, where);
  std::vector<Gradient> present;
  std::vector<std::string> names;
  for (const Gradient& each : gradients) {
    require(each.var.desc().kind == VarKind::parameter, "{}: {} is not a parameter", where, spell(each.var.name()));
    if (!is_present(each)) continue;
    present.push_back(each);
    if (options_.require_finite) names.push_back(each.var.desc().name);
  }
  if (present.empty()) return;
  Program& program = present.front().var.program();
  const ProvenanceScope scope(program, {where, Role::update, name()}, true);

  const std::vector<Var> values = present_values(present);
  Var rate = rate_for(options_.learning_rate, values);
  if (options_.clip_norm) {
    clip_to(present, global_norm(values, names), *options_.clip_norm);  // one pass gives the norm and the check
  } else if (options_.require_finite) {
    rate = require_finite(values, names, rate);
  }
  const std::unordered_set<VarId> tables = lookup_tables(program);
  for (const Gradient& each : present) {
    const VarDesc& desc = each.var.desc();
    const Var own_rate = as_type(desc.learning_rate == 1 ? rate : rate * desc.learning_rate, each.var.dtype());
    // The last version, so that the updates of two optimisers add up.
    update(
        {Builder(program).var(desc.name), each.grad, own_rate, options_.weight_decay, tables.contains(each.var.id())});
  }
}

Var Optimizer::Step::state(const std::string& suffix, const Shape& shape, double first_value) const {
  Program& program = parameter.program();
  std::string name = parameter.desc().name + "." + suffix;
  if (program.find(name)) name = program.unique_name(name);
  return Builder(program).state(name, {parameter.dtype(), shape}, init::constant(first_value));
}

std::vector<Gradient> clip_by_global_norm(std::vector<Gradient> gradients, double max_norm, Location where) {
  check_max_norm(max_norm, where);
  const std::vector<Var> values = present_values(gradients);
  if (values.empty()) return gradients;
  const ProvenanceScope scope(values.front().program(), {where, Role::update, "clip_by_global_norm"}, true);
  clip_to(gradients, global_norm(values), max_norm);
  return gradients;
}

void freeze(const Arg& parameter) {
  require(parameter && parameter.desc().kind == VarKind::parameter, "{}: only a parameter can be frozen",
          parameter.where);
  parameter.program().var(parameter.id()).trainable = false;
}

}  // namespace lodc
