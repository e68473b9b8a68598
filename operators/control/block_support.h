#pragma once

#include "lodc/framework/schema/expansion.h"
#include "lodc/framework/schema/infer_shape_context.h"

namespace lodc {

/// Fails unless the block that `attribute` names takes `arguments`, and adds its results' types to the slot `output`.
inline void infer_from_block(InferShapeContext& context, std::string_view attribute, const std::vector<Type>& arguments,
                             std::string_view output) {
  const Block& block = context.block(attribute);
  const std::vector<Type> taken = context.types(block.arguments);
  require(taken == arguments, "its {} takes ({}), not ({})", attribute, fmt::join(taken, ", "),
          fmt::join(arguments, ", "));
  for (const VarId result : block.results) context.set_output(output, context.type(result));
}

/// Sets Out to the results of a copy of the op's body.
inline void inline_body(Expansion& e, const std::vector<Var>& arguments) {
  for (const Var& result : e.builder().inline_block(e.attr<BlockId>("body"), arguments)) e.set_output("Out", result);
}

}  // namespace lodc
