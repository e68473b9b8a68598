#include "lodc/operators/nn/norm.h"

#include "lodc/operators/dense/reshaping.h"
#include "lodc/operators/nn/layer_support.h"
#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/norm.h"

namespace lodc {
namespace {

constexpr SlotOptions optional_floats{.types = float_types, .optional = true};

int first_axis(const OpView& op) { return op.input("X").axis(op.attr<int64_t>("begin_norm_axis")); }

/// X as a matrix whose rows are normalised.
Shape as_rows(const OpView& op) {
  const Type& x = op.input("X");
  return {x.numel(0, first_axis(op)), x.numel(first_axis(op), x.rank())};
}

void require_columns(InferShapeContext& context, const char* slot) {
  if (!context.has_input(slot)) return;
  context.require_same_dtype(context.input("X"), context.input(slot));
  context.require_equal(context.input(slot).numel(), as_rows(context)[1],
                        fmt::format("the sizes of {} and of the normalised axes", slot));
}

OpSchema layer_norm_schema(const char* type, const char* summary) {
  return OpSchema(type, summary)
      .input("X", "", floats)
      .input("Scale", "A factor for each normalised element, in any shape.", optional_floats)
      .attr("begin_norm_axis", 1, "This axis and those after it are normalised together.")
      .attr("epsilon", 1e-5, "Added to the variance.")
      .never_fails();
}

void lower_layer_norm(Lowering& lowering) {
  lowering.sizes = as_rows(lowering);
  lowering.params = lowering.attr<double>("epsilon");
}

void layer_norm_gradient(GradOpMaker& g) {
  const OpResult d =
      append_op("layer_norm_grad", {{"X", g.input("X")}, {"Scale", g.input("Scale")}, {"YGrad", g.output_grad("Y")}},
                {{"begin_norm_axis", g.attr<int64_t>("begin_norm_axis")}, {"epsilon", g.attr<double>("epsilon")}});
  g.set_input_grad("X", d["XGrad"]);
  if (g.wants("Scale")) g.set_input_grad("Scale", view(d["ScaleGrad"], g.input("Scale").shape()));
  if (g.wants("Bias")) g.set_input_grad("Bias", view(d["BiasGrad"], g.input("Bias").shape()));
}

OpSchema layer_norm_op() {
  return with_float_kernels(
             layer_norm_schema("layer_norm",
                               "(X - mean) / sqrt(variance + epsilon) * Scale + Bias, over the last axes.")
                 .example("x = [([10001, 10003]), ([5, 1])]; s = [1, 2]; layer_norm(x, s, epsilon=0) -> [([-1, 2]), "
                          "([1, -2])]")
                 .onnx("LayerNormalization")
                 .input("Bias", "Likewise.", optional_floats)
                 .output("Y")
                 .in_place("X", "Y")
                 .infer([](InferShapeContext& context) {
                   require(context.attr<double>("epsilon") >= 0, "epsilon must not be negative");
                   first_axis(context);
                   require_columns(context, "Scale");
                   require_columns(context, "Bias");
                   context.set_output("Y", context.input("X"));
                 })
                 .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("X").numel() * 8; })
                 .gradient(layer_norm_gradient)
                 .lower(lower_layer_norm),
             [](const KernelContext& k, const auto& machine) { layer_norm_kernel(k, machine); })
      .trait(portable<double>("norm.h", "layer_norm_kernel(k, machine)"));
}

/// What the kernel computes, in ops that can be differentiated again.
void expand_layer_norm_grad(Expansion& e) {
  const Shape shape = as_rows(e.view());
  const auto row_mean = [](const Var& value) { return reduce_mean(value, {1}, true); };
  const Var x = view(e.input("X"), shape);
  const Var dy = view(e.input("YGrad"), shape);
  const Var centred = x - row_mean(x);
  const Var inverse = rsqrt(row_mean(square(centred)) + e.attr<double>("epsilon"));
  const Var standard = centred * inverse;
  const Var scaled = e.has_input("Scale") ? dy * view(e.input("Scale"), {shape[1]}) : dy;
  const Var dx = (scaled - row_mean(scaled) - standard * row_mean(scaled * standard)) * inverse;
  e.set_output("XGrad", view(dx, e.input("X").shape(), e.input("X").lod()));
  e.set_output("ScaleGrad", reduce_sum(dy * standard, {0}));
  e.set_output("BiasGrad", reduce_sum(dy, {0}));
}

OpSchema layer_norm_grad_op() {
  return with_float_kernels(
             layer_norm_schema("layer_norm_grad", "The gradients of `layer_norm`, in one pass over memory.")
                 .example("x = [[1, 3]]; s = [1, 2]; d = [[3, 4]]; layer_norm_grad(x, s, d, epsilon=0) -> [[0, 0]], "
                          "[-3, 4], "
                          "[3, 4]")
                 .input("YGrad", "", floats)
                 .output("XGrad")
                 .output("ScaleGrad", "Of rank 1.")
                 .output("BiasGrad", "Of rank 1.")
                 .in_place("YGrad", "XGrad")
                 .infer([](InferShapeContext& context) {
                   const Type& x = context.input("X");
                   require_columns(context, "Scale");
                   context.require_same_dtype(x, context.input("YGrad"));
                   context.require_same_shape(x.shape, context.input("YGrad").shape, "X and YGrad");
                   context.set_output("XGrad", x);
                   context.set_output("ScaleGrad", {x.dtype, {as_rows(context)[1]}});
                   context.set_output("BiasGrad", {x.dtype, {as_rows(context)[1]}});
                 })
                 .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("X").numel() * 20; })
                 .differentiate_as(expand_layer_norm_grad)
                 .lower([](Lowering& lowering) {
                   lower_layer_norm(lowering);
                   const Dim blocks = (lowering.sizes[0] + (norm_block_rows - 1)) / norm_block_rows;
                   lowering.scratch_bytes = blocks * lowering.output("ScaleGrad").bytes() * 2;
                 }),
             [](const KernelContext& k, const auto& machine) { layer_norm_grad_kernel(k, machine); })
      .trait(portable<double>("norm.h", "layer_norm_grad_kernel(k, machine)"));
}

OpSchema l2_normalize_op() {
  return OpSchema("l2_normalize", "X / sqrt(the sum of squares along an axis + epsilon).")
      .example("x = [[3, 4], [0, 0]]; l2_normalize(x) -> [[0.6, 0.8], [0, 0]]")
      .input("X", "", floats)
      .output("Out")
      .attr("axis", -1)
      .attr("epsilon", 1e-12)
      .expand([](Expansion& e) {
        const Var x = e.input("X");
        require(e.attr<double>("epsilon") >= 0, "epsilon must not be negative");
        e.set_output("Out",
                     x * rsqrt(reduce_sum(square(x), {e.attr<int64_t>("axis")}, true) + e.attr<double>("epsilon")));
      });
}

/// 1 over the length of each row of a matrix; 0, with no gradient, for a row of zeros.
Var inverse_length(const Var& x) {
  const Var squares = reduce_sum(square(x), {1}, true);
  const Var zero = equal(squares, 0);
  return where(zero, 0, rsqrt(where(zero, 1, squares)));
}

void expand_cos_sim(Expansion& e) {
  const Type& given = e.input("X").type();
  require(given.rank() >= 2, "X must be rows of numbers, [rows, ...]");
  e.require_same_shape(given.with_rows(1).shape, e.input("Y").type().with_rows(1).shape, "the rows of X and Y");
  const Var x = flatten(e.input("X"));
  const Var y = flatten(e.input("Y"));
  e.set_output("Out", reduce_sum(x * y, {1}, true) * inverse_length(x) * inverse_length(y));
}

OpSchema cos_sim_op() {
  return OpSchema("cos_sim", "The cosine of the angle between each row of X and of Y; 0 if either is all zeros.")
      .example("x = [[3, 4], [0, 0]]; y = [[1, 0]]; cos_sim(x, y) -> [[0.6], [0]]")
      .input("X", "", floats)
      .input("Y", "Of X's shape, or with a literal 1 for its rows.", floats)
      .output("Out", "Of shape [rows, 1].")
      .expand(expand_cos_sim);
}

}  // namespace

std::vector<OpSchema> norm_ops() { return {layer_norm_op(), layer_norm_grad_op(), l2_normalize_op(), cos_sim_op()}; }

Var layer_norm(const Arg& x, const Var& scale, const Var& bias, int begin_norm_axis, double epsilon) {
  return append_op("layer_norm", {{"X", x}, {"Scale", scale}, {"Bias", bias}},
                   {{"begin_norm_axis", begin_norm_axis}, {"epsilon", epsilon}}, x.where);
}

Var layer_norm(const Arg& x, const LayerNormOptions& options) {
  const Layer layer(x, "layer_norm", options.name);
  const int axis = with_place(x.where, [&] { return x.type().axis(options.begin_norm_axis); });
  const Type columns{is_float(x.dtype()) ? x.dtype() : f32, {x.type().numel(axis, x.rank())}};
  const Var scale = options.weight ? layer.parameter("w", columns, *options.weight, init::constant(1)) : Var();
  const Var bias = options.bias ? layer.parameter("b", columns, *options.bias, init::constant(0)) : Var();
  return layer_norm(x, scale, bias, axis, options.epsilon);
}

Var l2_normalize(const Arg& x, int axis, double epsilon) {
  return unary("l2_normalize", x, {{"axis", axis}, {"epsilon", epsilon}});
}

Var cos_sim(const Arg& x, const Var& y) { return binary("cos_sim", x, y); }

}  // namespace lodc
