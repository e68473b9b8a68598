#pragma once

#include "support/testing.h"

namespace lodc::test {

/// In the order of the C header.
enum class Status : int { ok, bad_argument, too_large, bad_offsets, bad_shape, bad_value, not_finite };

/// What a command prints. Fails if the command does.
std::string shell(const std::string& command);

/// A model that has been exported, built with only a compiler, and loaded.
class Exported {
 public:
  Exported(const Program& program, const Scope& scope, const ExportOptions& options, const char* flags = "-O0");
  Exported(const Exported&) = delete;
  Exported& operator=(const Exported&) = delete;
  ~Exported();

  /// Every member of the C structs takes one of these.
  using Words = std::vector<int64_t>;
  /// The struct of inputs, which points into `feeds`.
  Words inputs(const TensorMap& feeds, bool predicts = false) const;

  struct Outcome {
    Status status;
    std::string error;
    TensorMap outputs;
    /// The struct of outputs.
    Words words;
  };
  Outcome call(const Words& inputs, bool predicts = false) const;
  /// Fails unless the model takes the batch.
  TensorMap run(const TensorMap& feeds, bool predicts = false) const;

  /// The bytes of each trained parameter.
  std::map<std::string, std::string> trained() const;
  void* symbol(const std::string& name) const;

  TemporaryFolder folder;
  ExportReport report;

 private:
  /// They give the order and types of the structs' members.
  std::array<std::shared_ptr<const Plan>, 2> plans_;
  void* library_ = nullptr;
};

/// Checks that the model gives the Executor's results on each batch in turn, and ends with its parameters.
void check_matches(const Exported& exported, const Program& program, Scope scope, const CompileOptions& options,
                   const std::vector<TensorMap>& batches, double tolerance = 2e-5);

}  // namespace lodc::test
