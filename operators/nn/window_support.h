#pragma once

// What the definitions of the ops that slide a window share.

#include "lodc/operators/nn/patches.h"
#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/patches.h"

namespace lodc {

inline void require_images(const Type& x) {
  require(x.rank() == 4, "images must be [batch, channels, height, width], not {}", x);
}

void require_filters(Requirements& needs, const Type& images, const Type& filter, int64_t groups);

inline OpSchema window_schema(OpSchema schema) {
  return schema.output("Out")
      .required_attr("kernels", AttrKind::integers, "The window's height and width.")
      .required_attr("places", AttrKind::shape, "How many places it stops at, down and across.")
      .attr("strides", Ints{1, 1})
      .attr("dilations", Ints{1, 1})
      .attr("before", Shape{0, 0}, "The padding above and to the left.")
      .never_fails();
}

inline SlidingWindow window_of(const OpAttributes& op) {
  SlidingWindow window{op.attr<Ints>("kernels"), op.attr<Ints>("strides"), op.attr<Ints>("dilations"),
                       op.attr<Shape>("before"), op.attr<Shape>("places")};
  window.check();
  return window;
}

inline Attributes attributes_of(const SlidingWindow& window, const NamedAttribute& extra) {
  return {{"kernels", window.size},  {"strides", window.strides}, {"dilations", window.dilations},
          {"before", window.before}, {"places", window.places},   extra};
}

/// The elements of the gradient of the images, given that of `fold_windows`.
Var unfold_windows(const Var& gradient, const Var& images, const SlidingWindow& window, bool maximum);
/// A maximum's gradient goes to its first place along the axis alone, where that of `reduce_max` would go to each tie.
Var to_first_maximum(const Var& gradient, const Var& values, int axis);

/// Listed with `patch_ops`.
OpSchema convolve_op();
OpSchema fused_convolve_op();
OpSchema correlate_op();
OpSchema fold_windows_op();

}  // namespace lodc
