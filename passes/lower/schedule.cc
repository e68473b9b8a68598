#include <algorithm>
#include <numeric>

#include "lodc/framework/graph/graph.h"
#include "lodc/framework/graph/rewriter.h"
#include "lodc/passes/lower/lower.h"

namespace lodc {
namespace {

/// Makes neighbours of each two scans in a row that do not depend on each other, such as the two directions of a layer.
void pair_scans(Program& program) {
  const Graph graph(program);
  std::vector<int> leaders(graph.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  // For each op, the last waiting scan that it depends on.
  std::vector<int> follows(graph.size(), Graph::none);
  int waiting = Graph::none;
  for (int op = 0; op < graph.size(); ++op) {
    for (const int other : graph.dependencies(op)) follows[op] = std::max(follows[op], follows[other]);
    if (program.ops()[op].type() != "scan") continue;
    if (follows[op] < waiting) {
      leaders[std::exchange(waiting, Graph::none)] = op;
    } else {
      follows[op] = waiting = op;
    }
  }
  if (!std::ranges::is_sorted(leaders)) rewrite(program, {}, graph.order_clusters(leaders));
}

void put_updates_last(Program& program) {
  const Graph graph(program);
  std::vector<bool> late(graph.size());
  for (const Update& update : program.updates) late[graph.producer(update.value)] = true;

  // An op is placed when the first root that needs it is, and a source is no root unless it is left over.
  std::vector<int> early;
  std::vector<int> lookups;
  std::vector<int> updates;
  std::vector<int> sources;
  for (int position = 0; position < graph.size(); ++position) {
    const OpDesc& op = program.ops()[position];
    const std::vector<int> needs = graph.dependencies(position);
    const bool may_stop_run = op.schema->can_fail() || !op.new_levels.empty();
    late[position] = late[position] || (op.provenance.role == Role::update && !may_stop_run) ||
                     std::ranges::any_of(needs, [&](int other) { return late[other]; });
    // A lookup's rows take far more room than its index, so it waits too, but not until its table is overwritten.
    if (op.type() == "take_rows" && program.var(op.input("X").front()).persistable() && !late[position]) {
      lookups.push_back(position);
    } else if (needs.empty() && flatten(op.inputs).empty() && !may_stop_run) {
      sources.push_back(position);
    } else {
      (late[position] && !may_stop_run ? updates : early).push_back(position);
    }
  }
  for (const std::vector<int>* more : {&lookups, &updates, &sources})
    early.insert(early.end(), more->begin(), more->end());
  rewrite(program, {}, graph.order(early));
}

}  // namespace

void schedule(Program& program) {
  put_updates_last(program);
  if (std::ranges::any_of(program.ops(), [](const OpDesc& op) { return op.type() == "scan"; })) pair_scans(program);
}

}  // namespace lodc
