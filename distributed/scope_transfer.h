#pragma once

#include "lodc/distributed/world.h"
#include "lodc/framework/runtime/scope.h"

namespace lodc::mpi {

/// Gives every rank the count of steps that rank 0 has, and those of its values whose `names` it lists. The others are
/// waiting throughout, so a rank that runs out of memory ends the job.
void transfer_from_first_rank(const World& world, Scope& scope, const std::vector<std::string>& names) noexcept;

}  // namespace lodc::mpi
