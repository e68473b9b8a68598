#pragma once

// Each gives a loss for each element unless it says otherwise. A label has the shape of the prediction, with or without
// a last axis of 1: the two never broadcast. Integer and boolean labels are converted.

#include "lodc/framework/ir/builder.h"

namespace lodc {

struct SigmoidLossOptions {
  /// A factor for each row, or for each element.
  Var weight{};
  /// A label whose loss and gradient are 0.
  int64_t ignore_index = -100;
  /// Divide by the number of labels that are not ignored.
  bool normalize = false;
};
/// The cross-entropy of sigmoid(logits) against labels from 0 to 1, stable for any logits.
Var sigmoid_cross_entropy_with_logits(const Arg& logits, const Var& label, const SigmoidLossOptions& options = {});
Var log_loss(const Arg& probability, const Var& label, double epsilon = 1e-4);
/// For labels of 0 and 1.
Var hinge_loss(const Arg& logits, const Var& label);
/// `label` is 1 where `first` should be the larger by `margin`, and -1 where `second` should.
Var margin_rank_loss(const Arg& first, const Var& second, const Var& label, double margin = 0.1);

Var square_error_cost(const Arg& x, const Var& label);
Var huber_loss(const Arg& x, const Var& label, double delta = 1);
/// Summed over each row, as [rows, 1].
Var smooth_l1_loss(const Arg& x, const Var& label, double sigma = 1);

/// `reduction` is "mean", "batchmean", "sum" or "none".
Var kldiv_loss(const Arg& log_probabilities, const Var& target, const std::string& reduction = "mean");

/// Mixes distributions along the last axis with a share `epsilon` of `prior`, which is uniform if it is empty.
Var label_smooth(const Arg& label, double epsilon = 0.1, const Var& prior = {});

}  // namespace lodc
