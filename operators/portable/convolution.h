#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "lodc/operators/portable/padded_bands.h"

namespace lodc {

struct WindowParams {
  SlidingWindow window;
  /// Set if each channel makes one map by itself.
  std::optional<kernels::Fold> fold{};
  int64_t groups = 1;
  /// Set for a `fused_convolve`.
  std::optional<kernels::Activation> activation{};
  std::array<double, 4> constants{};
};

/// A thread's part of one image, or of one group of it.
struct Share {
  int64_t worker, image, first_line, end_line, first_map, maps;
};

/// Threads share out lines of places, which then stay with one thread from layer to layer; or else maps.
template <class Body>
void for_each_share(int workers, int64_t images, int64_t lines, int64_t maps, const Body& body) {
  constexpr int64_t few = 8;
  const bool by_map = images * lines < few * workers && maps >= few * workers && images % workers != 0;
  parallel_ranges(workers, workers, [&](int64_t worker, int64_t) {
    const auto part = [&](int64_t count) {
      return std::pair(count * worker / workers, count * (worker + 1) / workers);
    };
    const auto [first_map, end_map] = by_map ? part(maps) : std::pair(int64_t{0}, maps);
    for (auto [line, end] = by_map ? std::pair(int64_t{0}, images * lines) : part(images * lines); line < end;) {
      const int64_t first = line % lines;
      const int64_t count = std::min(end - line, lines - first);
      body(Share{worker, line / lines, first, first + count, first_map, end_map - first_map});
      line += count;
    }
  });
}

template <class T>
kernels::Finishing<T> finishing_for(const KernelContext& k, const WindowParams& p) {
  if (!p.activation) return {};
  enum Slot { scale_slot = 2, shift_slot, addend_slot, alpha_slot };
  const auto data = [&](int slot) { return k.input_count(slot) > 0 ? k.input(slot).data<T>() : nullptr; };
  const auto constant = [&](size_t index) { return kernels::convert<T>(p.constants[index]); };
  return {data(scale_slot), data(shift_slot), data(alpha_slot), data(addend_slot), *p.activation,
          constant(0),      constant(1),      constant(2),      constant(3)};
}

/// `filters` has one for each channel, or is null.
template <class T>
void fold_planes(const KernelContext& k, const Machine<T>& machine, kernels::Fold fold, const T* filters) {
  const auto& p = k.params<WindowParams>();
  const Operand x = k.input(0);
  const ResultOperand out = k.output(0);
  if (out.numel() == 0) return;
  const auto& loops = kernels::convolution_kernels<T>(machine.device == Device::cpu);
  const kernels::Finishing<T> finishing = finishing_for<T>(k, p);
  const int64_t taps = p.window.taps();
  const int workers = threads_for(machine.threads, out.numel() * taps / 4);
  for_each_share(workers, out.dim(0), out.dim(2), out.dim(1), [&](const Share& share) {
    const int64_t plane = share.image * out.dim(1) + share.first_map;
    auto planes = planes_of<T>(x, plane, slide_of(k, p.window, 0, x.dim(2), share.end_line - share.first_line),
                               slide_of(k, p.window, 1, x.dim(3), out.dim(3)));
    planes.down.before -= share.first_line * planes.down.stride;
    const int64_t first = (plane * out.dim(2) + share.first_line) * out.dim(3);
    loops.fold_windows(planes, fold, {share.maps, taps, out.numel(2, 4)},
                       filters != nullptr ? filters + share.first_map * taps : nullptr,
                       finishing.from(share.first_map, first), out.data<T>() + first);
  });
}

/// Deals the maps out to threads, and calls `convolve`, which is like that of `ConvolutionKernels`, on each band.
template <class Weight, class T, class Convolve>
void convolve_bands(const KernelContext& k, const Machine<T>& machine, const Convolve& convolve) {
  const auto& p = k.params<WindowParams>();
  const Operand filter = k.input(1);
  const ResultOperand out = k.output(0);
  if (out.numel() == 0) return;
  const kernels::Finishing<T> finishing = finishing_for<T>(k, p);
  constexpr int64_t most_cached = (16 << 20) / sizeof(T);
  const int64_t each = filter.dim(0) / p.groups;
  const PaddedBands bands(k, p.window);
  const int workers = threads_for(std::min(machine.threads, bands.workers()), out.numel() * (filter.width() + 4) / 10);
  for_each_share(workers, out.dim(0) * p.groups, bands.lines(), each, [&](const Share& share) {
    const kernels::FilterBank bank{share.maps, filter.width(), out.numel(2, 4), out.numel() > most_cached};
    const int64_t map = share.image % p.groups * each + share.first_map;
    bands.for_each_band(machine, share.worker, share.image * filter.dim(1), share.first_line, share.end_line,
                        [&](const kernels::Patches<T>& patches, int64_t place) {
                          const int64_t first = (share.image * each + share.first_map) * bank.map_stride + place;
                          convolve(patches, bank, filter.data<Weight>() + map * bank.filter_stride,
                                   finishing.from(map, first), out.data<T>() + first);
                        });
  });
}

template <class T>
void convolve_kernel(const KernelContext& k, const Machine<T>& machine) {
  if (const auto& fold = k.params<WindowParams>().fold) return fold_planes(k, machine, *fold, k.input(1).data<T>());
  convolve_bands<T>(k, machine, kernels::convolution_kernels<T>(machine.device == Device::cpu).convolve);
}

/// A task is one channel of all the images, so no two add to the same weight.
template <class T>
void correlate_kernel(const KernelContext& k, const Machine<T>& machine) {
  const auto& p = k.params<WindowParams>();
  const Operand maps = k.input(1);
  const ResultOperand out = k.output(0);
  if (out.numel() == 0) return;
  std::ranges::fill(out.values<T>(), T{0});
  if (maps.numel() == 0) return;
  const auto& loops = kernels::convolution_kernels<T>(machine.device == Device::cpu);
  const kernels::FilterBank bank{out.dim(0) / p.groups, out.width(), maps.numel(2, 4)};
  const int64_t channels = k.input(0).dim(1);
  const PaddedBands bands(k, p.window);
  const int workers =
      threads_for(std::min(machine.threads, bands.workers()), k.input(0).numel() + maps.numel() * out.width() / 8);
  for_each_share(workers, channels, 1, 1, [&](const Share& share) {
    const int64_t channel = share.image;
    const int64_t first = channel / out.dim(1) * bank.count;
    T* weights = out.data<T>() + first * bank.filter_stride + channel % out.dim(1) * out.numel(2, 4);
    for (int64_t image = 0; image < maps.dim(0); ++image) {
      const T* own = maps.data<T>() + image * maps.width() + first * bank.map_stride;
      bands.for_each_band(machine, share.worker, image * channels + channel, 0, bands.lines(),
                          [&](const kernels::Patches<T>& patches, int64_t place) {
                            loops.correlate(patches, bank, own + place, weights);
                          });
    }
  });
}

template <class T>
void fold_windows_kernel(const KernelContext& k, const Machine<T>& machine) {
  fold_planes<T>(k, machine, k.params<WindowParams>().fold.value_or(kernels::Fold::sum), nullptr);
}

}  // namespace lodc
