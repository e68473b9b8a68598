#include "lodc/operators/portable/sparse_matmul.h"
#include "lodc/operators/dense/product.h"

namespace lodc {
namespace {

void infer_sparse_matmul(InferShapeContext& context) {
  const Type& x = context.input("X");
  const Type& y = context.input("Y");
  require(x.rank() == 2 && y.rank() == 2, "X and Y must be matrices");
  context.require_same_dtype(x, y);
  context.require_same_shape(x.shape, context.input("Index").shape, "X and Index");
  const bool transposed = context.attr<bool>("transpose_X");
  const Dim height = context.attr<Dim>("height");
  context.require_equal(transposed ? height : x.dim(1), y.dim(0), "the columns of the sparse matrix and the rows of Y");
  context.set_output("Out", {x.dtype, {transposed ? x.dim(1) : height, y.dim(1)}});
}

}  // namespace

std::vector<OpSchema> sparse_matmul_ops() {
  return {with_float_kernels(
              OpSchema("sparse_matmul", "The product of what `scatter_elements` would give and Y, without its zeros.")
                  .example(
                      "x = [[3, 2]]; i = i64[[1, 0]]; y = [[1], [10]]; sparse_matmul(x, i, y, height=2) -> [[20], [3]]")
                  .input("X", "A matrix.", floats)
                  .input("Index", "For each element of X, its row in the sparse matrix.", indices)
                  .input("Y", "A matrix.", floats)
                  .output("Out")
                  .required_attr("height", AttrKind::dim, "The rows of the sparse matrix.")
                  .attr("transpose_X", false, "Transpose the sparse matrix.")
                  .never_fails()
                  .infer(infer_sparse_matmul)
                  .cost([](const OpView& op, Cost& cost) {
                    cost.operations = op.input("X").numel() * op.input("Y").dim(1) * 2;
                  })
                  .differentiate_as([](Expansion& e) {
                    const Var sparse = scatter_elements(e.input("X"), e.input("Index"), e.attr<Dim>("height"));
                    e.set_output("Out", matmul(sparse, e.input("Y"), e.attr<bool>("transpose_X")));
                  })
                  .lower([](Lowering& lowering) { lowering.params = lowering.attr<bool>("transpose_X"); }),
              [](const KernelContext& k, const auto& machine) { sparse_matmul_kernel(k, machine); })
              .trait(portable<bool>("sparse_matmul.h", "sparse_matmul_kernel(k, machine)"))};
}

}  // namespace lodc
