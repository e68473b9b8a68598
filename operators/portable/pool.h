#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "lodc/operators/portable/context.h"
#include "lodc/operators/portable/segment.h"

namespace lodc {

struct SegmentParams {
  Segment kind;
  double pad_value;
};

/// Pools the rows of the first input, or those that `index` picks. `fold(rows, factor, out)` does one sequence.
template <class Stored, class T, class Fold>
void pool_segments(const KernelContext& k, const Machine<T>& machine, const int64_t* index, const Fold& fold) {
  const SegmentParams p = k.params<SegmentParams>();
  const Operand x = k.input(0);
  const auto offsets = k.offsets(0);
  const int64_t width = x.width();
  const int64_t height = x.dim(0);
  const Stored* in = x.data<Stored>();
  T* out = k.output(0).data<T>();
  for_each_sequence(machine, offsets, offsets.back() * width / 2, [&](int64_t s) {
    const int64_t count = offsets[s + 1] - offsets[s];
    if (count == 0) return std::fill(out + s * width, out + (s + 1) * width, static_cast<T>(p.pad_value));
    double divisor = 1;
    if (p.kind == Segment::average) divisor = static_cast<double>(count);
    if (p.kind == Segment::sqrt) divisor = std::sqrt(count);
    const auto rows = index == nullptr ? kernels::Rows<Stored>{in + offsets[s] * width, count, width, width}
                                       : kernels::Rows<Stored>{in, count, width, width, index + offsets[s], height};
    fold(rows, static_cast<T>(1 / divisor), out + s * width);
  });
}

template <class T>
void segment_reduce_kernel(const KernelContext& k, const Machine<T>& machine) {
  const auto fold = k.params<SegmentParams>().kind == Segment::max ? kernels::Fold::max : kernels::Fold::sum;
  pool_segments<T>(
      k, machine, k.input_count(1) > 0 ? k.input(1).data<int64_t>() : nullptr,
      [&](const kernels::Rows<T>& rows, T factor, T* out) { machine.rows.fold_rows(fold, rows, factor, out); });
}

template <class T>
void segment_argmax_kernel(const KernelContext& k, const Machine<T>& machine) {
  const auto offsets = k.offsets(0);
  const int64_t width = k.input(0).width();
  const T* in = k.input(0).data<T>();
  int64_t* out = k.output(0).data<int64_t>();
  for_each_sequence(machine, offsets, offsets.back() * width, [&](int64_t s) {
    const int64_t count = offsets[s + 1] - offsets[s];
    if (count == 0) return std::fill(out + s * width, out + (s + 1) * width, -1);
    machine.rows.argmax_rows({in + offsets[s] * width, count, width, width}, offsets[s], out + s * width);
  });
}

template <class T>
void square_root_divide_kernel(const KernelContext& k, const Machine<T>& machine) {
  const Operand x = k.input(0);
  const int64_t width = x.width();
  const T* in = x.data<T>();
  T* out = k.output(0).data<T>();
  visit_dtype(k.input(1).dtype(), [&]<class S>(S) {
    const std::span<const S> scales = k.input(1).values<S>();
    const auto negative = std::ranges::find_if(scales, [](double scale) { return scale < 0; });
    if (negative != scales.end())
      fail("Scale[{}] is {}, and must not be negative", negative - scales.begin(), *negative);
    machine.parallel_for(x.dim(0), x.numel(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const auto factor = static_cast<T>(scales[row] == 0 ? 1 : 1 / std::sqrt(static_cast<double>(scales[row])));
        machine.rows.fold_rows(kernels::Fold::sum, {in + row * width, 1, width, width}, factor, out + row * width);
      }
    });
  });
}

}  // namespace lodc
