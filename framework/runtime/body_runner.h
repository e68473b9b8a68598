#pragma once

#include <memory>

#include "lodc/framework/runtime/frame.h"

namespace lodc {

/// Lets a kernel run one of its op's compiled sub-blocks. Keep it in the kernel's workspace, one for each thread, so
/// that its memory serves every run. An argument's memory must stay as it is until the results have been read.
class BodyRunner {
 public:
  /// Call it in each kernel call, before anything else. The block's kernels may use `threads`.
  void attach(const KernelContext& context, int body, int threads);

  /// False if the block does not read that argument. Setting such a one does nothing.
  bool reads(int argument) const { return body_->feeds[argument] != Plan::none; }
  void set(int argument, const Operand& value);
  void set(int argument, const LoDTensor& value);
  /// For an argument with no LoD that has been set before: other rows of the same shape.
  void set_rows(int argument, const std::byte* data, int64_t rows) {
    if (!reads(argument)) return;
    FrameInput& input = frame_->inputs[body_->feeds[argument]];
    input.data = data;
    same_shapes_ = same_shapes_ && input.dims[0] == rows;
    input.dims.set_rows(rows);
  }

  /// Takes now the memory that a run on the arguments as they are set would need.
  void reserve() { frame_->reserve_for_inputs(); }

  /// Random ops in the block draw the same numbers for the same `pass` of a run, and other ones for another.
  void run(uint64_t pass);
  /// Valid until the next run.
  Operand result(int index) const { return {frame_->state, body_->plan->fetches[index].value}; }

 private:
  const Plan::Body* body_ = nullptr;
  std::unique_ptr<Frame> frame_;
  uint64_t step_ = 0;
  bool same_shapes_ = false;
};

/// Makes `to` an owning copy of `from`, reusing its memory.
void copy_operand(const Operand& from, LoDTensor& to);

}  // namespace lodc
