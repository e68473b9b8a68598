#include "lodc/operators/portable/gather.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

constexpr const char* no_gradient_of_index = "Its result is an index.";

OpSchema checked_index_op() {
  return OpSchema("checked_index", "Ids as an index for `take_rows`. The run fails if one is not from 0 to limit - 1.")
      .example("ids = i32[2, 7, 0]; checked_index(ids, limit=3, ignored=[7], step=10) -> i64[2, -1, 20]")
      .input("Ids", "", integers)
      .output("Out")
      .required_attr("limit", AttrKind::dim)
      .attr("ignored", Ints{}, "At most one id, which becomes -1.")
      .attr("step", Dim(0), "The k-th id has k times this added, to pick one element of each row.")
      .no_gradient(no_gradient_of_index)
      .infer([](InferShapeContext& context) {
        require(context.attr<Ints>("ignored").size() <= 1, "only one id can be ignored");
        context.set_output("Out", context.input("Ids").with_dtype(i64));
      })
      .lower([](Lowering& lowering) {
        const auto& ignored = lowering.attr<Ints>("ignored");
        lowering.sizes = {max(lowering.attr<Dim>("limit"), 0), lowering.attr<Dim>("step")};
        lowering.params = IndexCheck{!ignored.empty(), ignored.empty() ? 0 : ignored.front()};
      })
      .kernels<int32_t, int64_t>([]<class T>(const KernelContext& k) { checked_index_kernel<T>(k); })
      .trait(portable<IndexCheck>("gather.h", "checked_index_kernel<T>(k)"));
}

/// The shape of `index` and then that of a row of `table`.
Shape gathered_shape(const Type& index, const Type& table, int row_axes = 1) {
  require(table.rank() >= row_axes, "{} has too few axes to be indexed", table);
  Shape shape = index.shape;
  shape.insert(shape.end(), table.shape.begin() + row_axes, table.shape.end());
  return shape;
}

OpSchema take_rows_op() {
  return OpSchema("take_rows", "The row of X for each index.")
      .example("x = [[1, 2], [3, 4]]; i = i64[(1, -1), (1)]; take_rows(x, i) -> [([3, 4], [0, 0]), ([3, 4])]")
      .input("X")
      .input("Index", "Of any shape. An index outside X gives a row of `fill`.", indices)
      .output("Out", "The shape and LoD of Index, followed by the shape of a row.")
      .attr("fill", 0.0)
      .never_fails()
      .infer([](InferShapeContext& context) {
        const Type& x = context.input("X");
        require_representable(context.attr<double>("fill"), x.dtype);
        context.set_output("Out", {x.dtype, gathered_shape(context.input("Index"), x), context.input("Index").lod});
      })
      .cost([](const OpView& op, Cost& cost) { cost.bytes = op.output("Out").bytes() * 2 + op.input("Index").bytes(); })
      .gradient([](GradOpMaker& g) {
        g.set_input_grad("X", scatter_rows(g.output_grad("Out"), g.input("Index"), g.input("X").dim(0)));
      })
      .lower([](Lowering& lowering) { lowering.params = lowering.attr<double>("fill"); })
      .kernels<float, double, int32_t, int64_t, bool>([]<class T>(const KernelContext& k) { take_rows_kernel<T>(k); })
      .trait(portable<double>("gather.h", "take_rows_kernel<T>(k)"));
}

void infer_scatter_rows(InferShapeContext& context) {
  const Type& rows = context.input("Rows");
  const Type& index = context.input("Index");
  const bool picked = context.has_input("Source");
  Type out{rows.dtype, gathered_shape({i64, {context.attr<Dim>("height")}}, rows, picked ? 1 : index.rank())};
  const Shape addressed =
      picked ? context.input("Source").shape : Shape(rows.shape.begin(), rows.shape.begin() + index.rank());
  context.require_same_shape(index.shape, addressed, picked ? "Index and Source" : "Index and Rows");
  if (context.has_input("Factor")) {
    context.require_same_dtype(rows, context.input("Factor"));
    require(context.input("Factor").numel() == 1, "Factor must be one number");
  }
  if (context.has_input("Base")) {
    context.require_same_dtype(rows, context.input("Base"));
    context.require_same_shape(context.input("Base").shape, out.shape, "Base and the result");
    out = context.input("Base");
  }
  context.set_output("Out", out);
}

void scatter_rows_gradient(GradOpMaker& g) {
  const Var rows = g.input("Rows");
  const Var source = g.input("Source");
  const Var factor = g.input("Factor");
  g.set_input_grad("Base", g.output_grad("Out"));
  Var d = take_rows(g.output_grad("Out"), g.input("Index"));
  if (source) d = scatter_rows(d, source, rows.dim(0));
  d = view(d, rows.shape(), rows.lod());
  g.set_input_grad("Rows", factor ? d * view(factor, {}) : d);
  if (factor) g.set_input_grad("Factor", view(reduce_sum(d * rows), factor.shape()));
}

OpSchema scatter_rows_op() {
  return with_number_kernels(
             OpSchema(
                 "scatter_rows",
                 "Adds each row to the row of the result that its index names. It is the gradient of a lookup; passes "
                 "turn an optimiser's use of it into an update of those rows alone.")
                 .example("r = [[1], [2], [4]]; i = i64[2, 2, 0]; scatter_rows(r, i, height=3) -> [[4], [0], [3]]")
                 .input("Rows", "A row for each index.", numbers)
                 .input("Index", "Of any shape. An index outside the result is skipped.", indices)
                 .input("Base", "What to add to, in place of zeros.", {.types = number_types, .optional = true})
                 .input("Source", "For each index, the row of Rows to add, in place of its own.",
                        {.types = {i64}, .optional = true})
                 .input("Factor", "One number that multiplies every row.", {.types = number_types, .optional = true})
                 .output("Out")
                 .required_attr("height", AttrKind::dim, "The rows of the result.")
                 .in_place("Base", "Out")
                 .never_fails()
                 .infer(infer_scatter_rows)
                 .cost([](const OpView& op, Cost& cost) {
                   const Type& out = op.output("Out");
                   const Dim added = op.input("Index").numel() * out.numel(1, out.rank());
                   cost = {added * 2, added * size_of(out.dtype) * 3 + (op.has_input("Base") ? 0 : out.bytes())};
                 })
                 .gradient(scatter_rows_gradient),
             [](const KernelContext& k, const auto& machine) { scatter_rows_kernel(k, machine); })
      .trait(portable("gather.h", "scatter_rows_kernel(k, machine)"));
}

OpSchema take_elements_op() {
  return OpSchema("take_elements", "Picks a row for each element: Out[r, c] = X[Index[r, c], c].")
      .example("x = [[1, 2], [3, 4]]; i = i64[[1, 0]]; take_elements(x, i) -> [[3, 2]]")
      .input("X")
      .input("Index", "Its rows have the shape of X's. An index outside X gives 0.", indices)
      .output("Out", "Has the shape and LoD of Index.")
      .never_fails()
      .infer([](InferShapeContext& context) {
        const Type& index = context.input("Index");
        context.require_same_shape(context.input("X").with_rows(index.dim(0)).shape, index.shape, "X and Index");
        context.set_output("Out", index.with_dtype(context.input("X").dtype));
      })
      .gradient([](GradOpMaker& g) {
        g.set_input_grad("X", scatter_elements(g.output_grad("Out"), g.input("Index"), g.input("X").dim(0)));
      })
      .kernels<float, double, int32_t, int64_t, bool>(
          []<class T>(const KernelContext& k) { take_elements_kernel<T>(k); })
      .trait(portable("gather.h", "take_elements_kernel<T>(k)"));
}

OpSchema scatter_elements_op() {
  return OpSchema("scatter_elements", "Adds each element to a row of zeros: Out[Index[r, c], c] += X[r, c].")
      .example("x = [[3, 2]]; i = i64[[1, 0]]; scatter_elements(x, i, height=2) -> [[0, 2], [3, 0]]")
      .input("X", "", numbers)
      .input("Index", "Of X's shape. An index outside the result is skipped.", indices)
      .output("Out")
      .required_attr("height", AttrKind::dim, "The rows of the result.")
      .never_fails()
      .infer([](InferShapeContext& context) {
        context.require_same_shape(context.input("X").shape, context.input("Index").shape, "X and Index");
        context.set_output("Out", context.input("X").with_rows(context.attr<Dim>("height")));
      })
      .gradient([](GradOpMaker& g) { g.set_input_grad("X", take_elements(g.output_grad("Out"), g.input("Index"))); })
      .kernels<float, double, int32_t, int64_t>([]<class T>(const KernelContext& k) { scatter_elements_kernel<T>(k); })
      .trait(portable("gather.h", "scatter_elements_kernel<T>(k)"));
}

OpSchema first_occurrence_op() {
  return OpSchema("first_occurrence", "For each row of a table, the first place in Index that names it, or -1.")
      .example("i = i64[2, 0, 2]; first_occurrence(i, height=4) -> i64[1, -1, 0, -1]")
      .input("Index", "Read as a flat list.", indices)
      .output("Out")
      .required_attr("height", AttrKind::dim)
      .no_gradient(no_gradient_of_index)
      .never_fails()
      .infer([](InferShapeContext& context) { context.set_output("Out", {i64, {context.attr<Dim>("height")}}); })
      .kernel(i64, first_occurrence_kernel)
      .trait(portable("gather.h", "first_occurrence_kernel(k)"));
}

OpSchema lookup_schema(const char* type, const char* summary, const char* example, bool drops_last_axis) {
  return OpSchema(type, summary)
      .example(example)
      .onnx(drops_last_axis ? "" : "Gather")
      .input("W", "The table. Its gradient stays sparse all the way into the optimiser.", floats)
      .input("Ids", "The run fails if one is outside the table.", integers)
      .output("Out", "Has the LoD of Ids.")
      .attr("padding_idx", -1, "An id that gives zeros and gets no gradient; -1 for none.")
      .expand([drops_last_axis](Expansion& e) {
        const Var table = e.input("W");
        Var ids = e.input("Ids");
        require(table.rank() == 2, "W must be a matrix");
        if (drops_last_axis) {
          require(ids.rank() >= 2 && ids.dim(-1) == 1, "the last axis of Ids must be 1; or use lookup_table_v2");
          ids = view(ids, Shape(ids.shape().begin(), ids.shape().end() - 1), ids.lod());
        }
        const int64_t padding = e.attr<int64_t>("padding_idx");
        require(padding >= -1, "padding_idx must be an id or -1, not {}", padding);
        e.require_at_most(padding + Dim(1), table.dim(0), "padding_idx + 1");
        e.set_output("Out", take_rows(table, checked_index(ids, table.dim(0),
                                                           padding < 0 ? std::nullopt : std::optional(padding))));
      });
}

}  // namespace

std::vector<OpSchema> gather_ops() {
  return {
      lookup_schema("lookup_table", "The row of W for each id. It replaces the last axis of Ids, which is 1.",
                    "w = [[1, 2], [3, 4]]; ids = i64[([1], [0])]; lookup_table(w, ids) -> [([3, 4], [1, 2])]", true),
      lookup_schema(
          "lookup_table_v2", "The row of W for each id, along a new last axis.",
          "w = [[1, 2], [3, 4]]; ids = i64[(1, 0)]; lookup_table_v2(w, ids, padding_idx=0) -> [([3, 4], [0, 0])]",
          false),
      checked_index_op(),
      take_rows_op(),
      scatter_rows_op(),
      take_elements_op(),
      scatter_elements_op(),
      first_occurrence_op(),
  };
}

Var lookup_table(const Arg& table, const Var& ids, int64_t padding_idx) {
  const bool column = ids && ids.rank() >= 2 && ids.dim(-1) == 1;
  return append_op(column ? "lookup_table" : "lookup_table_v2", {{"W", table}, {"Ids", ids}},
                   {{"padding_idx", padding_idx}}, table.where);
}

Var checked_index(const Arg& ids, Dim limit, std::optional<int64_t> ignored, Dim step) {
  return append_op("checked_index", {{"Ids", ids}},
                   {{"limit", limit}, {"ignored", ignored ? Ints{*ignored} : Ints{}}, {"step", step}}, ids.where);
}

Var take_rows(const Arg& x, const Var& index, double fill) {
  return append_op("take_rows", {{"X", x}, {"Index", index}}, {{"fill", fill}}, x.where);
}

Var scatter_rows(const Arg& rows, const Var& index, Dim height, const ScatterOptions& options) {
  return append_op("scatter_rows",
                   {{"Rows", rows},
                    {"Index", index},
                    {"Base", options.base},
                    {"Source", options.source},
                    {"Factor", options.factor}},
                   {{"height", height}}, rows.where);
}

Var take_elements(const Arg& x, const Var& index) {
  return append_op("take_elements", {{"X", x}, {"Index", index}}, {}, x.where);
}

Var scatter_elements(const Arg& x, const Var& index, Dim height) {
  return append_op("scatter_elements", {{"X", x}, {"Index", index}}, {{"height", height}}, x.where);
}

Var first_occurrence(const Arg& index, Dim height) {
  return append_op("first_occurrence", {{"Index", index}}, {{"height", height}}, index.where);
}

}  // namespace lodc
