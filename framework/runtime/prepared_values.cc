#include "lodc/framework/runtime/prepared_values.h"

#include <map>

namespace lodc {

std::shared_ptr<PreparedValues> PreparedValues::shared(const std::shared_ptr<const Plan>& plan, const Scope& scope) {
  struct Registry {
    std::mutex mutex;
    std::map<std::pair<const Plan*, const Scope*>, std::weak_ptr<PreparedValues>> entries;
  };
  static auto* const registry = new Registry;  // never destroyed: a static Executor may outlive any other static
  const std::lock_guard lock(registry->mutex);
  std::erase_if(registry->entries, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<PreparedValues>& entry = registry->entries[{plan.get(), &scope}];
  std::shared_ptr<PreparedValues> values = entry.lock();
  if (values) return values;
  entry = values = std::make_shared<PreparedValues>();
  values->plan_ = plan;
  return values;
}

void PreparedValues::bind(Frame& frame, uint64_t revision) {
  const Plan& plan = *frame.state.plan;
  const auto room_for = [&](int buffer) {
    return (frame.state.sizes[plan.buffers[buffer].bytes] / Storage::alignment + 1) * Storage::alignment;
  };
  const std::lock_guard lock(mutex_);
  if (memory_.data() == nullptr) {
    size_t bytes = 0;
    for (const int buffer : plan.prepared) bytes += room_for(buffer);
    memory_ = Storage(bytes);
  }
  std::byte* next = memory_.data();
  for (const int buffer : plan.prepared) frame.state.addresses[buffer] = std::exchange(next, next + room_for(buffer));
  if (revision_ != revision) frame.prepare();
  revision_ = revision;
}

}  // namespace lodc
