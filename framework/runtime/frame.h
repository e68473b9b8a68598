#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lodc/framework/runtime/kernel_context.h"
#include "lodc/framework/runtime/profile.h"

namespace lodc {

/// A feed, in memory that someone else owns.
struct FrameInput {
  const std::byte* data = nullptr;
  Dims dims;
  std::vector<std::span<const int64_t>> lod;
};

/// Runs a Plan's stages: evaluates sizes, tests checks, lays out the arena and calls kernels.
class Frame {
 public:
  /// With `fixed_arena`, that memory is all that the frame ever uses.
  Frame(const Plan& plan, int threads, std::optional<std::span<std::byte>> fixed_arena);

  RunState state;
  /// If set, each call adds an event to it.
  Profile* profile = nullptr;
  /// What `state.cancelled` points to, in an Executor's own frame.
  std::function<bool()> cancelled;

  /// One for each of the plan's feeds, with its rank and LoD depth.
  std::vector<FrameInput> inputs;

  /// Evaluates the sizes that the inputs settle, and fails if the inputs do not agree on them. Call it before the
  /// functions below.
  void begin();
  /// The most arena that this run can need. A level that depends on data counts at its bound.
  size_t arena_bound();
  /// Fills `results`, unless it is empty, with a tensor for each fetch: one that owns its memory, or else a view.
  void run(std::vector<LoDTensor>& results, bool owning);

  /// Runs the calls that write the prepared values, whose addresses must be set.
  void prepare();

  /// Runs a plan of one stage again, on inputs of which only the data has moved.
  void rerun();

  /// Grows the arena to what the first stage needs for these inputs, and runs nothing.
  void reserve_for_inputs();

  /// Where each buffer starts in the arena, once every one of `state.sizes` is set. It takes no memory.
  std::vector<int64_t> buffer_starts();

  bool in_arena(const std::byte* address) const;

 private:
  void bind(const Plan::Feed& feed, const FrameInput& input);
  void compare(const Plan::Feed& feed, const FrameInput& input) const;
  void evaluate_sizes(const Plan::Stage& stage);
  void test_checks(const Plan::Stage& stage) const;
  /// Places the stage's buffers, and returns where the highest ends.
  int64_t lay_out(const Plan::Stage& stage, bool without_fetches);
  void reserve(int64_t bytes, size_t stage, bool without_fetches);
  void shape_results(std::vector<LoDTensor>& results, bool owning) const;
  void run_calls(int begin, int end);
  /// Runs one call, or two side by side, and returns how many.
  int run_from(int index);
  void invoke(const Plan::Call& call, int threads);
  void measure(const Plan::Call& call, int threads);
  void poison(const Plan::Call& call) const;
  void require_finite(const Plan::Call& call) const;

  const Plan& plan_;
  bool fixed_;
  std::span<std::byte> arena_;
  Storage own_arena_;
  std::vector<int64_t> begins_;
  std::vector<int64_t> ends_;
  std::vector<Offsets> measured_;
};

}  // namespace lodc
