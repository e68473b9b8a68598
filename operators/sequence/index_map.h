#pragma once

// Integer tensors that follow from offsets alone. Most sequence ops are one of these and a gather, and equal ones are
// merged, so each is worked out once a batch. All work within the innermost level of `lod`.

#include "lodc/framework/ir/builder.h"

namespace lodc {

Var sequence_lengths(const Builder& builder, const LoD& lod, Location where = Location::current());
/// For each item, the number of its sequence.
Var sequence_owners(const Builder& builder, const LoD& lod, Location where = Location::current());
/// For each sequence, its first or last item; -1 if it is empty.
Var sequence_edges(const Builder& builder, const LoD& lod, bool last, Location where = Location::current());
/// For each item, the `length` items from `start` places after it; -1 outside its sequence.
Var sequence_windows(const Builder& builder, const LoD& lod, int64_t start, int64_t length, bool padded = false,
                     Location where = Location::current());

}  // namespace lodc
