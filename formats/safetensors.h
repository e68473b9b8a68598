#pragma once

#include <map>
#include <string>

#include "lodc/formats/file.h"
#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

using StringMap = std::map<std::string, std::string>;

/// The contents of a safetensors file. Half floats and narrow integers are widened as they are read.
struct Safetensors {
  TensorMap tensors{};
  StringMap metadata{};
  /// Strings of bytes. Each is stored as a U8 tensor named `@file/NAME`.
  StringMap files{};
};

/// With `map`, each tensor that needs no widening and is aligned in the file is a read-only part of one mapping of it.
/// `keep_i8` is for quantised weights, which are not to be widened.
Safetensors read_safetensors(const Path& path, bool map = false, bool keep_i8 = false);
/// Atomically. The format has no place for a LoD, so a tensor with one is an error.
void write_safetensors(const Path& path, const Safetensors& contents);

/// True if the file begins as a safetensors file does, which no text can.
bool looks_like_safetensors(const Path& path);

}  // namespace lodc
