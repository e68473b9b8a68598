#pragma once

#include <bit>
#include <functional>
#include <span>
#include <string_view>

#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

static_assert(std::endian::native == std::endian::little, "tensors are written to files as they lie in memory");

/// An element type of a file, which may be one that lodc has to widen.
struct StoredType {
  std::string_view safetensors;
  /// NumPy's kind and size, without the byte order.
  std::string_view numpy;
  int64_t bytes;
  /// The narrowest type of lodc's that holds its values.
  DType dtype;
  /// Converts one element. Null if the two types are the same.
  void (*widen)(const std::byte* from, std::byte* to);
};

std::span<const StoredType> stored_types();
/// The type that `dtype` is written as.
const StoredType& stored_type(DType dtype);

/// A tensor of `dims` whose stored bytes `read` supplies.
LoDTensor read_tensor(const StoredType& type, const Dims& dims, const std::function<void(std::span<std::byte>)>& read);

}  // namespace lodc
