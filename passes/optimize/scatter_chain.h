#pragma once

// A sparse tensor is a chain of `scatter_rows`, each onto the one before, that starts from zeros.

#include <unordered_map>

#include "lodc/framework/graph/rewriter.h"

namespace lodc {

/// Last first.
using ScatterChain = std::vector<OpVars>;

/// The scatters that add up to `var`; empty unless it is sparse.
ScatterChain scatters_of(const Rewriter& r, const Var& var);
/// The same for the result of one scatter.
ScatterChain scatters_ending_in(const Rewriter& r, const OpVars& last);

/// A sparse tensor with each of its rows summed. `index` names no row twice.
struct MergedRows {
  Var index;
  Var rows;
};

/// True if the chain is one scatter of rows that are already merged.
bool is_merged(const Rewriter& r, const ScatterChain& chain);
/// Adds the ops that merge the rows of a chain.
MergedRows merge_rows(const Rewriter& r, const ScatterChain& chain);

/// Merges each sparse tensor of one rewrite just once.
class RowMerger {
 public:
  const MergedRows& operator()(const Rewriter& r, const Var& sparse);

 private:
  std::unordered_map<VarId, MergedRows> merged_;
};

/// Turns each `where(c, new, old)` whose condition can hold only in the rows of a sparse tensor into `put_rows` onto
/// `old`, and computes `new` for those rows alone. Returns whether there was any.
bool restrict_to_touched_rows(Program& program);

}  // namespace lodc
