#pragma once

// What `matmul`, `packed_matmul` and `fused_matmul` share.

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/product.h"

namespace lodc {

/// Adds the inputs X and Y, and the attributes of ProductParams.
OpSchema& add_product_operands(OpSchema& schema);
ProductParams product_params(const OpAttributes& op);
/// For X and Y of one rank, at least 2, or a matrix and a packed one.
Type product_type(InferShapeContext& context);
Dim product_operations(const OpView& op);

/// The op's product as a `matmul`, with Y unpacked if need be.
Var plain_product(const OpVars& op);

Var pack_matrix(const Var& matrix, bool transpose);
Var unpack_matrix(const Var& packed, int64_t columns);

}  // namespace lodc
