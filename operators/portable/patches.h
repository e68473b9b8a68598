#pragma once

#include <algorithm>
#include <numeric>

#include "lodc/operators/kernels/convolution.h"
#include "lodc/operators/nn/patches.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

/// For a call whose first two sizes are the window's `before`.
inline kernels::Slide slide_of(const KernelContext& k, const SlidingWindow& window, int axis, int64_t size,
                               int64_t places) {
  const int64_t before = std::clamp(k.size(axis), -kernels::farthest, kernels::farthest);
  return {window.size[axis], window.strides[axis], window.dilations[axis], before, size, places};
}

/// The images' planes from `plane` on, which is counted over all of them.
template <class T>
kernels::Planes<T> planes_of(const Operand& images, int64_t plane, const kernels::Slide& down,
                             const kernels::Slide& across) {
  const T* begin = images.data<T>();
  return {begin + plane * down.size * across.size, down, across, begin, begin + images.numel()};
}

/// Calls `body(plane, where its taps start, their stride, down, across)` for each channel of each image.
template <class T, class Images, class Columns, class Body>
void for_each_plane(const KernelContext& k, const Machine<T>& machine, const Images& images, const Columns& columns,
                    const Body& body) {
  if (k.output(0).numel() == 0) return;
  const auto& window = k.params<SlidingWindow>();
  const kernels::Slide down = slide_of(k, window, 0, images.dim(2), columns.dim(2));
  const kernels::Slide across = slide_of(k, window, 1, images.dim(3), columns.dim(3));
  const int64_t channels = images.dim(1);
  const int64_t tap_stride = columns.width();
  machine.parallel_for(images.numel(0, 2), columns.numel() * 2, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const int64_t taps =
          plane % channels * window.taps() * tap_stride + plane / channels * down.places * across.places;
      body(plane, taps, tap_stride, down, across);
    }
  });
}

template <class T>
void im2col_kernel(const KernelContext& k, const Machine<T>& machine) {
  T* columns = k.output(0).data<T>();
  const auto fill = static_cast<T>(k.attr<double>("fill"));
  const auto& loops = kernels::convolution_kernels<T>(machine.device == Device::cpu);
  for_each_plane(k, machine, k.input(0), k.output(0),
                 [&](int64_t plane, int64_t taps, int64_t stride, const auto& down, const auto& across) {
                   loops.im2col(planes_of<T>(k.input(0), plane, down, across), 1, fill, stride, columns + taps);
                 });
}

template <class T>
void col2im_kernel(const KernelContext& k, const Machine<T>& machine) {
  const T* columns = k.input(0).data<T>();
  T* images = k.output(0).data<T>();
  for_each_plane(k, machine, k.output(0), k.input(0),
                 [&](int64_t plane, int64_t taps, int64_t stride, const auto& down, const auto& across) {
                   kernels::col2im(columns + taps, stride, down, across, machine.rows.add_scaled,
                                   images + plane * down.size * across.size);
                 });
}

/// Calls `body(grid, rows, columns)` with the part of each grid that is kept.
template <class Body>
void for_each_grid(const KernelContext& k, const Body& body) {
  const int64_t* sizes = k.input_count(0) > 0 ? k.input(0).data<int64_t>() : nullptr;
  for (int64_t grid = 0; grid < k.size(0); ++grid) {
    const int64_t rows = sizes != nullptr ? sizes[2 * grid] : k.size(1);
    const int64_t columns = sizes != nullptr ? sizes[2 * grid + 1] : k.size(2);
    require(rows >= 0 && rows <= k.size(1) && columns >= 0 && columns <= k.size(2),
            "the size given for item {} comes to {} by {} places, but there are {} by {}", grid, rows, columns,
            k.size(1), k.size(2));
    body(grid, rows, columns);
  }
}

inline void measure_grid_cells(const KernelContext& k) {
  const auto offsets = k.new_offsets();
  for_each_grid(
      k, [&](int64_t grid, int64_t rows, int64_t columns) { offsets[grid + 1] = offsets[grid] + rows * columns; });
}

inline void grid_cells_kernel(const KernelContext& k) {
  int64_t* out = k.output(0).data<int64_t>();
  for_each_grid(k, [&](int64_t grid, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; ++row, out += columns)
      std::iota(out, out + columns, (grid * k.size(1) + row) * k.size(2));
  });
}

}  // namespace lodc
