#pragma once

#include <string>

#include "lodc/framework/graph/dot.h"

namespace lodc {

/// The graph as one `<svg>` element, laid out by Graphviz's `dot`, which must be on the PATH. It has no ids and no
/// style sheet, so any number can share a page.
std::string to_svg(const Program& program, const PictureOptions& options = {});
/// The same for what a plan runs, with its fused regions boxed.
std::string to_svg(const Plan& plan, const PictureOptions& options = {});
std::string to_svg(const Diagram& diagram);

}  // namespace lodc
