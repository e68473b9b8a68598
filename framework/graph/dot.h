#pragma once

#include <optional>
#include <string>

#include "lodc/framework/graph/diagram.h"

namespace lodc {

struct PictureOptions {
  /// Whether to draw layers in place of ops. By default, only large programs are folded.
  std::optional<bool> fold{};
};

/// The diagram that these options ask for.
Diagram arranged(Diagram diagram, const PictureOptions& options);

/// The graph for Graphviz. Node, edge and box number k have the ids `nk`, `ek` and `bk`.
std::string to_dot(const Diagram& diagram);
std::string to_dot(const Program& program, const PictureOptions& options = {});
std::string to_dot(const Plan& plan, const PictureOptions& options = {});

/// Printable text as the content of an XML element.
std::string xml_text(std::string_view text);

}  // namespace lodc
