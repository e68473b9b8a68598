#include "lodc/operators/dense/columns.h"

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/columns.h"

namespace lodc {
namespace {

OpSchema column_schema(const char* type, const char* summary, const char* example, SlotOptions x) {
  return OpSchema(type, summary)
      .example(example)
      .input("X", "A matrix.", x)
      .input("Index", "A row for each of X, or one for all. The run fails if one is out of range.", indices)
      .output("Out", "Has the LoD of X.");
}

void set_columns(InferShapeContext& context, Dim columns) {
  const Type& x = context.input("X");
  const Type& index = context.input("Index");
  require(x.rank() == 2 && index.rank() == 2, "X and Index must be matrices");
  if (index.dim(0) != 1) context.require_equal(x.dim(0), index.dim(0), "the rows of X and Index");
  context.set_output("Out", {x.dtype, {x.dim(0), columns}, x.lod});
}

}  // namespace

OpSchema take_columns_op() {
  return column_schema("take_columns", "Picks within each row: Out[r, c] = X[r, Index[r, c]].",
                       "x = [[1, 2], [3, 4]]; i = i64[[1], [0]]; take_columns(x, i) -> [[2], [3]]", {})
      .infer([](InferShapeContext& context) { set_columns(context, context.input("Index").dim(-1)); })
      .gradient([](GradOpMaker& g) {
        g.set_input_grad("X", append_op("scatter_columns", {{"X", g.output_grad("Out")}, {"Index", g.input("Index")}},
                                        {{"width", g.input("X").dim(1)}}));
      })
      .kernels<float, double, int32_t, int64_t, bool>(
          []<class T>(const KernelContext& k) { move_columns<T, false>(k); })
      .trait(portable("columns.h", "move_columns<T, false>(k)"));
}

OpSchema scatter_columns_op() {
  return column_schema("scatter_columns", "Adds each element to a row of zeros: Out[r, Index[r, c]] += X[r, c].",
                       "x = [[1, 2]]; i = i64[[2, 2]]; scatter_columns(x, i, width=3) -> [[0, 0, 3]]", floats)
      .required_attr("width", AttrKind::dim, "The columns of the result.")
      .infer([](InferShapeContext& context) {
        set_columns(context, context.attr<Dim>("width"));
        context.require_equal(context.input("X").dim(1), context.input("Index").dim(1), "the columns of X and Index");
      })
      .gradient([](GradOpMaker& g) { g.set_input_grad("X", take_columns(g.output_grad("Out"), g.input("Index"))); })
      .kernels<float, double>([]<class T>(const KernelContext& k) { move_columns<T, true>(k); })
      .trait(portable("columns.h", "move_columns<T, true>(k)"));
}

Var take_columns(const Arg& x, const Var& index) {
  return append_op("take_columns", {{"X", x}, {"Index", index}}, {}, x.where);
}

}  // namespace lodc
