#pragma once

// Ahead-of-time export: a model as C++ that needs no heap, exceptions, threads or library. See docs/export.md.

#include <map>
#include <string>
#include <vector>

#include "lodc/formats/file.h"
#include "lodc/framework/runtime/scope.h"
#include "lodc/passes/compile.h"

namespace lodc {

struct ExportOptions {
  /// For an extent such as `words.rows`, the most that it can be. For a level such as `words.0`, the longest sequence.
  std::map<std::string, int64_t> max{};
  /// Starts the name of each file, function and type.
  std::string name = "model";
  /// What `NAME_run` gives, and whether it trains.
  CompileOptions compile{};
  /// If there are any, `NAME_predict` gives these in inference mode, from the weights that `NAME_run` trains.
  std::vector<VarRef> predict{};
};

struct ExportReport {
  int64_t arena_bytes = 0;
  /// Weights and other tables that can stay in ROM.
  int64_t constant_bytes = 0;
  /// Parameters and optimiser state that a run updates, which take RAM.
  int64_t trained_bytes = 0;
  /// Every bound on the inputs, with those that follow from the ones given.
  std::map<std::string, int64_t> max;
};

/// Writes `NAME.h`, `NAME.cc`, `NAME_weights.h` and the folder `NAME_kernels` in `folder`, where they replace an
/// earlier export and nothing else. If it fails, the folder is as it was. A parameter that `scope` lacks gets its first
/// value.
ExportReport export_model(const Path& folder, const Program& program, const Scope& scope,
                          const ExportOptions& options = {});

std::string to_string(const ExportReport& report);

}  // namespace lodc

template <>
struct fmt::formatter<lodc::ExportReport> : lodc::TextFormatter {};
