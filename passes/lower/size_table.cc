#include "lodc/passes/lower/size_table.h"

#include <algorithm>

namespace lodc {

int SizeTable::add(Plan::Size size, int stage) {
  const auto index = static_cast<int>(plan_.sizes.size());
  if (size.left != Plan::none) plan_.stages[stage].sizes.push_back(index);
  plan_.sizes.push_back(size);
  size_stages_.push_back(stage);
  return index;
}

bool SizeTable::bind(Dim dim, int stage) {
  if (dim.kind() != Dim::Kind::symbol || sizes_.contains(dim)) return false;
  sizes_[dim] = add({dim, dim.kind()}, stage);
  return true;
}

bool SizeTable::bind(Level level, int stage) {
  if (levels_.contains(level)) return false;
  plan_.levels.push_back({level, dimension(level.groups()), dimension(level.items())});
  levels_[level] = static_cast<int>(plan_.levels.size()) - 1;
  level_stages_.push_back(stage);
  return true;
}

int SizeTable::size(Dim dim) {
  if (const auto known = sizes_.find(dim); known != sizes_.end()) return known->second;
  if (nested_ && bind(dim, 0)) return plan_.imported_sizes.emplace_back(sizes_.at(dim));
  require(dim.kind() != Dim::Kind::symbol, "no feed has the extent {} as a dimension, so its value is unknown", dim);
  if (dim.is_constant()) return sizes_[dim] = add({dim, dim.kind()}, 0);
  int result = size(dim.operands().front());
  for (const Dim operand : dim.operands().subspan(1)) {
    const int right = size(operand);
    result = add({dim, dim.kind(), result, right}, std::max(size_stages_[result], size_stages_[right]));
  }
  return sizes_[dim] = result;
}

int SizeTable::dimension(Dim dim) {
  const int index = size(dim);
  plan_.sizes[index].is_dimension = true;
  return index;
}

int SizeTable::level(Level level) {
  if (nested_ && bind(level, 0)) plan_.imported_levels.push_back(levels_.at(level));
  const auto known = levels_.find(level);
  require(known != levels_.end(), "no feed or op gives the offsets of the level {}", level);
  return known->second;
}

void SizeTable::add_check(const Check& check) {
  const auto* levels = std::get_if<1>(&check.sides);
  const auto* dims = std::get_if<0>(&check.sides);
  const int left = levels != nullptr ? level(levels->first) : size(dims->first);
  const int right = levels != nullptr ? level(levels->second) : size(dims->second);
  if (!checked_.emplace(levels != nullptr, std::min(left, right), std::max(left, right)).second) return;
  const std::vector<int>& stages = levels != nullptr ? level_stages_ : size_stages_;
  plan_.stages[std::max(stages[left], stages[right])].checks.push_back(
      {levels != nullptr, left, right, fmt::format("{}: {}", check.op, check.what)});
}

}  // namespace lodc
