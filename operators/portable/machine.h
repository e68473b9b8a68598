#pragma once

#include <algorithm>
#include <span>

#include "lodc/framework/runtime/kernel_context.h"
#include "lodc/operators/kernels/row_kernels.h"

namespace lodc {

/// The loops and threads that a kernel may use on its device. One kernel body serves both devices through it.
template <class T>
struct Machine {
  using Element = T;

  Device device;
  int threads;
  const kernels::RowKernels<T>& rows;

  template <class Body>
  void parallel_for(int64_t count, int64_t work, const Body& body) const {
    lodc::parallel_for(threads, count, work, body);
  }
};

/// Calls `body(s)` for each sequence, giving threads equal shares of rows, not of sequences.
template <class T, class Body>
void for_each_sequence(const Machine<T>& machine, std::span<const int64_t> offsets, int64_t work, const Body& body) {
  const int64_t sequences = std::ssize(offsets) - 1;
  // Counting each sequence as one more row gives the empty ones a place.
  const auto first_from = [&](int64_t position) {
    const auto before = [&](const int64_t& offset) { return offset + (&offset - offsets.data()) < position; };
    return std::partition_point(offsets.begin(), offsets.end() - 1, before) - offsets.begin();
  };
  machine.parallel_for(offsets.back() + sequences, work, [&](int64_t begin, int64_t end) {
    for (int64_t s = first_from(begin), last = first_from(end); s < last; ++s) body(s);
  });
}

/// For an index that a kernel checks as it uses it.
[[noreturn]] inline void refuse_index(int64_t id, int64_t position, int64_t limit) {
  fail("the id {} at position {} is out of range: it must be from 0 to {}", id, position, limit - 1);
}

}  // namespace lodc
