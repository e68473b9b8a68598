#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Reads a NumPy array of `bytes` bytes in all, which `read` supplies in order. Any byte order and memory order will
/// do.
LoDTensor read_npy(uint64_t bytes, const std::function<void(std::span<std::byte>)>& read);

/// The contents of a .npy file for the tensor's values.
std::string to_npy(const LoDTensor& tensor);

}  // namespace lodc
