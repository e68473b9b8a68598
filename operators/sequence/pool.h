#pragma once

#include "lodc/framework/ir/builder.h"
#include "lodc/framework/schema/infer_shape_context.h"
#include "lodc/operators/portable/segment.h"

namespace lodc {

enum class Pool : uint8_t { average, sum, sqrt, max, first, last };

/// One row for each innermost sequence, so the result has one level fewer. An empty sequence gives `pad_value`.
Var sequence_pool(const Arg& x, Pool pool, double pad_value = 0);

/// Row i of `x` over the square root of `scale[i]`. A scale of 0 leaves its row as it is.
Var square_root_divide(const Arg& x, const Var& scale);

/// What `sequence_pool` runs on. With `index`, it pools those rows of `x` without copying them first.
Var segment_reduce(const Arg& x, const LoD& lod, Segment kind, double pad_value = 0, const Var& index = {});

// What `segment_reduce` and `pool_quantized_rows` share.

/// Adds lod, pad_value and a pooltype that goes up to `last`, and lowers them.
OpSchema& add_segment_attributes(OpSchema& schema, Segment last);
/// X's type, with a row for each sequence of these `items`.
Type pooled_type(InferShapeContext& context, Dim items);

}  // namespace lodc
