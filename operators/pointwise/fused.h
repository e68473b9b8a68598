#pragma once

// What `fused_map` and `fused_matmul` share: a body that is a region.

#include "lodc/operators/pointwise/region.h"

namespace lodc {

Region region_of(const Program& program, const Block& body);
/// The fusion pass makes only valid regions, but the text form can spell others.
void require_region(const Program& program, const Block& body);
/// Sets the body's operations, and counts the rows that it gathers in place of their tables.
void count_body(const OpView& op, Cost& cost);

OpSchema fused_matmul_op();
OpSchema fused_quantized_matmul_op();

}  // namespace lodc
