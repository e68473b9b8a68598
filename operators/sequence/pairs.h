#pragma once

// Work on every pair of a row of one sequence and a row of another.

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/pairs.h"

namespace lodc {

OpSchema sequence_dot_op();
OpSchema sequence_matmul_op();

/// The number of pairs if all sequences had one length.
inline Dim even_pairs(Level a, Level b) { return a.items() * b.items() / max(a.groups(), 1); }

}  // namespace lodc
