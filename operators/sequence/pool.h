#pragma once

#include "lodc/framework/ir/builder.h"
#include "lodc/operators/portable/segment.h"

namespace lodc {

enum class Pool : uint8_t { average, sum, sqrt, max, first, last };

/// One row for each innermost sequence, so the result has one level fewer. An empty sequence gives `pad_value`.
Var sequence_pool(const Arg& x, Pool pool, double pad_value = 0);

/// Row i of `x` over the square root of `scale[i]`. A scale of 0 leaves its row as it is.
Var square_root_divide(const Arg& x, const Var& scale);

/// What `sequence_pool` runs on. With `index`, it pools those rows of `x` without copying them first.
Var segment_reduce(const Arg& x, const LoD& lod, Segment kind, double pad_value = 0, const Var& index = {});

}  // namespace lodc
