#include "lodc/operators/dense/product.h"

namespace lodc {
namespace {

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

Shape followed_by(Shape front, std::span<const Dim> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// The kernel takes operands of one rank whose batch axes need no broadcasting.
bool is_irregular(const OpView& op) {
  const Type& x = op.input("X");
  const Type& y = op.input("Y");
  if (x.rank() != y.rank() || x.rank() < 2) return true;
  const auto alike = [](Dim a, Dim b) { return (a == 1) == (b == 1); };
  return !std::equal(x.shape.begin(), x.shape.end() - 2, y.shape.begin(), alike);
}

Var regular_product(const Var& x, const Var& y, const ProductParams& p) {
  if (y.rank() == 2 && !p.transpose_x) {  // one tall product instead of many small ones
    const Var flat = matmul(view(x, {x.type().numel(0, x.rank() - 1), x.dim(-1)}), y, false, p.transpose_y, p.alpha);
    Shape shape = x.shape();
    shape.back() = flat.dim(1);
    return view(flat, shape, x.lod());
  }
  Shape batch(std::max(x.rank(), y.rank()) - 2, 1);
  for (const Var& operand : {y, x}) {
    for (int back = 1; back <= operand.rank() - 2; ++back) {
      if (operand.dim(-2 - back) != 1) batch[batch.size() - back] = operand.dim(-2 - back);
    }
  }
  const auto spread = [&](const Var& v) { return broadcast_to(v, followed_by(batch, std::span(v.shape()).last(2))); };
  return matmul(spread(x), spread(y), p.transpose_x, p.transpose_y, p.alpha);
}

void expand_irregular(Expansion& e) {
  const Var x = e.input("X");
  const Var y = e.input("Y");
  require(x.rank() > 0 && y.rank() > 0, "X and Y must have a rank of at least 1");
  const Var out = regular_product(x.rank() == 1 ? view(x, {1, x.dim(0)}) : x,
                                  y.rank() == 1 ? view(y, {y.dim(0), 1}) : y, product_params(e));
  Shape shape = out.shape();
  if (x.rank() == 1 && !e.attr<bool>("transpose_X")) shape.erase(shape.end() - 2);
  if (y.rank() == 1 && !e.attr<bool>("transpose_Y")) shape.pop_back();
  e.set_output("Out", view(out, shape.empty() ? Shape{1} : shape, out.lod()));
}

void matmul_gradient(GradOpMaker& g) {
  const auto [tx, ty, alpha, packed_columns] = product_params(g);
  const Var x = g.input("X");
  const Var y = g.input("Y");
  const Var d = g.output_grad("Out");
  if (g.wants("X")) g.set_input_grad("X", tx ? matmul(y, d, ty, true, alpha) : matmul(d, y, false, !ty, alpha));
  if (g.wants("Y")) g.set_input_grad("Y", ty ? matmul(d, x, true, tx, alpha) : matmul(x, d, !tx, false, alpha));
}

OpSchema matmul_op() {
  OpSchema schema(
      "matmul",
      "alpha times the product over the last two axes. Earlier axes broadcast. A vector is a row as X and a "
      "column as Y, and unless it is transposed, the axis added for that is removed again.");
  add_product_operands(schema)
      .example("x = [([1, 2]), ([3, 4])]; y = [[1], [10]]; matmul(x, y) -> [([21]), ([43])]")
      .onnx("MatMul")
      .output("Out", "Has X's LoD if it has X's rows.")
      .never_fails()
      .infer([](InferShapeContext& context) { context.set_output("Out", product_type(context)); })
      .cost([](const OpView& op, Cost& cost) { cost.operations = product_operations(op); })
      .gradient(matmul_gradient)
      .expand(expand_irregular, is_irregular)
      .lower([](Lowering& lowering) { lowering.params = product_params(lowering); });
  return with_float_kernels(schema, [](const KernelContext& k, const auto& machine) { matmul_kernel(k, machine); })
      .trait(portable<ProductParams>("product.h", "matmul_kernel(k, machine)"));
}

void expand_mul(Expansion& e) {
  Shape shape;
  const auto as_matrix = [&](const char* slot, const char* attribute, bool gives_rows) {
    const Var operand = e.input(slot);
    const int64_t cut = e.attr<int64_t>(attribute);
    require(cut >= 1 && cut < operand.rank(), "{} must be at least 1 and below the rank of {}, not {}", attribute, slot,
            cut);
    const std::span dims(operand.shape());
    shape = followed_by(shape, gives_rows ? dims.first(cut) : dims.subspan(cut));
    return view(operand, {product(dims.first(cut)), product(dims.subspan(cut))}, cut == 1 ? operand.lod() : LoD{});
  };
  const Var x = as_matrix("X", "x_num_col_dims", true);
  const Var y = as_matrix("Y", "y_num_col_dims", false);
  e.set_output("Out", view(matmul(x, y), shape, e.input("X").lod()));
}

OpSchema mul_op() {
  return OpSchema("mul", "The matrix product of X and Y, each flattened to two axes. It is not element-wise.")
      .example("x = [[[1, 2]], [[3, 4]]]; y = [[1], [10]]; mul(x, y) -> [[21], [43]]")
      .input("X", "", floats)
      .input("Y", "", floats)
      .output("Out", "The axes of X's rows, then those of Y's columns. It has X's LoD.")
      .attr("x_num_col_dims", 1, "How many leading axes of X make its rows.")
      .attr("y_num_col_dims", 1, "How many leading axes of Y make its rows.")
      .expand(expand_mul);
}

}  // namespace

OpSchema& add_product_operands(OpSchema& schema) {
  return schema.input("X", "", floats)
      .input("Y", "", floats)
      .attr("transpose_X", false)
      .attr("transpose_Y", false)
      .attr("alpha", 1.0);
}

ProductParams product_params(const OpAttributes& op) {
  return {op.attr<bool>("transpose_X"), op.attr<bool>("transpose_Y"), op.attr<double>("alpha"),
          op.op().schema->has_attribute("packed_columns") ? op.attr<int64_t>("packed_columns") : -1};
}

Type product_type(InferShapeContext& context) {
  const Type& x = context.input("X");
  const ProductParams p = product_params(context);
  Type y = context.input("Y");
  require(p.packed_columns >= -1, "packed_columns cannot be {}", p.packed_columns);
  if (p.packed_columns >= 0) {
    require(y.rank() == 3 && y.dim(0) == (Dim(p.packed_columns) + (kernels::panel_width - 1)) / kernels::panel_width &&
                y.dim(2) == kernels::panel_width && !p.transpose_y,
            "Y must be what pack_matrix makes of {} columns, and not be transposed", p.packed_columns);
    y = {y.dtype, {y.dim(1), p.packed_columns}};
  }
  require(x.rank() == y.rank() && x.rank() >= 2, "X and Y must be matrices");
  context.require_same_dtype(x, y);
  context.require_same_shape(batch_of(x.shape), batch_of(y.shape), "X and Y");
  context.require_equal(x.dim(p.transpose_x ? -2 : -1), y.dim(p.transpose_y ? -1 : -2),
                        "the columns of X and the rows of Y");
  const std::array last{x.dim(p.transpose_x ? -1 : -2), y.dim(p.transpose_y ? -2 : -1)};
  return {x.dtype, followed_by(batch_of(x.shape), last), p.transpose_x && x.rank() == 2 ? LoD{} : x.lod};
}

Dim product_operations(const OpView& op) {
  const ProductParams p = product_params(op);
  return op.input("X").numel() *
         (p.packed_columns >= 0 ? p.packed_columns : op.input("Y").dim(p.transpose_y ? -2 : -1)) * 2;
}

Var plain_product(const OpVars& op) {
  const ProductParams p = product_params(op);
  const Var y = p.packed_columns >= 0 ? unpack_matrix(op.input("Y"), p.packed_columns) : op.input("Y");
  return matmul(op.input("X"), y, p.transpose_x, p.transpose_y, p.alpha);
}

std::vector<OpSchema> matmul_ops() { return {matmul_op(), mul_op()}; }

Var matmul(const Arg& x, const Var& y, bool transpose_x, bool transpose_y, double alpha) {
  return binary("matmul", x, y, {{"transpose_X", transpose_x}, {"transpose_Y", transpose_y}, {"alpha", alpha}});
}

Var mul(const Arg& x, const Var& y, int x_num_col_dims, int y_num_col_dims) {
  return binary("mul", x, y, {{"x_num_col_dims", x_num_col_dims}, {"y_num_col_dims", y_num_col_dims}});
}

}  // namespace lodc
