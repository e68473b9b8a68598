#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lodc::mpi {

// The first call of anything in this namespace starts MPI, unless the program already has.

/// This process's number, from 0.
int rank();
/// How many processes the job has: 1 without `mpirun`.
int size();

/// Deals examples of these lengths out so that each rank gets about as many tokens. For each rank, the positions of its
/// examples, in rising order. It sends nothing: the same lengths give the same answer everywhere.
std::vector<std::vector<int64_t>> deal(std::span<const int64_t> lengths, int ranks = size());

}  // namespace lodc::mpi
