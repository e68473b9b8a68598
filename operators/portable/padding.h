#pragma once

#include <algorithm>
#include <numeric>

#include "lodc/operators/portable/context.h"

namespace lodc {

inline void measure_slots(const KernelContext& k) {
  const auto offsets = k.offsets(0);
  int64_t& longest = k.new_offsets()[1];
  for (size_t s = 0; s + 1 < offsets.size(); ++s) longest = std::max(longest, offsets[s + 1] - offsets[s]);
}

inline void slots_kernel(const KernelContext& k) {
  const auto offsets = k.offsets(0);
  const int64_t slots = k.output(0).dim(1);
  int64_t* out = k.output(0).data<int64_t>();
  for (size_t s = 0; s + 1 < offsets.size(); ++s, out += slots) {
    const int64_t length = offsets[s + 1] - offsets[s];
    require(length <= slots, "sequence {} has length {}, more than the padded length of {}", s, length, slots);
    std::iota(out, out + length, offsets[s]);
    std::fill(out + length, out + slots, -1);
  }
}

inline constexpr int64_t longest_mask = std::numeric_limits<int32_t>::max();

inline void measure_sequence_mask(const KernelContext& k) {
  const bool given = k.input_count(1) > 0;
  const Operand lengths = k.input(given ? 1 : 0);
  int64_t& longest = k.new_offsets()[1];
  visit_dtype(lengths.dtype(), [&]<class T>(T) {
    for (const T length : lengths.values<T>()) longest = std::max(longest, static_cast<int64_t>(length));
  });
  require(!given || longest > 0, "MaxLenTensor must be positive");
  require(longest <= longest_mask, "a mask cannot be {} long; the limit is {}", longest, longest_mask);
}

template <class L>
void sequence_mask_kernel(const KernelContext& k) {
  const ResultOperand mask = k.output(0);
  const int64_t width = mask.dim(-1);
  visit_dtype(mask.dtype(), [&]<class T>(T) {
    T* out = mask.data<T>();
    for (const L length : k.input(0).values<L>()) {
      const int64_t ones = std::clamp<int64_t>(length, 0, width);
      out = std::fill_n(std::fill_n(out, ones, T{1}), width - ones, T{0});
    }
  });
}

}  // namespace lodc
