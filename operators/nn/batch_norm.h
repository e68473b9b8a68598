#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

struct BatchNormOptions {
  /// Empty picks a new one, such as `batch_norm_0`.
  std::string name{};
  /// The share of the running statistics that each batch leaves as it is.
  double momentum = 0.9;
  double epsilon = 1e-5;
  /// Normalise by the running statistics and leave them alone, as inference always does.
  bool is_test = false;
  /// The channels are the last axis, not axis 1.
  bool channels_last = false;
  /// NAME.w, by default ones.
  ParamAttr weight{};
  /// NAME.b, by default zeros.
  ParamAttr bias{};
};

/// Standardises each channel over the batch. Each training run updates the frozen parameters NAME.mean and
/// NAME.variance, by which inference normalises.
Var batch_norm(const Arg& x, const BatchNormOptions& options = {});

}  // namespace lodc
