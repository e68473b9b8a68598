#pragma once

#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "lodc/framework/runtime/plan.h"

namespace lodc {

/// Fills a Plan's sizes, levels and checks, and puts each in the first stage at which it is known.
class SizeTable {
 public:
  /// A `nested` plan imports the extents and levels that nothing in it gives.
  SizeTable(Plan& plan, bool nested) : plan_(plan), nested_(nested) {}

  /// Declares that `dim`, if it is an extent that nothing gives yet, is given before `stage`. Returns whether it is.
  bool bind(Dim dim, int stage);
  /// The same for the offsets of a level.
  bool bind(Level level, int stage);

  // These fail for an extent or level that nothing gives.
  int size(Dim dim);
  int dimension(Dim dim);
  int level(Level level);
  int stage_of(int size) const { return size_stages_[size]; }
  void add_check(const Check& check);

 private:
  int add(Plan::Size size, int stage);

  Plan& plan_;
  bool nested_;
  std::unordered_map<Dim, int> sizes_;
  std::unordered_map<Level, int> levels_;
  std::vector<int> size_stages_;
  std::vector<int> level_stages_;
  std::set<std::tuple<bool, int, int>> checked_;
};

}  // namespace lodc
