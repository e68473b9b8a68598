#pragma once

// A linear-chain conditional random field over each innermost sequence of `emission`, which has a score for each of K
// tags in each row. `transition` is [K + 2, K]: start scores, end scores, and then at [2 + i, j] the score of tag i
// followed by tag j. A score of -infinity forbids.

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// The transition table for these emissions, as a parameter that starts at zero. Calls with one name share it.
Var crf_transition(const Arg& emission, const ParamAttr& attr = {});

/// The negative log-likelihood of each sequence of labels, [sequences, 1].
Var linear_chain_crf(const Arg& emission, const Var& transition, const Var& label);

/// The tags of each sequence's best path, i64[rows, 1] with the LoD of `emission`.
Var crf_decoding(const Arg& emission, const Var& transition);

}  // namespace lodc
