#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// Shows `rule` each op of the program, and of every `scan`, `while` and `cond` at any depth. The rule returns what
/// stands for the op's results, or nothing to keep it. What a block is given whole appears as the variable outside,
/// and the block then takes just those outer variables that it reads.
void rewrite_nested(Program& program, const OpCopier& rule);

/// Calls `action` with the cursor in `block`, which is the current one or lies around it.
template <class Action>
auto in_block(Program& program, BlockId block, const Action& action) {
  struct Return {
    BlockId& cursor;
    BlockId inner;
    ~Return() { cursor = inner; }
  } const afterwards{program.cursor.block, std::exchange(program.cursor.block, block)};
  return action();
}

}  // namespace lodc
