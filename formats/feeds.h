#pragma once

#include <string>

#include "lodc/formats/file.h"
#include "lodc/framework/ir/program.h"
#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

/// Reads feeds for `program` from an npz archive, or from a JSON object of nested lists in which the outer lists are
/// the sequences. Numbers are converted to each feed's type; one that the type cannot hold is an error.
TensorMap read_feeds(const Path& path, const Program& program);

/// The same numbers as `dtype`. Fails for one that it cannot hold.
LoDTensor with_elements(const LoDTensor& tensor, DType dtype);
/// The same for a feed of this type, with its last axis of 1 if that was left out.
LoDTensor as_feed(const LoDTensor& tensor, const Type& type);

/// A JSON object of nested lists, in the same form. NaN and the infinities are the strings "nan", "inf" and "-inf".
std::string to_json(const TensorMap& tensors);

}  // namespace lodc
