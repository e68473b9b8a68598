#include <unordered_set>

#include "lodc/framework/graph/graph.h"
#include "lodc/framework/schema/op_schema.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/passes/lower/lower.h"

namespace lodc {

void isolate_outputs(Program& program) {
  std::erase_if(program.updates, [](const Update& update) { return update.target == update.value; });
  const Graph graph(program);
  std::unordered_set<VarId> claimed;
  const auto isolate = [&](VarId& var) {
    VarId owner = var;
    int producer = graph.producer(owner);
    for (; producer != Graph::none && program.ops()[producer].schema->is_alias(); producer = graph.producer(owner)) {
      owner = program.ops()[producer].inputs.front().front();
    }
    if (producer != Graph::none && claimed.insert(owner).second) return;
    const ProvenanceScope scope(program,
                                {producer == Graph::none ? Location() : program.ops()[producer].provenance.where});
    var = assign(Var(program, var)).id();
  };
  for (Update& update : program.updates) isolate(update.value);
  for (Output& output : program.outputs) isolate(output.var);
}

}  // namespace lodc
