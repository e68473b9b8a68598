#pragma once

#include <vector>

#include "lodc/framework/ir/program.h"

namespace lodc {

/// For each variable, whether it follows from constants and from parameters that the program does not update, by ops
/// that cannot fail. Such a value is the same in every run until the Scope changes.
std::vector<bool> steady_values(const Program& program);

}  // namespace lodc
