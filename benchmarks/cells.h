#pragma once

// Recurrent layers as a user would write them with `scan`, with no thought for speed.

#include <lodc/lodc.h>

#include <string>

namespace bench {

/// The arithmetic of `lodc::gru`, with a layer for each term.
lodc::Var scan_gru(const lodc::Var& x, int64_t size, const std::string& name);

/// An LSTM whose input gate is one minus its forget gate, with layer norm on the gates and on the cell.
lodc::Var coupled_lstm(const lodc::Var& x, int64_t size, const std::string& name);

}  // namespace bench
