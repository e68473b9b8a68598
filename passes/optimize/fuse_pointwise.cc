#include <boost/pending/disjoint_sets.hpp>
#include <unordered_map>

#include "lodc/framework/graph/graph.h"
#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/pointwise/pointwise.h"
#include "lodc/operators/pointwise/region.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

VarId result_of(const OpDesc& op) { return op.outputs.front().front(); }

/// Decides which ops go together. Constants and splits are in no group: each group that reads one gets its own copy.
class Grouping {
 public:
  Grouping(const Program& program, const Graph& graph)
      : program_(program), fits_(graph.size()), leaders_(graph.size()) {
    for (int op = 0; op < graph.size(); ++op)
      fits_[op] = at(op).type() == "concat" ? moves_columns(program, at(op))
                                            : fits_region(program, at(op)) && !is_immediate(at(op));
    // An op's depth is the most unfusable edges on any path from it to the end. A path that leaves a group of one
    // depth gets shallower and cannot come back, so grouping makes no cycle.
    std::vector<int> depths(graph.size());
    boost::disjoint_sets_with_storage<> components(graph.size());
    for (int op = graph.size() - 1; op >= 0; --op) {
      for (const int source : graph.dependencies(op)) {
        depths[source] = std::max(depths[source], depths[op] + (can_join(source, op) ? 0 : 1));
      }
    }
    for (int op = 0; op < graph.size(); ++op) {
      for (const int source : graph.dependencies(op)) {
        if (depths[source] == depths[op]) components.union_set(source, op);
      }
    }
    // A component too large for one register program is cut into runs of consecutive ops.
    struct Run {
      int leader = Graph::none;
      int weight = 0;
    };
    std::vector<Run> runs(graph.size());
    for (int op = graph.size() - 1; op >= 0; --op) {
      Run& run = runs[components.find_set(op)];
      const int weight = fits_[op] ? region_weight(program, at(op)) : 0;
      if (run.leader == Graph::none || run.weight + weight > max_region_weight) run = {op, 0};
      run.weight += weight;
      leaders_[op] = run.leader;
    }
  }

  bool fits(int op) const { return fits_[op]; }
  /// For each op, the last op of its group.
  const std::vector<int>& leaders() const { return leaders_; }

 private:
  const OpDesc& at(int op) const { return program_.ops()[op]; }

  bool can_join(int source, int reader) const {
    if (!fits_[source] || !fits_[reader] || at(reader).type() == "take_rows" || at(source).type() == "concat")
      return false;
    const Type& passed = program_.var(result_of(at(source))).type;
    const DType compute = compute_type(program_, at(source));
    return passed.shape == region_shape(program_, at(reader)) && compute == compute_type(program_, at(reader)) &&
           (passed.dtype == compute || passed.dtype == boolean);
  }

  const Program& program_;
  std::vector<bool> fits_;
  std::vector<int> leaders_;
};

/// The constant or split that gives `var`, if `reader` can have a copy of that in its own region.
const OpDesc* inlined_source(const Rewriter& r, const OpDesc& reader, VarId var) {
  const Program& program = r.program();
  const auto source = r.producer({r.program(), var});
  if (!source || reader.type() == "take_rows") return nullptr;
  const OpDesc& op = source->op();
  const bool fits = op.type() == "split"
                        ? moves_columns(program, op) && region_shape(program, reader).size() == 2
                        : is_immediate(op) && compute_type(program, op) == compute_type(program, reader);
  return fits ? &op : nullptr;
}

void emit_group(Rewriter& r, const std::vector<const OpDesc*>& members, const std::vector<bool>& escapes) {
  const Builder builder = r.builder();
  std::vector<VarId> escaping;
  const BuiltBlock body = builder.block({}, [&](const std::vector<Var>&) {
    std::unordered_map<VarId, Var> copies;
    std::vector<Var> results;
    for (const OpDesc* member : members) {
      std::vector<Var> inputs;
      for (const VarId input : flatten(member->inputs)) {
        if (const OpDesc* source = inlined_source(r, *member, input); source != nullptr && !copies.contains(input)) {
          const std::vector<Var> parts = builder.clone_op(*source, vars_of(r.program(), flatten(source->inputs))).all();
          for (size_t k = 0; k < parts.size(); ++k) copies[source->outputs.front()[k]] = parts[k];
        }
        const bool inside = member->type() != "take_rows" && copies.contains(input);
        inputs.push_back(inside ? copies.at(input) : Var(r.program(), input));
      }
      const Var copy = copies[result_of(*member)] = builder.clone_op(*member, inputs);
      if (!escapes[index_of(result_of(*member))] && member != members.back()) continue;
      escaping.push_back(result_of(*member));
      results.push_back(copy);
    }
    return results;
  });
  const std::vector<Var> results = builder.append_op("fused_map", {{"X", body.captures}}, {{"body", body.id}}).all();
  for (size_t k = 0; k < results.size(); ++k) r.redirect(escaping[k], results[k]);
}

/// For each variable, whether anything outside its group reads it.
std::vector<bool> escaping_values(const Program& program, const Graph& graph, const std::vector<int>& leaders) {
  std::vector<bool> escapes(program.var_count());
  for (int op = 0; op < graph.size(); ++op) {
    for (const VarId input : flatten(program.ops()[op].inputs)) {
      if (graph.producer(input) != Graph::none && leaders[graph.producer(input)] != leaders[op])
        escapes[index_of(input)] = true;
    }
  }
  for (const Output& output : program.outputs) escapes[index_of(output.var)] = true;
  for (const Update& update : program.updates) escapes[index_of(update.value)] = true;
  return escapes;
}

}  // namespace

void fuse_pointwise(Program& program) {
  const Graph graph(program);
  const Grouping grouping(program, graph);
  const std::vector<bool> escapes = escaping_values(program, graph, grouping.leaders());
  std::vector<const OpDesc*> members;
  const auto rule = [&](Rewriter& r) {
    if (!grouping.fits(r.position())) return;
    const bool is_last = grouping.leaders()[r.position()] == r.position();
    const auto is_inlined = [&](VarId input) { return inlined_source(r, r.op(), input) != nullptr; };
    if (is_last && members.empty() && std::ranges::none_of(flatten(r.op().inputs), is_inlined)) return;
    members.push_back(&r.op());
    r.erase();
    if (is_last) emit_group(r, std::exchange(members, {}), escapes);
  };
  if (rewrite(program, rule, graph.order_clusters(grouping.leaders()))) remove_dead_code(program);
}

}  // namespace lodc
