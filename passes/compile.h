#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lodc/framework/ir/var.h"
#include "lodc/framework/runtime/plan.h"

namespace lodc {

/// A transformation of a Program, usually one call of `rewrite`.
struct Pass {
  std::string name;
  std::function<void(Program&)> run;
  /// The pass that it follows. After `prune`, it sees ops as the user wrote them; after `expand`, only primitives.
  std::string after = "prune";
  /// It changes what the whole program does, so it runs at -O0 too, cannot be switched off, and skips sub-blocks.
  bool required = false;
};

struct CompileOptions {
  /// What a run returns. By default, the program's outputs.
  std::vector<VarRef> fetch{};
  /// Leave out every update, and switch dropout off. Parameters are still shared through the Scope.
  bool inference = false;
  /// False is -O0: no optimising passes, reference kernels, and poisoned memory of its own for each value.
  bool optimize = true;
  /// Fail at the first op, forward or backward, that makes a NaN or an infinity. It implies -O0.
  bool check_finite = false;

  /// The user's own passes. The program is verified after each.
  std::vector<Pass> passes{};
  /// Names of passes to skip.
  std::vector<std::string> disable{};
  /// Verify the program after every built-in pass too.
  bool verify = false;
  /// Called with the text of the program, or of the plan, after each pass that runs.
  std::function<void(const std::string& pass, const std::string& text)> dump{};
};

/// Compiles once, for batches of every shape. The program is left as it is.
std::shared_ptr<const Plan> compile(const Program& program, const CompileOptions& options = {});

/// The names of the passes that `compile` runs with these options, in order.
std::vector<std::string> pass_names(const CompileOptions& options = {});

}  // namespace lodc
