#pragma once

#include <optional>
#include <string>

#include "lodc/framework/runtime/scope.h"
#include "lodc/passes/compile.h"

namespace lodc {

struct ReportOptions {
  CompileOptions compile{};
  /// A batch to run and time. Without one, nothing runs, no parameter needs a value, and sizes are nominal.
  std::optional<TensorMap> feeds{};
  std::string title{};
  /// As for an Executor.
  int threads = 0;
};

/// One self-contained HTML page: the graph, the variables, the cost, the arena over time and, with feeds, the profile.
/// Runs use a copy of `scope`. If Graphviz cannot draw the graph, the page and a warning say why.
std::string to_report(const Program& program, const Scope& scope, const ReportOptions& options = {});

}  // namespace lodc
