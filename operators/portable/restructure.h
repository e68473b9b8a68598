#pragma once

#include <algorithm>
#include <functional>
#include <numeric>

#include "lodc/operators/portable/context.h"

namespace lodc {

inline void measure_sequence_concat(const KernelContext& k) {
  const auto made = k.new_offsets();
  for (int part = 0; part < k.input_count(0); ++part) {
    std::ranges::transform(made, k.input(0, part).offsets(), made.begin(), std::plus());
  }
}

inline void sequence_concat_kernel(const KernelContext& k) {
  const ResultOperand out = k.output(0);
  const auto joined = out.offsets();
  const int64_t row_bytes = out.width() * size_of(out.dtype());
  k.parallel_for(std::ssize(joined) - 1, out.numel(), [&](int64_t begin, int64_t end) {
    std::byte* to = out.data<std::byte>() + joined[begin] * row_bytes;
    for (int64_t s = begin; s < end; ++s) {
      for (int part = 0; part < k.input_count(0); ++part) {
        const auto offsets = k.input(0, part).offsets();
        const std::byte* from = k.input(0, part).data<std::byte>();
        to = std::copy(from + offsets[s] * row_bytes, from + offsets[s + 1] * row_bytes, to);
      }
    }
  });
}

inline void joined_places_kernel(const KernelContext& k) {
  int64_t place = 0;
  for (size_t s = 0; s + 1 < k.output(0).offsets().size(); ++s) {
    for (int part = 0; part < k.output_count(0); ++part) {
      const auto offsets = k.output(0, part).offsets();
      int64_t* out = k.output(0, part).data<int64_t>();
      std::iota(out + offsets[s], out + offsets[s + 1], place);
      place += offsets[s + 1] - offsets[s];
    }
  }
}

template <class T, class Id>
void scatter_into_rows(const KernelContext& k, const Machine<T>& machine) {
  const auto offsets = k.input(1).offsets();
  const int64_t width = k.input(0).width();
  const T* x = k.input(0).data<T>();
  const Id* ids = k.input(1).data<Id>();
  const T* updates = k.input(2).data<T>();
  T* out = k.output(0).data<T>();
  for_each_sequence(machine, offsets, k.input(0).numel() + offsets.back() * 8, [&](int64_t s) {
    T* row = out + s * width;
    std::copy_n(x + s * width, width, row);
    for (int64_t item = offsets[s]; item < offsets[s + 1]; ++item) {
      if (!kernels::in_range(ids[item], width)) [[unlikely]]
        refuse_index(ids[item], item, width);
      row[ids[item]] = kernels::reference::fold_pair(kernels::Fold::sum, row[ids[item]], updates[item]);
    }
  });
}

template <class T>
void sequence_scatter_kernel(const KernelContext& k, const Machine<T>& machine) {
  k.input(1).dtype() == i32 ? scatter_into_rows<T, int32_t>(k, machine) : scatter_into_rows<T, int64_t>(k, machine);
}

}  // namespace lodc
