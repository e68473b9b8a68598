#include "lodc/operators/nn/sparse_rows.h"

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/sparse_rows.h"

namespace lodc {
namespace {

OpSchema distinct_index_op() {
  return OpSchema("distinct_index", "The rows of a table that some indices name, each once. It finds them by hashing.")
      .example("i = i64[7, 2, 7, 9]; distinct_index(i, height=8) -> i64[7, 2, -1, -1], i64[0, 1, 0, -1]")
      .input("Index", "Of any shapes. An index outside the table names no row.", {.types = {i64}, .list = true})
      .output("Out", "The rows in the order of their first mention, and then -1 up to the total length of Index.")
      .output("Slots", "For each index, the place of its row in Out, or -1.", {.list = true})
      .required_attr("height", AttrKind::dim, "The rows of the table.")
      .no_gradient("Its results are indices.")
      .never_fails()
      .infer([](InferShapeContext& context) {
        Dim total = 0;
        for (const Type& index : context.inputs("Index")) {
          total = total + index.numel();
          context.set_output("Slots", index);
        }
        context.set_output("Out", {i64, {total}});
      })
      .lower([](Lowering& lowering) {
        lowering.sizes = {max(lowering.attr<Dim>("height"), 0)};
        lowering.scratch_bytes = (lowering.output("Out").numel() * 4 + 1) * size_of(i64);
      })
      .kernel(i64, distinct_index_kernel)
      .trait(portable("sparse_rows.h", "distinct_index_kernel(k)"));
}

OpSchema distinct_ids_op() {
  return OpSchema("distinct_ids", "Each number of a vector once, in the order of first mention.")
      .example("i = i64[7, -1, 7, 9]; distinct_ids(i) -> i64[7, -1, 9], i64[0, 1, 0, 2]")
      .input("Index", "", indices)
      .output("Out", "Its length depends on the data.")
      .output("Slots", "For each of Index, its place in Out.")
      .site()
      .no_gradient("Its results are indices.")
      .never_fails()
      .infer([](InferShapeContext& context) {
        const Type& index = context.input("Index");
        require(index.rank() == 1, "Index must be a vector");
        context.set_output("Out", {i64, {context.fresh_level("distinct", 1, index.dim(0), true).items()}});
        context.set_output("Slots", index);
      })
      .measure(measure_distinct_ids)
      .kernel(i64, distinct_ids_kernel)
      .trait(portable("sparse_rows.h", "distinct_ids_kernel(k)", "measure_distinct_ids(k)")
                 .with(&Exportable::work_lists,
                       [](const OpView& op) { return std::pair(3, op.input("Index").numel() * 4 + 1); }));
}

OpSchema put_rows_op() {
  return with_number_kernels(
             OpSchema("put_rows", "Base with some rows replaced. On a parameter, it touches only those rows.")
                 .example("x = [[1], [2], [3]]; i = i64[2, -1]; r = [[7], [8]]; put_rows(x, i, r) -> [[1], [2], [7]]")
                 .input("Base", "", numbers)
                 .input("Index",
                        "A vector. An index outside Base is skipped, and so is one that repeats an earlier one.",
                        indices)
                 .input("Rows", "A row for each index.", numbers)
                 .output("Out")
                 .in_place("Base", "Out")
                 .never_fails()
                 .infer([](InferShapeContext& context) {
                   const Type& base = context.input("Base");
                   require(base.rank() >= 1 && context.input("Index").rank() == 1,
                           "Base must have rows, and Index one axis");
                   context.require_same_dtype(base, context.input("Rows"));
                   context.require_same_shape(base.with_rows(context.input("Index").dim(0)).shape,
                                              context.input("Rows").shape, "the rows to replace and Rows");
                   context.set_output("Out", base);
                 })
                 .cost([](const OpView& op, Cost& cost) {
                   cost = {op.input("Rows").numel(), op.input("Rows").bytes() * 2 + op.input("Index").bytes()};
                 })
                 .gradient([](GradOpMaker& g) {
                   const Var d = g.output_grad("Out");
                   const Var index = g.input("Index");
                   g.set_input_grad("Base", put_rows(d, index, zeros_like(g.input("Rows"))));
                   g.set_input_grad("Rows", scatter_rows(d, first_occurrence(index, d.dim(0)), index.dim(0)));
                 }),
             [](const KernelContext& k, const auto& machine) { put_rows_kernel(k, machine); })
      .trait(portable("sparse_rows.h", "put_rows_kernel(k, machine)"));
}

/// How many leading axes of Rows pick a row.
int row_axes(const OpView& op) { return op.has_input("Source") ? 1 : op.input("Index").rank(); }

OpSchema probe_rows_op() {
  return with_float_kernels(
             OpSchema("probe_rows",
                      "The first NaN or infinity that `scatter_rows` would add from the same operands, or 0. It stands "
                      "in for "
                      "a sparse gradient in `require_finite`.")
                 .example("r = [[1], [inf]]; i = i64[2, -1]; probe_rows(r, i, height=3) -> 0")
                 .input("Rows", "", floats)
                 .input("Index", "", indices)
                 .input("Source", "", {.types = {i64}, .optional = true})
                 .output("Out", "Of rank 0.")
                 .required_attr("height", AttrKind::dim)
                 .no_gradient("It only tests its input.")
                 .never_fails()
                 .infer([](InferShapeContext& context) {
                   const Type& rows = context.input("Rows");
                   const int axes = row_axes(context);
                   require(rows.rank() >= axes, "Rows has too few axes to be indexed");
                   const Shape addressed = context.has_input("Source")
                                               ? context.input("Source").shape
                                               : Shape(rows.shape.begin(), rows.shape.begin() + axes);
                   context.require_same_shape(context.input("Index").shape, addressed,
                                              "Index and the rows that it places");
                   context.set_output("Out", {rows.dtype});
                 })
                 .lower([](Lowering& lowering) {
                   const Type& rows = lowering.input("Rows");
                   lowering.sizes = {max(lowering.attr<Dim>("height"), 0), rows.numel(row_axes(lowering), rows.rank())};
                 }),
             [](const KernelContext& k, const auto& machine) { probe_rows_kernel(k, machine); })
      .trait(portable("sparse_rows.h", "probe_rows_kernel(k, machine)"));
}

}  // namespace

std::vector<OpSchema> sparse_row_ops() {
  return {distinct_index_op(), distinct_ids_op(), put_rows_op(), probe_rows_op()};
}

DistinctIndex distinct_index(const std::vector<Var>& index, Dim height, Location where) {
  const OpResult result = append_op("distinct_index", {{"Index", index}}, {{"height", height}}, where);
  return {result["Out"], result.list("Slots")};
}

Var put_rows(const Arg& base, const Var& index, const Var& rows) {
  return append_op("put_rows", {{"Base", base}, {"Index", index}, {"Rows", rows}}, {}, base.where);
}

Var probe_rows(const Arg& rows, const Var& index, Dim height, const Var& source) {
  return append_op("probe_rows", {{"Rows", rows}, {"Index", index}, {"Source", source}}, {{"height", height}},
                   rows.where);
}

}  // namespace lodc
