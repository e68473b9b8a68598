#pragma once

#include <algorithm>
#include <numeric>

#include "lodc/operators/portable/context.h"

namespace lodc {

/// Calls `body(out, s, begin, end)` for each sequence.
template <class Body>
void each_sequence(const KernelContext& k, const Body& body) {
  const auto offsets = k.offsets(0);
  int64_t* out = k.output(0).data<int64_t>();
  for (int64_t s = 0; s + 1 < std::ssize(offsets); ++s) body(out, s, offsets[s], offsets[s + 1]);
}

/// Calls `body(s, first, end, limit)` on the threads, where the items from `first` up to `end` are of sequence `s`.
/// The same thread goes on in order up to the item `limit`.
template <class Body>
void each_run(const KernelContext& k, Body body) {
  const auto offsets = k.offsets(0);
  k.parallel_for(offsets.back(), k.output(0).numel() * 2, [offsets, body](int64_t first, int64_t limit) {
    for (int64_t s = std::ranges::upper_bound(offsets, first) - offsets.begin() - 1; first < limit; ++s) {
      const int64_t end = std::min(offsets[s + 1], limit);
      body(s, first, end, limit);
      first = end;
    }
  });
}

inline void lengths_kernel(const KernelContext& k) {
  each_sequence(k, [](int64_t* out, int64_t s, int64_t begin, int64_t end) { out[s] = end - begin; });
}

inline void owners_kernel(const KernelContext& k) {
  each_run(k, [out = k.output(0).data<int64_t>()](int64_t s, int64_t first, int64_t end, int64_t limit) {
    // Whole blocks take fewer branches. What one writes past the end, the next sequences replace.
    constexpr int64_t block = 16;
    for (; first < end && first + block <= limit; first += block) {
#pragma GCC unroll 16
      for (int64_t j = 0; j < block; ++j) out[first + j] = s;
    }
    for (; first < end; ++first) out[first] = s;
  });
}

inline void positions_kernel(const KernelContext& k) {
  each_sequence(
      k, [](int64_t* out, int64_t, int64_t begin, int64_t end) { std::iota(out + begin, out + end, int64_t{0}); });
}

inline void mirror_kernel(const KernelContext& k) {
  each_sequence(k, [](int64_t* out, int64_t, int64_t begin, int64_t end) {
    std::iota(std::reverse_iterator(out + end), std::reverse_iterator(out + begin), begin);
  });
}

inline void edges_kernel(const KernelContext& k) {
  each_sequence(k, [last = k.attr<bool>("last")](int64_t* out, int64_t s, int64_t begin, int64_t end) {
    const int64_t edge = last ? end - 1 : begin;
    out[s] = begin == end ? -1 : edge;
  });
}

struct NeighbourParams {
  int64_t start;
  int64_t length;
  bool padded;
};

inline void windows_kernel(const KernelContext& k) {
  const NeighbourParams p = k.params<NeighbourParams>();
  // Padding rows follow the items: first those for before a sequence, then those for after it.
  const int64_t after = k.offsets(0).back() + std::max<int64_t>(0, -p.start);
  const auto offsets = k.offsets(0);
  int64_t* out = k.output(0).data<int64_t>();
  each_run(k, [=](int64_t s, int64_t first, int64_t last, int64_t) {
    const int64_t begin = offsets[s];
    const int64_t end = offsets[s + 1];
    for (int64_t item = first; item < last; ++item) {
      int64_t* row = out + item * p.length;
      if (item + p.start >= begin && item + p.start + p.length <= end) {
        std::iota(row, row + p.length, item + p.start);
        continue;
      }
      for (int64_t j = 0; j < p.length; ++j) {
        const int64_t place = item + p.start + j;
        const int64_t padding = after + place - (place < begin ? begin : end);
        const int64_t outside = p.padded ? padding : -1;
        row[j] = place >= begin && place < end ? place : outside;
      }
    }
  });
}

/// Calls `body(copy, begin, end)` for each copy of each sequence.
template <class Body>
void each_copy(const KernelContext& k, const Body& body) {
  const auto offsets = k.offsets(0);
  const auto counts = k.offsets(1);
  for (size_t s = 0; s + 1 < offsets.size(); ++s) {
    for (int64_t copy = counts[s]; copy < counts[s + 1]; ++copy) body(copy, offsets[s], offsets[s + 1]);
  }
}

inline void measure_repeats(const KernelContext& k) {
  const auto made = k.new_offsets();
  each_copy(k, [&](int64_t copy, int64_t begin, int64_t end) { made[copy + 1] = made[copy] + end - begin; });
}

inline void repeats_kernel(const KernelContext& k) {
  int64_t* out = k.output(0).data<int64_t>();
  each_copy(k, [&](int64_t, int64_t begin, int64_t end) {
    std::iota(out, out + (end - begin), begin);
    out += end - begin;
  });
}

}  // namespace lodc
