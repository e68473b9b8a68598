#include "lodc/operators/nn/metric.h"

#include "lodc/operators/dense/sorting.h"
#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/metric.h"

namespace lodc {
namespace {

constexpr const char* no_gradient_of_count = "It counts.";

void require_label_for_each_row(Requirements& needs, const Type& rows, const Type& label) {
  require_column(label, "Label");
  needs.require_equal(rows.dim(0), label.dim(0), "the numbers of predictions and of labels");
  if (!rows.lod.empty() && !label.lod.empty()) needs.require_same_lod(rows.lod, label.lod, "the predictions and Label");
}

void infer_accuracy(InferShapeContext& context) {
  const Type& guesses = context.input("Indices");
  require(guesses.rank() == 1 || guesses.rank() == 2, "Indices must be [rows] or [rows, k]");
  require_label_for_each_row(context, guesses, context.input("Label"));
  context.set_output("Accuracy", {f32, {1}});
  context.set_output("Correct", {i64, {1}});
  context.set_output("Total", {i64, {1}});
}

OpSchema accuracy_op() {
  return OpSchema("accuracy", "How often a row's label is among its guesses.")
      .example("i = i64[[2, 0], [1, 2]]; y = i64[0, 0]; accuracy(i, y) -> [0.5], i64[1], i64[2]")
      .input("Indices", "One or more guesses for each row, as `arg_max` or `top_k` gives them.", integers)
      .input("Label", "[rows] or [rows, 1].", integers)
      .output("Accuracy", "Correct / Total as f32; 0 if Total is.")
      .output("Correct")
      .output("Total")
      .attr("ignore_index", -100, "A label whose rows do not count.")
      .no_gradient(no_gradient_of_count)
      .never_fails()
      .infer(infer_accuracy)
      .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("Indices").numel(); })
      .kernels<int32_t, int64_t>([]<class T>(const KernelContext& k) { accuracy_kernel<T>(k); })
      .trait(portable("metric.h", "accuracy_kernel<T>(k)"));
}

void infer_auc_counts(InferShapeContext& context) {
  constexpr int64_t most_thresholds = 1 << 24;
  const Type& predict = context.input("Predict");
  require(predict.rank() == 1 || (predict.rank() == 2 && (predict.dim(1) == 1 || predict.dim(1) == 2)),
          "Predict must be [rows], [rows, 1] or [rows, 2]");
  require_label_for_each_row(context, predict, context.input("Label"));
  const int64_t thresholds = context.attr<int64_t>("num_thresholds");
  require(thresholds >= 1 && thresholds <= most_thresholds, "num_thresholds must be from 1 to {}, not {}",
          most_thresholds, thresholds);
  context.set_output("Out", {i64, {2, thresholds + 1}});
}

OpSchema auc_counts_op() {
  return OpSchema("auc_counts",
                  "A histogram of the predictions for each label, which the class `Auc` adds up over batches.")
      .example(
          "p = [0.1, 0.6, 0.7, 1]; y = i64[0, 0, 1, 1]; auc_counts(p, y, num_thresholds=2) -> i64[[1, 1, 0], [0, 1, "
          "1]]")
      .input("Predict",
             "The probability of a 1: [rows], [rows, 1], or the last column of [rows, 2]. The run fails if "
             "one is not from 0 to 1.",
             floats)
      .input("Label", "[rows] or [rows, 1], of any type. The run fails if one is neither 0 nor 1.")
      .output("Out", "[2, num_thresholds + 1]. The bucket of p is floor(p * num_thresholds).")
      .attr("num_thresholds", 4095, "Raise it if the predictions lie close together, as they do for rare events.")
      .no_gradient(no_gradient_of_count)
      .infer(infer_auc_counts)
      .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("Label").numel() * 2; })
      .kernels<float, double>([]<class T>(const KernelContext& k) { auc_counts_kernel<T>(k); })
      .trait(portable("metric.h", "auc_counts_kernel<T>(k)"));
}

}  // namespace

std::vector<OpSchema> metric_ops() { return {accuracy_op(), auc_counts_op()}; }

Accuracy accuracy(const Arg& scores, const Var& label, int64_t k, int64_t ignore_index) {
  const ProvenanceScope scope(scores);
  require(scores.rank() == 2, "{}: accuracy needs scores of shape [rows, classes], but is given {}", scores.where,
          static_cast<const Var&>(scores));
  require(k >= 1, "{}: accuracy needs a k of at least 1, not {}", scores.where, k);
  const Var guesses = k == 1 ? arg_max(scores) : top_k(scores, k).indices;
  // The check turns ignored labels into -1.
  const OpResult result =
      append_op("accuracy", {{"Indices", guesses}, {"Label", checked_index(label, scores.dim(1), ignore_index)}},
                {{"ignore_index", -1}});
  return {result["Accuracy"], result["Correct"], result["Total"]};
}

Var auc_counts(const Arg& probability, const Var& label, int64_t num_thresholds) {
  return append_op("auc_counts", {{"Predict", probability}, {"Label", label}}, {{"num_thresholds", num_thresholds}},
                   probability.where);
}

void Auc::add(const LoDTensor& counts) {
  require(counts.dtype() == i64 && counts.dims().size() == 2 && counts.dims()[0] == 2,
          "Auc takes a result of auc_counts, i64[2, buckets], not {}", describe(counts));
  if (counts_.empty()) counts_.resize(counts.numel());
  require(counts.numel() == std::ssize(counts_), "Auc has {} buckets so far, and is now given {}", counts_.size() / 2,
          counts.dims()[1]);
  std::ranges::transform(counts_, counts.values<int64_t>(), counts_.begin(), std::plus());
}

double Auc::value() const {
  const size_t buckets = counts_.size() / 2;
  double negatives = 0;
  double positives = 0;
  double pairs_in_order = 0;
  for (size_t bucket = 0; bucket < buckets; ++bucket) {
    const auto tied = static_cast<double>(counts_[bucket]);
    const auto here = static_cast<double>(counts_[buckets + bucket]);
    pairs_in_order += here * (negatives + tied / 2);
    negatives += tied;
    positives += here;
  }
  return negatives * positives > 0 ? pairs_in_order / (negatives * positives)
                                   : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace lodc
