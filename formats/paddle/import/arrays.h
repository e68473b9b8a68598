#pragma once

// Paddle's tensor arrays and rank tables, which exist only while a program is translated.

#include <optional>

#include "lodc/formats/paddle/import/known_values.h"

namespace lodc::paddle {

/// The sequences of one level, longest first, and in their own order where lengths are equal.
struct RankTable {
  /// The levels down to the ranked one.
  LoD lod;
  /// For each sequence.
  Var lengths;
  /// The sequence at each rank, and the rank of each sequence.
  Var order;
  Var ranks;
};

/// An array whose entry t holds item t of each sequence that has one, in rank order. Nothing is moved to make it.
struct Steps {
  Var source;
  RankTable table;
};

/// Any other array.
struct Array {
  /// The entries end to end, under one more level than they have. Empty if there are none, or if they are not kept.
  Var entries{};
  /// The number of rows that every entry has, if that is one constant.
  std::optional<Dim> rows{};
  /// The entries have rank 0, and are kept as one row each.
  bool scalars = false;
  /// The entry that was written last, and its index.
  Var latest{};
  Var latest_index{};
  /// Only `latest` is ever read, as with a decoder's state, so a loop need not carry the rest.
  bool only_latest = false;
};

/// True if the two indices are provably equal.
bool same_index(const KnownValues& known, const Var& a, const Var& b);

/// A tensor with no elements that is like `type` in all but its rows and offsets.
Var without_rows(const Builder& builder, const Type& type);

}  // namespace lodc::paddle
