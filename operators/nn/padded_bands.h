#pragma once

// Convolution pads the pixels for a band of rows of its result at a time, which then stay in cache. Along each axis
// they are dealt into one phase for each step of the stride, so that every tap reads neighbouring pixels of one phase.

#include "lodc/operators/kernels/convolution.h"
#include "lodc/operators/nn/window_support.h"

namespace lodc {

/// For a call whose first input is the images.
class PaddedBands {
 public:
  static constexpr int64_t band_rows = 16;

  static Dim count(Dim rows) { return (rows + (band_rows - 1)) / band_rows; }

  /// Asks for room for each of the threads that share `tasks` to pad so many channels.
  static void lower(Lowering& lowering, Dim channels, Dim tasks) {
    constexpr int64_t most_workers = 64;  // the room is settled before the thread count is
    const SlidingWindow window = window_of(lowering);
    const Dim pitch = window.places[1] + halo(window, 1);
    const Dim phase = (min(window.places[0], band_rows) + halo(window, 0)) * pitch;
    const Dim slot = channels * phases(window, 0) * phases(window, 1) * phase + kernels::max_lanes;
    const Dim workers = min(tasks, most_workers);
    lowering.sizes = {window.before[0], window.before[1], window.places[0], window.places[1], channels, phase, slot,
                      workers};
    lowering.scratch_bytes =
        channels * window.taps() * sizeof(int64_t) + workers * slot * size_of(lowering.input("X").dtype);
    lowering.params = window;
  }

  explicit PaddedBands(const KernelContext& k)
      : k_(k),
        window_(k.params<SlidingWindow>()),
        across_(phase_slide(1, 0, k.size(columns_size))),
        taps_(k.scratch<int64_t>()),
        depth_(k.size(channels_size) * window_.taps()) {
    const int64_t phase = k.size(phase_size);
    for (int64_t tap = 0; tap < std::min(depth_, window_.taps()); ++tap) {
      const auto down = std::div(tap / window_.size[1] * window_.dilations[0], window_.strides[0]);
      const auto across = std::div(tap % window_.size[1] * window_.dilations[1], window_.strides[1]);
      taps_[tap] = (down.rem * across_.window + across.rem) * phase + down.quot * across_.places + across.quot;
    }
    const int64_t channel_size = phases(window_, 0) * across_.window * phase;
    for (int64_t tap = window_.taps(); tap < depth_; ++tap) taps_[tap] = taps_[tap - window_.taps()] + channel_size;
  }

  /// Calls `body(task, room)` on the threads.
  template <class T, class Body>
  void for_each_task(const Machine<T>& machine, int64_t tasks, int64_t multiplications, const Body& body) const {
    const int64_t workers = k_.size(workers_size);
    machine.parallel_for(workers, k_.input(0).numel() + multiplications / 8, [&](int64_t begin, int64_t end) {
      T* room = reinterpret_cast<T*>(taps_ + depth_) + begin * k_.size(slot_size);
      for (int64_t task = tasks * begin / workers; task < tasks * end / workers; ++task) body(task, room);
    });
  }

  /// Pads the channels from `plane` on, which is counted over all the images, for the band that starts at `row`.
  template <class T>
  kernels::Patches<T> pad(const Machine<T>& machine, int64_t plane, int64_t row, T* room) const {
    const int64_t rows = std::min(band_rows, k_.size(rows_size) - row);
    const kernels::Slide down = phase_slide(0, row, rows);
    const auto& loops = kernels::copy_kernels<T>(machine.device == Device::cpu);
    for (int64_t c = 0; c < k_.size(channels_size); ++c) {
      kernels::im2col(loops, k_.input(0).data<T>() + (plane + c) * down.size * across_.size, down, across_, T{0},
                      k_.size(phase_size), room + taps_[c * window_.taps()]);
    }
    return {room, across_.places, taps_, depth_, rows, k_.size(columns_size)};
  }

 private:
  /// After the two of `before`.
  enum Size { rows_size = 2, columns_size, channels_size, phase_size, slot_size, workers_size };

  static int64_t phases(const SlidingWindow& window, int axis) {
    return std::min(window.strides[axis], window.reach(axis));
  }
  /// How many more pixels than places a phase has.
  static int64_t halo(const SlidingWindow& window, int axis) { return (window.reach(axis) - 1) / window.strides[axis]; }

  /// A window whose taps are the phases.
  kernels::Slide phase_slide(int axis, int64_t first, int64_t places) const {
    kernels::Slide slide = slide_of(k_, window_, axis, k_.input(0).dim(2 + axis), places + halo(window_, axis));
    slide.window = phases(window_, axis);
    slide.dilation = 1;
    slide.before -= first * slide.stride;
    return slide;
  }

  const KernelContext& k_;
  const SlidingWindow& window_;
  kernels::Slide across_;
  int64_t* taps_;
  int64_t depth_;
};

}  // namespace lodc
