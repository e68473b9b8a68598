// An update that leaves rows with no gradient alone says so with `where(gradient != 0, new, old)`. For a lookup's
// gradient, the sparse_gradients pass then computes only the rows that were used.

#include <numeric>

#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

OpSchema update_schema(const char* type, const char* summary, const char* example) {
  return OpSchema(type, summary)
      .example(example)
      .input("Param", "", floats)
      .input("Grad", "", floats)
      .input("LearningRate", "One number.", floats)
      .output("ParamOut")
      .attr("regularization_coeff", 0.0, "L2 weight decay: this times Param is first added to Grad.");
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

double not_negative(const Expansion& e, const char* name) {
  const double value = e.attr<double>(name);
  require(value >= 0 && std::isfinite(value), "{} must be finite and not negative, but is {}", name, value);
  return value;
}

double fraction(const Expansion& e, const char* name) {
  const double value = e.attr<double>(name);
  require(value >= 0 && value < 1, "{} must be at least 0 and below 1, but is {}", name, value);
  return value;
}

Var decayed_gradient(Expansion& e) {
  const double decay = not_negative(e, "regularization_coeff");
  return decay == 0 ? like_param(e, "Grad") : like_param(e, "Grad") + e.input("Param") * decay;
}

Var descend(const Expansion& e, const Var& direction) {
  return e.input("Param") + direction * -one_number(e, "LearningRate");
}

void expand_sgd(Expansion& e) { e.set_output("ParamOut", descend(e, decayed_gradient(e))); }

void expand_momentum(Expansion& e) {
  const double mu = fraction(e, "mu");
  const Var grad = decayed_gradient(e);
  const Var velocity = like_param(e, "Velocity") * mu + grad;
  e.set_output("ParamOut", descend(e, e.attr<bool>("use_nesterov") ? velocity * mu + grad : velocity));
  e.set_output("VelocityOut", velocity);
}

void expand_adagrad(Expansion& e) {
  const Var grad = decayed_gradient(e);
  const Var moves = not_equal(grad, 0);
  const Var before = like_param(e, "Moment");
  const Var total = before + square(grad);
  const Var moved = descend(e, grad / (sqrt(total) + not_negative(e, "epsilon")));
  e.set_output("ParamOut", where(moves, moved, e.input("Param")));
  e.set_output("MomentOut", where(moves, total, before));
}

void expand_rmsprop(Expansion& e) {
  const double decay = fraction(e, "decay");
  require(e.attr<bool>("centered") == e.has_input("MeanGrad"), "MeanGrad is needed if centered is set, and only then");
  const Var grad = decayed_gradient(e);
  const Var power = like_param(e, "MeanSquare") * decay + square(grad) * (1 - decay);
  Var variance = power;
  if (e.has_input("MeanGrad")) {
    const Var mean = like_param(e, "MeanGrad") * decay + grad * (1 - decay);
    variance = relu(power - square(mean));  // rounding can take the difference below 0
    e.set_output("MeanGradOut", mean);
  }
  const Var step = grad / sqrt(variance + not_negative(e, "epsilon")) * one_number(e, "LearningRate");
  const Var velocity = like_param(e, "Moment") * fraction(e, "momentum") + step;
  e.set_output("ParamOut", e.input("Param") - velocity);
  e.set_output("MeanSquareOut", power);
  e.set_output("MomentOut", velocity);
}

/// For each row, whether it holds anything but zeros, in a shape that broadcasts over the row.
Var nonzero_rows(const Var& x) {
  if (x.rank() < 2) return not_equal(x, 0);
  Ints axes(x.rank() - 1);
  std::iota(axes.begin(), axes.end(), 1);
  return not_equal(reduce_max(abs(x), axes, true), 0);
}

/// Adam's step, taken from `start` in place of Param.
void expand_adam_from(Expansion& e, const Var& start) {
  const double beta1 = fraction(e, "beta1");
  const double beta2 = fraction(e, "beta2");
  const Var moves = e.attr<bool>("lazy_mode") ? nonzero_rows(like_param(e, "Grad")) : Var();
  const auto set = [&](const std::string& slot, const Var& next) {
    e.set_output(slot + "Out", moves ? where(moves, next, like_param(e, slot.c_str())) : next);
  };
  const Var grad = decayed_gradient(e);
  const Var mean = like_param(e, "Moment1") * beta1 + grad * (1 - beta1);
  const Var power = like_param(e, "Moment2") * beta2 + square(grad) * (1 - beta2);
  const Var correction = sqrt(1 - one_number(e, "Beta2Pow"));
  const Var step = one_number(e, "LearningRate") * correction / (one_number(e, "Beta1Pow") - 1);
  set("Param", start + mean / (sqrt(power) + correction * not_negative(e, "epsilon")) * step);
  set("Moment1", mean);
  set("Moment2", power);
  e.set_output("Beta1PowOut", e.input("Beta1Pow") * beta1);
  e.set_output("Beta2PowOut", e.input("Beta2Pow") * beta2);
}

OpSchema adam_schema(const char* type, const char* summary, const char* example) {
  return update_schema(type, summary, example)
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
      .attr("lazy_mode", false,
            "A row whose Grad is all zeros keeps its value and moments, and does not decay. For a lookup's gradient, "
            "only the rows that were used are then touched.");
}

}  // namespace

std::vector<OpSchema> update_ops() {
  return {
      update_schema("sgd",
                    "Param - LearningRate * Grad. For a lookup's gradient, it touches only the rows that were used.",
                    "p = [1, 2]; g = [10, 0]; rate = [0.1]; sgd(p, g, rate) -> [0, 2]")
          .expand(expand_sgd),
      update_schema("momentum", "Velocity becomes mu * Velocity + Grad, and Param moves by -LearningRate times that.",
                    "p = [1]; g = [2]; rate = [0.1]; v = [4]; momentum(p, g, rate, v, mu=0.5) -> [0.6], [4]")
          .input("Velocity", "", floats)
          .output("VelocityOut")
          .required_attr("mu", AttrKind::real)
          .attr("use_nesterov", false, "Move along Grad + mu times the new velocity instead.")
          .expand(expand_momentum),
      update_schema("adagrad",
                    "Moment grows by Grad squared, and Param moves by -LearningRate * Grad / (sqrt(Moment) + epsilon). "
                    "For a lookup's gradient, it touches only the rows that were used.",
                    "p = [1, 2]; g = [3, 0]; rate = [0.5]; s = [16, 0]; adagrad(p, g, rate, s) -> [0.7, 2], [25, 0]")
          .input("Moment", "", floats)
          .output("MomentOut")
          .attr("epsilon", 1e-6)
          .expand(expand_adagrad),
      update_schema("rmsprop",
                    "MeanSquare is a running mean of Grad squared. Moment becomes momentum * Moment + LearningRate * "
                    "Grad / sqrt(MeanSquare + epsilon), and is taken from Param.",
                    "p = [1]; g = [2]; rate = [0.1]; s = [4]; v = [0]; rmsprop(p, g, rate, s, v) -> [0.9], [4], [0.1]")
          .input("MeanSquare", "", floats)
          .input("Moment", "", floats)
          .input("MeanGrad", "A running mean of Grad.", {.types = float_types, .optional = true})
          .output("MeanSquareOut")
          .output("MomentOut")
          .output("MeanGradOut", "", {.optional = true})
          .attr("decay", 0.9, "The share of a running mean that stays.")
          .attr("momentum", 0.0)
          .attr("epsilon", 1e-10)
          .attr("centered", false, "Take MeanGrad squared from MeanSquare under the root.")
          .expand(expand_rmsprop),
      adam_schema(
          "adam",
          "One step of Adam, with epsilon as in the paper and in Paddle 2.0. A row with no gradient still "
          "moves by its moments, except in lazy mode.",
          "p = [1]; g = [2]; rate = [0.1]; m = [0]; b1 = [0.9]; b2 = [0.999]; adam(p, g, rate, m, m, b1, b2) -> "
          "[0.9], [0.2], [0.004], [0.81], [0.998001]")
          .expand([](Expansion& e) { expand_adam_from(e, e.input("Param")); }),
      adam_schema("adamw", "Adam with decoupled weight decay: Param is first multiplied by 1 - LearningRate * coeff.",
                  "p = [1]; g = [2]; rate = [0.1]; m = [0]; b1 = [0.9]; b2 = [0.999]; adamw(p, g, rate, m, m, b1, b2) "
                  "-> [0.899], [0.2], [0.004], [0.81], [0.998001]")
          .attr("coeff", 0.01)
          .expand([](Expansion& e) {
            expand_adam_from(e, e.input("Param") * (1 - one_number(e, "LearningRate") * not_negative(e, "coeff")));
          }),
  };
}

}  // namespace lodc
