#include "lodc/framework/runtime/profile.h"

#include <map>

#include "lodc/framework/ir/inference.h"
#include "lodc/framework/runtime/kernel_context.h"

namespace lodc {
namespace {

/// An extent that exists only inside a sub-block counts as 0.
int64_t in_this_run(const RunState& state, Dim dim) {
  return dim.evaluate([&](Dim symbol) {
    const auto size = std::ranges::find(state.plan->sizes, symbol, &Plan::Size::dim);
    return size == state.plan->sizes.end() ? 0 : state.sizes[size - state.plan->sizes.begin()];
  });
}

}  // namespace

void Profile::record(const RunState& state, int first_call, int count, Clock::time_point start) {
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  const Plan& plan = *state.plan;
  const double begin = events.empty() ? 0 : events.back().start_seconds + events.back().seconds;
  Event event{first_call, "", title(*plan.calls[first_call].op), begin, elapsed.count(), 0, 0};
  for (const Plan::Call& call : std::span(plan.calls).subspan(first_call, count)) {
    event.kernel +=
        (event.kernel.empty() ? "" : " beside ") + (call.measures.empty() ? kernel_name(plan, *call.op) : "measure");
    const Cost cost = call.measures.empty() ? cost_of(plan.program, *call.op) : Cost();
    event.operations += in_this_run(state, cost.operations);
    event.bytes += in_this_run(state, cost.bytes);
  }
  events.push_back(std::move(event));
}

std::string to_string(const Profile& profile) {
  std::map<int, Profile::Event> by_call;
  double total = 0;
  double runs = 0;
  for (const Profile::Event& event : profile.events) {
    runs += event.call == profile.events.front().call ? 1 : 0;
    total += event.seconds;
    const auto [entry, is_first] = by_call.emplace(event.call, event);
    if (is_first) continue;
    entry->second.seconds += event.seconds;
    entry->second.operations += event.operations;
    entry->second.bytes += event.bytes;
  }
  std::vector<Profile::Event> rows;
  rows.reserve(by_call.size());
  for (const auto& entry : by_call) rows.push_back(entry.second);
  std::ranges::stable_sort(rows, std::greater<>(), &Profile::Event::seconds);

  std::string text = fmt::format("{:>10} {:>6} {:>12} {:>8} {:>12} {:>7}  kernel and source\n", "us", "%", "operations",
                                 "Gop/s", "bytes", "GB/s");
  for (const Profile::Event& row : rows) {
    const auto operations = static_cast<double>(row.operations);
    const auto bytes = static_cast<double>(row.bytes);
    text += fmt::format("{:10.1f} {:6.1f} {:12.0f} {:8.1f} {:12.0f} {:7.1f}  {}  {}\n", row.seconds / runs * 1e6,
                        100 * row.seconds / total, operations / runs, operations / row.seconds / 1e9, bytes / runs,
                        bytes / row.seconds / 1e9, row.kernel, row.source);
  }
  return text + fmt::format("{:10.1f} in all, the mean of {} runs\n", total / std::max(runs, 1.0) * 1e6, runs);
}

}  // namespace lodc
