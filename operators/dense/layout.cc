#include <numeric>

#include "lodc/operators/dense/box.h"

namespace lodc {
namespace {

void free_of_cost(const OpView&, Cost& cost) { cost = {}; }

OpSchema view_op() {
  return OpSchema("view", "The elements of X under another shape and LoD. It takes no time or memory.")
      .example("x = [[1, 2, 3]]; y = [(0), (0, 0)]; view(x, shape=[3], lod=y.0) -> [(1), (2, 3)]")
      .input("X")
      .output("Out")
      .required_attr("shape", AttrKind::shape)
      .attr("lod", LoD{})
      .alias()
      .cost(free_of_cost)
      .infer([](InferShapeContext& context) {
        const Type out{context.input("X").dtype, context.attr<Shape>("shape"), context.attr<LoD>("lod")};
        check_limits(out);
        context.require_equal(context.input("X").numel(), out.numel(), "the numbers of elements before and after");
        context.set_output("Out", out);
      })
      .gradient([](GradOpMaker& g) {
        g.set_input_grad("X", view(g.output_grad("Out"), g.input("X").shape(), g.input("X").lod()));
      });
}

/// Finds the one -1 among `dims`, if there is one, and sets it to `neutral` for now.
Dim* unknown_dim(Shape& dims, Dim neutral) {
  require(std::ranges::count(dims, Dim(-1)) <= 1, "only one of {} can be -1", dims);
  const auto unknown = std::ranges::find(dims, Dim(-1));
  return unknown == dims.end() ? nullptr : &(*unknown = neutral);
}

void expand_reshape(Expansion& e) {
  const Var x = e.input("X");
  Shape shape = e.attr<Shape>("shape");
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0) shape[axis] = x.dim(axis);
  }
  if (Dim* unknown = unknown_dim(shape, 1)) *unknown = x.type().numel() / product(shape);
  const bool same_rows = x.rank() > 0 && !shape.empty() && shape.front() == x.dim(0);
  e.set_output("Out", view(x, shape, same_rows ? x.lod() : LoD{}));
}

OpSchema reshape_op() {
  return OpSchema("reshape", "The elements of X in another shape.")
      .example("x = [([1, 2]), ([3, 4])]; reshape(x, shape=[0, -1, 1]) -> [([[1], [2]]), ([[3], [4]])]")
      .onnx("Reshape")
      .input("X")
      .output("Out", "Keeps the LoD if it provably keeps the rows.")
      .required_attr("shape", AttrKind::shape, "0 keeps that dimension of X, and one -1 takes what is left.")
      .expand(expand_reshape);
}

OpSchema stop_gradient_op() {
  return OpSchema("stop_gradient", "X, treated as a constant by the backward pass.")
      .example("x = [1, 2]; stop_gradient(x) -> [1, 2]")
      .input("X")
      .output("Out")
      .alias()
      .cost(free_of_cost)
      .no_gradient("Stopping it is its purpose.")
      .infer(same_type);
}

void lower_axis(Lowering& lowering) { lowering.params = axis_of(lowering); }

/// The levels of `parts` laid end to end.
LoD appended_levels(InferShapeContext& context, const std::vector<Type>& parts) {
  const size_t depth = parts.front().lod.size();
  if (parts.size() == 1) return parts.front().lod;
  if (std::ranges::any_of(parts, [&](const Type& part) { return part.lod.size() != depth; })) return {};
  LoD lod;
  for (size_t k = 0; k < depth; ++k) {
    LoD sources;
    Dim groups = 0;
    Dim items = 0;
    for (const Type& part : parts) {
      sources.push_back(part.lod[k]);
      groups = groups + part.lod[k].groups();
      items = items + part.lod[k].items();
    }
    lod.push_back(context.derived_level("append", sources, groups, items, true));
  }
  return lod;
}

void infer_concat(InferShapeContext& context) {
  const std::vector<Type> parts = context.inputs("X");
  const int axis = axis_of(context);
  Type out = parts.front();
  Dim total = 0;
  for (const Type& part : parts) {
    context.require_same_dtype(out, part);
    require(part.rank() == out.rank(), "the inputs must have one rank");
    total = total + (out.shape[axis] = part.shape[axis]);
    context.require_same_shape(out.shape, part.shape, "the inputs");
    if (axis == 0 || part.lod.empty()) continue;
    if (out.lod.empty()) out = out.with_rows(part.dim(0), part.lod);
    context.require_same_lod(out.lod, part.lod, "the inputs");
  }
  out.shape[axis] = total;
  if (axis == 0) out.lod = appended_levels(context, parts);
  context.set_output("Out", out);
}

OpSchema concat_op() {
  return OpSchema("concat", "Joins tensors along an axis.")
      .example("a = [(1), (2)]; b = [(3, 4)]; concat(a, b) -> [(1), (2), (3, 4)]")
      .onnx("Concat")
      .input("X", "", {.list = true})
      .output("Out",
              "Along axis 0 it has the sequences of all inputs, if their LoDs are of one depth, and otherwise no LoD. "
              "Along another axis, inputs with a LoD must be grouped alike, and it has theirs.")
      .attr("axis", 0)
      .never_fails()
      .infer(infer_concat)
      .gradient([](GradOpMaker& g) {
        const int axis = axis_of(g.view());
        Shape sections;
        for (const Var& x : g.inputs("X")) sections.push_back(x.dim(axis));
        const std::vector<Var> parts = split(g.output_grad("Out"), sections, axis);
        for (size_t k = 0; k < parts.size(); ++k) g.set_input_grad("X", parts[k], k);
      })
      .lower(lower_axis)
      .measure(measure_concat)
      .kernel(any_type, concat_kernel)
      .trait(portable<int>("layout.h", "concat_kernel(k)", "measure_concat(k)"));
}

void infer_split(InferShapeContext& context) {
  constexpr int64_t most_parts = 4096;  // a few bytes of a file should not ask for gigabytes of variables
  Type part = context.input("X");
  const int axis = axis_of(context);
  const Dim whole = part.shape[axis];
  const int64_t count = context.attr<int64_t>("num");
  Shape sections = context.attr<Shape>("sections");
  require((count == 0) != sections.empty(), "give either num or sections");
  require(count >= 0 && count <= most_parts, "num must be from 1 to {}, not {}", most_parts, count);
  if (count > 0) sections.assign(count, whole / count);
  Dim* unknown = unknown_dim(sections, 0);
  const Dim total = std::accumulate(sections.begin(), sections.end(), Dim(0));
  if (unknown != nullptr) {
    context.require_at_most(total, whole, "the sum of the sections");
    *unknown = whole - total;
  } else {
    context.require_equal(total, whole, "the sum of the parts and the size of the axis");
  }
  if (axis == 0) part.lod.clear();
  for (const Dim section : sections) {
    part.shape[axis] = section;
    context.set_output("Out", part);
  }
}

OpSchema split_op() {
  return OpSchema("split", "Cuts a tensor along an axis.")
      .example("x = [[1, 2, 3]]; split(x, sections=[1, -1], axis=1) -> [[1]], [[2, 3]]")
      .onnx("Split")
      .input("X")
      .output("Out", "They keep the LoD unless the axis is 0.", {.list = true})
      .attr("num", 0, "The number of equal parts.")
      .attr("sections", Shape{}, "Or their sizes, of which one may be -1.")
      .attr("axis", 0)
      .never_fails()
      .infer(infer_split)
      .gradient([](GradOpMaker& g) {
        std::vector<Var> parts;
        parts.reserve(g.op().output("Out").size());
        for (size_t k = 0; k < g.op().output("Out").size(); ++k) parts.push_back(g.output_grad("Out", k));
        g.set_input_grad("X", concat(parts, axis_of(g.view())));
      })
      .lower(lower_axis)
      .kernel(any_type, split_kernel)
      .trait(portable<int>("layout.h", "split_kernel(k)"));
}

/// The `axis` attribute with negative entries resolved.
Ints permutation(const OpView& op) {
  const Type& x = op.input("X");
  Ints axes = op.attr<Ints>("axis");
  for (int64_t& axis : axes) axis = x.axis(axis);
  Ints all(x.rank());
  std::iota(all.begin(), all.end(), 0);
  require(!axes.empty() && std::ranges::is_permutation(axes, all), "{} must name each axis of X once", axes);
  return axes;
}

OpSchema transpose_op() {
  OpSchema schema("transpose", "Reorders the axes.");
  schema.example("x = [[1, 2, 3], [4, 5, 6]]; transpose(x, axis=[1, 0]) -> [[1, 4], [2, 5], [3, 6]]")
      .onnx("Transpose")
      .input("X")
      .output("Out", "Keeps the LoD if axis 0 stays first.")
      .required_attr("axis", AttrKind::integers, "For each axis of Out, the axis of X that it is.")
      .never_fails()
      .infer([](InferShapeContext& context) {
        const Type& x = context.input("X");
        const Ints axes = permutation(context);
        Type out{x.dtype, {}, axes.front() == 0 ? x.lod : LoD{}};
        for (const int64_t axis : axes) out.shape.push_back(x.shape[axis]);
        context.set_output("Out", out);
      })
      .gradient([](GradOpMaker& g) {
        const Ints axes = permutation(g.view());
        Ints inverse(axes.size());
        for (int k = 0; k < std::ssize(axes); ++k) inverse[axes[k]] = k;
        g.set_input_grad("X", transpose(g.output_grad("Out"), inverse));
      })
      .lower([](Lowering& lowering) { lowering.params = permutation(lowering); });
  return with_copy_kernels(schema, [](const KernelContext& k, const auto& loops) { transpose_kernel(k, loops); })
      .trait(portable<Ints>("layout.h", "transpose_kernel(k, kernels::copy_kernels<T>(false))"));
}

}  // namespace

std::vector<OpSchema> layout_ops() {
  return {view_op(), reshape_op(), stop_gradient_op(), concat_op(), split_op(), transpose_op()};
}

Var view(const Arg& x, const Shape& shape, const LoD& lod) {
  if (x && x.shape() == shape && x.lod() == lod) return x;
  return unary("view", x, {{"shape", shape}, {"lod", lod}});
}

Var reshape(const Arg& x, const Shape& shape) { return unary("reshape", x, {{"shape", shape}}); }

Var stop_gradient(const Arg& x) { return unary("stop_gradient", x); }

Var concat(const std::vector<Var>& xs, int axis, Location where) {
  return append_op("concat", {{"X", xs}}, {{"axis", axis}}, where);
}

std::vector<Var> split(const Arg& x, int parts, int axis) {
  return unary("split", x, {{"num", parts}, {"axis", axis}}).all();
}

std::vector<Var> split(const Arg& x, const Shape& sections, int axis) {
  return unary("split", x, {{"sections", sections}, {"axis", axis}}).all();
}

Var transpose(const Arg& x, const std::vector<int64_t>& axes) { return unary("transpose", x, {{"axis", axes}}); }

}  // namespace lodc
