#pragma once

// Paddle programs work sizes out in small tensors: `shape`, then `slice`, `concat` and arithmetic. lodc needs them as
// Dims.

#include <unordered_map>

#include "lodc/framework/ir/builder.h"

namespace lodc::paddle {

/// What some variables of a program under construction hold in every batch.
class KnownValues {
 public:
  /// Learns what it can from the ops of `block`, from the one at `first` on.
  void learn(const Program& program, BlockId block, size_t first);

  /// The elements of a small tensor of integers. Null if they depend on the data.
  const Shape* sizes(const Var& var) const { return find(sizes_, var.program(), var.id()); }
  /// The number in every element. Null if there is none.
  const double* number(const Var& var) const { return find(numbers_, var.program(), var.id()); }

 private:
  template <class T>
  static const T* find(const std::unordered_map<VarId, T>& facts, const Program& program, VarId id);

  std::unordered_map<VarId, Shape> sizes_;
  std::unordered_map<VarId, double> numbers_;
};

/// A vector of these sizes.
Var tensor_of(const Builder& builder, const Shape& sizes, DType dtype);

/// An extent that takes the value of `count`, one integer, in each batch; or 0 if that is negative.
Dim size_from_data(const Var& count);

}  // namespace lodc::paddle
