#pragma once

// The passes that make a program one rank's part of a job. executor.cc gives their places among the others.

#include "lodc/distributed/options.h"
#include "lodc/framework/ir/program.h"

namespace lodc::mpi {

/// Has the program compute from a shard what one process would from the whole batch: each sum, count and extreme over
/// the batch, forward or backward, is followed by a collective. Fails at an op for which that is not enough.
void insert_collectives(Program& program, const Options& options, int rank);
/// Adds up the terms of a gradient before they are sent, and sends a lookup's gradient as ids and rows.
void shrink_collectives(Program& program);
/// Joins sums into buckets, starts each as soon as it is full, and waits as late as possible. Nothing that could fail
/// on one rank alone is left after the last collective.
void bucket_collectives(Program& program, int64_t bucket_bytes);

}  // namespace lodc::mpi
