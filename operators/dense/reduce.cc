#include <numeric>

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/reduce.h"

namespace lodc {
namespace {

using kernels::Fold;

/// Sorted and from 0.
Ints reduced_axes(const OpView& op) {
  const Type& x = op.input("X");
  Ints axes = op.attr<Ints>("dim");
  if (op.attr<bool>("reduce_all") || axes.empty()) {
    axes.resize(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  for (int64_t& axis : axes) axis = x.axis(axis);
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "dim names an axis twice");
  return axes;
}

Type reduced_type(const OpView& op, bool keep_dim) {
  const Type& x = op.input("X");
  const Ints axes = reduced_axes(op);
  Type out{x.dtype, {}, !axes.empty() && axes.front() == 0 ? LoD{} : x.lod};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = std::ranges::binary_search(axes, axis);
    if (!reduced || keep_dim) out.shape.push_back(reduced ? 1 : x.shape[axis]);
  }
  if (out.shape.empty() && !keep_dim) out.shape = {1};
  return out;
}

/// A value of the result's type, with its reduced axes back as 1s so that it broadcasts against X.
Var with_kept_axes(const OpView& op, const Var& value) {
  const Type kept = reduced_type(op, true);
  return view(value, kept.shape, kept.lod);
}

OpSchema reduce_schema(const std::string& type, const char* summary, const char* onnx, const char* result,
                       SlotOptions input) {
  return OpSchema(type, summary)
      .example(fmt::format("x = [[1, 2], [3, 6]]; {}(x, dim=[1]) -> {}", type, result))
      .onnx(onnx)
      .input("X", "", input)
      .output("Out", "Keeps the LoD unless axis 0 is reduced. Its shape is [1] if no axis is left.")
      .attr("dim", Ints{0}, "The axes; none means all.")
      .attr("keep_dim", false, "Leave a 1 in place of each.")
      .attr("reduce_all", false);
}

/// The kernel folds one run of neighbouring axes. Others are folded one at a time.
bool has_gaps(const OpView& op) {
  const Ints axes = reduced_axes(op);
  return !axes.empty() && axes.back() - axes.front() + 1 != std::ssize(axes);
}

void fold_each_axis(Expansion& e) {
  Var value = e.input("X");
  for (const int64_t axis : reduced_axes(e.view()))
    value = unary(e.op().type(), value, {{"dim", axis}, {"keep_dim", true}});
  const Type out = reduced_type(e.view(), e.attr<bool>("keep_dim"));
  e.set_output("Out", view(value, out.shape, out.lod));
}

OpSchema fold_op(OpSchema schema, Fold fold, void (*maker)(GradOpMaker&)) {
  schema.never_fails()
      .infer([](InferShapeContext& context) {
        context.set_output("Out", reduced_type(context, context.attr<bool>("keep_dim")));
      })
      .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("X").numel(); })
      .gradient(maker)
      .expand(fold_each_axis, has_gaps)
      .lower([fold](Lowering& lowering) {
        const Ints axes = reduced_axes(lowering);
        const int begin = axes.empty() ? 0 : static_cast<int>(axes.front());
        lowering.params = ReduceParams{fold, begin, begin + static_cast<int>(axes.size())};
      });
  return with_number_kernels(std::move(schema),
                             [](const KernelContext& k, const auto& machine) { reduce_kernel(k, machine); })
      .trait(portable<ReduceParams>("reduce.h", "reduce_kernel(k, machine)"));
}

void sum_gradient(GradOpMaker& g) {
  g.set_input_grad("X", broadcast_to(with_kept_axes(g.view(), g.output_grad("Out")), g.input("X").shape()));
}

void extreme_gradient(GradOpMaker& g) {
  const Var chosen = equal(g.input("X"), with_kept_axes(g.view(), g.output("Out")));
  g.set_input_grad("X", where(chosen, with_kept_axes(g.view(), g.output_grad("Out")), 0));
}

Var divided_by_count(const Var& total, Dim count) {
  const Dim divisor = max(count, 1);
  if (divisor.is_constant()) return total / static_cast<double>(divisor.value());
  return total / extent(Builder(total), divisor, total.dtype());
}

void expand_reduce_mean(Expansion& e) {
  const Ints axes = reduced_axes(e.view());
  Dim count = 1;
  for (const int64_t axis : axes) count = count * e.input("X").dim(axis);
  e.set_output("Out", divided_by_count(reduce_sum(e.input("X"), axes, e.attr<bool>("keep_dim")), count));
}

Var reduce(const char* type, const Arg& x, const Ints& axes, bool keep_dim) {
  return unary(type, x, {{"dim", axes}, {"keep_dim", keep_dim}});
}

}  // namespace

std::vector<OpSchema> reduce_ops() {
  return {
      fold_op(reduce_schema("reduce_sum", "The sum along axes.", "ReduceSum", "[3, 9]", numbers), Fold::sum,
              sum_gradient),
      fold_op(reduce_schema("reduce_max",
                            "The maximum along axes; the lowest value if there is none. Each tie gets the gradient.",
                            "ReduceMax", "[2, 6]", numbers),
              Fold::max, extreme_gradient),
      fold_op(reduce_schema("reduce_min",
                            "The minimum along axes; the highest value if there is none. Each tie gets the gradient.",
                            "ReduceMin", "[1, 3]", numbers),
              Fold::min, extreme_gradient),
      reduce_schema("reduce_mean", "The mean along axes; 0 if there is nothing to average.", "ReduceMean", "[1.5, 4.5]",
                    floats)
          .expand(expand_reduce_mean),
      OpSchema("mean", "The mean of all elements; 0 if there are none.")
          .example("x = [(1, 2), (6)]; mean(x) -> [3]")
          .input("X", "", floats)
          .output("Out", "Of shape [1].")
          .expand([](Expansion& e) { e.set_output("Out", reduce_mean(e.input("X"))); }),
  };
}

Var reduce_sum(const Arg& x, const Ints& axes, bool keep_dim) { return reduce("reduce_sum", x, axes, keep_dim); }
Var reduce_mean(const Arg& x, const Ints& axes, bool keep_dim) { return reduce("reduce_mean", x, axes, keep_dim); }
Var reduce_max(const Arg& x, const Ints& axes, bool keep_dim) { return reduce("reduce_max", x, axes, keep_dim); }
Var reduce_min(const Arg& x, const Ints& axes, bool keep_dim) { return reduce("reduce_min", x, axes, keep_dim); }
Var mean(const Arg& x) { return unary("mean", x); }

}  // namespace lodc
