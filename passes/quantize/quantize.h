#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lodc/framework/ir/var.h"
#include "lodc/framework/runtime/scope.h"

namespace lodc {

struct QuantizeOptions {
  /// What the quantised program gives. By default, the program's outputs.
  std::vector<VarRef> fetch{};
  /// Parameters that stay in f32.
  std::vector<std::string> keep{};
  /// For the runs on the calibration batches. 0 takes every core.
  int threads = 0;
};

/// What rounding did to one weight. An error is the root of the mean square, as a share of that of the f32 values.
struct QuantizedWeight {
  /// Of its int8 parameter.
  std::string name;
  /// `product`, `convolution`, `lookup`, or `storage` if it is turned back into f32 before it is used.
  std::string use;
  std::vector<int64_t> shape;
  double error = 0;
  bool balanced = false;
};

/// How one output differs from the f32 program's on the calibration batches.
struct OutputDifference {
  std::string name;
  /// The share of integers that are the same, or of rows of floats whose largest element is in the same place.
  double agreement = 1;
  // These are for floats.
  std::optional<double> error{};
  std::optional<double> largest_difference{};
  /// The mean over rows.
  std::optional<double> cosine{};
};

struct QuantizeReport {
  std::vector<QuantizedWeight> weights;
  std::vector<OutputDifference> outputs;
  /// Of all the parameters that the outputs need.
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;
};

struct Quantized {
  Program program;
  Scope scope;
  QuantizeReport report;
};

/// The part of `program` that gives its outputs, in inference mode, with int8 weights for its lookups, products and
/// convolutions. `calibration` is a few typical batches. Neither `program` nor `scope` is changed.
Quantized quantize(const Program& program, const Scope& scope, const std::vector<TensorMap>& calibration,
                   const QuantizeOptions& options = {});

std::string to_string(const QuantizeReport& report);

}  // namespace lodc

template <>
struct fmt::formatter<lodc::QuantizeReport> : lodc::TextFormatter {};
