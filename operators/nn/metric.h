#pragma once

// A metric's ops describe one batch, and the caller adds batches up. Totals kept in the program would be updates, which
// a plan compiled for inference leaves out.

#include "lodc/framework/ir/builder.h"
#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

/// Each has the shape [1]. Over many batches, add up `correct` and `total`.
struct Accuracy {
  Var ratio;
  Var correct;
  Var total;
};
/// How often the label is among the `k` best of a row of `scores`. Rows labelled `ignore_index` do not count.
Accuracy accuracy(const Arg& scores, const Var& label, int64_t k = 1, int64_t ignore_index = -100);

/// A histogram of the predicted probabilities for each label, 0 and 1. Fetch it and give it to `Auc::add`.
Var auc_counts(const Arg& probability, const Var& label, int64_t num_thresholds = 4095);

/// The area under the ROC curve, over any number of batches.
class Auc {
 public:
  /// Adds one result of `auc_counts`. All must have the same number of thresholds.
  void add(const LoDTensor& counts);
  /// The chance that a positive is ranked above a negative, where sharing a bucket counts as half. It is NaN until
  /// there is one of each.
  double value() const;
  void reset() { counts_.clear(); }

 private:
  /// The buckets of the negatives, then those of the positives.
  std::vector<int64_t> counts_;
};

}  // namespace lodc
