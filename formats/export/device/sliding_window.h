#pragma once

// Stands in for operators/nn/patches.h in an exported model.

#include "lodc/formats/export/device/context.h"

namespace lodc {

struct SlidingWindow {
  Ints size, strides, dilations;
  Shape before, places;

  int64_t reach(int axis) const { return (size[axis] - 1) * dilations[axis] + 1; }
  int64_t taps() const { return size[0] * size[1]; }
};

}  // namespace lodc
