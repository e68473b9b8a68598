#include "cells.h"

namespace bench {
namespace {

using lodc::CellResult;
using lodc::ScanStep;
using lodc::Var;

Var gate_sum(const Var& x, const Var& state, int64_t size, const std::string& name) {
  return fc(x, size, {.name = name + ".input"}) + fc(state, size, {.name = name + ".state", .bias = std::nullopt});
}

}  // namespace

Var scan_gru(const Var& x, int64_t size, const std::string& name) {
  const auto cell = [&](const ScanStep& step) {
    const Var& input = step.inputs[0];
    const Var& state = step.states[0];
    const Var update = sigmoid(gate_sum(input, state, size, name + ".update"));
    const Var reset = sigmoid(gate_sum(input, state, size, name + ".reset"));
    const Var candidate = tanh(gate_sum(input, reset * state, size, name + ".candidate"));
    return CellResult{{(1 - update) * state + update * candidate}};
  };
  return lodc::scan({x}, {zero_state(x, {size})}, cell).outputs[0];
}

Var coupled_lstm(const Var& x, int64_t size, const std::string& name) {
  const auto cell = [&](const ScanStep& step) {
    const Var sums = gate_sum(step.inputs[0], step.states[0], 3 * size, name);
    const std::vector<Var> gates = split(layer_norm(sums, {.name = name + ".gates"}), 3, 1);
    const Var keep = sigmoid(gates[0]);
    const Var memory = keep * step.states[1] + (1 - keep) * tanh(gates[1]);
    const Var hidden = sigmoid(gates[2]) * tanh(layer_norm(memory, {.name = name + ".cell"}));
    return CellResult{{hidden, memory}, {hidden}};
  };
  return lodc::scan({x}, {zero_state(x, {size}), zero_state(x, {size})}, cell).outputs[0];
}

}  // namespace bench
