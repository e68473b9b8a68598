#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lodc/framework/runtime/plan.h"

namespace lodc {

/// What a picture of a program shows, before any layout. Its texts are `printable`, and not yet escaped for any format.
struct Diagram {
  static constexpr int none = -1;

  enum class Kind : uint8_t {
    terminal,  ///< a feed or an output
    op,
    port,   ///< where values enter or leave the body of a loop or branch
    layer,  ///< several ops, folded
  };

  struct Node {
    Kind kind;
    Role role = Role::forward;
    int box = none;
    std::string title{};
    std::vector<std::string> details{};
    std::string tooltip{};
    /// The parameter that it reads, or of which it gives the gradient.
    std::string parameter{};
    /// The name of its first result.
    std::string result{};
    /// The type of the user's op that it is, or is a part or the gradient of, and where that op is written.
    std::string origin{};
    std::string where{};
  };

  struct Edge {
    int from;
    int to;
    /// Edges that carry the same value have the same number.
    int value;
    /// Empty unless a person chose it.
    std::string name{};
    std::string type{};
    std::string tooltip{};
  };

  /// A fused region, or the bodies of a loop or branch.
  struct Box {
    int parent;
    Role role;
    bool fused;
    std::string title;
  };

  /// Each comes after those that it reads, until they are folded.
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  /// Each comes after its parent.
  std::vector<Box> boxes;
  /// Some types have `d1`, `d2` and so on in place of long sizes.
  bool abbreviates = false;

  /// Too large to take in without folding.
  bool is_large() const { return nodes.size() > 100; }
};

Diagram diagram_of(const Program& program);
/// The ops after the last pass, with each body as it was compiled.
Diagram diagram_of(const Plan& plan);

/// One node for each layer's forward ops and one for its backward ops, and one for each optimiser. Layers are joined
/// until a few dozen are left.
Diagram folded(const Diagram& diagram);

/// Valid UTF-8, with `\xNN` for each byte that is a control character or no part of a character.
std::string printable(std::string_view text);

}  // namespace lodc
