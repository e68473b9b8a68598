#include "lodc/operators/dense/slicing.h"

#include "lodc/operators/dense/box.h"
#include "lodc/operators/portable/slicing.h"

namespace lodc {
namespace {

using kernels::farthest;

Var strided_copy(const Var& x, const Shape& shape, const StridedCopy& how) {
  return unary(
      "strided_copy", x,
      {{"shape", shape}, {"starts", how.starts}, {"steps", how.steps}, {"spread", how.spread}, {"fill", how.fill}});
}

StridedCopy strided_copy_of(const OpAttributes& op) {
  return {op.attr<Shape>("starts"), op.attr<Ints>("steps"), op.attr<bool>("spread"), op.attr<double>("fill")};
}

void require_step(int64_t step) {
  require(step != 0 && step > -farthest && step < farthest, "a step cannot be {}", step);
}

void infer_strided_copy(InferShapeContext& context) {
  const Type& x = context.input("X");
  const StridedCopy how = strided_copy_of(context);
  Type out{x.dtype, context.attr<Shape>("shape")};
  require(
      x.rank() > 0 && out.rank() == x.rank() && std::ssize(how.starts) == x.rank() && std::ssize(how.steps) == x.rank(),
      "shape, starts and steps need an entry for each axis of X, which must have one");
  std::ranges::for_each(how.steps, require_step);
  require_representable(how.fill, x.dtype);
  if (out.dim(0) == x.dim(0) && how.starts[0] == 0 && how.steps[0] == 1) out.lod = x.lod;
  context.set_output("Out", out);
}

OpSchema strided_copy_op() {
  OpSchema schema("strided_copy", "Out[n] = X[start + n * step] along each axis: what slices and pads are made of.");
  schema.example("x = [1, 2, 3]; strided_copy(x, shape=[3], starts=[2], steps=[-2], fill=9) -> [3, 1, 9]")
      .input("X")
      .output("Out", "Keeps the LoD if it keeps every row in place.")
      .required_attr("shape", AttrKind::shape)
      .required_attr("starts", AttrKind::shape)
      .required_attr("steps", AttrKind::integers)
      .attr("spread", false, "Copy the other way: Out[start + n * step] = X[n].")
      .attr("fill", 0.0, "For the elements of Out that get none of X.")
      .never_fails()
      .infer(infer_strided_copy)
      .cost([](const OpView& op, Cost& cost) {
        cost.bytes = op.output("Out").bytes() + min(op.input("X").bytes(), op.output("Out").bytes());
      })
      .gradient([](GradOpMaker& g) {
        const StridedCopy how = strided_copy_of(g);
        g.set_input_grad(
            "X", strided_copy(g.output_grad("Out"), g.input("X").shape(), {how.starts, how.steps, !how.spread}));
      })
      .lower([](Lowering& lowering) {
        lowering.sizes = lowering.attr<Shape>("starts");
        lowering.params = strided_copy_of(lowering);
      });
  return with_copy_kernels(schema, [](const KernelContext& k, const auto& loops) { strided_copy_kernel(k, loops); })
      .trait(portable<StridedCopy>("slicing.h", "strided_copy_kernel(k, kernels::copy_kernels<T>(false))"));
}

/// A bound of a slice as a position, raised to `lowest` or lowered to `highest` where those are given.
Dim position(Dim bound, Dim size, std::optional<Dim> lowest, std::optional<Dim> highest) {
  if (bound.is_constant()) {
    if (bound.value() >= farthest) return highest.value_or(size);
    if (bound.value() <= -farthest) return lowest.value_or(-1);
    if (bound.value() < 0) bound = bound + size;
  }
  return lowest ? max(bound, *lowest) : min(bound, highest.value_or(bound));
}

/// The first position of a slice, and how many it has. A bound that can only make it empty is left unclamped, which
/// keeps symbolic sizes short.
std::pair<Dim, Dim> resolve(Dim start, Dim end, int64_t step, Dim size) {
  require_step(step);
  const Dim first = step > 0 ? position(start, size, 0, {}) : position(start, size, {}, size - 1);
  const Dim span = step > 0 ? position(end, size, {}, size) - first : first - position(end, size, -1, {});
  return {first, (max(span, 0) + (std::abs(step) - 1)) / std::abs(step)};
}

void expand_slice(Expansion& e) {
  const Var x = e.input("Input");
  const auto& axes = e.attr<Ints>("axes");
  const auto& starts = e.attr<Shape>("starts");
  const auto& ends = e.attr<Shape>("ends");
  const auto& strides = e.attr<Ints>("strides");
  require(
      starts.size() == axes.size() && ends.size() == axes.size() && (strides.empty() || strides.size() == axes.size()),
      "starts, ends and strides need an entry for each of the {} axes", axes.size());
  StridedCopy how{Shape(x.rank(), 0), Ints(x.rank(), 1)};
  Shape shape = x.shape();
  std::vector<bool> cut(x.rank());
  for (size_t k = 0; k < axes.size(); ++k) {
    const int axis = x.type().axis(axes[k]);
    require(!cut[axis], "axes names an axis twice");
    cut[axis] = true;
    if (!strides.empty()) how.steps[axis] = strides[k];
    std::tie(how.starts[axis], shape[axis]) = resolve(starts[k], ends[k], how.steps[axis], x.dim(axis));
  }
  Var out = strided_copy(x, shape, how);
  if (cut[0]) out = view(out, shape);
  const auto& dropped = e.attr<Ints>("decrease_axis");
  if (!dropped.empty()) out = unary("squeeze", out, {{"axes", dropped}});
  e.set_output("Out", out);
}

OpSchema slice_op() {
  return OpSchema("slice", "Python's `start:end:stride` along some axes.")
      .example("x = [([1, 2, 3]), ([4, 5, 6])]; slice(x, axes=[1], starts=[-2], ends=[9]) -> [([2, 3]), ([5, 6])]")
      .onnx("Slice")
      .input("Input")
      .output("Out", "Keeps the LoD unless axis 0 is among the axes.")
      .required_attr("axes", AttrKind::integers)
      .required_attr("starts", AttrKind::shape,
                     "A negative number counts from the end, and a symbolic size always from the start. A bound "
                     "outside the axis is moved to its edge.")
      .required_attr("ends", AttrKind::shape, "Likewise. The element there is left out.")
      .attr("strides", Ints{}, "By default 1s. A negative one walks backwards.")
      .attr("decrease_axis", Ints{}, "Axes to remove; the slice must have one element along each.")
      .expand(expand_slice);
}

void expand_pad(Expansion& e) {
  const Var x = e.input("X");
  const auto& paddings = e.attr<Shape>("paddings");
  require(std::ssize(paddings) == 2 * int64_t{x.rank()}, "paddings needs two entries for each axis of X, but has {}",
          paddings.size());
  for (const Dim padding : paddings) {
    require(!padding.is_constant() || padding.value() >= 0, "a padding cannot be {}; use slice to cut", padding);
    e.require_at_most(0, padding, "a padding cannot be negative: 0");
  }
  StridedCopy how{{}, Ints(x.rank(), 1), true, e.attr<double>("pad_value")};
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    how.starts.push_back(paddings[2 * axis]);
    shape[axis] = shape[axis] + paddings[2 * axis] + paddings[2 * axis + 1];
  }
  e.set_output("Out", strided_copy(x, shape, how));
}

OpSchema pad_op() {
  return OpSchema("pad", "Surrounds X with a constant. To pad sequences to one length, see `sequence_pad`.")
      .example("x = [[1], [2]]; pad(x, paddings=[0, 1, 1, 0], pad_value=9) -> [[9, 1], [9, 2], [9, 9]]")
      .onnx("Pad")
      .input("X")
      .output("Out", "Keeps the LoD unless axis 0 is padded.")
      .required_attr("paddings", AttrKind::shape, "How many elements go before and after each axis in turn.")
      .attr("pad_value", 0.0)
      .expand(expand_pad);
}

}  // namespace

std::vector<OpSchema> slicing_ops() { return {slice_op(), pad_op(), strided_copy_op()}; }

Var slice(const Arg& x, const std::vector<SliceRange>& ranges) {
  Ints axes;
  Shape starts;
  Shape ends;
  Ints strides;
  for (const SliceRange& range : ranges) {
    axes.push_back(range.axis);
    starts.push_back(range.start);
    ends.push_back(range.end);
    strides.push_back(range.step);
  }
  return append_op("slice", {{"Input", x}}, {{"axes", axes}, {"starts", starts}, {"ends", ends}, {"strides", strides}},
                   x.where);
}

Var slice(const Arg& x, int axis, Dim start, Dim end, int64_t step) {
  return slice(x, {SliceRange{axis, start, end, step}});
}

Var pad(const Arg& x, const Shape& paddings, double value) {
  return unary("pad", x, {{"paddings", paddings}, {"pad_value", value}});
}

}  // namespace lodc
