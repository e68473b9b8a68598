#include "lodc/framework/runtime/frame.h"

#include <cmath>

#include "lodc/framework/base/names.h"
#include "lodc/framework/ir/inference.h"
#include "lodc/framework/runtime/non_finite_gradient.h"

namespace lodc {
namespace {

constexpr int64_t alignment = Storage::alignment;

std::string difference(Level a, std::span<const int64_t> left, Level b, std::span<const int64_t> right) {
  if (left.size() != right.size()) {
    return fmt::format("{} has {} sequences and {} has {}", a, left.size() - 1, b, right.size() - 1);
  }
  const size_t end = std::mismatch(left.begin(), left.end(), right.begin()).first - left.begin();
  return fmt::format("sequence {} has length {} in {} and {} in {}", end - 1, left[end] - left[end - 1], a,
                     right[end] - right[end - 1], b);
}

std::string describe_size(const RunState& state, int size) {
  const Dim dim = state.plan->sizes[size].dim;
  return dim.is_constant() ? to_string(dim) : fmt::format("{} = {}", dim, state.sizes[size]);
}

/// Where the first NaN or infinity is, and what it is; empty if there is none.
std::string first_not_finite(const RunState& state, int value) {
  const Operand operand(state, value);
  return visit_dtype(operand.dtype(), [&]<class T>(T) -> std::string {
    const auto values = operand.values<T>();
    const auto bad = std::find_if(values.begin(), values.end(), [](T x) { return !std::isfinite(x); });
    if (bad == values.end()) return "";
    return fmt::format("{} at element {} of {}", std::isnan(*bad) ? "NaN" : "an infinity", bad - values.begin(),
                       spell(state.plan->program.name_of(state.plan->values[value].var)));
  });
}

}  // namespace

Frame::Frame(const Plan& plan, int threads, std::optional<std::span<std::byte>> fixed_arena)
    : plan_(plan),
      fixed_(fixed_arena.has_value()),
      arena_(fixed_arena.value_or(std::span<std::byte>())),
      begins_(plan.buffers.size()),
      ends_(plan.buffers.size()),
      measured_(plan.levels.size()) {
  require(reinterpret_cast<uintptr_t>(arena_.data()) % alignof(double) == 0,
          "an arena must be aligned to {} bytes, and is fastest aligned to {}", alignof(double), alignment);
  // Kernels add column offsets to the addresses of empty tensors too, which is undefined for null.
  alignas(alignment) static std::byte no_room;
  if (arena_.empty()) arena_ = {&no_room, 0};
  for (const Plan::Feed& feed : plan.feeds) inputs.emplace_back().lod.resize(plan.values[feed.value].lod.size());
  state.workspaces.resize(plan.calls.size());
  state.plan = &plan;
  state.threads = threads;
  state.offsets.resize(plan.levels.size());
  state.addresses.resize(plan.buffers.size());
  for (const Plan::Size& size : plan.sizes) state.sizes.push_back(size.dim.is_constant() ? size.dim.value() : 0);
}

bool Frame::in_arena(const std::byte* address) const {
  return std::less_equal<>()(arena_.data(), address) && std::less<>()(address, arena_.data() + arena_.size());
}

void Frame::begin() {
  for (size_t k = 0; k < inputs.size(); ++k) bind(plan_.feeds[k], inputs[k]);
  evaluate_sizes(plan_.stages.front());
  for (size_t k = 0; k < inputs.size(); ++k) compare(plan_.feeds[k], inputs[k]);
}

void Frame::bind(const Plan::Feed& feed, const FrameInput& input) {
  const Plan::Value& value = plan_.values[feed.value];
  state.addresses[value.buffer] = const_cast<std::byte*>(input.data);  // no plan writes to a feed's buffer
  for (size_t axis = 0; axis < value.shape.size(); ++axis) {
    if (feed.sets_dim[axis]) state.sizes[value.shape[axis]] = input.dims[axis];
  }
  for (size_t k = 0; k < value.lod.size(); ++k) {
    if (feed.sets_level[k]) state.offsets[value.lod[k]] = input.lod[k];
    if (feed.sets_groups[k]) state.sizes[plan_.levels[value.lod[k]].groups] = std::ssize(input.lod[k]) - 1;
  }
}

void Frame::compare(const Plan::Feed& feed, const FrameInput& input) const {
  const Plan::Value& value = plan_.values[feed.value];
  const auto reject = [&](const std::string& why) {
    fail("the feed {} must be {}, but is {}{}{}", spell(feed.name), plan_.program.var(value.var).type, value.dtype,
         input.dims, why);
  };
  const auto compare_size = [&](int size, int64_t actual) {
    if (state.sizes[size] == actual) return;
    const Dim dim = plan_.sizes[size].dim;
    reject(dim.is_constant() ? "" : fmt::format(", where {} is {}", dim, state.sizes[size]));
  };
  for (size_t axis = 0; axis < value.shape.size(); ++axis) compare_size(value.shape[axis], input.dims[axis]);
  for (size_t k = 0; k < value.lod.size(); ++k) {
    const Plan::LevelSlot& slot = plan_.levels[value.lod[k]];
    compare_size(slot.groups, std::ssize(input.lod[k]) - 1);
    if (!feed.sets_level[k] && !std::ranges::equal(state.offsets[value.lod[k]], input.lod[k])) {
      reject(fmt::format(" with other offsets than those of {}", slot.level));
    }
  }
}

void Frame::prepare() {
  for (const Plan::Call& call : std::span(plan_.calls).first(plan_.stages.front().first_call))
    invoke(call, state.threads);
}

void Frame::rerun() {
  for (size_t k = 0; k < inputs.size(); ++k) {
    state.addresses[plan_.values[plan_.feeds[k].value].buffer] = const_cast<std::byte*>(inputs[k].data);
  }
  run_calls(0, static_cast<int>(plan_.calls.size()));
}

void Frame::reserve_for_inputs() {
  begin();
  reserve(lay_out(plan_.stages.front(), false), 0, false);
}

void Frame::evaluate_sizes(const Plan::Stage& stage) {
  for (const int index : stage.sizes) {
    const Plan::Size& size = plan_.sizes[index];
    state.sizes[index] = combine(size.kind, state.sizes[size.left], state.sizes[size.right]);
  }
}

void Frame::test_checks(const Plan::Stage& stage) const {
  for (const auto& [of_levels, left, right, what] : stage.checks) {
    if (of_levels && !std::ranges::equal(state.offsets[left], state.offsets[right])) {
      fail("{}, but {}", what,
           difference(plan_.levels[left].level, state.offsets[left], plan_.levels[right].level, state.offsets[right]));
    }
    if (!of_levels && state.sizes[left] != state.sizes[right]) {
      fail("{}, but this batch has {} and {}", what, describe_size(state, left), describe_size(state, right));
    }
  }
  for (const int index : stage.sizes) {
    if (plan_.sizes[index].is_dimension && state.sizes[index] < 0) {
      fail("this batch makes a dimension negative: {}", describe_size(state, index));
    }
  }
}

int64_t Frame::lay_out(const Plan::Stage& stage, bool without_fetches) {
  int64_t top = 0;
  for (const int index : stage.buffers) {
    const Plan::Buffer& buffer = plan_.buffers[index];
    int64_t begin = 0;
    for (const int below : buffer.below) begin = std::max(begin, ends_[below]);
    const int64_t bytes = without_fetches && buffer.fetch != Plan::none ? 0 : state.sizes[buffer.bytes];
    begins_[index] = bytes > 0 ? checked_add(begin, alignment - 1) / alignment * alignment : begin / 8 * 8;
    ends_[index] = bytes > 0 ? checked_add(begins_[index], bytes) : begin;
    top = std::max(top, ends_[index]);
  }
  return top;
}

std::vector<int64_t> Frame::buffer_starts() {
  for (const Plan::Stage& stage : plan_.stages) lay_out(stage, false);
  return begins_;
}

size_t Frame::arena_bound() {
  int64_t top = 0;
  bool exact = true;
  for (const Plan::Stage& stage : plan_.stages) {
    evaluate_sizes(stage);
    if (exact) test_checks(stage);
    top = std::max(top, lay_out(stage, false));
    if (&stage == &plan_.stages.back()) break;
    const Plan::Call& call = plan_.calls[stage.end_call - 1];
    exact = exact && std::ranges::none_of(call.measures, &Plan::Measured::from_data);
    if (exact) {
      invoke(call, state.threads);
      continue;
    }
    for (const Plan::Measured& measured : call.measures) {
      if (state.sizes[measured.bound] == NewLevel::unbounded) {
        fail("{}: nothing bounds the size of its results, so no fixed arena is sure to be enough", title(*call.op));
      }
      if (measured.sets_items) state.sizes[plan_.levels[measured.level].items] = state.sizes[measured.bound];
    }
  }
  return top;
}

void Frame::reserve(int64_t bytes, size_t stage, bool without_fetches) {
  size_t first_moved = stage;
  if (static_cast<size_t>(bytes) > arena_.size()) {
    require(!fixed_, "the arena has {} bytes, but this batch needs {}", arena_.size(), bytes);
    if (stage == 0) {  // nothing in it is live, so do not hold both
      arena_ = {};
      own_arena_ = Storage();
    }
    Storage larger(bytes + bytes / 16);
    std::ranges::copy(arena_, larger.data());
    own_arena_ = std::move(larger);
    arena_ = {own_arena_.data(), own_arena_.size()};
    first_moved = 0;
  }
  for (size_t each = first_moved; each <= stage; ++each) {
    for (const int index : plan_.stages[each].buffers) {
      if (without_fetches && plan_.buffers[index].fetch != Plan::none) continue;
      state.addresses[index] = arena_.data() + begins_[index];
    }
  }
}

void Frame::shape_results(std::vector<LoDTensor>& results, bool owning) const {
  for (size_t k = 0; k < results.size(); ++k) {
    const Operand value(state, plan_.fetches[k].value);
    if (owning) {
      results[k].resize(value.dtype(), value.dims());
    } else {
      results[k].rebind(value.dtype(), value.dims(), value.data<std::byte>(), false);
    }
    results[k].assign_lod(value.lod_level(), [&](size_t level) { return value.offsets(static_cast<int>(level)); });
  }
}

void Frame::run(std::vector<LoDTensor>& results, bool owning) {
  if (fixed_ && plan_.stages.size() > 1) reserve(static_cast<int64_t>(arena_bound()), 0, false);
  // Kernels write straight into owning results, except that a fixed arena's size must not depend on how it is run.
  const bool direct = owning && !fixed_;
  for (size_t index = 0; index < plan_.stages.size(); ++index) {
    const Plan::Stage& stage = plan_.stages[index];
    if (index > 0) evaluate_sizes(stage);
    test_checks(stage);
    reserve(lay_out(stage, direct), index, direct);
    for (size_t k = 0; direct && k < results.size(); ++k) {
      const Plan::Value& value = plan_.values[plan_.fetches[k].value];
      const Plan::Buffer& buffer = plan_.buffers[value.buffer];
      if (buffer.stage != static_cast<int>(index)) continue;
      results[k].resize(value.dtype, {state.sizes[buffer.bytes] / size_of(value.dtype)});
      state.addresses[value.buffer] = results[k].mutable_data();
    }
    // Only the last stage writes parameters, so nothing that can fail may follow its calls.
    if (index + 1 == plan_.stages.size()) shape_results(results, owning);
    run_calls(stage.first_call, stage.end_call);
  }
  if (profile != nullptr) profile->sizes = state.sizes;
  for (size_t k = 0; owning && !direct && k < results.size(); ++k) {
    const Operand value(state, plan_.fetches[k].value);
    std::copy_n(value.data<std::byte>(), results[k].bytes(), results[k].mutable_data());
  }
}

void Frame::run_calls(int begin, int end) {
  for (int index = begin; index < end;) {
    if (cancelled && plan_.calls[index].op->schema->can_fail()) state.stop_if_cancelled();
    const auto start = profile != nullptr ? Profile::Clock::now() : Profile::Clock::time_point();
    const int count = run_from(index);
    if (profile != nullptr) profile->record(state, index, count, start);
    index += count;
  }
}

int Frame::run_from(int index) {
  const Plan::Call& call = plan_.calls[index];
  // Side by side, each has one thread. That wastes the others, unless the calls could not have used them anyway.
  constexpr int64_t few = 3;
  const int threads = state.threads;
  if (!call.beside_next || threads == 1 || std::min<int64_t>(threads, state.sizes[call.threads_used]) > few) {
    invoke(call, threads);
    return 1;
  }
  parallel_ranges(2, 2, [&](int64_t which, int64_t) { invoke(plan_.calls[index + which], 1); });
  return 2;
}

void Frame::invoke(const Plan::Call& call, int threads) {
  try {
    if (!call.measures.empty()) return measure(call, threads);
    if (plan_.poison) poison(call);
    call.kernel(KernelContext(state, call, threads));
    if (plan_.check_finite) require_finite(call);
  } catch (const NonFiniteGradient& error) {
    throw NonFiniteGradient(fmt::format("{}: {}", title(*call.op), error.what()), error.parameter());
  } catch (const std::exception& error) {
    std::throw_with_nested(OpError(plan_.program, *call.op, error.what()));
  }
}

void Frame::measure(const Plan::Call& call, int threads) {
  if (state.measuring.size() < call.measures.size()) state.measuring.resize(call.measures.size());
  for (size_t k = 0; k < call.measures.size(); ++k) {
    const Plan::Measured& measured = call.measures[k];
    state.measuring[k].assign(measured.has_groups ? state.sizes[plan_.levels[measured.level].groups] + 1 : 1, 0);
  }
  call.kernel(KernelContext(state, call, threads));
  for (size_t k = 0; k < call.measures.size(); ++k) {
    const Plan::Measured& measured = call.measures[k];
    const Plan::LevelSlot& slot = plan_.levels[measured.level];
    const Offsets& offsets = state.measuring[k];
    require(std::ssize(offsets) == state.sizes[slot.groups] + 1, "{} has the wrong number of sequences", slot.level);
    if (measured.sets_items) state.sizes[slot.items] = offsets.back();
    check_offsets(offsets, state.sizes[slot.items]);
    require(offsets.back() <= state.sizes[measured.bound], "{} has more items than its bound", slot.level);
    if (measured.sets_offsets) state.offsets[measured.level] = measured_[measured.level] = offsets;
    require(std::ranges::equal(offsets, state.offsets[measured.level]), "another op made {} differently", slot.level);
  }
}

void Frame::poison(const Plan::Call& call) const {
  for (const auto& slot : call.outputs) {
    for (const int value : slot) {
      const ResultOperand result(state, value);
      // A bool has no spare bit pattern, and anything but 0 or 1 in one is undefined behaviour.
      const auto fill = static_cast<std::byte>(result.dtype() == boolean ? 1 : 0xff);
      std::fill_n(result.data<std::byte>(), result.numel() * size_of(result.dtype()), fill);
    }
  }
}

void Frame::require_finite(const Plan::Call& call) const {
  const auto search = [&](const std::vector<std::vector<int>>& slots) -> std::string {
    for (const auto& slot : slots) {
      for (const int value : slot) {
        if (std::string found = first_not_finite(state, value); !found.empty()) return found;
      }
    }
    return "";
  };
  const std::string made = search(call.outputs);
  if (made.empty()) return;
  const std::string given = search(call.inputs);
  require(given.empty(), "it was given {}", given);
  fail("it made {}", made);
}

}  // namespace lodc
