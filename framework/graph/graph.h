#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lodc/framework/ir/program.h"

namespace lodc {

/// Which ops of the root block depend on which, through a tensor or through a level that an op makes. Ops are known
/// by their position. It describes the program as it was when the graph was made; edits go through `rewrite`.
class Graph {
 public:
  static constexpr int none = -1;

  explicit Graph(const Program& program);
  ~Graph();

  int size() const;
  /// `none` for a feed, a parameter or state.
  int producer(VarId var) const { return producers_[index_of(var)]; }
  std::vector<int> dependencies(int op) const;

  /// The ops that give `vars`.
  std::vector<int> producers(std::span<const VarId> vars) const;
  /// The ops that give the program's outputs and updates, and what its assumptions are about.
  std::vector<int> roots() const;

  /// `roots` and every op that they depend on, each after its dependencies and otherwise in the order of `roots`.
  std::vector<int> order(std::span<const int> roots) const;
  /// For each op, whether it is in `order(roots)`.
  std::vector<bool> reachable(std::span<const int> roots) const;
  /// Every op, in an order that keeps each cluster together. `leaders[op]` is the last op of its cluster. Fails if a
  /// path leaves a cluster and comes back.
  std::vector<int> order_clusters(const std::vector<int>& leaders) const;

 private:
  struct Impl;

  const Program& program_;
  std::vector<int> producers_;
  std::unique_ptr<Impl> impl_;
};

}  // namespace lodc
