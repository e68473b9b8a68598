#pragma once

// What convolution, pooling and `im2sequence` are made of. Images are [batch, channels, height, width].

#include "lodc/framework/schema/op_view.h"

namespace lodc {

/// How a window slides over an image. Each member has an entry for the height and one for the width.
struct SlidingWindow {
  std::vector<int64_t> size;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations{1, 1};
  /// The padding above and to the left.
  Shape before{0, 0};
  /// The number of places that it stops at.
  Shape places{0, 0};

  /// Fails unless the members make sense.
  void check() const;
  /// From its first tap to its last along an axis, 0 or 1.
  int64_t reach(int axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
  int64_t taps() const { return size[0] * size[1]; }
  /// True if it sees at each place the pixel of that place alone.
  bool is_one_pixel() const { return taps() == 1 && strides[0] * strides[1] == 1 && before == Shape{0, 0}; }
};

/// What the window sees at each place, as [channels * taps, batch, places down, places across].
Var im2col(const Arg& images, const SlidingWindow& window, double fill = 0);
/// Its transpose: images of this shape, in which each pixel is the sum of the taps that see it.
Var col2im(const Arg& columns, const SlidingWindow& window, const Shape& shape);
/// Applies filters of [filters, channels / groups, height, width], by `convolve` or as a product.
Var apply_filters(const Arg& images, const Var& filter, const SlidingWindow& window, int64_t groups);
/// The maximum, or else the sum, of the pixels that the window covers in each channel.
Var fold_windows(const Arg& images, const SlidingWindow& window, bool maximum);

/// What `fused_convolve` does beyond `convolve`: its inputs and attributes of these names.
struct FinishingSteps {
  Var scale{}, shift{}, addend{}, alpha{};
  std::string activation = "none";
  std::vector<double> constants{};
};
/// `convolution` is either op, or `quantized_convolve`.
FinishingSteps finishing_of(const OpVars& convolution);
/// That convolution again, with these steps in place of its own.
Var convolve_and_finish(const OpVars& convolution, const FinishingSteps& steps);

}  // namespace lodc
