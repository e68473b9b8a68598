#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "lodc/framework/base/random_bits.h"
#include "lodc/framework/runtime/parallel.h"
#include "lodc/framework/runtime/plan.h"
#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

/// What one run has worked out so far, in the order of the Plan's tables.
struct RunState {
  const Plan* plan = nullptr;
  std::vector<int64_t> sizes;
  std::vector<std::span<const int64_t>> offsets;
  std::vector<std::byte*> addresses;
  /// The offsets that the current call measures.
  std::vector<Offsets> measuring;
  std::vector<std::shared_ptr<void>> workspaces;
  int threads = 1;
  uint64_t step = 0;
  /// Null if the run cannot be cancelled.
  const std::function<bool()>* cancelled = nullptr;

  /// Call it only where the run may still fail.
  void stop_if_cancelled() const { require(cancelled == nullptr || !(*cancelled)(), "the run was cancelled"); }
};

/// A tensor as a kernel sees it. Its size is settled, and only a result can be written.
template <bool Writable>
class BasicOperand {
 public:
  template <class T>
  using Access = std::conditional_t<Writable, T, const T>;

  BasicOperand(const RunState& state, int value) : state_(&state), value_(&state.plan->values[value]) {}

  DType dtype() const { return value_->dtype; }
  int rank() const { return static_cast<int>(value_->shape.size()); }
  /// A negative axis counts from the end.
  int64_t dim(int axis) const { return state_->sizes[value_->shape.at(axis < 0 ? axis + rank() : axis)]; }
  int64_t numel() const { return state_->sizes[value_->numel]; }
  /// The product of the dimensions from `begin` up to `end`.
  int64_t numel(int begin, int end) const {
    int64_t count = 1;
    for (int axis = begin; axis < end; ++axis) count *= dim(axis);
    return count;
  }
  /// The number of elements in a row.
  int64_t width() const { return numel(1, rank()); }
  Dims dims() const {
    Dims result;
    for (const int size : value_->shape) result.push_back(state_->sizes[size]);
    return result;
  }

  int lod_level() const { return static_cast<int>(value_->lod.size()); }
  /// By default those of the innermost level.
  std::span<const int64_t> offsets(int level = -1) const {
    return state_->offsets[value_->lod.at(level < 0 ? level + lod_level() : level)];
  }

  /// `T` is the element type, or std::byte.
  template <class T>
  Access<T>* data() const {
    if constexpr (Element<T>) require(dtype_of<T> == dtype(), "the kernel reads {} as {}", dtype(), dtype_of<T>);
    return reinterpret_cast<Access<T>*>(state_->addresses[value_->buffer]);
  }
  template <Element T>
  std::span<Access<T>> values() const {
    return {data<T>(), static_cast<size_t>(numel())};
  }

 private:
  const RunState* state_;
  const Plan::Value* value_;
};
using Operand = BasicOperand<false>;
using ResultOperand = BasicOperand<true>;

/// A kernel's arguments. A slot is given by name, or by its position in the schema, which is faster. A kernel writes
/// every element of its results, and reports bad data by throwing.
class KernelContext {
 public:
  KernelContext(RunState& state, const Plan::Call& call, int threads) : state_(state), call_(call), threads_(threads) {}

  Operand input(int slot, int index = 0) const { return {state_, call_.inputs.at(slot).at(index)}; }
  Operand input(std::string_view slot, int index = 0) const { return input(input_slot(slot), index); }
  ResultOperand output(int slot, int index = 0) const { return {state_, call_.outputs.at(slot).at(index)}; }
  ResultOperand output(std::string_view slot, int index = 0) const { return output(output_slot(slot), index); }
  /// 0 for an absent optional slot.
  int input_count(int slot) const { return static_cast<int>(call_.inputs.at(slot).size()); }
  int input_count(std::string_view slot) const { return input_count(input_slot(slot)); }
  int output_count(int slot) const { return static_cast<int>(call_.outputs.at(slot).size()); }
  int output_count(std::string_view slot) const { return output_count(output_slot(slot)); }

  /// Calls `action` on each input and then on each result.
  template <class Action>
  void for_each_operand(const Action& action) const {
    for (const auto& slot : call_.inputs) {
      for (const int value : slot) action(Operand(state_, value));
    }
    for (const auto& slot : call_.outputs) {
      for (const int value : slot) action(ResultOperand(state_, value));
    }
  }

  template <class T>
  const T& attr(std::string_view name) const {
    return call_.op->attr<T>(name);
  }

  // What the op's lowering rule asked for.
  int64_t size(int index) const { return state_.sizes[call_.sizes.at(index)]; }
  std::span<const int64_t> offsets(int index) const { return state_.offsets[call_.levels.at(index)]; }
  template <class Params>
  const Params& params() const {
    return std::any_cast<const Params&>(call_.params);
  }
  template <class T>
  T* scratch() const {
    return reinterpret_cast<T*>(state_.addresses.at(call_.scratch));
  }

  /// In a `measure` kernel: the offsets of the op's `index`-th new level, all 0 to begin with.
  std::span<int64_t> new_offsets(int index = 0) const { return state_.measuring.at(index); }

  /// For a level whose number of sequences the same kernel has only just found.
  void set_new_offsets(int index, std::span<const int64_t> offsets) const {
    state_.measuring.at(index).assign(offsets.begin(), offsets.end());
  }

  /// An object of this op's own, which the Executor keeps from run to run. It is for memory whose size no shape rule
  /// can tell, and must carry no results from one run to the next.
  template <class T>
  T& workspace() const {
    // An op that measures has two calls, which share the second one's.
    std::shared_ptr<void>& kept = state_.workspaces.at(&call_ - state_.plan->calls.data() + !call_.measures.empty());
    if (!kept) kept = std::make_shared<T>();
    return *static_cast<T*>(kept.get());
  }

  /// For a random op: differs with the program's seed, the run and the op's site, and with nothing else.
  uint64_t random_key() const;

  void stop_if_cancelled() const { state_.stop_if_cancelled(); }

  int threads() const { return threads_; }
  /// Calls `body(begin, end)` over [0, count), on the Executor's threads if about `work` elements in all are enough.
  template <class Body>
  void parallel_for(int64_t count, int64_t work, const Body& body) const {
    lodc::parallel_for(threads_, count, work, body);
  }

 private:
  friend class BodyRunner;

  int input_slot(std::string_view name) const { return static_cast<int>(call_.op->schema->input_index(name)); }
  int output_slot(std::string_view name) const { return static_cast<int>(call_.op->schema->output_index(name)); }

  RunState& state_;
  const Plan::Call& call_;
  int threads_;
};

inline uint64_t KernelContext::random_key() const {
  return site_key(state_.plan->program.seed, state_.step, attr<int64_t>("site"));
}

}  // namespace lodc
