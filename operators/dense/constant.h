#pragma once

#include "lodc/framework/ir/builder.h"
#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

Var fill_constant(const Builder& builder, const Shape& shape, DType dtype, double value,
                  Location where = Location::current());
/// Has the whole type of `x`, and does not read it.
Var full_like(const Arg& x, double value);
inline Var zeros_like(const Arg& x) { return full_like(x, 0); }
/// A constant of rank 0 and of the element type of `x`.
Var scalar_like(const Arg& x, double value);
/// A tensor with no LoD, written into the program. Keep large ones in a frozen parameter instead.
Var constant(const Builder& builder, const LoDTensor& value, Location where = Location::current());
/// What a size comes to in the batch at hand, as a tensor of rank 0.
Var extent(const Builder& builder, Dim size, DType dtype = i64, Location where = Location::current());

/// The attributes of an `assign_value` op that hold the elements of `value`.
Attributes value_attributes(const LoDTensor& value);

}  // namespace lodc
