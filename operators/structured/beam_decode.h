#pragma once

// A whole beam search inside one program.

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// The hypotheses that have not ended. `last` and each state have a row for each, and a sequence for each source, so
/// they can attend over the source's own sequence as they are.
struct Prefixes {
  Var last;
  std::vector<Var> states;
  /// All the ids so far, from the start id on, one level deeper.
  Var ids;
};

struct Continuations {
  /// [prefixes, vocabulary]: what each next id adds to the score, usually `log_softmax`. -infinity forbids it.
  Var scores;
  std::vector<Var> states;
};

using BeamStep = std::function<Continuations(const Prefixes&)>;

struct BeamOptions {
  int64_t beam_size = 4;
  int64_t start_id = 0;
  /// It may be the start id too.
  int64_t end_id = 1;
  /// A hypothesis is cut off at this many ids.
  Dim max_length = 100;
};

struct Hypotheses {
  /// Grouped by source and then by hypothesis, best first. Each has no start id, and ends in the end id unless it was
  /// cut off.
  Var ids;
  /// One for each hypothesis, grouped by source, of the type of the first state.
  Var scores;
};

/// Finds up to `beam_size` likely sequences of ids for each source. Each of `states`, of which the first holds floats,
/// has a row for each source; any LoD of the first goes around the results. `step` is called once, to build its ops.
Hypotheses beam_decode(const std::vector<Var>& states, const BeamStep& step, const BeamOptions& options,
                       Location where = Location::current());

}  // namespace lodc
