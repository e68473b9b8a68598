#include "lodc/framework/runtime/body_runner.h"

namespace lodc {

void BodyRunner::attach(const KernelContext& context, int body, int threads) {
  const RunState& outer = context.state_;
  body_ = &context.call_.bodies.at(body);
  if (!frame_) frame_ = std::make_unique<Frame>(*body_->plan, threads, std::nullopt);
  frame_->state.threads = threads;
  frame_->state.cancelled = outer.cancelled;
  for (const auto& [from, to] : body_->sizes) frame_->state.sizes[to] = outer.sizes[from];
  for (const auto& [from, to] : body_->levels) frame_->state.offsets[to] = outer.offsets[from];
  step_ = outer.step;
  same_shapes_ = false;
}

void BodyRunner::set(int argument, const Operand& value) {
  if (!reads(argument)) return;
  FrameInput& input = frame_->inputs[body_->feeds[argument]];
  input.data = value.data<std::byte>();
  input.dims = value.dims();
  // The argument may have only the inner levels.
  const auto depth = static_cast<int>(input.lod.size());
  for (int k = 0; k < depth; ++k) input.lod[k] = value.offsets(k - depth);
  same_shapes_ = false;
}

void BodyRunner::set(int argument, const LoDTensor& value) {
  if (!reads(argument)) return;
  FrameInput& input = frame_->inputs[body_->feeds[argument]];
  input.data = value.data();
  input.dims = value.dims();
  std::ranges::copy(value.lod().last(input.lod.size()), input.lod.begin());
  same_shapes_ = false;
}

void BodyRunner::run(uint64_t pass) {
  frame_->state.step = random_bits(step_, pass);
  if (same_shapes_) return frame_->rerun();
  frame_->begin();
  std::vector<LoDTensor> none;
  frame_->run(none, false);
  same_shapes_ = body_->plan->stages.size() == 1;
}

void copy_operand(const Operand& from, LoDTensor& to) {
  to.resize(from.dtype(), from.dims());
  to.assign_lod(from.lod_level(), [&](size_t level) { return from.offsets(static_cast<int>(level)); });
  std::copy_n(from.data<std::byte>(), to.bytes(), to.mutable_data());
}

}  // namespace lodc
