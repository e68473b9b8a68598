#pragma once

#include "lodc/operators/nn/layers.h"

namespace lodc {

struct RecurrentOptions {
  /// The parameters are NAME.w for the input, NAME.recurrent and NAME.b.
  std::string name{};
  bool reverse = false;
  /// A row for each sequence. By default, zeros.
  Var initial_hidden{};
  /// For an LSTM.
  Var initial_cell{};
  bool peepholes = false;
};

struct LstmState {
  Var hidden;
  Var cell;
};

// Layers over each innermost sequence. They give a row of `size` for each row of `x`.
LstmState lstm(const Arg& x, int64_t size, const RecurrentOptions& options = {});
Var gru(const Arg& x, int64_t size, const RecurrentOptions& options = {});
/// A layer each way, NAME.forward and NAME.backward, side by side in rows of 2 * `size`.
Var bidirectional_lstm(const Arg& x, int64_t size, const std::string& name = "");
Var bidirectional_gru(const Arg& x, int64_t size, const std::string& name = "");

// One step, as a layer: for the cell of a `scan` or the body of a loop. Under one name, it shares the parameters of
// the layer above and computes the same.
LstmState lstm_step(const Arg& x, const LstmState& previous, const std::string& name = "");
Var gru_step(const Arg& x, const Var& previous, const std::string& name = "");

}  // namespace lodc
