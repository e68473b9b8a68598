// Arithmetic, activations, reductions, products, losses and optimisers.

#include <numeric>

#include "lodc/formats/paddle/import/rules.h"
#include "lodc/operators/ops.h"

namespace lodc::paddle {
namespace {

void elementwise(Call& call) {
  const Var x = call.input("X");
  call.become(call.op().type, {{"Y", unchecked_beside(x, call.input("Y"))}});
}

/// For ops that lodc lines up at the end only.
Var aligned(Call& call, const Var& x, const Var& y) {
  const int64_t axis = call.attr<int64_t>("axis", -1);
  Shape shape = y.shape();
  if (axis >= 0 && axis < x.rank() - y.rank()) shape.resize(x.rank() - axis, 1);
  return shape == y.shape() ? unchecked_beside(x, y) : view(y, shape);
}

void compare(Call& call) {
  const Var x = call.input("X");
  call.become(call.op().type, {{"Y", aligned(call, x, call.input("Y"))}});
}

/// In two steps, since a double holds only 53 bits of the quotient.
Var truncated_quotient(const Var& x, const Var& y) {
  const auto roughly = [&](const Var& top) { return cast(cast(top, f64) / cast(y, f64), x.dtype()); };
  const Var first = roughly(cast(x, f64) * (1 - 0x1p-50));
  return first + roughly(x - first * y);
}

/// Paddle 1 rounds every integer quotient towards zero. Later, the remainder has the sign of Y, and
/// `elementwise_floordiv` rounds down.
void divide(Call& call) {
  const Var x = call.input("X");
  const std::string& type = call.op().type;
  if (type == "elementwise_div" && is_float(x.dtype())) return elementwise(call);
  const bool remainder = type == "elementwise_mod";
  const Var y = aligned(call, x, call.input("Y"));
  const Shape* a = call.translator().known().sizes(x);
  const Shape* b = call.translator().known().sizes(y);
  const auto is_size = [](Dim dim) { return !dim.is_constant() || dim.value() > 0; };
  if (a != nullptr && b != nullptr && b->size() == 1 && is_size(b->front()) && std::ranges::all_of(*a, is_size)) {
    Shape sizes;
    for (const Dim size : *a) sizes.push_back(remainder ? size - size / b->front() * b->front() : size / b->front());
    return call.set("Out", view(tensor_of(call.builder(), sizes, x.dtype()), x.shape()));
  }
  if (is_float(x.dtype())) {
    const Var whole = cast(stop_gradient(floor(cast(x, f64) / cast(y, f64))), x.dtype());
    return call.set("Out", remainder ? x - whole * y : whole);
  }
  const Var toward_zero = truncated_quotient(x, y);
  const Var rest = x - toward_zero * y;
  const bool truncates = type == "elementwise_div" || is_before(call, 2, remainder ? 0 : 6);
  if (truncates) return call.set("Out", remainder ? rest : toward_zero);
  const Var too_high = where(y < 0, rest > 0, rest < 0);
  call.set("Out", remainder ? where(too_high, rest + y, rest) : toward_zero - cast(too_high, x.dtype()));
}

void scale_rule(Call& call) {
  const Var x = call.input("X");
  const auto in_type = [&](double value) { return is_float(x.dtype()) ? value : std::trunc(value); };
  const double bias = in_type(call.attr("bias", 0.0));
  if (!call.has("ScaleTensor") || call.number_in(call.input("ScaleTensor")))
    return call.become("scale", {}, {{"scale", in_type(call.real("scale", "ScaleTensor", 1))}, {"bias", bias}});
  call.ignore({"scale"});
  const Var factor = view(cast(call.input("ScaleTensor"), x.dtype()), {});
  call.set("Out", call.attr("bias_after_scale", true) ? x * factor + bias : (x + bias) * factor);
}

/// Paddle's bitwise ops are what `&`, `|` and `~` become, and lodc has them for bools.
Rule bitwise(const char* logical) {
  return [=](Call& call) { call.become(logical); };
}

Var softplus_rule(Call& call, const Var& x) {
  const double beta = call.attr("beta", 1.0);
  const double threshold = call.attr("threshold", 20.0);
  return beta == 1 && threshold >= 20 ? softplus(x) : where(x * beta > threshold, x, softplus(x * beta) / beta);
}

Var mish(Call& call, const Var& x) {
  const double threshold = call.attr("threshold", 20.0);
  Var soft = softplus(x);
  if (threshold > 0 && threshold < 20) {
    soft = where(x > threshold, x, is_before(call, 2) ? where(x < -threshold, exp(-abs(x)), soft) : soft);
  }
  return x * tanh(soft);
}

Var leaky_relu_rule(Call& call, const Var& x) {
  const double alpha = call.attr("alpha", 0.02);
  return alpha > 1 && is_before(call, 2) ? elementwise_max(x, x * alpha) : leaky_relu(x, alpha);
}

Var prelu_rule(Call& call, const Var& x) {
  const bool last = call.attr<std::string>("data_format", "NCHW").ends_with('C');
  if (!last || call.attr<std::string>("mode", "all") != "channel") return call.append("prelu");
  return where(x > 0, x, x * view(call.input("Alpha"), {x.dim(-1)}));
}

/// The axes of a reduction, which are all of them if Paddle lists none.
Ints reduced_axes(Call& call, const Var& x) {
  Ints axes = call.attr<Ints>("dim", {0});
  if (call.attr("reduce_all", false) || axes.empty() || x.rank() == 0) {
    axes.resize(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  return axes;
}

using Reduction = Var (*)(const Arg&, const Ints&, bool);

Rule reduction(Reduction reduce) {
  return of_x([=](Call& call, const Var& x) {
    const bool widens = call.op().type == "reduce_sum" && !is_float(x.dtype()) && !is_before(call, 2, 5);
    const bool typed = call.attr<int64_t>("out_dtype", -1) != -1;
    const DType dtype = typed ? call.attr<DType>("out_dtype") : widens ? i64 : x.dtype();
    const Ints axes = reduced_axes(call, x);
    const bool keep_dim = call.attr("keep_dim", false);
    const Var terms = dtype == x.dtype() ? x : cast(x, dtype);
    return axes.empty() ? terms : reduce(terms, axes, keep_dim);
  });
}

Var all_true(const Arg& x, const Ints& axes, bool keep_dim) { return reduce_min(cast(x, i32), axes, keep_dim) > 0; }

Var any_true(const Arg& x, const Ints& axes, bool keep_dim) { return reduce_max(cast(x, i32), axes, keep_dim) > 0; }

/// Multiplies the two halves of each axis until one element is left.
Var multiply_along(const Arg& x, const Ints& axes, bool keep_dim) {
  Var result = x;
  for (const int64_t each : axes) {
    const int axis = x.type().axis(each);
    require(x.dim(axis).is_constant() && x.dim(axis) != 0, "lodc multiplies only along an axis of a fixed size, not {}",
            x.dim(axis));
    for (int64_t size = x.dim(axis).value(); size > 1; size -= size / 2) {
      const std::vector<Var> parts = split(result, {size / 2, size / 2, size % 2}, axis);
      result = size % 2 == 0 ? parts[0] * parts[1] : concat({parts[0] * parts[1], parts[2]}, axis);
    }
  }
  return keep_dim ? result : squeeze(result, axes);
}

Var p_norm(Call& call, const Var& given) {
  call.ignore({"epsilon"});  // it only keeps Paddle's gradient finite at 0
  const Var x = without_lod(given);
  const double order = call.attr("porder", 2.0);
  const bool keep_dim = call.attr("keepdim", false);
  Ints axes{call.attr<int64_t>("axis", -1)};
  if (call.attr("asvector", false)) axes.clear();
  if (order == 0) return reduce_sum(cast(not_equal(x, 0), x.dtype()), axes, keep_dim);
  if (std::isinf(order)) return order > 0 ? reduce_max(abs(x), axes, keep_dim) : reduce_min(abs(x), axes, keep_dim);
  const Var total = reduce_sum(order == 2 ? square(x) : pow(abs(x), order), axes, keep_dim);
  return where(equal(total, 0), 0, pow(where(equal(total, 0), 1, total), 1 / order));
}

Var clip_by_norm(Call& call, const Var& x) {
  const double most = call.attr<double>("max_norm");
  const Var squares = reduce_sum(square(x));
  return x * rsqrt(elementwise_max(squares, scalar_like(squares, most * most))) * most;
}

Var cumsum_rule(Call& call, const Var& x) {
  return call.append("cumsum", {{"X", call.attr("flatten", false) ? view(x, {x.type().numel()}) : x}});
}

void arg_extreme(Call& call) {
  const Var x = without_lod(call.input("X"));
  const std::string& type = call.op().type;
  Var out;
  if (call.attr("flatten", false) || x.rank() == 0) {
    call.ignore({"axis"});
    out = call.append(type, {{"X", view(x, {x.type().numel()})}}, {{"axis", 0}});
    if (call.attr("keepdims", false)) out = view(out, Shape(x.rank(), 1));
  } else {
    out = call.append(type, {{"X", x}});
  }
  const bool typed = call.attr<int64_t>("dtype", -1) != -1;
  call.set("Out", typed ? cast(out, call.attr<DType>("dtype")) : out);
}

void top_k_rule(Call& call) {
  call.ignore({"sorted"});
  const Shape k = call.sizes("k", {"K"});
  call.become("top_k", {}, {{"k", k.empty() ? Dim(1) : k.front()}});
}

void argsort_rule(Call& call) {
  call.ignore({"stable"});  // lodc's always is
  const OpResult sorted = call.append("argsort");
  for (const char* slot : {"Out", "Indices"}) call.set(slot, keeping_lod_of(call.input("X"), sorted[slot]));
}

void matmul_v2(Call& call) {
  const auto transposed = [&](const char* name, const char* slot) {
    return call.attr(name, false) && call.input(slot).rank() > 1;
  };
  call.become("matmul", {}, {{"transpose_X", transposed("trans_x", "X")}, {"transpose_Y", transposed("trans_y", "Y")}});
}

Var dot(Call& call, const Var& x) {
  return reduce_sum(without_lod(x) * without_lod(call.input("Y")), {-1}, is_before(call, 2, 5));
}

void fc_rule(Call& call) {
  Var out = call.append("mul", {{"X", call.input("Input")}, {"Y", call.input("W")}},
                        {{"x_num_col_dims", call.attr<int64_t>("in_num_col_dims", 1)}});
  if (call.has("Bias")) out = out + view(call.input("Bias"), {out.dim(-1)});
  const auto activation = call.attr<std::string>("activation_type", "");
  require(activation.empty() || activation == "relu", "its activation_type cannot be {}", quote(activation));
  call.set("Out", activation.empty() ? out : relu(out));
}

Var bilinear_product(Call& call, const Var& x) {
  const Var weight = call.input("Weight");
  const Var halves = matmul(without_lod(call.input("Y")), flatten(weight, 2), false, true);
  const Var out = reduce_sum(unsqueeze(x, {1}) * view(halves, {halves.dim(0), weight.dim(0), weight.dim(1)}), {2});
  return call.has("Bias") ? out + call.input("Bias") : out;
}

void softmax_loss(Call& call) {
  if (call.attr("use_softmax", true)) return lod_from("Logits")(call);
  const Var chances = call.input("Logits");
  require(chances.type().axis(call.attr<int64_t>("axis", -1)) == chances.rank() - 1,
          "without use_softmax, its axis must be the last");
  call.set("Softmax", chances);
  call.set("Loss", call.append("cross_entropy", {{"X", chances}, {"Label", without_lod(call.input("Label"))}}));
}

Var nll_loss(Call& call, const Var& x) {
  const Var label = without_lod(call.input("Label"));
  const Var counts = not_equal(label, static_cast<double>(call.attr<int64_t>("ignore_index", -100)));
  const Var index = where(counts, label, 0);
  const Var weight =
      call.has("Weight") ? where(counts, gather(call.input("Weight"), index), 0) : cast(counts, x.dtype());
  const Var losses =
      where(counts, -squeeze(take_along_axis(without_lod(x), unsqueeze(index, {1}), 1), {1}) * weight, 0);
  const auto how = call.attr<std::string>("reduction", "mean");
  if (how == "none") return losses;
  if (how == "sum") return reduce_sum(losses);
  require(how == "mean", "its reduction cannot be {}", quote(how));
  const Var total = reduce_sum(weight);
  return reduce_sum(losses) / where(equal(total, 0), 1, total);
}

Var bce_loss(Call& call, const Var& x) {
  const Var label = without_lod(call.input("Label"));
  const auto floored_log = [](const Var& chance) { return where(chance > 0, log(where(chance > 0, chance, 1)), -100); };
  return -(floored_log(x) * label + floored_log(1 - x) * (1 - label));
}

void rank_loss(Call& call) {
  const Var lead = without_lod(call.input("Left")) - without_lod(call.input("Right"));
  call.set("Out", softplus(lead) - lead * without_lod(call.input("Label")));
}

void kldiv_loss_rule(Call& call) {
  const Var target = without_lod(call.input("Target"));
  call.become("kldiv_loss",
              {{"X", without_lod(call.input("X"))}, {"Target", call.attr("log_target", false) ? exp(target) : target}});
}

void accuracy_rule(Call& call) {
  call.ignore({"Out"});  // the scores of the guesses
  const OpResult result = call.append("accuracy", inputs_with_lod_from(call, "accuracy", ""));
  call.set("Accuracy", result["Accuracy"]);
  for (const char* slot : {"Correct", "Total"}) call.set(slot, cast(result[slot], i32));
}

void momentum_rule(Call& call) {
  const auto method = call.attr<std::string>("regularization_method", "");
  require(method.empty() || method == "l2_decay", "its regularization_method cannot be {}", quote(method));
  const double decay = call.attr("regularization_coeff", 0.0);
  call.become("momentum", {}, {{"regularization_coeff", method.empty() ? 0 : decay}});
}

void rmsprop_rule(Call& call) {
  if (call.attr("centered", false) || !call.has("MeanGrad")) return call.become("rmsprop");
  call.become("rmsprop", {{"MeanGrad", std::vector<Var>()}});
  call.set("MeanGradOut", call.input("MeanGrad"));
}

void adam_rule(Call& call) {
  // Paddle's lazy mode is for its sparse gradients alone.
  call.ignore({"lazy_mode"});
  const double epsilon = call.real("epsilon", "EpsilonTensor", 1e-8);
  Attributes attributes{{"lazy_mode", false},
                        {"beta1", call.real("beta1", "Beta1Tensor", 0.9)},
                        {"beta2", call.real("beta2", "Beta2Tensor", 0.999)},
                        {"epsilon", epsilon}};
  if (call.op().type == "adamw") {
    const double decay = call.attr("coeff", 0.01);
    attributes.push_back({"coeff", call.attr("with_decay", false) ? decay : 0});
  }
  const OpResult result = call.append(call.op().type, {}, attributes);
  for (const char* slot : {"Moment1Out", "Moment2Out", "Beta1PowOut", "Beta2PowOut"}) call.set(slot, result[slot]);
  if (!is_before(call, 2)) return call.set("ParamOut", result["ParamOut"]);
  // Paddle 1 adds epsilon before it corrects the bias.
  const Var step = call.input("LearningRate") * sqrt(1 - call.input("Beta2Pow")) / (1 - call.input("Beta1Pow"));
  call.set("ParamOut", call.input("Param") - step * result["Moment1Out"] / (sqrt(result["Moment2Out"]) + epsilon));
}

}  // namespace

Rules math_rules() {
  Rules rules;
  add(rules,
      "abs cos elu erf exp floor gelu hard_sigmoid hard_swish log logsigmoid reciprocal relu relu6 rsqrt sigmoid sign "
      "sin softsign sqrt square swish tanh cast logical_not sum softmax log_softmax mean matmul mul sgd adagrad",
      same_name);
  add(rules,
      "elementwise_add elementwise_sub elementwise_mul elementwise_max elementwise_min elementwise_pow logical_and "
      "logical_or",
      elementwise);
  add(rules, "elementwise_div elementwise_floordiv elementwise_mod", divide);
  add(rules, "less_than less_equal greater_than greater_equal equal not_equal", compare);
  add(rules, "logical_xor",
      of_x([](Call& call, const Var& x) { return not_equal(x, unchecked_beside(x, call.input("Y"))); }));
  add(rules, "bitwise_and", bitwise("logical_and"));
  add(rules, "bitwise_or", bitwise("logical_or"));
  add(rules, "bitwise_not", bitwise("logical_not"));
  add(rules, "where", lod_from("X"));
  add(rules, "scale", scale_rule);
  add(rules, "increment", of_x([](Call& call, const Var& x) { return x + call.attr("step", 1.0); }));
  add(rules, "pow", of_x([](Call& call, const Var& x) { return pow(x, call.real("factor", "FactorTensor", 1)); }));
  add(rules, "clip",
      of_x([](Call& call, const Var& x) { return clip(x, call.real("min", "Min", 0), call.real("max", "Max", 0)); }));
  add(rules, "ceil", of_x([](Call&, const Var& x) { return -floor(-x); }));
  add(rules, "log1p", of_x([](Call&, const Var& x) { return cast(log(cast(x, f64) + 1), x.dtype()); }));

  add(rules, "leaky_relu", of_x(leaky_relu_rule));
  add(rules, "prelu", of_x(prelu_rule));
  add(rules, "softplus", of_x(softplus_rule));
  add(rules, "mish", of_x(mish));
  add(rules, "silu", of_x([](Call&, const Var& x) { return swish(x); }));
  add(rules, "brelu",
      of_x([](Call& call, const Var& x) { return clip(x, call.attr("t_min", 0.0), call.attr("t_max", 24.0)); }));
  add(rules, "soft_relu", of_x([](Call& call, const Var& x) {
        const double limit = call.attr("threshold", 40.0);
        return softplus(clip(x, -limit, limit));
      }));
  add(rules, "stanh", of_x([](Call& call, const Var& x) {
        return tanh(x * call.attr("scale_a", 0.67)) * call.attr("scale_b", 1.7159);
      }));
  add(rules, "thresholded_relu", of_x([](Call& call, const Var& x) {
        return where(x > call.attr("threshold", 1.0), x, call.attr("value", 0.0));
      }));

  add(rules, "reduce_sum", reduction(reduce_sum));
  add(rules, "reduce_mean", reduction(reduce_mean));
  add(rules, "reduce_max", reduction(reduce_max));
  add(rules, "reduce_min", reduction(reduce_min));
  add(rules, "reduce_prod", reduction(multiply_along));
  add(rules, "reduce_all", reduction(all_true));
  add(rules, "reduce_any", reduction(any_true));
  add(rules, "squared_l2_norm", of_x([](Call&, const Var& x) { return reduce_sum(square(x)); }));
  add(rules, "p_norm", of_x(p_norm));
  add(rules, "norm", of_x([](Call& call, const Var& x) -> Var {
        return call.append("l2_normalize", {{"X", without_lod(x)}}, {{"epsilon", call.attr("epsilon", 1e-10)}});
      }));
  add(rules, "clip_by_norm", of_x(clip_by_norm));
  add(rules, "cumsum", of_x(cumsum_rule));
  add(rules, "arg_max arg_min", arg_extreme);
  add(rules, "top_k top_k_v2", top_k_rule);
  add(rules, "argsort", argsort_rule);

  add(rules, "matmul_v2", matmul_v2);
  add(rules, "bmm", of_x([](Call& call, const Var& x) { return matmul(x, call.input("Y")); }));
  add(rules, "dot", of_x(dot));
  add(rules, "fc", fc_rule);
  add(rules, "bilinear_tensor_product", of_x(bilinear_product));

  add(rules, "cos_sim cross_entropy sigmoid_cross_entropy_with_logits huber_loss label_smooth", lod_from("X"));
  add(rules, "cross_entropy2", lod_from("X", "cross_entropy"));
  add(rules, "log_loss", lod_from("Predicted"));
  add(rules, "hinge_loss", lod_from("Logits"));
  add(rules, "margin_rank_loss smooth_l1_loss", lod_from(""));
  add(rules, "softmax_with_cross_entropy", softmax_loss);
  add(rules, "nll_loss", of_x(nll_loss));
  add(rules, "bce_loss", of_x(bce_loss));
  add(rules, "rank_loss", rank_loss);
  add(rules, "kldiv_loss", kldiv_loss_rule);
  add(rules, "accuracy", accuracy_rule);

  add(rules, "momentum", momentum_rule);
  add(rules, "rmsprop", rmsprop_rule);
  add(rules, "adam adamw", adam_rule);
  return rules;
}

}  // namespace lodc::paddle
