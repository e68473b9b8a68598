#include <algorithm>

#include "lodc/framework/graph/graph.h"
#include "lodc/framework/graph/rewriter.h"
#include "lodc/passes/lower/lower.h"

namespace lodc {

void schedule(Program& program) {
  const Graph graph(program);
  std::vector<bool> late(graph.size());
  for (const Update& update : program.updates) late[graph.producer(update.value)] = true;

  // An op is placed when the first root that needs it is, and a source is no root unless it is left over.
  std::vector<int> early;
  std::vector<int> updates;
  std::vector<int> sources;
  for (int position = 0; position < graph.size(); ++position) {
    const OpDesc& op = program.ops()[position];
    const std::vector<int> needs = graph.dependencies(position);
    const bool may_stop_run = op.schema->can_fail() || !op.new_levels.empty();
    late[position] = late[position] || (op.provenance.role == Role::update && !may_stop_run) ||
                     std::ranges::any_of(needs, [&](int other) { return late[other]; });
    if (needs.empty() && flatten(op.inputs).empty() && !may_stop_run) {
      sources.push_back(position);
    } else {
      (late[position] && !may_stop_run ? updates : early).push_back(position);
    }
  }
  early.insert(early.end(), updates.begin(), updates.end());
  early.insert(early.end(), sources.begin(), sources.end());
  rewrite(program, {}, graph.order(early));
}

}  // namespace lodc
