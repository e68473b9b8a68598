#pragma once

#include <cstdint>

namespace lodc {

enum class Segment : uint8_t { average, sum, sqrt, max };

}  // namespace lodc
