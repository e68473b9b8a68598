#pragma once

// Data-parallel training over MPI. Link `lodc::mpi`.

#include "lodc/distributed/checkpoint.h"
#include "lodc/distributed/executor.h"
#include "lodc/distributed/ranks.h"
