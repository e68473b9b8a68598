#pragma once

// What the definitions of the sequence ops share.

#include "lodc/operators/op_support.h"

namespace lodc {

/// The place in `x.lod` of `level`, which counts from the end if negative.
inline int level_index(const Type& x, int64_t level) {
  const int64_t depth = std::ssize(x.lod);
  require(level >= -depth && level < depth, "{} has no LoD level {}", x, level);
  return static_cast<int>(level < 0 ? level + depth : level);
}

/// The levels around the innermost sequences of `x`. Fails if it has none.
inline LoD levels_around(const Type& x) { return {x.lod.begin(), x.lod.begin() + level_index(x, -1)}; }

/// Rows like those of `x`, grouped by `inner` inside `outer`.
inline Type regrouped(const Type& x, LoD outer, Level inner) {
  outer.push_back(inner);
  return x.with_rows(inner.items(), std::move(outer));
}

inline Var view_as(const Var& x, const Type& type) { return view(x, type.shape, type.lod); }

/// The input [rows] or [rows, 1] of this slot, as [rows].
inline Var column(const Expansion& e, std::string_view slot) {
  const Var x = e.input(slot);
  require_column(x.type(), slot);
  return view(x, {x.dim(0)}, x.lod());
}

/// Which items of a level `sequence_spans` picks. Each member is a vector of integers, or empty.
struct Spans {
  Var index{};
  Var offset{};
  Var length{};
};
/// The numbers of those items, grouped by a new level inside `outer`. `stem` and the op's site name the level.
Var sequence_spans(const Expansion& e, Level level, const Spans& spans, const LoD& outer, const std::string& stem);

/// Parts of the families that restructure.cc and padding.cc list.
std::vector<OpSchema> level_ops();
std::vector<OpSchema> selection_ops();

}  // namespace lodc
