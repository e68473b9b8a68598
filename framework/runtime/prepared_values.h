#pragma once

#include <memory>
#include <mutex>

#include "lodc/framework/runtime/frame.h"
#include "lodc/framework/runtime/scope.h"

namespace lodc {

/// What a Plan works out from the weights alone, such as packed matrices, kept until the weights change.
class PreparedValues {
 public:
  /// The one copy that all Executors of this Plan on this Scope use.
  static std::shared_ptr<PreparedValues> shared(const std::shared_ptr<const Plan>& plan, const Scope& scope);

  /// Points the frame at the values, and has it work them out unless they are of this revision. The caller holds the
  /// Scope's lock, so no run is reading values of another revision.
  void bind(Frame& frame, uint64_t revision);

 private:
  /// Keeps another Plan from taking its address while this is listed under it.
  std::shared_ptr<const Plan> plan_;
  std::mutex mutex_;
  uint64_t revision_ = 0;
  Storage memory_;
};

}  // namespace lodc
