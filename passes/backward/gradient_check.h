#pragma once

#include <string>
#include <vector>

#include "lodc/passes/evaluate.h"

namespace lodc {

struct GradientCheckOptions {
  /// By default, every feed of floats that is given and every trainable parameter.
  std::vector<std::string> wrt{};
  /// The values of parameters. It is not changed, and those that it lacks are initialised.
  Scope scope{};
  /// 0 picks by type: 1e-6 for f64, 1e-2 for f32. Check in f64 where the kernels allow it.
  double step = 0;
  /// On the difference, over 1 plus the size of the gradient. 0 picks by type: 1e-6 for f64, 1e-2 for f32.
  double tolerance = 0;
  /// A larger input is sampled evenly.
  int64_t most_elements = 256;
};

struct GradientReport {
  /// Empty if every element agreed; otherwise it names the worst, with both values.
  std::string failure;
  int64_t elements = 0;
  double worst_error = 0;

  explicit operator bool() const { return failure.empty(); }
};

/// Compares the backward program with central differences, for a random weighting of the program's float outputs.
GradientReport check_gradients(const Program& program, const TensorMap& feeds,
                               const GradientCheckOptions& options = {});

/// The same for one op, with respect to each input that its schema gives a gradient.
GradientReport check_gradients(std::string_view type, const TensorInputs& inputs, const Attributes& attributes = {},
                               GradientCheckOptions options = {}, Location where = Location::current());

}  // namespace lodc
