#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// Standardises `x` over the axes from `begin_norm_axis` on, then applies `scale` and `bias`. Either may be empty.
Var layer_norm(const Arg& x, const Var& scale, const Var& bias, int begin_norm_axis = 1, double epsilon = 1e-5);

struct LayerNormOptions {
  /// Empty picks a new one, such as `layer_norm_0`.
  std::string name{};
  int begin_norm_axis = 1;
  double epsilon = 1e-5;
  /// NAME.w, by default ones. `std::nullopt` for none.
  std::optional<ParamAttr> weight = ParamAttr{};
  /// NAME.b, by default zeros. `std::nullopt` for none.
  std::optional<ParamAttr> bias = ParamAttr{};
};

/// The layer, which makes its own scale and bias.
Var layer_norm(const Arg& x, const LayerNormOptions& options = {});

/// Divides `x` by its length along an axis.
Var l2_normalize(const Arg& x, int axis = -1, double epsilon = 1e-12);
/// The cosine of the angle between each row of `x` and of `y`, or the one row of `y`, as [rows, 1]. It is 0 for a row
/// of zeros.
Var cos_sim(const Arg& x, const Var& y);

}  // namespace lodc
