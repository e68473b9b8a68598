#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

struct AttentionOptions {
  /// The columns of each input are cut into this many equal parts, which attend apart.
  int64_t heads = 1;
  /// A query sees no key after its own place, counted from the ends of the two sequences.
  bool causal = false;
  /// By default, 1 over the square root of a head's width.
  std::optional<double> scale{};
};

/// softmax(q kᵀ) v within each innermost sequence, in memory linear in the rows. `k` and `v` are grouped alike, and `q`
/// has as many sequences. A query with no key to see gives zeros.
Var attention(const Arg& q, const Var& k, const Var& v, const AttentionOptions& options = {});

struct MultiHeadOptions {
  /// Its four projections are the layers NAME.query, NAME.key, NAME.value and NAME.output.
  std::string name{};
  bool causal = false;
  /// What to attend over, if not the input itself.
  Var memory{};
};

/// Attention as a layer, with rows as wide as those of `x`.
Var multi_head_attention(const Arg& x, int64_t heads, const MultiHeadOptions& options = {});

/// x yᵀ within each sequence, with no padding: for each row of `x`, a new innermost sequence of its products with the
/// rows of the matching sequence of `y`.
Var sequence_dot(const Arg& x, const Var& y);
/// `weights`, shaped as `sequence_dot` gives them, times `y` within each sequence.
Var sequence_matmul(const Arg& weights, const Var& y);

}  // namespace lodc
