#include <algorithm>
#include <numeric>

#include "lodc/passes/lower/lower.h"

namespace lodc {
namespace {

class BufferSharer {
 public:
  explicit BufferSharer(Plan& plan)
      : plan_(plan),
        lifetimes_(lifetimes(plan)),
        homes_(plan.buffers.size()),
        destinies_(plan.buffers.size(), Plan::none) {
    std::iota(homes_.begin(), homes_.end(), 0);
    for (int index = 0; index < std::ssize(plan.calls); ++index) {
      const Plan::Call& call = plan.calls[index];
      if (call.op->schema->can_fail() || !call.measures.empty()) last_failure_ = index;
    }
    find_destinies();
  }

  void run() {
    for (int index = 0; index < std::ssize(plan_.calls); ++index) {
      // Updates choose first: a parameter's memory saves a copy, where another buffer only saves room.
      for (const bool in_arena : {false, true}) {
        for (const auto& [input, output] : plan_.calls[index].overwrites) {
          const int from = home(input);
          if (plan_.buffers[from].in_arena == in_arena && can_overwrite(index, from, output))
            move(buffer(output), from);
        }
      }
    }
    for (Plan::Value& value : plan_.values) value.buffer = homes_[value.buffer];
    for (Plan::Stage& stage : plan_.stages)
      std::erase_if(stage.buffers, [&](int each) { return homes_[each] != each; });
    stack_buffers(plan_);
  }

 private:
  int buffer(int value) const { return plan_.values[value].buffer; }
  int home(int value) const { return homes_[buffer(value)]; }

  /// Marks each buffer that is a parameter's next value, or that could be overwritten on the way to it.
  void find_destinies() {
    for (const Plan::Parameter& parameter : plan_.parameters) {
      if (parameter.update != Plan::none) destinies_[buffer(parameter.update)] = buffer(parameter.value);
    }
    for (auto call = plan_.calls.rbegin(); call != plan_.calls.rend(); ++call) {
      for (const auto& [input, output] : call->overwrites) {
        const bool free = destinies_[buffer(input)] == Plan::none && plan_.buffers[buffer(input)].fetch == Plan::none;
        if (free) destinies_[buffer(input)] = destinies_[buffer(output)];
      }
    }
  }

  bool can_overwrite(int index, int from, int output) const {
    const int own = buffer(output);
    if (plan_.calls[index].threads_used != Plan::none) return false;  // a call beside it may be reading
    if (homes_[own] != own || lifetimes_[from].last != index || taken_at_[from] == index) return false;
    if (plan_.buffers[from].bytes != plan_.buffers[own].bytes) return false;
    if (!plan_.buffers[from].in_arena && (destinies_[own] != from || index <= last_failure_)) return false;
    // Another input may be a view of the same memory.
    const Plan::Call& call = plan_.calls[index];
    return std::ranges::all_of(call.inputs, [&](const std::vector<int>& slot) {
      return std::ranges::all_of(slot, [&](int input) {
        return home(input) != from || std::ranges::contains(call.overwrites, std::pair(input, output));
      });
    });
  }

  void move(int own, int from) {
    homes_[own] = from;
    taken_at_[from] = lifetimes_[own].first;
    lifetimes_[from].last = lifetimes_[own].last;
    plan_.buffers[from].fetch = plan_.buffers[own].fetch;
  }

  Plan& plan_;
  std::vector<Lifetime> lifetimes_;
  // By buffer: where it now lives, the parameter's buffer that it is bound for, and the last call to overwrite it.
  std::vector<int> homes_;
  std::vector<int> destinies_;
  std::vector<int> taken_at_ = std::vector<int>(homes_.size(), Plan::none);
  int last_failure_ = Plan::none;
};

}  // namespace

void share_buffers(Plan& plan) { BufferSharer(plan).run(); }

}  // namespace lodc
