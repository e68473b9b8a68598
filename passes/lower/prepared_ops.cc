#include "lodc/framework/graph/graph.h"
#include "lodc/passes/lower/lower.h"
#include "lodc/passes/optimize/steady_values.h"

namespace lodc {

std::vector<bool> prepared_ops(const Program& program) {
  std::vector<int> packs;
  for (int position = 0; position < std::ssize(program.ops()); ++position) {
    if (program.ops()[position].type() == "pack_matrix") packs.push_back(position);
  }
  if (packs.empty()) return std::vector<bool>(program.ops().size());
  const Graph graph(program);
  const std::vector<bool> steady = steady_values(program);
  // What a run returns or stores is written by that run.
  std::vector<bool> each_run(graph.size());
  for (int position : graph.roots()) {
    for (; position != Graph::none && program.ops()[position].schema->is_alias();
         position = graph.producer(program.ops()[position].inputs[0][0]))
      each_run[position] = true;
    if (position != Graph::none) each_run[position] = true;
  }
  for (int position = 0; position < graph.size(); ++position) {
    if (!steady[index_of(program.ops()[position].outputs[0][0])]) each_run[position] = true;
    for (const int other : graph.dependencies(position)) each_run[position] = each_run[position] || each_run[other];
  }
  std::erase_if(packs, [&](int position) -> bool { return each_run[position]; });
  return graph.reachable(packs);
}

}  // namespace lodc
