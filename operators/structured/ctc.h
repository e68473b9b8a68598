#pragma once

// Connectionist temporal classification and edit distance, over the innermost sequences.

#include "lodc/framework/ir/builder.h"

namespace lodc {

struct CtcOptions {
  int64_t blank = 0;
  /// Divide each sequence's gradient, but not its loss, by its number of frames.
  bool norm_by_times = false;
  /// Give 0, not infinity, where the labels cannot be aligned with the frames. The gradient is 0 either way.
  bool zero_infinity = false;
};

/// The CTC loss of each sequence of `logits`, [frames, classes], against that sequence of `label`: [sequences, 1].
Var warpctc(const Arg& logits, const Var& label, const CtcOptions& options = {});

/// Merges each run of one id, and then drops the blanks.
Var ctc_align(const Arg& ids, int64_t blank = 0, bool merge_repeated = true);

/// The Levenshtein distance of each pair of sequences, f32[sequences, 1]; if `normalized`, over the reference's length.
Var edit_distance(const Arg& hypotheses, const Var& references, bool normalized = false);

}  // namespace lodc
