#include "lodc/framework/graph/graph.h"

#include <algorithm>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/depth_first_search.hpp>
#include <unordered_map>

#include "lodc/framework/graph/mentions.h"

namespace lodc {
namespace {

/// An edge runs from an op to one that it depends on.
using Dependencies = boost::compressed_sparse_row_graph<boost::directedS, boost::no_property, boost::no_property,
                                                        boost::no_property, unsigned, unsigned>;
using Edges = std::vector<std::pair<unsigned, unsigned>>;

struct PostOrder : boost::default_dfs_visitor {
  std::vector<int>* order = nullptr;

  void finish_vertex(unsigned vertex, const Dependencies&) const { order->push_back(static_cast<int>(vertex)); }
  static void back_edge(Dependencies::edge_descriptor, const Dependencies&) { fail("the ops form a cycle"); }
};

std::vector<int> post_order(const Dependencies& graph, std::span<const int> roots) {
  std::vector<int> order;
  std::vector<boost::default_color_type> colors(num_vertices(graph), boost::white_color);
  PostOrder visitor;
  visitor.order = &order;
  for (const int root : roots) {
    if (colors[root] == boost::white_color) boost::depth_first_visit(graph, root, visitor, colors.data());
  }
  return order;
}

}  // namespace

struct Graph::Impl {
  Dependencies graph;
  // The first op to make each level, and the extent that counts its items.
  std::unordered_map<Level, int> level_makers;
  std::unordered_map<Dim, int> symbol_makers;

  void add_makers(const Mentions& mentions, std::vector<int>& ops) const {
    const size_t before = ops.size();
    for (const Level level : mentions.levels) {
      if (const auto maker = level_makers.find(level); maker != level_makers.end()) ops.push_back(maker->second);
    }
    for (const Dim symbol : mentions.symbols) {
      if (const auto maker = symbol_makers.find(symbol); maker != symbol_makers.end()) ops.push_back(maker->second);
    }
    std::sort(ops.begin() + static_cast<ptrdiff_t>(before), ops.end());  // hash order must not reach a dump
  }
};

Graph::Graph(const Program& program)
    : program_(program), producers_(program.var_count(), none), impl_(std::make_unique<Impl>()) {
  Edges edges;
  std::vector<int> needed;
  int position = 0;
  for (const OpDesc& op : program.ops()) {
    needed.clear();
    for (const auto& slot : op.inputs) {
      for (const VarId input : slot) needed.push_back(producer(input));
    }
    if (!impl_->level_makers.empty()) {
      Mentions mentions;
      mentions.add(program, op);
      impl_->add_makers(mentions, needed);
    }
    for (const int other : needed) {
      if (other != none) edges.emplace_back(position, other);
    }
    for (const auto& slot : op.outputs) {
      for (const VarId output : slot) producers_[index_of(output)] = position;
    }
    for (const NewLevel& made : op.new_levels) {
      impl_->level_makers.emplace(made.level, position);
      if (made.level.items() != made.bound) impl_->symbol_makers.emplace(made.level.items(), position);
    }
    ++position;
  }
  impl_->graph = Dependencies(boost::edges_are_sorted, edges.begin(), edges.end(), position);
}

Graph::~Graph() = default;

int Graph::size() const { return static_cast<int>(num_vertices(impl_->graph)); }

std::vector<int> Graph::dependencies(int op) const {
  const auto [begin, end] = adjacent_vertices(static_cast<unsigned>(op), impl_->graph);
  return {begin, end};
}

std::vector<int> Graph::producers(std::span<const VarId> vars) const {
  std::vector<int> ops;
  for (const VarId var : vars) {
    if (producer(var) != none) ops.push_back(producer(var));
  }
  return ops;
}

std::vector<int> Graph::roots() const {
  std::vector<VarId> vars;
  vars.reserve(program_.outputs.size());
  for (const Output& output : program_.outputs) vars.push_back(output.var);
  for (const Update& update : program_.updates) vars.push_back(update.value);
  std::vector<int> ops = producers(vars);
  Mentions mentions;
  for (const Check& check : program_.assumptions) mentions.add(check);
  impl_->add_makers(mentions, ops);
  return ops;
}

std::vector<int> Graph::order(std::span<const int> roots) const { return post_order(impl_->graph, roots); }

std::vector<bool> Graph::reachable(std::span<const int> roots) const {
  std::vector<bool> reached(size());
  for (const int op : order(roots)) reached[op] = true;
  return reached;
}

std::vector<int> Graph::order_clusters(const std::vector<int>& leaders) const {
  Edges between;
  std::vector<std::vector<int>> members(size());
  std::vector<int> clusters;
  for (int op = 0; op < size(); ++op) {
    members[leaders[op]].push_back(op);
    if (leaders[op] == op) clusters.push_back(op);
    for (const int other : dependencies(op)) {
      if (leaders[other] != leaders[op]) between.emplace_back(leaders[op], leaders[other]);
    }
  }
  const Dependencies contracted(boost::edges_are_unsorted_multi_pass, between.begin(), between.end(), size());
  std::vector<int> ops;
  for (const int cluster : post_order(contracted, clusters)) {
    ops.insert(ops.end(), members[cluster].begin(), members[cluster].end());
  }
  return ops;
}

}  // namespace lodc
