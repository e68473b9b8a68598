#pragma once

#include <cstdint>

namespace lodc::test {

/// Makes this seed's program and batches, and fails with the program's text if any property does not hold.
void check_random_program(uint64_t seed);

}  // namespace lodc::test
