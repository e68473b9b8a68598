#pragma once

#include "lodc/framework/ir/builder.h"
#include "lodc/operators/sequence/levels.h"

namespace lodc {

struct Padded {
  /// [sequences, padded length, ...], with the levels around the innermost sequences.
  Var out;
  Var length;
};
/// Pads each innermost sequence at its end. A `padded_length` of -1 is the batch's longest; one too short is an error.
Padded sequence_pad(const Arg& x, double pad_value = 0, Dim padded_length = -1);
/// The same with a row, or one number, to pad with.
Padded sequence_pad(const Arg& x, const Var& pad_value, Dim padded_length = -1);

/// The first `length[i]` steps of row i of `x`, as a sequence. A matrix gives [rows, 1].
Var sequence_unpad(const Arg& x, const Var& length);

/// out[..., j] is 1 where j < length[...]. A `maxlen` of -1 is the greatest length.
Var sequence_mask(const Arg& length, Dim maxlen = -1, DType dtype = i64);

}  // namespace lodc
