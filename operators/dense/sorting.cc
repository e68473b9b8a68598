#include "lodc/operators/dense/sorting.h"

#include "lodc/operators/dense/indexing.h"
#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/sorting.h"

namespace lodc {
namespace {

constexpr const char* no_gradient_of_position = "Its result is a position.";
constexpr const char* lod_unless_rows = "Keeps the LoD unless the axis is 0.";

/// The type of `count` positions along an axis of `x`.
Type positions_type(const Type& x, int axis, Dim count) {
  Type out{i64, x.shape, axis == 0 ? LoD{} : x.lod};
  out.shape[axis] = count;
  return out;
}

OpSchema sort_order_op() {
  return with_number_kernels(
             OpSchema("sort_order", "The positions along the last axis of the first values in sorted order.")
                 .example("x = [[5, 9, 5, 1]]; sort_order(x, count=3, descending=true) -> i64[[1, 0, 2]]")
                 .input("X", "NaN is the largest value, and equal values keep their order.", numbers)
                 .output("Out", lod_unless_rows)
                 .required_attr("count", AttrKind::dim)
                 .attr("descending", false)
                 .no_gradient(no_gradient_of_position)
                 .never_fails()
                 .infer([](InferShapeContext& context) {
                   const Type& x = context.input("X");
                   context.require_at_most(context.attr<Dim>("count"), x.dim(-1), "the number of values to keep");
                   context.set_output("Out", positions_type(x, x.rank() - 1, context.attr<Dim>("count")));
                 })
                 .cost([](const OpView& op, Cost& cost) {
                   constexpr int64_t usual_heap_depth = 8;
                   cost.operations = op.input("X").numel() + op.output("Out").numel() * usual_heap_depth;
                 })
                 .lower([](Lowering& lowering) { lowering.params = lowering.attr<bool>("descending"); }),
             [](const KernelContext& k, const auto& machine) { sort_order_kernel(k, machine); })
      .trait(portable<bool>("sorting.h", "sort_order_kernel(k, machine)"));
}

void sort_along_axis(Expansion& e, Dim count, bool descending) {
  const Var x = e.input("X");
  const int axis = axis_of(e.view());
  const Var order = unary("sort_order", swap_with_last(x, axis), {{"count", count}, {"descending", descending}});
  const Var indices = swap_with_last(order, axis);
  e.set_output("Out", take_along_axis(x, indices, axis));
  e.set_output("Indices", indices);
}

OpSchema sorting_schema(const char* type, const char* summary, const char* example) {
  return OpSchema(type, summary)
      .example(example)
      .input("X", "NaN is the largest value, and equal values keep their order.", numbers)
      .output("Out", lod_unless_rows)
      .output("Indices", "Where each value was along the axis.")
      .attr("axis", -1);
}

OpSchema extreme_schema(const char* type, const char* summary, const char* onnx, const char* result) {
  return OpSchema(type, summary)
      .example(fmt::format("x = [([1, 9, 9]), ([7, 2, 3])]; {}(x) -> {}", type, result))
      .onnx(onnx)
      .input("X", "The axis cannot be empty.", numbers)
      .output("Out", "Keeps the LoD unless the axis is 0. Its shape is [1] if no axis is left.")
      .attr("axis", -1)
      .attr("keepdims", false, "Leave a 1 in place of the axis.")
      .no_gradient(no_gradient_of_position);
}

void infer_arg_max(InferShapeContext& context) {
  const int axis = axis_of(context);
  context.require_at_most(1, context.input("X").dim(axis), "the axis cannot be empty: the number of values to pick");
  Type out = positions_type(context.input("X"), axis, 1);
  if (!context.attr<bool>("keepdims") && out.rank() > 1) out.shape.erase(out.shape.begin() + axis);
  context.set_output("Out", out);
}

OpSchema arg_max_op() {
  return with_number_kernels(
             extreme_schema("arg_max", "The position along an axis of the first maximum, or of the first NaN.",
                            "ArgMax", "i64[(1), (0)]")
                 .never_fails()
                 .infer(infer_arg_max)
                 .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("X").numel(); })
                 .lower([](Lowering& lowering) { lowering.params = axis_of(lowering); }),
             [](const KernelContext& k, const auto& machine) { arg_max_kernel(k, machine); })
      .trait(portable<int>("sorting.h", "arg_max_kernel(k, machine)"));
}

void expand_arg_min(Expansion& e) {
  const Var x = e.input("X");
  // The lowest integer has no negation, but -1 - x always exists.
  e.set_output("Out", arg_max(is_float(x.dtype()) ? -x : -1 - x, axis_of(e.view()), e.attr<bool>("keepdims")));
}

CumsumParams cumsum_params(const OpView& op) {
  return {axis_of(op), op.attr<bool>("exclusive"), op.attr<bool>("reverse")};
}

OpSchema cumsum_op() {
  return with_number_kernels(
             OpSchema("cumsum", "Running totals along an axis. Along axis 0 they run on across the ends of sequences.")
                 .example("x = [[1, 2, 3]]; cumsum(x, exclusive=true, reverse=true) -> [[5, 3, 0]]")
                 .onnx("CumSum")
                 .input("X", "", numbers)
                 .output("Out")
                 .attr("axis", -1)
                 .attr("exclusive", false, "Leave each element out of its own total.")
                 .attr("reverse", false, "Start from the end.")
                 .in_place("X", "Out")
                 .never_fails()
                 .infer([](InferShapeContext& context) {
                   axis_of(context);
                   same_type(context);
                 })
                 .gradient([](GradOpMaker& g) {
                   const CumsumParams p = cumsum_params(g.view());
                   g.set_input_grad("X", cumsum(g.output_grad("Out"), p.axis, p.exclusive, !p.reverse));
                 })
                 .lower([](Lowering& lowering) { lowering.params = cumsum_params(lowering); }),
             [](const KernelContext& k, const auto& machine) { cumsum_kernel(k, machine); })
      .trait(portable<CumsumParams>("sorting.h", "cumsum_kernel(k, machine)"));
}

}  // namespace

std::vector<OpSchema> sorting_ops() {
  return {
      sorting_schema("top_k", "The k largest values along an axis, largest first.",
                     "x = [[5, 9, 1, 7]]; top_k(x, k=2) -> [[9, 7]], i64[[1, 3]]")
          .onnx("TopK")
          .attr("k", Dim(1), "At most the size of the axis.")
          .attr("largest", true, "If false, the smallest, smallest first.")
          .expand([](Expansion& e) { sort_along_axis(e, e.attr<Dim>("k"), e.attr<bool>("largest")); }),
      sorting_schema("argsort", "Sorts along an axis.", "x = [[5, 9, 1]]; argsort(x) -> [[1, 5, 9]], i64[[2, 0, 1]]")
          .attr("descending", false)
          .expand([](Expansion& e) {
            sort_along_axis(e, e.input("X").dim(e.attr<int64_t>("axis")), e.attr<bool>("descending"));
          }),
      arg_max_op(),
      extreme_schema("arg_min", "The position along an axis of the first minimum, or of the first NaN.", "ArgMin",
                     "i64[(0), (1)]")
          .expand(expand_arg_min),
      cumsum_op(),
      sort_order_op(),
  };
}

Sorted top_k(const Arg& x, Dim k, int axis, bool largest) {
  const OpResult result = unary("top_k", x, {{"k", k}, {"axis", axis}, {"largest", largest}});
  return {result["Out"], result["Indices"]};
}

Sorted argsort(const Arg& x, int axis, bool descending) {
  const OpResult result = unary("argsort", x, {{"axis", axis}, {"descending", descending}});
  return {result["Out"], result["Indices"]};
}

Var arg_max(const Arg& x, int axis, bool keep_dim) {
  return unary("arg_max", x, {{"axis", axis}, {"keepdims", keep_dim}});
}

Var arg_min(const Arg& x, int axis, bool keep_dim) {
  return unary("arg_min", x, {{"axis", axis}, {"keepdims", keep_dim}});
}

Var cumsum(const Arg& x, int axis, bool exclusive, bool reverse) {
  return unary("cumsum", x, {{"axis", axis}, {"exclusive", exclusive}, {"reverse", reverse}});
}

}  // namespace lodc
