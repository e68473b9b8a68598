#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "lodc/operators/kernels/dense.h"
#include "lodc/operators/kernels/strided.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

/// The elements to copy, with neighbouring axes merged where that makes longer runs.
struct Box {
  std::array<kernels::BoxAxis, max_rank> axes{};
  int rank = 0;
  int64_t from = 0;
  int64_t to = 0;
  int64_t numel = 1;

  void add(const kernels::BoxAxis& axis) {
    if (axis.count == 1) return;
    numel *= axis.count;
    kernels::BoxAxis& outer = axes[std::max(rank - 1, 0)];
    if (rank > 0 && outer.from_stride == axis.count * axis.from_stride &&
        outer.to_stride == axis.count * axis.to_stride) {
      outer = {outer.count * axis.count, axis.from_stride, axis.to_stride};
    } else {
      axes[rank++] = axis;
    }
  }

  /// Threads share out whole matrices if there are enough, and otherwise the longest axis.
  template <class T>
  void copy(const KernelContext& k, const kernels::CopyKernels<T>& loops, const T* source, T* target) const {
    if (numel == 0) return;
    if (rank == 0) return void(target[to] = source[from]);
    const auto longest = std::ranges::max_element(axes, {}, &kernels::BoxAxis::count) - axes.begin();
    const auto shared = rank > 2 && axes[0].count >= 4 * k.threads() ? 0 : longest;
    k.parallel_for(axes[shared].count, numel, [&](int64_t begin, int64_t end) {
      auto part = axes;
      part[shared].count = end - begin;
      loops.copy_box(source + from + begin * part[shared].from_stride, part.data(), rank,
                     target + to + begin * part[shared].to_stride);
    });
  }
};

inline void measure_concat(const KernelContext& k) {
  for (int level = 0; level < k.input(0).lod_level(); ++level) {
    auto end = k.new_offsets(level).begin();
    for (int part = 0; part < k.input_count(0); ++part) {
      const int64_t base = *end;
      for (const int64_t offset : k.input(0, part).offsets(level).subspan(1)) *++end = base + offset;
    }
  }
}

/// Calls `copy(place in a part, its stride, place in the whole, its stride, runs, bytes of each)` for each part.
template <class Whole, class PartAt, class Copy>
void for_each_part(const KernelContext& k, const Whole& whole, int parts, const PartAt& part_at, const Copy& copy) {
  const int axis = k.params<int>();
  const int64_t element = size_of(whole.dtype());
  const int64_t runs = whole.numel(0, axis);
  const int64_t stride = whole.numel(axis, whole.rank()) * element;
  // Threads share out whole runs, unless there are too few of those to go round.
  const bool by_byte = runs < 4 * static_cast<int64_t>(k.threads());
  k.parallel_for(by_byte ? stride : runs, whole.numel(), [&](int64_t begin, int64_t end) {
    const int64_t first = by_byte ? 0 : begin;
    for (int64_t index = 0, start = 0; index < parts; ++index) {
      const auto part = part_at(static_cast<int>(index));
      const int64_t run = part.numel(axis, part.rank()) * element;
      const int64_t skipped = by_byte ? std::max<int64_t>(begin - start, 0) : 0;
      const int64_t bytes = (by_byte ? std::min(end - start, run) : run) - skipped;
      if (bytes > 0 && runs > 0) {
        copy(part.template data<std::byte>() + first * run + skipped, run,
             whole.template data<std::byte>() + first * stride + start + skipped, stride, by_byte ? runs : end - begin,
             bytes);
      }
      start += run;
    }
  });
}

inline void concat_kernel(const KernelContext& k) {
  for_each_part(
      k, k.output(0), k.input_count(0), [&](int index) { return k.input(0, index); },
      [](const std::byte* part, int64_t run, std::byte* whole, int64_t stride, int64_t runs, int64_t bytes) {
        kernels::copy_runs(part, run, whole, stride, runs, bytes);
      });
}

inline void split_kernel(const KernelContext& k) {
  for_each_part(
      k, k.input(0), k.output_count(0), [&](int index) { return k.output(0, index); },
      [](std::byte* part, int64_t run, const std::byte* whole, int64_t stride, int64_t runs, int64_t bytes) {
        kernels::copy_runs(whole, stride, part, run, runs, bytes);
      });
}

inline Box transposed_box(const KernelContext& k) {
  const Operand x = k.input(0);
  const ResultOperand out = k.output(0);
  Box box;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int source = static_cast<int>(k.params<Ints>()[axis]);
    box.add({out.dim(axis), x.numel(source + 1, x.rank()), out.numel(axis + 1, x.rank())});
  }
  // The axis along which X is contiguous goes last but one, so that the innermost matrices can be copied in tiles.
  for (int axis = 0; axis < box.rank - 2; ++axis) {
    if (box.axes[axis].from_stride == 1) std::swap(box.axes[axis], box.axes[axis + 1]);
  }
  return box;
}

template <class T>
void transpose_kernel(const KernelContext& k, const kernels::CopyKernels<T>& loops) {
  if (k.output(0).numel() > 0) transposed_box(k).copy(k, loops, k.input(0).data<T>(), k.output(0).data<T>());
}

}  // namespace lodc
