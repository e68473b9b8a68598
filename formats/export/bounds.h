#pragma once

// The most that each size of a plan can be. The exported code checks every extent against its bound as it learns it,
// and all else follows by interval arithmetic, so a bound that is too low refuses a batch but corrupts nothing.

#include <map>
#include <set>
#include <unordered_map>

#include "lodc/framework/runtime/plan.h"

namespace lodc::aot {

inline constexpr int64_t unbounded = NewLevel::unbounded;

/// The user's bounds, and what came of them.
struct StatedBounds {
  std::map<std::string, int64_t> max;
  std::set<std::string> used{};
  /// Extents that need a bound and have none.
  std::vector<std::string> missing{};

  /// `unbounded` if none is stated.
  int64_t find(const std::string& name);
};

struct Range {
  int64_t low, high;

  /// The arithmetic that gives it may not fit 64 bits.
  bool overflows() const { return high == unbounded || low == std::numeric_limits<int64_t>::min(); }
};

class Bounds {
 public:
  explicit Bounds(StatedBounds& stated) : stated_(&stated) {}

  Range range(Dim dim) const;
  /// For a size that is never negative.
  int64_t most(Dim dim) const { return std::max<int64_t>(0, range(dim).high); }
  int64_t most_bytes(const Type& type) const;
  int64_t longest(Level level) const;
  /// What the user gave for the sequences of this level, or `unbounded`.
  int64_t stated_longest(Level level) const { return stated_->find(level.name()); }

  /// Bounds the extents of the feeds of a plan that is no sub-block.
  void add_feeds(const Plan& plan);
  /// Bounds the levels that a call measures. `next` is the stage that it starts.
  void add_levels(const Plan& plan, const Plan::Call& call, const Plan::Stage& next);

  /// The bounds within a sub-block, each of whose arguments is no larger than the largest of its `sources`.
  Bounds inside(const std::vector<Type>& arguments, const std::vector<std::vector<Type>>& sources) const;
  /// Does nothing unless `dim` is an extent. Returns whether the bound fell.
  bool limit(Dim dim, int64_t most);
  /// Has the items of each level follow from its sequences.
  bool limit_items(const LoD& levels);

 private:
  bool limit(Level level, int64_t longest);
  bool apply(const Plan& plan, const Plan::Comparison& check, const std::vector<Dim>& extents);
  /// Bounds new extents and levels by what is stated, by each other, and by the checks of their stage.
  void settle(const Plan& plan, const Plan::Stage& stage, const std::vector<Dim>& extents, const LoD& levels);

  StatedBounds* stated_;
  std::unordered_map<Dim, int64_t> most_;
  std::unordered_map<Level, int64_t> longest_;
};

inline const Type& type_of(const Plan& plan, int value) { return plan.program.var(plan.values[value].var).type; }

/// The extents that the feeds give.
std::vector<Dim> fed_extents(const Plan& plan);

// These saturate.
int64_t add_sizes(int64_t a, int64_t b);
int64_t multiply_sizes(int64_t a, int64_t b);

}  // namespace lodc::aot
