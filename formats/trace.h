#pragma once

#include <string>

#include "lodc/framework/runtime/profile.h"

namespace lodc {

/// The profile in Chrome's trace event format, which Perfetto also opens.
std::string to_chrome_trace(const Profile& profile);

}  // namespace lodc
