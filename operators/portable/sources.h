#pragma once

#include "lodc/operators/portable/context.h"

namespace lodc {

template <class T>
void extent_kernel(const KernelContext& k) {
  *k.output(0).data<T>() = static_cast<T>(k.size(0));
}

inline void arange_kernel(const KernelContext& k) {
  const auto out = k.output(0).values<int64_t>();
  const uint64_t step = k.size(0);
  k.parallel_for(std::ssize(out), std::ssize(out) * 2, [out, step](int64_t begin, int64_t end) {
    for (int64_t place = begin; place < end; ++place) out[place] = static_cast<int64_t>(place * step);
  });
}

}  // namespace lodc
