#pragma once

#include "lodc/distributed/options.h"
#include "lodc/framework/runtime/executor.h"
#include "lodc/passes/compile.h"

namespace lodc::mpi {

/// Runs a program on all the ranks of a job as one process would on the whole batch. Every rank must make the same
/// calls in the same order. A call that fails on any rank throws on all, changes no Scope, and can be followed by more.
class Executor {
 public:
  /// Compiles the program with its collectives, and gives every rank the parameters of rank 0. Fails for a program
  /// that mixes examples in a way that collectives cannot make exact. The Scope must outlive the Executor.
  Executor(const Program& program, const CompileOptions& compile_options, Scope& scope, const Options& options = {});
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  /// Every rank is given the same batch, and works on its share of the tokens. No fetch may have rows of the batch.
  Results run(const Feeds& batch);
  /// Each rank is given its own part of the batch, which may be empty. A fetch with rows of the batch has those of this
  /// part; any other, such as a loss, is that of the whole batch.
  Results run_shard(const Feeds& shard);
  /// In place of a run, on a rank that could not get its feeds: the step throws `reason` on every rank.
  [[noreturn]] void fail_step(const std::string& reason);

  const std::shared_ptr<const Plan>& plan() const;
  /// What this rank has put into collectives in all its steps.
  int64_t bytes_sent() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lodc::mpi
