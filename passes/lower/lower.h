#pragma once

// The passes that take a Program of primitive ops to a Plan.

#include "lodc/framework/runtime/plan.h"

namespace lodc {

/// Adds copies so that each output and update has memory of its own, which a call writes.
void isolate_outputs(Program& program);

/// Orders the ops: sources just before their first use, independent scans next to each other, and updates last, where
/// they can be made in place.
void schedule(Program& program);

/// For each op, whether it leads from parameters to a packed matrix, or a small value, that stays the same until the
/// Scope changes.
std::vector<bool> prepared_ops(const Program& program);

struct LowerOptions {
  Device device = Device::cpu;
  /// The program is a sub-block of another.
  bool nested = false;
  /// Compiles a sub-block that has been made a program of its own.
  std::function<std::shared_ptr<const Plan>(Program)> compile_body{};
  /// Run the `prepared_ops` once for each version of the Scope, and not in every run.
  bool prepares = false;
};

/// Fills the plan's tables from its program: a call for each op, and buffers that lie one above the other.
void lower(Plan& plan, const LowerOptions& options);

/// Lets results overwrite inputs that are read no more, parameters included once nothing can fail.
void share_buffers(Plan& plan);

/// Lets buffers that are never live together use the same part of the arena.
void plan_memory(Plan& plan);

/// The first and last call during which a buffer holds something.
struct Lifetime {
  int first;
  int last;
};
/// By buffer. What a run returns or stores lives past the last call.
std::vector<Lifetime> lifetimes(const Plan& plan);

/// Where blocks of these sizes, none empty, go in the smallest arena that `plan_memory` can find for them.
std::vector<int64_t> tightest_offsets(std::vector<Lifetime> lives, std::vector<int64_t> bytes);

/// Makes each buffer of the arena start where the one before it ends.
void stack_buffers(Plan& plan);

}  // namespace lodc
