#pragma once

#include <string>
#include <vector>

#include "lodc/formats/safetensors.h"
#include "lodc/framework/ir/var.h"
#include "lodc/framework/runtime/scope.h"

namespace lodc {

/// The version that this lodc writes. It reads every earlier one.
inline constexpr int model_format_version = 1;

struct Model {
  Program program;
  /// Empty for a program text, whose parameters start from their initialisers.
  Scope scope;
  /// The user's own, such as a vocabulary: contents by name.
  StringMap files;
  /// True for a Paddle model in which some rank depends on the sizes of the feeds. `LoadOptions::shapes` settles it.
  bool wants_shapes = false;
};

/// What to do about a Paddle model's parameter files.
enum class Weights : uint8_t { required, if_present, skipped };

struct LoadOptions {
  /// Maps the file instead of reading it. Tensors are then read-only, keep the mapping alive, share memory with other
  /// processes, and are copied on their first write. The file may be deleted or saved over, but not edited in place.
  bool map = false;
  /// Verifies a saved model's checksum, which reads every byte once. All else about the file is always checked.
  bool checksum = true;
  /// Feeds whose shapes to fix.
  std::map<std::string, Dims> shapes{};
  Weights weights = Weights::required;
  /// A Paddle model's combined parameters, if their name is not one of the usual ones.
  Path parameter_file{};
};

/// Reads a saved model, a program text or a Paddle model. Ops of your own must be registered first.
Model load_model(const Path& path, const LoadOptions& options = {});

/// Writes one file, atomically, with the program, its parameters and its optimiser state. Training goes on from it
/// with the same bits. A variable that `scope` lacks must have an initialiser, and is left to it.
void save_checkpoint(const Path& path, const Program& program, const Scope& scope, const StringMap& files = {});

/// The same for only the ops and parameters that give `outputs`, in inference mode. All of those must have values.
void save_inference_model(const Path& path, const Program& program, const Scope& scope,
                          const std::vector<VarRef>& outputs, const StringMap& files = {});

struct LoadReport {
  std::vector<std::string> loaded;
  /// Parameters of the program that the file lacks. They keep their values, or start from their initialisers.
  std::vector<std::string> missing;
  /// Tensors of the file that the program has no use for.
  std::vector<std::string> unused;
  /// Each says how the shapes or types differ. These are not loaded.
  std::vector<std::string> mismatched;

  bool complete() const { return missing.empty() && mismatched.empty(); }
};

/// Loads by name what fits from a saved model, safetensors, .npz, or Paddle's `save_persistables` folder or
/// `.pdiparams`, converting between float types. If a file is bad, `scope` is left as it was.
[[nodiscard]] LoadReport load_parameters(const Path& path, const Program& program, Scope& scope,
                                         const LoadOptions& options = {});

std::string to_string(const LoadReport& report);

}  // namespace lodc

template <>
struct fmt::formatter<lodc::LoadReport> : lodc::TextFormatter {};
