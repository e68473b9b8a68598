#include "lodc/operators/dense/sorting.h"

#include "lodc/operators/dense/indexing.h"
#include "lodc/operators/kernels/order.h"
#include "lodc/operators/op_support.h"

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

/// X as `outer` matrices of `count` rows and `inner` columns, where rows run along the op's axis.
struct AlongAxis {
  int64_t outer, count, inner;

  AlongAxis(const Operand& x, int axis)
      : outer(x.numel(0, axis)), count(x.dim(axis)), inner(x.numel(axis + 1, x.rank())) {}

  /// Calls `body(matrix, first column, columns)` for blocks of at most `block` columns.
  template <class T, class Body>
  void for_each_block(const Machine<T>& machine, int64_t block, const Body& body) const {
    const int64_t blocks = (inner + block - 1) / block;
    machine.parallel_for(outer * blocks, outer * count * inner, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % blocks * block;
        body(task / blocks, column, std::min(block, inner - column));
      }
    });
  }
};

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
      []<class T>(const KernelContext& k, const Machine<T>& machine) {
        const Operand x = k.input(0);
        const ResultOperand out = k.output(0);
        if (out.numel() == 0) return;
        const int64_t size = x.dim(-1);
        const int64_t count = out.dim(-1);
        auto order = k.params<bool>() ? kernels::sort_order<true, T> : kernels::sort_order<false, T>;
        if (machine.device == Device::cpu)
          order = k.params<bool>() ? kernels::packed_sort_order<true, T> : kernels::packed_sort_order<false, T>;
        const bool ranks = sizeof(T) == 4 && size <= kernels::few_keys;
        const int64_t work = ranks ? x.numel() * 16 : x.numel() * 8 + out.numel() * 200;
        machine.parallel_for(out.numel() / count, work, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row)
            order(x.data<T>() + row * size, size, count, out.data<int64_t>() + row * count);
        });
      });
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
      extreme_schema("arg_max", "The position along an axis of the first maximum, or of the first NaN.", "ArgMax",
                     "i64[(1), (0)]")
          .never_fails()
          .infer(infer_arg_max)
          .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("X").numel(); })
          .lower([](Lowering& lowering) { lowering.params = axis_of(lowering); }),
      []<class T>(const KernelContext& k, const Machine<T>& machine) {
        const AlongAxis along(k.input(0), k.params<int>());
        const T* x = k.input(0).data<T>();
        int64_t* out = k.output(0).data<int64_t>();
        along.for_each_block(machine, 256, [&](int64_t matrix, int64_t column, int64_t columns) {
          const T* first = x + matrix * along.count * along.inner + column;
          if (along.inner == 1) {
            out[matrix] = kernels::first_maximum(machine.rows, first, along.count);
          } else {
            machine.rows.argmax_rows({first, along.count, columns, along.inner}, 0,
                                     out + matrix * along.inner + column);
          }
        });
      });
}

void expand_arg_min(Expansion& e) {
  const Var x = e.input("X");
  // The lowest integer has no negation, but -1 - x always exists.
  e.set_output("Out", arg_max(is_float(x.dtype()) ? -x : -1 - x, axis_of(e.view()), e.attr<bool>("keepdims")));
}

struct CumsumParams {
  int axis;
  bool exclusive;
  bool reverse;
};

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
      []<class T>(const KernelContext& k, const Machine<T>& machine) {
        if (k.output(0).numel() == 0) return;
        const CumsumParams p = k.params<CumsumParams>();
        const AlongAxis along(k.input(0), p.axis);
        const T* x = k.input(0).data<T>();
        T* out = k.output(0).data<T>();
        along.for_each_block(machine, kernels::running_columns, [&](int64_t matrix, int64_t column, int64_t columns) {
          const int64_t first = (matrix * along.count + (p.reverse ? along.count - 1 : 0)) * along.inner + column;
          kernels::running_totals<T>({x + first, along.count, columns, p.reverse ? -along.inner : along.inner},
                                     p.exclusive, out + first);
        });
      });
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
