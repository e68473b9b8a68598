#pragma once

// NumPy's archive of arrays. Level k of the tensor NAME, outermost first, is the array of offsets `NAME.lodk`.

#include "lodc/formats/file.h"
#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

TensorMap read_npz(const Path& path);
/// The same from the file's contents. Errors do not name the file.
TensorMap parse_npz(std::string_view archive);
/// Atomically.
void write_npz(const Path& path, const TensorMap& tensors);

}  // namespace lodc
