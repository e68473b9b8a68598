#include "lodc/passes/backward/optimizer.h"

#include <cmath>

#include "lodc/framework/base/names.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/operators/nn/initializer.h"

namespace lodc {
namespace {

Var rate_for(const LearningRate& rate, const Var& parameter) {
  const double factor = parameter.desc().learning_rate;
  if (const auto* number = std::get_if<double>(&rate)) return scalar_like(parameter, *number * factor);
  Var result = std::get<Var>(rate);
  if (result.dtype() != parameter.dtype()) result = cast(result, parameter.dtype());
  return factor == 1 ? result : result * factor;
}

}  // namespace

std::vector<Gradient> Optimizer::minimize(const Arg& loss, const BackwardOptions& options) const {
  std::vector<Gradient> gradients = append_backward(loss, options);
  require(!std::ranges::all_of(gradients, [](const Gradient& each) { return !each.missing.empty(); }),
          "{}: no parameter gets a gradient, so there is nothing to train", loss.where);
  apply(gradients, loss.where);
  return gradients;
}

void Optimizer::apply(const std::vector<Gradient>& gradients, Location where) const {
  if (const auto* number = std::get_if<double>(&learning_rate_)) {
    require(std::isfinite(*number) && *number >= 0, "{}: the learning rate cannot be {}", where, *number);
  }
  for (const Gradient& each : gradients) {
    require(each.var.desc().kind == VarKind::parameter, "{}: {} is not a parameter", where, spell(each.var.name()));
  }
  for (const Gradient& each : gradients) {
    if (!each.missing.empty()) continue;
    const ProvenanceScope scope(each.var.program(), {where, Role::update, name()}, true);
    // The last version, so that the updates of two optimisers add up.
    update({Builder(each.var).var(each.var.desc().name), each.grad, rate_for(learning_rate_, each.var)});
  }
}

Var Optimizer::Step::state(const std::string& suffix, const Shape& shape, double first_value) const {
  Program& program = parameter.program();
  std::string name = parameter.desc().name + "." + suffix;
  if (program.find(name)) name = program.unique_name(name);
  return Builder(program).state(name, {parameter.dtype(), shape}, init::constant(first_value));
}

void Sgd::update(const Step& step) const {
  Builder(step.parameter)
      .append_op("sgd", {{"Param", step.parameter}, {"Grad", step.gradient}, {"LearningRate", step.learning_rate}}, {},
                 {{"ParamOut", step.parameter.desc().name}});
}

void Adam::update(const Step& step) const {
  Inputs inputs{{"Param", step.parameter}, {"Grad", step.gradient}, {"LearningRate", step.learning_rate}};
  OutputNames outputs{{"ParamOut", step.parameter.desc().name}};
  const auto carry = [&](const std::string& slot, const Var& state) {
    inputs.emplace_back(slot, state);
    outputs.emplace_back(slot + "Out", state.desc().name);
  };
  carry("Moment1", step.state("moment1", step.parameter.shape(), 0));
  carry("Moment2", step.state("moment2", step.parameter.shape(), 0));
  carry("Beta1Pow", step.state("beta1_pow", {}, options_.beta1));
  carry("Beta2Pow", step.state("beta2_pow", {}, options_.beta2));
  Builder(step.parameter)
      .append_op("adam", inputs, {{"beta1", options_.beta1}, {"beta2", options_.beta2}, {"epsilon", options_.epsilon}},
                 outputs);
}

}  // namespace lodc
