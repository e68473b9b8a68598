#pragma once

// The ops that read int8 weights. `quantize` puts them into a program.

#include "lodc/framework/schema/infer_shape_context.h"

namespace lodc {

/// In each of these, row r of the int8 tensor stands for that row times `scale[r]`.
Var dequantize(const Arg& weights, const Var& scale);
Var take_quantized_rows(const Arg& table, const Var& scale, const Var& index);
/// (x * balance) times the transpose of `weights`. `balance` may be empty.
Var quantized_matmul(const Arg& x, const Var& weights, const Var& scale, const Var& balance = {});
Var pack_quantized(const Arg& weights);

/// The `convolve` op `like`, on `images` and with these filters.
Var quantized_convolve(const OpDesc& like, const Var& images, const Var& filters, const Var& scale, const Var& balance);

/// Whether `quantized_convolve` takes filters of so many weights each.
bool fits_quantized_filter(int64_t depth);
/// It is defined beside the other convolutions.
OpSchema quantized_convolve_op();

// What `quantized_matmul` and `fused_quantized_matmul` share.

/// Adds the inputs X, Y, Scale and Balance.
OpSchema& add_quantized_operands(OpSchema& schema);
Type quantized_product_type(InferShapeContext& context);
Dim quantized_operations(const OpView& op);
/// The op's product as a `quantized_matmul`.
Var plain_quantized_product(const OpVars& op);

}  // namespace lodc
