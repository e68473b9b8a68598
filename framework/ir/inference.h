#pragma once

#include <string>
#include <vector>

#include "lodc/framework/ir/program.h"

namespace lodc {

/// What an op's shape rule says. It depends only on the types of the inputs and on the attributes.
struct Inference {
  std::vector<std::vector<Type>> outputs;
  std::vector<Check> checks;
  std::vector<NewLevel> new_levels;
};

/// Checks the op's inputs against its schema and runs its shape rule. An error gives the reason alone.
Inference infer(const Program& program, const OpDesc& op);

/// What an op costs. `bytes` counts memory read and written.
struct Cost {
  Dim operations = 0;
  Dim bytes = 0;

  Cost& operator+=(const Cost& other) { return *this = {operations + other.operations, bytes + other.bytes}; }
};
Cost cost_of(const Program& program, const OpDesc& op);

/// An Error about an op, with the reason kept apart so that a composite op can report it as its own.
class OpError : public Error {
 public:
  OpError(const Program& program, const OpDesc& op, const std::string& reason);
  const char* reason() const { return reason_.what(); }

 private:
  Error reason_;
};

/// Runs `action`, and turns any Error into one that names `op`, its source line and the types of its inputs.
template <class Action>
decltype(auto) explain_failure(const Program& program, const OpDesc& op, const Action& action) {
  try {
    return action();
  } catch (const OpError& error) {
    throw OpError(program, op, error.reason());
  } catch (const Error& error) {
    throw OpError(program, op, error.what());
  }
}

}  // namespace lodc
