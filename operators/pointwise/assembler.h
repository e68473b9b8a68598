#pragma once

#include <utility>
#include <vector>

#include "lodc/operators/pointwise/formula.h"

namespace lodc {

/// A node that is a result, and the store that would write it.
struct Store {
  int node;
  kernels::Instruction instruction;
};

struct Assembly {
  std::vector<kernels::Instruction> code;
  int registers = 0;
  int uniforms = 0;
  /// Roughly the cost of an element, with an addition as 1.
  int64_t work = 0;
  /// Pairs of operands: an input, and a result that is written only after that input is last read.
  std::vector<std::pair<size_t, size_t>> overwrites;
};

/// Orders the nodes that `stores` need and gives them registers. `contract` turns a * b + c into one instruction.
/// A load is of one number for the whole map if it varies along none of `axes`.
Assembly assemble(Formula formula, const std::vector<Store>& stores, uint8_t axes, bool contract);

}  // namespace lodc
