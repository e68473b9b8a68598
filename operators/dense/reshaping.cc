#include "lodc/operators/dense/reshaping.h"

#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

constexpr const char* lod_of_rows = "Keeps the LoD if axis 0 stays as it is.";

void expand_squeeze(Expansion& e) {
  const Var x = e.input("X");
  const auto& axes = e.attr<Ints>("axes");
  std::vector<bool> dropped(x.rank());
  for (const int64_t axis : axes) {
    e.require_equal(x.dim(axis), 1, fmt::format("the size of axis {}, which is removed, and 1", axis));
    dropped[x.type().axis(axis)] = true;
  }
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.empty()) dropped[axis] = x.dim(axis) == 1;
    if (!dropped[axis]) shape.push_back(x.dim(axis));
  }
  e.set_output("Out", view(x, shape, x.rank() == 0 || dropped[0] ? LoD{} : x.lod()));
}

void expand_unsqueeze(Expansion& e) {
  Type out = e.input("X").type();
  for (const int64_t axis : e.attr<Ints>("axes")) {
    require(axis >= -out.rank() - 1 && axis <= out.rank(), "there is no place {} among {} axes", axis, out.rank());
    const int64_t place = axis < 0 ? axis + out.rank() + 1 : axis;
    out.shape.insert(out.shape.begin() + place, 1);
    if (place == 0) out.lod.clear();
  }
  e.set_output("Out", view(e.input("X"), out.shape, out.lod));
}

void expand_flatten(Expansion& e) {
  const Type x = e.input("X").type();
  const int axis = e.attr<int64_t>("axis") == x.rank() ? x.rank() : x.axis(e.attr<int64_t>("axis"));
  const Dim rows = x.numel(0, axis);
  e.set_output("Out",
               view(e.input("X"), {rows, x.numel(axis, x.rank())}, axis > 0 && rows == x.dim(0) ? x.lod : LoD{}));
}

void expand_stack(Expansion& e) {
  const int64_t axis = e.attr<int64_t>("axis");
  std::vector<Var> parts;
  for (const Var& x : e.inputs("X")) parts.push_back(unsqueeze(x, {axis}));
  e.set_output("Y", concat(parts, static_cast<int>(axis)));
}

void expand_unstack(Expansion& e) {
  const Var x = e.input("X");
  const int axis = x.type().axis(e.attr<int64_t>("axis"));
  const Dim count = e.attr<int64_t>("num") == 0 ? x.dim(axis) : e.attr<int64_t>("num");
  require(count.is_constant(), "the size of axis {} is {}, so num must say how many results there are", axis, count);
  require(count.value() > 0, "there must be at least one result");
  e.require_equal(x.dim(axis), count, "the size of the axis and num");
  for (const Var& part : unary("split", x, {{"num", count.value()}, {"axis", axis}}).all())
    e.set_output("Y", squeeze(part, {axis}));
}

void expand_tile(Expansion& e) {
  Var value = e.input("X");
  Shape times = e.attr<Shape>("repeat_times");
  if (std::ssize(times) > value.rank()) value = unsqueeze(value, Ints(times.size() - value.rank(), 0));
  times.insert(times.begin(), value.rank() - times.size(), 1);
  Type out = value.type();
  for (int axis = out.rank(); axis-- > 0;) {
    require(!times[axis].is_constant() || times[axis].value() >= 0, "it cannot repeat {} times", times[axis]);
    if (times[axis] == 1) continue;
    const Dim outer = out.numel(0, axis);
    const Dim run = out.numel(axis, out.rank());
    // A broadcast starts afresh for each run, which only many copies repay.
    const bool few = times[axis].is_constant() && times[axis].value() > 0 && times[axis].value() <= 4;
    value = few ? concat(std::vector(times[axis].value(), view(value, {outer, run})), 1)
                : broadcast_to(view(value, {outer, 1, run}), {outer, times[axis], run});
    out.shape[axis] = out.shape[axis] * times[axis];
    if (axis == 0) out.lod.clear();
  }
  e.set_output("Out", view(value, out.shape, out.lod));
}

}  // namespace

std::vector<OpSchema> reshaping_ops() {
  return {
      OpSchema("squeeze", "Removes axes of size 1.")
          .example("x = [([1]), ([2], [3])]; squeeze(x, axes=[1]) -> [(1), (2, 3)]")
          .onnx("Squeeze")
          .input("X")
          .output("Out", lod_of_rows)
          .attr("axes", Ints{}, "None means each axis that is a literal 1.")
          .expand(expand_squeeze),
      OpSchema("unsqueeze", "Inserts axes of size 1.")
          .example("x = [(1), (2, 3)]; unsqueeze(x, axes=[-1]) -> [([1]), ([2], [3])]")
          .onnx("Unsqueeze")
          .input("X")
          .output("Out", lod_of_rows)
          .required_attr("axes", AttrKind::integers, "Where each goes, once those before it in the list are in place.")
          .expand(expand_unsqueeze),
      OpSchema("flatten", "X as a matrix.")
          .example("x = [[[1], [2]], [[3], [4]]]; flatten(x) -> [[1, 2], [3, 4]]")
          .onnx("Flatten")
          .input("X")
          .output("Out", lod_of_rows)
          .attr("axis", 1, "The axes before this one make the rows.")
          .expand(expand_flatten),
      OpSchema("stack", "Joins tensors of one shape along a new axis.")
          .example("a = [(1), (2)]; b = [(3), (4)]; stack(a, b, axis=1) -> [([1, 3]), ([2, 4])]")
          .input("X", "", {.list = true})
          .output("Y", lod_of_rows)
          .attr("axis", 0)
          .expand(expand_stack),
      OpSchema("unstack", "The slices of X along an axis, without that axis.")
          .example("x = [([1, 3]), ([2, 4])]; unstack(x, axis=1) -> [(1), (2)], [(3), (4)]")
          .input("X")
          .output("Y", "They keep the LoD unless the axis is 0.", {.list = true})
          .attr("axis", 0)
          .attr("num", 0, "The size of the axis; needed only if that is symbolic.")
          .expand(expand_unstack),
      OpSchema("tile", "Repeats the whole of X along each axis.")
          .example("x = [[1, 2]]; tile(x, repeat_times=[2, 2]) -> [[1, 2, 1, 2], [1, 2, 1, 2]]")
          .onnx("Tile")
          .input("X")
          .output("Out", lod_of_rows)
          .required_attr("repeat_times", AttrKind::shape, "It lines up with the last axes, and may add new first ones.")
          .expand(expand_tile),
  };
}

Var squeeze(const Arg& x, const Ints& axes) { return unary("squeeze", x, {{"axes", axes}}); }

Var unsqueeze(const Arg& x, const Ints& axes) { return unary("unsqueeze", x, {{"axes", axes}}); }

Var flatten(const Arg& x, int axis) { return unary("flatten", x, {{"axis", axis}}); }

Var stack(const std::vector<Var>& xs, int axis, Location where) {
  return append_op("stack", {{"X", xs}}, {{"axis", axis}}, where);
}

std::vector<Var> unstack(const Arg& x, int axis) { return unary("unstack", x, {{"axis", axis}}).all(); }

Var tile(const Arg& x, const Shape& repeat_times) { return unary("tile", x, {{"repeat_times", repeat_times}}); }

}  // namespace lodc
