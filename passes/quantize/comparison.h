#pragma once

#include "lodc/passes/quantize/quantize.h"

namespace lodc {

/// Gathers, batch by batch, how one output of a quantised program differs from the original's.
class OutputComparison {
 public:
  void add(const LoDTensor& wanted, const LoDTensor& found);
  /// True until it is given an element.
  bool empty() const { return items_ == 0; }
  OutputDifference result(const std::string& name) const;

 private:
  void add_row(std::span<const double> wanted, std::span<const double> found);

  bool is_float_ = false;
  /// Integers, or rows of floats.
  int64_t items_ = 0;
  int64_t agreeing_ = 0;
  double cosines_ = 0;
  double lost_ = 0;
  double power_ = 0;
  double largest_ = 0;
};

}  // namespace lodc
