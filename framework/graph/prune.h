#pragma once

#include <vector>

#include "lodc/framework/ir/var.h"

namespace lodc {

/// A copy of the program with these outputs, or if none is given, with its default ones.
Program with_outputs(const Program& program, const std::vector<VarRef>& outputs);

/// Drops the ops, feeds and parameters that the outputs and updates do not need. The checks of the ops that stay
/// become assumptions, so that no later pass changes which batches are accepted.
void prune(Program& program);

/// Drops every update, and sets `is_test` on each op that has it.
void switch_to_inference(Program& program);

/// The part of a program that gives `outputs`, in inference mode. On the same Scope, it shares the weights.
Program for_inference(const Program& program, const std::vector<VarRef>& outputs = {});

}  // namespace lodc
