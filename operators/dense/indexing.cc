#include "lodc/operators/dense/indexing.h"

#include "lodc/operators/dense/columns.h"
#include "lodc/operators/dense/reshaping.h"
#include "lodc/operators/dense/slicing.h"
#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/sources.h"

namespace lodc {
namespace {

OpSchema arange_op() {
  return OpSchema("arange", "0, step, 2 * step and so on.")
      .example("x = [(1), (2, 3)]; arange(count=x.0.count + 1, step=10) -> i64[0, 10, 20]")
      .onnx("Range")
      .output("Out")
      .required_attr("count", AttrKind::dim)
      .attr("step", Dim(1))
      .no_gradient("It has no input.")
      .never_fails()
      .infer([](InferShapeContext& context) { context.set_output("Out", {i64, {context.attr<Dim>("count")}}); })
      .lower([](Lowering& lowering) { lowering.sizes = {lowering.attr<Dim>("step")}; })
      .kernel(i64, arange_kernel)
      .trait(portable("sources.h", "arange_kernel(k)"));
}

/// Where each run of `step` things starts, as a column that broadcasts against the places within a run.
Var run_starts(const Builder& builder, Dim runs, Dim step) { return view(arange(builder, runs, step), {runs, 1}); }

void expand_gather(Expansion& e) {
  const Var x = e.input("X");
  const int axis = x.type().axis(e.attr<int64_t>("axis"));
  const Var index = checked_index(e.input("Index"), x.dim(axis));
  if (axis == 0) return e.set_output("Out", take_rows(x, index));
  const Dim outer = x.type().numel(0, axis);
  const Dim inner = x.type().numel(axis + 1, x.rank());
  const Var flat = view(index, {1, index.type().numel()});
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), index.shape().begin(), index.shape().end());
  const Var picked =
      inner == 1 ? take_columns(view(x, {outer, x.dim(axis)}), flat)
                 : take_rows(view(x, {outer * x.dim(axis), inner}), run_starts(e.builder(), outer, x.dim(axis)) + flat);
  e.set_output("Out", view(picked, shape, x.lod()));
}

void expand_take_along_axis(Expansion& e) {
  const Var x = e.input("Input");
  const Var index = e.input("Index");
  const int axis = x.type().axis(e.attr<int64_t>("Axis"));
  require(index.rank() == x.rank(), "Input and Index must have one rank");
  Type out = x.type();
  out.shape[axis] = index.dim(axis);
  e.require_same_shape(out.shape, index.shape(), "Input and Index");
  if (axis == 0 || x.lod().empty()) out = index.type();
  if (!index.lod().empty()) e.require_same_lod(out.lod, index.lod(), "Input and Index");

  const Dim outer = x.type().numel(0, axis);
  const Dim inner = x.type().numel(axis + 1, x.rank());
  if (inner == 1) {
    const Var picked = take_columns(view(x, {outer, x.dim(axis)}), view(cast(index, i64), {outer, index.dim(axis)}));
    return e.set_output("Result", view(picked, out.shape, out.lod));
  }
  Var places = view(checked_index(index, x.dim(axis)), {outer, index.dim(axis) * inner});
  if (outer != 1) places = places + run_starts(e.builder(), outer, x.dim(axis));
  const Dim rows = outer * index.dim(axis);
  const Var picked = take_elements(view(x, {outer * x.dim(axis), inner}), view(places, {rows, inner}));
  e.set_output("Result", view(picked, out.shape, out.lod));
}

void expand_scatter(Expansion& e) {
  const Var x = e.input("X");
  const Var updates = e.input("Updates");
  require_column(e.input("Ids").type(), "Ids");
  const Dim count = e.input("Ids").dim(0);
  e.require_same_dtype(x.type(), updates.type());
  e.require_same_shape(x.type().with_rows(count).shape, updates.shape(), "Updates and the rows of X that Ids name");
  const Var ids = checked_index(view(e.input("Ids"), {count}), x.dim(0));
  const Var from_end = first_occurrence(slice(ids, 0, to_end, to_start, -1), x.dim(0));
  Shape column(x.rank(), 1);
  column.front() = x.dim(0);
  const Var replacements = e.attr<bool>("overwrite") ? take_rows(updates, extent(e.builder(), count - 1) - from_end)
                                                     : scatter_rows(updates, ids, x.dim(0));
  e.set_output("Out", where(view(from_end < 0, column), x, replacements));
}

OpSchema one_hot_op(const char* type, const char* summary, const char* example, bool replaces_last_axis) {
  return OpSchema(type, summary)
      .example(example)
      .input("X", "", integers)
      .output("Out", "Has the LoD of X.")
      .required_attr("depth", AttrKind::dim)
      .attr("dtype", f32)
      .attr("allow_out_of_range", false, "An id out of range gives zeros, and does not fail the run.")
      .no_gradient("Its input is an index.")
      .expand([replaces_last_axis](Expansion& e) {
        Var ids = e.input("X");
        require(!replaces_last_axis || (ids.rank() >= 2 && ids.dim(-1) == 1),
                "the last axis of X must be 1; or use one_hot_v2");
        if (!replaces_last_axis) ids = unsqueeze(ids, {-1});
        const Dim depth = e.attr<Dim>("depth");
        const DType dtype = e.attr<DType>("dtype");
        if (e.attr<bool>("allow_out_of_range") || dtype == boolean) {
          ids = e.attr<bool>("allow_out_of_range") ? cast(ids, i64) : checked_index(ids, depth);
          return e.set_output("Out", cast(equal(ids, arange(e.builder(), depth)), dtype));
        }
        // Clearing memory is far faster than a comparison for each element.
        Type out = ids.type();
        out.shape.back() = depth;
        const Var ones = fill_constant(e.builder(), ids.shape(), dtype, 1);
        const Var places = checked_index(ids, depth, std::nullopt, depth);
        e.set_output("Out", view(scatter_rows(ones, places, out.numel()), out.shape, out.lod));
      });
}

}  // namespace

std::vector<OpSchema> indexing_ops() {
  return {
      OpSchema("gather", "The slices of X along an axis that Index names.")
          .example("x = [[1, 2, 3], [4, 5, 6]]; i = i64[2, 0]; gather(x, i, axis=1) -> [[3, 1], [6, 4]]")
          .onnx("Gather")
          .input("X")
          .input("Index", "Its axes take the place of that axis. The run fails if one is out of range.", integers)
          .output("Out", "Has the LoD of Index along axis 0, and otherwise that of X.")
          .attr("axis", 0)
          .expand(expand_gather),
      OpSchema("take_along_axis", "For each element of Index, the element of Input at the same place but along Axis.")
          .example("x = [[1, 2, 3], [4, 5, 6]]; i = i64[[2], [0]]; take_along_axis(x, i) -> [[3], [4]]")
          .onnx("GatherElements")
          .input("Input")
          .input("Index", "Of Input's shape, except along Axis. The run fails if one is out of range.", integers)
          .output("Result", "Has the shape and LoD of Index, or the LoD of Input if Axis is not 0.")
          .attr("Axis", -1)
          .expand(expand_take_along_axis),
      OpSchema("scatter", "X with some rows replaced. To add to rows, see `scatter_rows`.")
          .example("x = [1, 2, 3]; i = i64[2, 0, 2]; u = [10, 20, 30]; scatter(x, i, u) -> [20, 2, 30]")
          .input("X", "", numbers)
          .input("Ids", "The row for each update. The run fails if one is out of range.", integers)
          .input("Updates", "", numbers)
          .output("Out", "Has the LoD of X.")
          .attr("overwrite", true, "Of updates with one id, the last wins. If false, their sum replaces the row.")
          .expand(expand_scatter),
      one_hot_op("one_hot", "1 at each id and 0 elsewhere. That replaces the last axis of X, which is 1.",
                 "x = i64[[2], [0]]; one_hot(x, depth=3) -> [[0, 0, 1], [1, 0, 0]]", true),
      one_hot_op("one_hot_v2", "1 at each id and 0 elsewhere, along a new last axis.",
                 "x = i64[(2, 0)]; one_hot_v2(x, depth=3) -> [([0, 0, 1], [1, 0, 0])]", false)
          .onnx("OneHot"),
      arange_op(),
      take_columns_op(),
      scatter_columns_op(),
  };
}

Var arange(const Builder& builder, Dim count, Dim step, Location where) {
  return builder.append_op("arange", {}, {{"count", count}, {"step", step}}, {}, where);
}

Var gather(const Arg& x, const Var& index, int axis) {
  return append_op("gather", {{"X", x}, {"Index", index}}, {{"axis", axis}}, x.where);
}

Var take_along_axis(const Arg& x, const Var& index, int axis) {
  return append_op("take_along_axis", {{"Input", x}, {"Index", index}}, {{"Axis", axis}}, x.where);
}

Var scatter(const Arg& x, const Var& ids, const Var& updates, bool overwrite) {
  return append_op("scatter", {{"X", x}, {"Ids", ids}, {"Updates", updates}}, {{"overwrite", overwrite}}, x.where);
}

Var one_hot(const Arg& ids, Dim depth, DType dtype) {
  const bool column = ids && ids.rank() >= 2 && ids.dim(-1) == 1;
  return unary(column ? "one_hot" : "one_hot_v2", ids, {{"depth", depth}, {"dtype", dtype}});
}

}  // namespace lodc
