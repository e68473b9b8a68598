#pragma once

#include <string>
#include <vector>

#include "lodc/framework/types/dim.h"

namespace lodc {

/// One level of raggedness: it deals `items` consecutive things (rows, or the sequences of the next level) into
/// `groups` sequences. Levels are interned: equal levels have the same offsets in every batch.
class Level {
 public:
  struct Node;

  Level(const std::string& name, Dim groups, Dim items);
  /// A level whose offsets come with a feed. Its number of sequences is the extent `NAME.count`.
  static Level fed(const std::string& name, Dim items);

  const std::string& name() const;
  Dim groups() const;
  Dim items() const;

  bool operator==(const Level&) const = default;
  size_t hash() const { return std::hash<const Node*>()(node_); }

 private:
  const Node* node_;
};

/// Levels, outermost first.
using LoD = std::vector<Level>;

std::string to_string(Level level);

}  // namespace lodc

template <>
struct std::hash<lodc::Level> {
  size_t operator()(lodc::Level level) const { return level.hash(); }
};
template <>
struct fmt::formatter<lodc::Level> : lodc::TextFormatter {};
