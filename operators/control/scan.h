#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// What a cell is given. Each has one row, or one sequence, for each sequence that is still running, in some order.
struct ScanStep {
  /// The next item of each sequence.
  std::vector<Var> inputs;
  std::vector<Var> states;
  std::vector<Var> context;
};

struct CellResult {
  std::vector<Var> states;
  /// By default, the new states.
  std::vector<Var> outputs{};
};

using Cell = std::function<CellResult(const ScanStep&)>;

struct ScanOptions {
  /// Walk each sequence from its end. Outputs stay on the rows of their inputs.
  bool reverse = false;
  /// Tensors with a row or a sequence for each scanned sequence, such as a text to attend over.
  std::vector<Var> context{};
  /// The level of the first input to walk; -1 is the innermost. Above that, the cell's inputs are sequences.
  int level = -1;
};

struct ScanResult {
  /// With a row for each item, and the LoD down to the scanned level.
  std::vector<Var> outputs;
  /// With a row for each sequence. An empty sequence keeps its initial state.
  std::vector<Var> final_states;
};

/// Runs `cell` along each sequence, all sequences side by side and with no padding. An initial state has a row for each
/// sequence. The cell may make parameters, and read any outer variable whole.
ScanResult scan(const std::vector<Var>& inputs, const std::vector<Var>& initial_states, const Cell& cell,
                const ScanOptions& options = {}, Location where = Location::current());

/// Zeros with a row of this shape for each sequence of that level of `x`: the usual initial state.
Var zero_state(const Arg& x, const Shape& row_shape, int level = -1);

}  // namespace lodc
