#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "lodc/operators/kernels/dense.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

struct IndexCheck {
  bool has_ignored;
  int64_t ignored;
};

template <class T>
void check_ids(const T* ids, int64_t begin, int64_t end, IndexCheck check, int64_t limit, uint64_t step, int64_t* out) {
#pragma GCC unroll 4
  for (int64_t position = begin; position < end; ++position) {
    const int64_t id = ids[position];
    if (id == check.ignored && check.has_ignored) [[unlikely]] {
      out[position] = -1;
    } else if (!kernels::in_range(id, limit)) [[unlikely]] {
      refuse_index(id, position, limit);
    } else {
      out[position] = static_cast<int64_t>(id + position * step);
    }
  }
}

template <class T>
void checked_index_kernel(const KernelContext& k) {
  const IndexCheck check = k.params<IndexCheck>();
  const std::span<const T> ids = k.input(0).values<T>();
  const int64_t limit = k.size(0);
  const uint64_t step = k.size(1);
  int64_t* out = k.output(0).data<int64_t>();
  k.parallel_for(std::ssize(ids), std::ssize(ids) * 4,
                 [&](int64_t begin, int64_t end) { check_ids(ids.data(), begin, end, check, limit, step, out); });
}

template <class T>
void take_rows_kernel(const KernelContext& k) {
  const Operand x = k.input(0);
  const Operand index = k.input(1);
  const kernels::Rows<T> rows{x.data<T>(), index.numel(), x.width(), x.width(), index.data<int64_t>(), x.dim(0)};
  if (k.output(0).numel() == 0) return;
  k.parallel_for(rows.count, rows.count * rows.width, [&](int64_t begin, int64_t end) {
    kernels::gather_rows(rows, begin, end, static_cast<T>(k.params<double>()), k.output(0).data<T>());
  });
}

enum ScatterSlot { rows_slot, index_slot, base_slot, source_slot, factor_slot };

template <class T>
void scatter_rows_kernel(const KernelContext& k, const Machine<T>& machine) {
  const ResultOperand out = k.output(0);
  if (out.numel() == 0) return;
  const Operand index = k.input(index_slot);
  const int64_t width = out.width();
  kernels::Rows<T> rows{k.input(rows_slot).data<T>(), index.numel(), width, width};
  if (k.input_count(source_slot) > 0) {
    rows.index = k.input(source_slot).data<int64_t>();
    rows.height = k.input(rows_slot).dim(0);
  }
  const T factor = k.input_count(factor_slot) > 0 ? *k.input(factor_slot).data<T>() : 1;
  const T* base = k.input_count(base_slot) > 0 ? k.input(base_slot).data<T>() : nullptr;
  T* to = out.data<T>();
  const int64_t height = out.dim(0);
  const int64_t work = rows.count * width + (base == to ? 0 : out.numel() / 2);
  // Each row belongs to one thread, which adds to it in index order, so the bits do not depend on the thread count.
  if (base == to) {
    // The busy rows of a table are mostly neighbours, so they are dealt out in turn, a few cache lines at a time.
    const int64_t parts = std::bit_floor<uint64_t>(threads_for(machine.threads, work));
    const int shift = width >= 32 ? 0 : 5;
    return parallel_ranges(static_cast<int>(parts), parts, [&](int64_t part, int64_t) {
      const auto mine = [&](int64_t row) {
        return (row >> shift & (parts - 1)) == part && kernels::in_range(row, height);
      };
      kernels::scatter_rows(machine.rows, rows, index.data<int64_t>(), mine, factor, to,
                            parts > 1 || out.numel() > (8 << 20));
    });
  }
  machine.parallel_for(height, work, [&](int64_t begin, int64_t end) {
    if (base == nullptr) std::fill(to + begin * width, to + end * width, T{0});
    if (base != nullptr) std::copy(base + begin * width, base + end * width, to + begin * width);
    const auto mine = [&](int64_t row) { return row >= begin && kernels::in_range(row, end); };
    kernels::scatter_rows(machine.rows, rows, index.data<int64_t>(), mine, factor, to, false);
  });
}

template <class T>
void take_elements_kernel(const KernelContext& k) {
  const Operand x = k.input(0);
  k.parallel_for(k.input(1).dim(0), k.input(1).numel() * 8, [&](int64_t begin, int64_t end) {
    kernels::take_elements(x.data<T>(), x.dim(0), x.width(), k.input(1).data<int64_t>() + begin * x.width(),
                           end - begin, k.output(0).data<T>() + begin * x.width());
  });
}

template <class T>
void scatter_elements_kernel(const KernelContext& k) {
  const Operand x = k.input(0);
  const ResultOperand out = k.output(0);
  k.parallel_for(out.numel(), out.numel() / 2,
                 [&](int64_t begin, int64_t end) { std::fill(out.data<T>() + begin, out.data<T>() + end, T{0}); });
  // Threads share out columns: asking whose row each index names would be a branch that cannot be predicted.
  constexpr int64_t block = 32;
  k.parallel_for((x.width() + block - 1) / block, x.numel(), [&](int64_t begin, int64_t end) {
    kernels::scatter_elements(x.data<T>(), x.dim(0), x.width(), k.input(1).data<int64_t>(), out.dim(0), begin * block,
                              std::min(end * block, x.width()), out.data<T>());
  });
}

inline void first_occurrence_kernel(const KernelContext& k) {
  const auto index = k.input(0).values<int64_t>();
  const auto out = k.output(0).values<int64_t>();
  std::ranges::fill(out, -1);
  for (int64_t place = std::ssize(index); place-- > 0;) {
    if (kernels::in_range(index[place], std::ssize(out))) out[index[place]] = place;
  }
}

}  // namespace lodc
