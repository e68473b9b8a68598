#pragma once

#include <unordered_map>
#include <unordered_set>

#include "lodc/distributed/options.h"
#include "lodc/framework/schema/op_view.h"

namespace lodc::mpi {

/// Where a program's values lie when its batch is dealt out to ranks.
///
/// Types tell most of it. A batch extent, such as `words.rows`, is one whose value for the whole batch is the sum of
/// the ranks' values. A tensor with one in its shape is split: each rank has the part for its own examples. Any other
/// is whole, and the same on every rank. What is left is the op that makes a whole tensor from a split one.
class Placement {
 public:
  /// Finds the batch extents of the feeds.
  Placement(const Program& program, const Options& options);

  bool is_split(Dim dim) const;
  bool is_split(const Type& type) const;
  /// False for an op that does the same on every rank.
  bool reads_batch(const OpView& op) const;

  /// For each op that reads the batch, in order: its results of which a rank gets only its own term of a sum. Fails
  /// unless the other results that are `used` are split, with the rows that one process would give those examples.
  std::vector<VarId> terms_of(const OpView& op, const std::function<bool(VarId)>& used);

 private:
  /// What a rank has of a sub-block's value, in which no collective can run.
  enum class Part : uint8_t { all, zeros, term };

  void add_rows(const Type& type);
  void add_levels(const OpView& op);
  int degree(Dim dim) const;
  int batch_axis(const Type& type) const;
  void check_shape(const Type& type) const;
  bool is_vouched_for(const OpDesc& op) const;
  bool works_along_batch(const OpView& op) const;
  bool picks_by_place(const OpView& op) const;
  /// Notes which results are places. Returns whether the op takes another's places for ordinary numbers.
  bool follow_places(const OpView& op);
  void check_example_wise(const OpView& op);
  bool sums_examples(const OpView& op, const std::string& slot) const;

  std::vector<Part> results_of_block(const OpView& op, const char* attribute, const std::vector<Type>& given);
  std::vector<VarId> terms_of_blocks(const OpView& op);

  std::unordered_set<Dim> extents_;
  std::vector<std::string> example_wise_;
  /// In the block in hand: the numbers of rows or sequences of the batch, and the user's op that gave each.
  std::unordered_map<VarId, std::string> places_;
};

}  // namespace lodc::mpi
