#pragma once

#include <string>

#include "lodc/framework/ir/program.h"

namespace lodc {

/// The root block as a Graphviz graph: ops coloured by role, with names and types on the edges.
std::string to_dot(const Program& program);

}  // namespace lodc
