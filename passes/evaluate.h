#pragma once

// Running a little without building a Program. Each call compiles; for repeated work, keep an Executor.

#include <string_view>
#include <vector>

#include "lodc/framework/ir/builder.h"
#include "lodc/framework/runtime/scope.h"

namespace lodc {

using TensorInputs = std::vector<Named<LoDTensor>>;

/// Runs one op at once, and returns its results, slot after slot. The inputs are only read.
std::vector<LoDTensor> evaluate(std::string_view type, const TensorInputs& inputs, const Attributes& attributes = {},
                                Location where = Location::current());

/// The same, with the op's first result written to `output`, which must have its type and dimensions and takes its
/// LoD. Pass a writable view to fill your own memory. If the op fails, `output` is untouched.
void evaluate_into(LoDTensor& output, std::string_view type, const TensorInputs& inputs,
                   const Attributes& attributes = {}, Location where = Location::current());

/// Gives each parameter and state variable that `scope` lacks its first value. An Executor does this for those that
/// it uses; call this to read or save parameters before then.
void initialize(const Program& program, Scope& scope);

/// A program of one op, whose outputs are its results, and the feeds that stand for `inputs`.
struct SingleOp {
  SingleOp(std::string_view type, const TensorInputs& inputs, const Attributes& attributes, Location where);

  Program program;
  TensorMap feeds;
};

}  // namespace lodc
