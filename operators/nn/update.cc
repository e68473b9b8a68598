#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

OpSchema update_schema(const char* type, const char* summary, const char* example) {
  return OpSchema(type, summary)
      .example(example)
      .input("Param", "", floats)
      .input("Grad", "", floats)
      .input("LearningRate", "One number.", floats)
      .output("ParamOut");
}

/// An input that must have the type of Param.
Var like_param(Expansion& e, const char* slot) {
  const Var param = e.input("Param");
  e.require_same_shape(param.shape(), e.input(slot).shape(), fmt::format("Param and {}", slot));
  return view(e.input(slot), param.shape(), param.lod());
}

Var one_number(const Expansion& e, const char* slot) {
  require(e.input(slot).type().numel() == 1, "{} must be one number", slot);
  return view(e.input(slot), {});
}

void expand_sgd(Expansion& e) {
  e.set_output("ParamOut", e.input("Param") + like_param(e, "Grad") * -one_number(e, "LearningRate"));
}

void expand_adam(Expansion& e) {
  const double beta1 = e.attr<double>("beta1");
  const double beta2 = e.attr<double>("beta2");
  require(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1, "beta1 and beta2 must be at least 0 and below 1");
  require(e.attr<double>("epsilon") >= 0, "epsilon must not be negative");
  const Var grad = like_param(e, "Grad");
  const Var mean = like_param(e, "Moment1") * beta1 + grad * (1 - beta1);
  const Var power = like_param(e, "Moment2") * beta2 + square(grad) * (1 - beta2);
  const Var correction = sqrt(1 - one_number(e, "Beta2Pow"));
  const Var step = one_number(e, "LearningRate") * correction / (one_number(e, "Beta1Pow") - 1);
  e.set_output("ParamOut", e.input("Param") + mean / (sqrt(power) + correction * e.attr<double>("epsilon")) * step);
  e.set_output("Moment1Out", mean);
  e.set_output("Moment2Out", power);
  e.set_output("Beta1PowOut", e.input("Beta1Pow") * beta1);
  e.set_output("Beta2PowOut", e.input("Beta2Pow") * beta2);
}

}  // namespace

std::vector<OpSchema> update_ops() {
  return {
      update_schema("sgd",
                    "Param - LearningRate * Grad. For a lookup's gradient, it touches only the rows that were used.",
                    "p = [1, 2]; g = [10, 0]; rate = [0.1]; sgd(p, g, rate) -> [0, 2]")
          .expand(expand_sgd),
      update_schema(
          "adam",
          "One step of Adam, with epsilon as in the paper and in Paddle 2.0. A row with no gradient still moves by "
          "its moments.",
          "p = [1]; g = [2]; rate = [0.1]; m = [0]; b1 = [0.9]; b2 = [0.999]; adam(p, g, rate, m, m, b1, b2) -> "
          "[0.9], [0.2], [0.004], [0.81], [0.998001]")
          .input("Moment1", "", floats)
          .input("Moment2", "", floats)
          .input("Beta1Pow", "beta1 to the power of the step's number, which starts at 1.", floats)
          .input("Beta2Pow", "The same for beta2.", floats)
          .output("Moment1Out")
          .output("Moment2Out")
          .output("Beta1PowOut")
          .output("Beta2PowOut")
          .attr("beta1", 0.9)
          .attr("beta2", 0.999)
          .attr("epsilon", 1e-8)
          .expand(expand_adam),
  };
}

}  // namespace lodc
