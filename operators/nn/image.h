#pragma once

// Images are [batch, channels, height, width], and any of batch, height and width may be symbolic. A list of two
// numbers is for the height and the width.

#include "lodc/operators/nn/layers.h"

namespace lodc {

struct Conv2dOptions {
  std::vector<int64_t> strides{1, 1};
  /// Two numbers, or top, bottom, left and right.
  std::vector<int64_t> paddings{0, 0};
  std::vector<int64_t> dilations{1, 1};
  int64_t groups = 1;
};
/// `filter` is [filters, channels / groups, height, width].
Var conv2d(const Arg& images, const Var& filter, const Conv2dOptions& options = {});
/// The layer, which makes `filters` filters of this size and a bias for each. The filters are He-normal by default.
Var conv2d(const Arg& images, int64_t filters, const std::vector<int64_t>& size, const Conv2dOptions& options = {},
           const LayerOptions& layer_options = {});

struct Pool2dOptions {
  /// By default the window's size, so that windows do not overlap.
  std::vector<int64_t> strides{};
  /// Two numbers, or top, bottom, left and right.
  std::vector<int64_t> paddings{0, 0};
  /// Keep a last window that hangs over the edge.
  bool ceil_mode = false;
  /// An average leaves the padding out of its count.
  bool exclusive = true;
};
// With no size, the window is the whole image.
Var max_pool2d(const Arg& images, const std::vector<int64_t>& size = {}, const Pool2dOptions& options = {});
Var avg_pool2d(const Arg& images, const std::vector<int64_t>& size = {}, const Pool2dOptions& options = {});

struct Im2SequenceOptions {
  std::vector<int64_t> strides{1, 1};
  /// Top, left, bottom and right.
  std::vector<int64_t> paddings{0, 0, 0, 0};
  /// [batch, 2]: the height and width of each image before it was padded to those of the batch.
  Var real_sizes{};
  /// How much the images have shrunk since `real_sizes` were taken.
  std::vector<int64_t> out_stride{1, 1};
};
/// A sequence for each image, with a row for each place of a window of this size.
Var im2sequence(const Arg& images, const std::vector<int64_t>& size, const Im2SequenceOptions& options = {});

}  // namespace lodc
