#pragma once

#include <algorithm>

#include "lodc/framework/base/arithmetic.h"
#include "lodc/framework/tensor/offsets.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

inline void measure_fixed_level(const KernelContext& k) {
  std::ranges::copy(k.attr<Ints>("offsets"), k.new_offsets().begin());
}

inline void measure_given_level(const KernelContext& k) {
  const auto offsets = k.input(0).values<int64_t>();
  check_offsets(offsets, k.size(0));
  std::ranges::copy(offsets, k.new_offsets().begin());
}

inline void measure_even_level(const KernelContext& k) {
  const auto made = k.new_offsets();
  for (int64_t s = 0; s < std::ssize(made); ++s) made[s] = s * k.size(0);
}

inline void measure_merged_level(const KernelContext& k) {
  const auto inner = k.offsets(1);
  std::ranges::transform(k.offsets(0), k.new_offsets().begin(), [&](int64_t offset) { return inner[offset]; });
}

inline void measure_scaled_level(const KernelContext& k) {
  const int64_t from = k.attr<int64_t>("from");
  const int64_t to = k.attr<int64_t>("to");
  const auto offsets = k.offsets(0);
  const auto made = k.new_offsets();
  for (size_t s = 0; s + 1 < offsets.size(); ++s) {
    const int64_t elements = checked_multiply(offsets[s + 1] - offsets[s], from);
    require(elements % to == 0, "sequence {} has {} elements, which do not fill rows of {}", s, elements, to);
    made[s + 1] = made[s] + elements / to;
  }
}

}  // namespace lodc
