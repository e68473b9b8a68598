#include "lodc/operators/quantized/quantized.h"

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/quantized.h"

namespace lodc {
namespace {

constexpr SlotOptions int8_weights{.types = {i8}};
constexpr SlotOptions fixed_factors{.types = {f32}, .differentiable = false};
constexpr const char* weights_are_frozen = "Quantised weights are not trained.";

/// For an op that computes in f32, whichever type its first input has. `Body` is named after the op.
template <void (*Body)(const KernelContext&, const Machine<float>&), class Params = void>
OpSchema with_f32_kernels(OpSchema schema, DType first) {
  schema.trait(portable<Params>("quantized.h", schema.type() + "_kernel(k, machine_for<float>(k))"));
  schema.kernel(first, [](const KernelContext& k) { Body(k, machine_for<float>(k, Device::reference)); });
  return schema.kernel(first, [](const KernelContext& k) { Body(k, machine_for<float>(k, Device::cpu)); }, Device::cpu);
}

const Type& constant_shaped(const OpView& op, const char* slot) {
  const Type& type = op.input(slot);
  require(std::ranges::all_of(type.shape, &Dim::is_constant) && type.lod.empty(),
          "{} must have a constant shape and no LoD", slot);
  return type;
}

/// An op whose first inputs are rows of int8 weights and their scales. `scaled_rows` checks those.
OpSchema scaled_rows_schema(const char* type, const char* doc) {
  return OpSchema(type, doc)
      .input("X", "", int8_weights)
      .input("Scale", "[rows].", fixed_factors)
      .no_gradient(weights_are_frozen)
      .never_fails();
}

const Type& scaled_rows(const OpView& op) {
  const Type& x = constant_shaped(op, "X");
  require(x.rank() > 0 && constant_shaped(op, "Scale").shape == Shape{x.dim(0)},
          "Scale must have a number for each row of X");
  return x;
}

Type packed_weights_type(Dim channels, Dim depth) {
  require(depth.value() <= kernels::deepest_quantized, "a row can have at most {} weights, not {}",
          kernels::deepest_quantized, depth);
  return {i8,
          {(channels + (kernels::panel_width - 1)) / kernels::panel_width, kernels::quads_for(depth.value()) + 1,
           kernels::line_bytes}};
}

OpSchema dequantize_op() {
  return with_f32_kernels<dequantize_kernel>(
      scaled_rows_schema("dequantize", "Each row of X times its scale. A row is all that follows the first axis.")
          .example("x = i8[[1, -2], [3, 4]]; s = [0.5, 10]; dequantize(x, s) -> [[0.5, -1], [30, 40]]")
          .onnx("DequantizeLinear")
          .output("Out", "f32.")
          .attr("once", false,
                "If X and Scale are parameters, keep the result from run to run. `pack_weights` sets it.")
          .infer([](InferShapeContext& context) { context.set_output("Out", scaled_rows(context).with_dtype(f32)); }),
      i8);
}

OpSchema take_quantized_rows_op() {
  return with_f32_kernels<take_quantized_rows_kernel>(
      scaled_rows_schema("take_quantized_rows", "`take_rows` of what `dequantize` gives, without making that.")
          .example("x = i8[[1, -2], [3, 4]]; s = [0.5, 10]; i = i64[(1, -1), (0)]; take_quantized_rows(x, s, i) -> "
                   "[([30, 40], [0, 0]), ([0.5, -1])]")
          .input("Index", "Of any shape. An index outside X gives zeros.", indices)
          .output("Out", "f32. The shape and LoD of Index, followed by the shape of a row.")
          .infer([](InferShapeContext& context) {
            const Shape& table = scaled_rows(context).shape;
            Type out = context.input("Index").with_dtype(f32);
            out.shape.insert(out.shape.end(), table.begin() + 1, table.end());
            context.set_output("Out", out);
          })
          .cost([](const OpView& op, Cost& cost) {
            const Type& out = op.output("Out");
            cost.bytes = out.bytes() + out.numel() + op.input("Index").numel() * (size_of(i64) + size_of(f32));
          }),
      i8);
}

OpSchema pool_quantized_rows_op() {
  OpSchema schema = scaled_rows_schema("pool_quantized_rows",
                                       "`segment_reduce` of what `take_quantized_rows` gives, without making that.");
  add_segment_attributes(schema, Segment::sqrt)
      .example(
          "x = i8[[1, -2], [3, 4]]; s = [0.5, 10]; i = i64[(1, -1, 0), ()]; "
          "pool_quantized_rows(x, s, i, lod=i.0, pooltype=SUM) -> [[30.5, 39], [0, 0]]")
      .input("Index", "A vector. An index outside X gives zeros.", indices)
      .output("Out", "f32.")
      .infer([](InferShapeContext& context) {
        scaled_rows(context);
        require(context.input("Index").rank() == 1, "Index must be a vector");
        context.set_output("Out", pooled_type(context, context.input("Index").dim(0)).with_dtype(f32));
      })
      .cost([](const OpView& op, Cost& cost) {
        const Dim rows = op.input("Index").dim(0);
        const Dim read = op.input("X").with_rows(rows).numel();
        cost = {read * 2, read + rows * (size_of(i64) + size_of(f32)) + op.output("Out").bytes()};
      });
  return with_f32_kernels<pool_quantized_rows_kernel, SegmentParams>(schema, i8);
}

void quantized_matmul_gradient(GradOpMaker& g) {
  if (!g.wants("X")) return;
  require(g.input("Y").rank() == 2, "packed weights give no gradient");
  const Var d = matmul(g.output_grad("Out"), dequantize(g.input("Y"), g.input("Scale")));
  g.set_input_grad("X", g.has_input("Balance") ? d * g.input("Balance") : d);
}

OpSchema quantized_matmul_op() {
  OpSchema schema(
      "quantized_matmul",
      "(X * Balance) times the transpose of `dequantize(Y, Scale)`, in integers. Each row of X * Balance is "
      "first rounded to 256 even steps that span it and 0; one that is not finite gives NaN. The gradient "
      "of X takes no account of the rounding.");
  add_quantized_operands(schema)
      .example("x = [[-55, 200], [0.4, 255]]; y = i8[[2, 1]]; s = [0.5]; quantized_matmul(x, y, s) -> [[45], [127.5]]")
      .output("Out", "[rows, channels], with X's LoD.")
      .never_fails()
      .infer([](InferShapeContext& context) { context.set_output("Out", quantized_product_type(context)); })
      .cost([](const OpView& op, Cost& cost) { cost.operations = quantized_operations(op); })
      .gradient(quantized_matmul_gradient);
  return with_f32_kernels<quantized_matmul_kernel>(schema, f32);
}

OpSchema pack_quantized_op() {
  return with_f32_kernels<pack_quantized_kernel>(
      OpSchema("pack_quantized", "A matrix of int8 weights as panels of 16 rows, which a product reads in order.")
          .example(fmt::format("x = i8[[1, 2]]; pack_quantized(x) -> i8[[[1, 2, {0}], [3, 0, {0}]]]",
                               fmt::join(Ints(kernels::line_bytes - 2), ", ")))
          .input("X", "", int8_weights)
          .output(
              "Out",
              "[panels, lines, 64]. A line has four weights of each row, and the last has each row's sum as an i32.")
          .no_gradient(weights_are_frozen)
          .never_fails()
          .infer([](InferShapeContext& context) {
            const Type& x = constant_shaped(context, "X");
            require(x.rank() == 2, "X must be a matrix");
            context.set_output("Out", packed_weights_type(x.dim(0), x.dim(1)));
          }),
      i8);
}

}  // namespace

OpSchema& add_quantized_operands(OpSchema& schema) {
  return schema.input("X", "[rows, depth], with a depth of at most 65,536.", {.types = {f32}})
      .input("Y", "[channels, depth], or what `pack_quantized` makes of that.", int8_weights)
      .input("Scale", "[channels].", fixed_factors)
      .input("Balance", "[depth]; by default ones.", {.types = {f32}, .optional = true, .differentiable = false});
}

Type quantized_product_type(InferShapeContext& context) {
  const Type& x = context.input("X");
  const Type& y = constant_shaped(context, "Y");
  const Type& scale = constant_shaped(context, "Scale");
  require(x.rank() == 2 && scale.rank() == 1, "X must be a matrix, and Scale a vector");
  // Packing hides the depth, so a width that only the batch tells must be given a constant one by `view`.
  const Dim depth = y.rank() == 2 ? y.dim(1) : x.dim(1);
  require(depth.is_constant(), "with packed weights, X must have a constant number of columns");
  context.require_equal(x.dim(1), depth, "the columns of X and Y");
  const Type packed = packed_weights_type(scale.dim(0), depth);
  require(y == packed || y.shape == Shape{scale.dim(0), depth},
          "Y must be [{}, {}], or what pack_quantized makes of that", scale.dim(0), depth);
  require(!context.has_input("Balance") || constant_shaped(context, "Balance").shape == Shape{depth},
          "Balance must have a number for each column of X");
  return {f32, {x.dim(0), scale.dim(0)}, x.lod};
}

Dim quantized_operations(const OpView& op) { return op.input("X").numel() * op.input("Scale").dim(0) * 2; }

Var plain_quantized_product(const OpVars& op) {
  return quantized_matmul(op.input("X"), op.input("Y"), op.input("Scale"), op.input("Balance"));
}

std::vector<OpSchema> quantized_ops() {
  return {dequantize_op(),       take_quantized_rows_op(), pool_quantized_rows_op(),
          quantized_matmul_op(), quantized_convolve_op(),  pack_quantized_op()};
}

Var dequantize(const Arg& weights, const Var& scale) {
  return append_op("dequantize", {{"X", weights}, {"Scale", scale}}, {}, weights.where);
}

Var take_quantized_rows(const Arg& table, const Var& scale, const Var& index) {
  return append_op("take_quantized_rows", {{"X", table}, {"Scale", scale}, {"Index", index}}, {}, table.where);
}

Var quantized_matmul(const Arg& x, const Var& weights, const Var& scale, const Var& balance) {
  return append_op("quantized_matmul", {{"X", x}, {"Y", weights}, {"Scale", scale}, {"Balance", balance}}, {}, x.where);
}

Var quantized_convolve(const OpDesc& like, const Var& images, const Var& filters, const Var& scale,
                       const Var& balance) {
  return append_op("quantized_convolve", {{"X", images}, {"Filter", filters}, {"Scale", scale}, {"Balance", balance}},
                   like.named_attributes());
}

bool fits_quantized_filter(int64_t depth) { return depth % kernels::quad == 0 && depth <= kernels::deepest_filter; }

Var pack_quantized(const Arg& weights) { return unary("pack_quantized", weights); }

}  // namespace lodc
