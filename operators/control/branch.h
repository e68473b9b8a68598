#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

using Branch = std::function<std::vector<Var>()>;

/// Runs only the branch that `condition`, one bool, picks. The two must give results of the same types.
std::vector<Var> cond(const Arg& condition, const Branch& if_true, const Branch& if_false);

/// One bool.
using LoopCondition = std::function<Var(const std::vector<Var>& carried)>;

struct WhileOptions {
  /// The positions of carried values that start with a constant number of rows, and change it.
  std::vector<size_t> varying{};
};

/// Replaces the carried values by `body` of them for as long as `condition` holds, and returns the last ones. A value
/// may change its rows and offsets from pass to pass, but not its type, its LoD's depth or the shape of a row.
/// `condition` is called twice to build its ops: on the initial values, and on those of the body.
std::vector<Var> while_loop(const LoopCondition& condition, const BlockBody& body, const std::vector<Var>& initial,
                            const WhileOptions& options = {}, Location where = Location::current());

}  // namespace lodc
