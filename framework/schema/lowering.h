#pragma once

#include <any>
#include <vector>

#include "lodc/framework/schema/op_view.h"

namespace lodc {

/// What an op's lowering rule works with: it says what the kernel is given beside its operands.
class Lowering : public OpView {
 public:
  /// The result `output` may take the memory of `input`. Both count operands slot after slot.
  struct Overwrite {
    size_t input;
    size_t output;
  };

  Lowering(const Program& program, const OpDesc& op, Device target) : OpView(program, op), device(target) {}

  Device device;
  /// For `KernelContext::size`: evaluated on each batch.
  std::vector<Dim> sizes;
  /// For `KernelContext::offsets`.
  std::vector<Level> levels;
  /// For `KernelContext::params`: plain data.
  std::any params;
  /// For `KernelContext::scratch`: arena memory for the length of the call.
  Dim scratch_bytes = 0;
  /// For a long kernel that can keep only so many threads busy. Two such calls may run side by side.
  std::optional<Dim> threads_used;
  /// Starts as the schema's in-place permissions.
  std::vector<Overwrite> overwrites;
};

}  // namespace lodc
