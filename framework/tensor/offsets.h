#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "lodc/framework/base/error.h"

namespace lodc {

/// Fails unless `offsets` start at 0, never decrease and end at `items`.
inline void check_offsets(std::span<const int64_t> offsets, int64_t items) {
  require(!offsets.empty(), "offsets are empty; a level with no sequences has the one offset 0");
  require(offsets.front() == 0, "offsets must start at 0, not {} (are these lengths?)", offsets.front());
  const auto drop = std::is_sorted_until(offsets.begin(), offsets.end());
  if (drop != offsets.end()) {
    fail("offsets must not decrease, but entry {} is {} after {}", drop - offsets.begin(), *drop, *(drop - 1));
  }
  require(offsets.back() == items, "offsets end at {}, but there are {} items to group", offsets.back(), items);
}

}  // namespace lodc
