#pragma once

#include <string>

#include "measure.h"

namespace bench {

/// Trains on every rank of an MPI job. Rank 0 gets the line of JSON, and the others nothing.
std::string measure_across_ranks(const Settings& settings);

}  // namespace bench
