#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "lodc/operators/kernels/norms.h"
#include "lodc/operators/kernels/sparse_rows.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

inline void distinct_index_kernel(const KernelContext& k) {
  const ResultOperand out = k.output(0);
  const int64_t height = k.size(0);
  kernels::IdNumbering numbering(out.numel(), out.data<int64_t>(), k.scratch<int64_t>());
  for (int part = 0; part < k.input_count(0); ++part) {
    std::ranges::transform(k.input(0, part).values<int64_t>(), k.output(1, part).data<int64_t>(), [&](int64_t row) {
      return kernels::in_range(row, height) ? numbering.number(row, scramble(row)) : -1;
    });
  }
}

/// What the measuring call finds, for the call that follows it.
struct DistinctIds {
  WorkList ids, slots, cells;
};

inline void measure_distinct_ids(const KernelContext& k) {
  auto& found = k.workspace<DistinctIds>();
  const std::span<const int64_t> index = k.input(0).values<int64_t>();
  found.ids.resize(index.size());
  found.slots.resize(index.size());
  found.cells.resize(4 * index.size() + 1);
  kernels::IdNumbering numbering(std::ssize(index), found.ids.data(), found.cells.data());
  std::ranges::transform(index, found.slots.begin(), [&](int64_t id) { return numbering.number(id, scramble(id)); });
  k.new_offsets()[1] = numbering.count();
}

inline void distinct_ids_kernel(const KernelContext& k) {
  const auto& found = k.workspace<DistinctIds>();
  std::copy_n(found.ids.begin(), k.output(0).numel(), k.output(0).data<int64_t>());
  std::ranges::copy(found.slots, k.output(1).data<int64_t>());
}

template <class T>
void put_rows_kernel(const KernelContext& k, const Machine<T>& machine) {
  const ResultOperand out = k.output(0);
  if (out.numel() == 0) return;
  const int64_t width = out.width();
  const kernels::Rows<T> rows{k.input(2).data<T>(), k.input(1).numel(), width, width};
  const T* base = k.input(0).data<T>();
  T* to = out.data<T>();
  machine.parallel_for(out.dim(0), rows.count * width + (base == to ? 0 : out.numel()),
                       [&](int64_t begin, int64_t end) {
                         if (base != to) std::copy(base + begin * width, base + end * width, to + begin * width);
                         kernels::put_rows(rows, k.input(1).data<int64_t>(), begin, end, to);
                       });
}

template <class T>
T first_bad_scattered(const KernelContext& k, const Machine<T>& machine) {
  const Operand given = k.input(0);
  Shared<bool> finite = true;
  machine.parallel_for(given.numel(), given.numel() / 2, [&](int64_t begin, int64_t end) {
    if (!std::isfinite(machine.rows.fold(kernels::Fold::sum, given.data<T>() + begin, end - begin))) finite = false;
  });
  if (finite) return 0;
  // Either the sum overflowed, or there is a bad row, which the scatter may yet leave out.
  const std::span<const int64_t> index = k.input(1).values<int64_t>();
  kernels::Rows<T> rows{given.data<T>(), std::ssize(index), k.size(1), k.size(1)};
  if (k.input_count(2) > 0) {
    rows.index = k.input(2).data<int64_t>();
    rows.height = given.dim(0);
  }
  for (int64_t place = 0; place < rows.count; ++place) {
    const T* row = rows.row(place);
    if (row == nullptr || !kernels::in_range(index[place], k.size(0))) continue;
    if (const int64_t bad = kernels::find_non_finite(row, rows.width); bad < rows.width) return row[bad];
  }
  return 0;
}

template <class T>
void probe_rows_kernel(const KernelContext& k, const Machine<T>& machine) {
  *k.output(0).data<T>() = first_bad_scattered(k, machine);
}

}  // namespace lodc
