#include "lodc/distributed/ranks.h"

#include <algorithm>
#include <numeric>
#include <queue>

#include "lodc/distributed/world.h"
#include "lodc/framework/base/arithmetic.h"

namespace lodc::mpi {

int rank() { return World::get().rank(); }

int size() { return World::get().size(); }

std::vector<std::vector<int64_t>> deal(std::span<const int64_t> lengths, int ranks) {
  require(ranks >= 1, "examples cannot be dealt to {} ranks", ranks);
  std::vector<int64_t> longest_first(lengths.size());
  std::iota(longest_first.begin(), longest_first.end(), 0);
  std::ranges::stable_sort(longest_first, std::greater(), [&](int64_t example) { return lengths[example]; });

  using Load = std::pair<int64_t, int>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> lightest;
  for (int each = 0; each < ranks; ++each) lightest.emplace(0, each);
  std::vector<std::vector<int64_t>> hands(ranks);
  for (const int64_t example : longest_first) {
    require(lengths[example] >= 0, "example {} cannot have the length {}", example, lengths[example]);
    const auto [load, taker] = lightest.top();
    lightest.pop();
    hands[taker].push_back(example);
    lightest.emplace(checked_add(load, std::max<int64_t>(lengths[example], 1)), taker);  // an empty one is work too
  }
  for (std::vector<int64_t>& hand : hands) std::ranges::sort(hand);
  return hands;
}

}  // namespace lodc::mpi
