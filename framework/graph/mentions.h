#pragma once

#include <unordered_set>

#include "lodc/framework/ir/program.h"

namespace lodc {

/// The extents and levels that parts of a program need to know. An op can need a level without reading any tensor
/// that has it, so these are dependencies beside the data.
struct Mentions {
  std::unordered_set<Dim> symbols;
  std::unordered_set<Level> levels;

  void add(Dim dim);
  void add(Level level);
  void add(const Type& type);
  void add(const Check& check);
  /// The op's results, attributes, checks and sub-blocks.
  void add(const Program& program, const OpDesc& op);
};

}  // namespace lodc
