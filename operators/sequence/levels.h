#pragma once

// Ops that group the same rows in another way. None moves any data. A level counts from 0, the outermost, or from -1,
// the innermost.

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// `x` with the LoD of `y`. If `y` has none, its values are the offsets of one level, which `append` adds under x's.
Var lod_reset(const Arg& x, const Var& y, bool append = false);
/// The same with offsets that every batch shares.
Var lod_reset(const Arg& x, const std::vector<int64_t>& offsets, bool append = false);

/// Makes one level of those from `first` to `last`: documents of sentences of words become documents of words.
Var merge_levels(const Arg& x, int first = 0, int last = -1);

/// Cuts the elements of each innermost sequence into rows of `new_dim`.
Var sequence_reshape(const Arg& x, int64_t new_dim);

/// A level of `groups` sequences of `length` items each.
Level even_level(const Builder& builder, Dim groups, Dim length, Location where = Location::current());

}  // namespace lodc
