#include "lodc/operators/dense/product.h"
#include "lodc/operators/dense/slicing.h"

namespace lodc {
namespace {

using kernels::panel_width;

Type packed_type(const Type& matrix, bool transposed) {
  require(matrix.rank() == 2, "X must be a matrix");
  return {matrix.dtype,
          {(matrix.dim(transposed ? 0 : 1) + (panel_width - 1)) / panel_width, matrix.dim(transposed ? 1 : 0),
           panel_width}};
}

void expand_pack_matrix(Expansion& e) {
  const Var given = view(e.input("X"), e.input("X").shape());
  const Var x = e.attr<bool>("transpose") ? transpose(given, {1, 0}) : given;
  const Dim panels = packed_type(x.type(), false).dim(0);
  const Var padded = pad(x, {0, 0, 0, panels * panel_width - x.dim(1)});
  e.set_output("Out", transpose(view(padded, {x.dim(0), panels, panel_width}), {1, 0, 2}));
}

OpSchema pack_matrix_op() {
  return with_float_kernels(
             OpSchema("pack_matrix", "A matrix as panels of 16 columns, which a product reads in order.")
                 .example("w = [[1, 2]]; pack_matrix(w) -> [[[1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]]]")
                 .input("X", "", floats)
                 .output("Out", "[panels, rows, 16]. The last panel is padded with zeros.")
                 .attr("transpose", false, "Pack the transpose of X.")
                 .never_fails()
                 .infer([](InferShapeContext& context) {
                   context.set_output("Out", packed_type(context.input("X"), context.attr<bool>("transpose")));
                 })
                 .differentiate_as(expand_pack_matrix)
                 .lower([](Lowering& lowering) { lowering.params = lowering.attr<bool>("transpose"); }),
             [](const KernelContext& k, const auto& machine) { pack_matrix_kernel(k, machine); })
      .trait(portable<bool>("product.h", "pack_matrix_kernel(k, machine)"));
}

OpSchema packed_matmul_op() {
  OpSchema schema("packed_matmul", "The product of a matrix and one that `pack_matrix` has packed.");
  add_product_operands(schema)
      .example(
          "x = [[3]]; w = [[[1, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]]]; packed_matmul(x, w, packed_columns=2) "
          "-> [[3, 6]]")
      .output("Out")
      .required_attr("packed_columns", AttrKind::integer, "Those of the matrix before it was packed.")
      .never_fails()
      .infer([](InferShapeContext& context) {
        require(context.attr<int64_t>("packed_columns") >= 0, "packed_columns must not be negative");
        context.set_output("Out", product_type(context));
      })
      .cost([](const OpView& op, Cost& cost) { cost.operations = product_operations(op); })
      .differentiate_as([](Expansion& e) { e.set_output("Out", plain_product(e)); })
      .lower([](Lowering& lowering) { lowering.params = product_params(lowering); });
  return with_float_kernels(schema,
                            [](const KernelContext& k, const auto& machine) { packed_matmul_kernel(k, machine); })
      .trait(portable<ProductParams>("product.h", "packed_matmul_kernel(k, machine)"));
}

}  // namespace

std::vector<OpSchema> packing_ops() { return {pack_matrix_op(), packed_matmul_op()}; }

Var pack_matrix(const Var& matrix, bool transpose) { return unary("pack_matrix", matrix, {{"transpose", transpose}}); }

Var unpack_matrix(const Var& packed, int64_t columns) {
  const Var rows = transpose(view(packed, packed.shape()), {1, 0, 2});
  return slice(view(rows, {packed.dim(1), packed.dim(0) * panel_width}), 1, 0, columns);
}

}  // namespace lodc
