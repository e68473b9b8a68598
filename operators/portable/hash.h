#pragma once

#include <span>

#include "lodc/operators/portable/context.h"

namespace lodc {

struct Hashing {
  uint64_t key;
  uint64_t buckets;
};

template <class T>
void hash_kernel(const KernelContext& k) {
  const Hashing hashing = k.params<Hashing>();
  const std::span<const T> ids = k.input(0).values<T>();
  int64_t* out = k.output(0).data<int64_t>();
  k.parallel_for(std::ssize(ids), std::ssize(ids) * 32, [&](int64_t begin, int64_t end) {
    for (int64_t place = begin; place < end; ++place) {
      out[place] = static_cast<int64_t>(random_bits(hashing.key, ids[place]) % hashing.buckets);
    }
  });
}

}  // namespace lodc
