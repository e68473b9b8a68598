#pragma once

// The ops through which ranks talk. They run only in an mpi::Executor.

#include "lodc/framework/ir/builder.h"

namespace lodc::mpi {

/// Adds them to the registry, once.
void register_collective_ops();

/// The sum of `x` over the ranks.
Var all_reduce(const Var& x);

struct GatheredRows {
  Var index;
  Var rows;
};
/// Every rank's indices and rows, less those whose index is negative.
GatheredRows all_gather_rows(const Var& index, const Var& rows);

}  // namespace lodc::mpi
