#pragma once

#include "lodc/formats/export/symbols.h"

namespace lodc::aot {

/// Whether the call runs a register program, as every pointwise op does.
bool is_map(const Plan::Call& call);

/// The program as statements: loops over its elements, whose arithmetic is the opcode table's. The library's MapRunner
/// would need more stack than a small device has memory.
std::string map_loops(const Plan& plan, const Plan::Call& call, Symbols& symbols);

}  // namespace lodc::aot
