#pragma once

#include "lodc/distributed/placement.h"
#include "lodc/framework/runtime/executor.h"

namespace lodc::mpi {

/// Knows which feeds of a Plan are dealt out, and cuts a rank's examples from them. It passes over a feed that does not
/// fit the plan, which is the Executor's to refuse.
class Sharder {
 public:
  Sharder(const Plan& plan, const Options& options);

  /// Of all that must be the same on every rank: with `whole`, everything.
  uint64_t digest(const Feeds& feeds, bool whole) const;
  /// Valid until the next call, and for as long as `feeds`.
  const std::vector<Feed>& shard(const Feeds& feeds, int rank, int ranks);
  /// The name of a fetch that has rows of the batch; empty if none has.
  const std::string& split_fetch() const { return split_fetch_; }

 private:
  struct Column {
    std::string name;
    Type type;
    bool is_split;
    /// Which sizes are this rank's own.
    std::vector<bool> split_axes{};
    LoDTensor part{};
  };

  /// The place of the feed's column; -1 if it has none, or does not fit.
  int find(const Feed& feed) const;

  std::vector<Column> columns_;
  std::string split_fetch_;
  std::vector<Feed> shard_;
};

}  // namespace lodc::mpi
