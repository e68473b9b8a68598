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

}  // namespace lodc
