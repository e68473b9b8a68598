#pragma once

// One step of beam search. For the whole search, see beam_decode.h.

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// The candidates that a step keeps, one to a row.
struct Selection {
  Var ids;
  Var scores;
  /// The row of the prefix that each continues, for `take_rows`.
  Var parents;
};

struct BeamSearchOptions {
  /// The id of each candidate. By default, its column.
  Var ids{};
  /// The level of `scores` whose sequences are the sources.
  int level = 0;
  /// If false, `scores` holds probabilities, whose logs are added to `pre_scores`.
  bool is_accumulated = true;
};

/// Keeps each source's best `beam_size` continuations of its prefixes, given `scores` of [prefixes, candidates]. The
/// result has two levels, source to prefix to selected rows, and no rows for a source whose whole beam had ended.
Selection beam_search(const Arg& pre_ids, const Var& pre_scores, const Var& scores, int64_t beam_size, int64_t end_id,
                      const BeamSearchOptions& options = {});

}  // namespace lodc
