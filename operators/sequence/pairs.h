#pragma once

// Work on every pair of a row of one sequence and a row of another.

#include "lodc/operators/op_support.h"

namespace lodc {

OpSchema sequence_dot_op();
OpSchema sequence_matmul_op();

/// The number of pairs if all sequences had one length.
inline Dim even_pairs(Level a, Level b) { return a.items() * b.items() / max(a.groups(), 1); }

/// Calls `body(s, part)` for each of the `parts` of each sequence, giving threads equal shares of the pairs.
template <class T, class Body>
void for_each_pairing(const Machine<T>& machine, std::span<const int64_t> a, std::span<const int64_t> b, int64_t parts,
                      int64_t width, const Body& body) {
  const auto work_of = [&](size_t s) { return 2000 + (a[s + 1] - a[s]) * (b[s + 1] - b[s]) * (width / 4 + 8); };
  int64_t total = 0;
  for (size_t s = 0; s + 1 < a.size(); ++s) total += work_of(s) * parts;
  machine.parallel_for(total, total, [&](int64_t begin, int64_t end) {
    int64_t done = 0;
    for (size_t s = 0; s + 1 < a.size() && done < end; ++s) {
      for (int64_t part = 0; part < parts; ++part, done += work_of(s)) {
        if (done >= begin && done < end) body(static_cast<int64_t>(s), part);
      }
    }
  });
}

}  // namespace lodc
