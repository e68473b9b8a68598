// Sizes change with each batch but lifetimes do not. So buffers are placed once, for a typical batch, and the plan
// keeps only which lies above which. That order is valid for any sizes, and tight for sizes near the typical ones.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "lodc/passes/lower/lower.h"

namespace lodc {
namespace {

std::vector<double> typical_sizes(const Plan& plan) {
  constexpr double typical_items = 400;
  constexpr double typical_extent = 32;
  std::vector<double> sizes(plan.sizes.size(), typical_extent);
  for (const Plan::LevelSlot& level : plan.levels) sizes[level.items] = typical_items;
  for (const Plan::LevelSlot& level : plan.levels) sizes[level.groups] = typical_extent;
  for (size_t index = 0; index < sizes.size(); ++index) {
    const Plan::Size& size = plan.sizes[index];
    if (size.dim.is_constant()) sizes[index] = static_cast<double>(size.dim.value());
    if (size.left == Plan::none) continue;
    const double a = sizes[size.left];
    const double b = sizes[size.right];
    const std::map<Dim::Kind, double> results{{Dim::Kind::sum, a + b},
                                              {Dim::Kind::product, a * b},
                                              {Dim::Kind::floor_div, b == 0 ? 0 : a / b},
                                              {Dim::Kind::min, std::min(a, b)},
                                              {Dim::Kind::max, std::max(a, b)}};
    sizes[index] = std::clamp(results.at(size.kind), -1e12, 1e12);
  }
  return sizes;
}

/// A best-fit allocator over an imaginary arena that grows at the top.
class Heap {
 public:
  int64_t take(int64_t size) {
    auto fit = by_size_.lower_bound({size, 0});
    if (fit == by_size_.end()) return std::exchange(top_, top_ + size);
    const auto [length, begin] = *fit;
    remove_gap(begin);
    if (length > size) add_gap(begin + size, length - size);
    return begin;
  }

  void give_back(int64_t begin, int64_t size) {
    if (gaps_.contains(begin + size)) size += remove_gap(begin + size);
    if (auto before = gaps_.lower_bound(begin);
        before != gaps_.begin() && (--before)->first + before->second == begin) {
      begin = before->first;
      size += remove_gap(begin);
    }
    if (begin + size == top_) {
      top_ = begin;
    } else {
      add_gap(begin, size);
    }
  }

 private:
  void add_gap(int64_t begin, int64_t size) {
    gaps_[begin] = size;
    by_size_.emplace(size, begin);
  }
  int64_t remove_gap(int64_t begin) {
    const int64_t size = gaps_.extract(begin).mapped();
    by_size_.erase({size, begin});
    return size;
  }

  int64_t top_ = 0;
  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

std::vector<int64_t> typical_offsets(const Plan& plan, const std::vector<Lifetime>& lives) {
  const std::vector<double> sizes = typical_sizes(plan);
  const auto size_of = [&](int buffer) {
    return std::max<int64_t>(1, std::llround(sizes[plan.buffers[buffer].bytes]));
  };
  std::vector<std::vector<int>> born(plan.calls.size() + 1);
  std::vector<std::vector<int>> dying(plan.calls.size() + 1);
  for (const Plan::Stage& stage : plan.stages) {
    for (const int buffer : stage.buffers) {
      born[lives[buffer].first].push_back(buffer);
      dying[lives[buffer].last].push_back(buffer);
    }
  }
  Heap heap;
  std::vector<int64_t> offsets(plan.buffers.size());
  for (size_t call = 0; call < born.size(); ++call) {
    for (const int buffer : born[call]) offsets[buffer] = heap.take(size_of(buffer));
    for (const int buffer : dying[call]) heap.give_back(offsets[buffer], size_of(buffer));
  }
  return offsets;
}

/// For each call, the highest buffer placed so far that is live then.
class Skyline {
 public:
  /// Puts `buffer` on top for its lifetime, and returns those that it covers.
  std::vector<int> cover(int buffer, Lifetime life) {
    const auto begin = cut(life.first);
    const auto end = cut(life.last + 1);
    std::set<int> covered;
    for (auto run = begin; run != end; ++run) covered.insert(run->second);
    covered.erase(Plan::none);
    tops_.erase(std::next(begin), end);
    begin->second = buffer;
    return {covered.begin(), covered.end()};
  }

 private:
  std::map<int, int>::iterator cut(int call) {
    return tops_.emplace(call, std::prev(tops_.upper_bound(call))->second).first;
  }

  /// Each entry holds from its call up to the next entry's.
  std::map<int, int> tops_{{0, Plan::none}};
};

}  // namespace

void plan_memory(Plan& plan) {
  const std::vector<Lifetime> lives = lifetimes(plan);
  const std::vector<int64_t> offsets = typical_offsets(plan, lives);
  Skyline skyline;
  // Stage by stage, because a buffer cannot lie above one whose size is not yet known.
  for (Plan::Stage& stage : plan.stages) {
    std::ranges::stable_sort(stage.buffers, {}, [&](int buffer) { return offsets[buffer]; });
    for (const int buffer : stage.buffers) plan.buffers[buffer].below = skyline.cover(buffer, lives[buffer]);
  }
}

}  // namespace lodc
