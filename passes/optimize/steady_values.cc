#include "lodc/passes/optimize/steady_values.h"

#include <algorithm>

#include "lodc/framework/graph/mentions.h"
#include "lodc/framework/schema/op_schema.h"

namespace lodc {

std::vector<bool> steady_values(const Program& program) {
  std::vector<bool> steady(program.var_count());
  for (const VarId argument : program.block().arguments)
    steady[index_of(argument)] = program.var(argument).persistable();
  for (const Update& update : program.updates) steady[index_of(update.target)] = false;
  const auto all_steady = [&](const std::vector<VarId>& slot) {
    return std::ranges::all_of(slot, [&](VarId input) -> bool { return steady[index_of(input)]; });
  };
  for (const OpDesc& op : program.ops()) {
    const OpSchema& schema = *op.schema;
    if (!std::ranges::all_of(op.inputs, all_steady) || (schema.can_fail() && !schema.is_alias()) ||
        schema.is_random() || schema.has_bodies() || !op.new_levels.empty())
      continue;
    Mentions mentioned;
    mentioned.add(program, op);
    for (const VarId output : flatten(op.outputs))
      steady[index_of(output)] = mentioned.symbols.empty() && mentioned.levels.empty();
  }
  return steady;
}

}  // namespace lodc
