#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

OpSchema& add_label(OpSchema& schema) {
  return schema
      .input(
          "Label",
          "A class for each distribution, with or without an axis of 1 for it; the run fails if one is out of range. "
          "With `soft_label`, a distribution.",
          numbers)
      .attr("soft_label", false)
      .attr("ignore_index", -100, "A class whose loss and gradient are 0.");
}

Type one_column(Type type, int axis) {
  type.shape[axis] = 1;
  if (axis == 0) type.lod.clear();
  return type;
}

/// Checks the label against `scores`, whose classes lie along `axis`, and gives it their rank.
Var matching_label(Expansion& e, const Var& scores, int axis) {
  const Var label = e.input("Label");
  const bool soft = e.attr<bool>("soft_label");
  require(soft == is_float(label.dtype()), "Label must hold {} unless soft_label is {}", soft ? "floats" : "integers",
          !soft);
  const Type wanted = soft ? scores.type() : one_column(scores.type(), axis);
  Shape shape = label.shape();
  if (!soft && label.rank() == scores.rank() - 1) shape.insert(shape.begin() + axis, 1);
  e.require_same_shape(wanted.shape, shape, "the scores and Label");
  if (!wanted.lod.empty() && !label.lod().empty()) e.require_same_lod(wanted.lod, label.lod(), "the scores and Label");
  return view(label, wanted.shape, wanted.lod);
}

/// The element of each distribution along the last axis that its label names; `fill` where that is ignored.
Var labelled(const Expansion& e, const Var& scores, const Var& label, double fill) {
  const Dim classes = scores.dim(-1);
  const Var index = checked_index(label, classes, e.attr<int64_t>("ignore_index"), classes);
  return take_rows(view(scores, {scores.type().numel()}), index, fill);
}

void expand_softmax_loss(Expansion& e) {
  const Var logits = e.input("Logits");
  const int axis = logits.type().axis(e.attr<int64_t>("axis"));
  const Var label = swap_with_last(matching_label(e, logits, axis), axis);
  const Var logs = log_softmax(swap_with_last(logits, axis));
  // A class that is masked with -infinity must add nothing where its label is 0.
  const Var picked = e.attr<bool>("soft_label")
                         ? reduce_sum(label * where(equal(label, 0), where(logs < -1e30, 0, logs), logs), {-1}, true)
                         : labelled(e, logs, label, 0);
  const Type loss = one_column(logits.type(), axis);
  e.set_output("Softmax", view(swap_with_last(exp(logs), axis), logits.shape(), logits.lod()));
  e.set_output("Loss", view(swap_with_last(-picked, axis), loss.shape, loss.lod));
}

/// log(0) is -1e20, as in Paddle, and passes no gradient.
Var finite_log(const Var& x) {
  const Var zero = equal(x, 0);
  return where(zero, -1e20, log(where(zero, 1, x)));
}

void expand_cross_entropy(Expansion& e) {
  const Var x = e.input("X");
  const Var label = matching_label(e, x, x.type().axis(-1));
  e.set_output("Y", -(e.attr<bool>("soft_label") ? reduce_sum(label * finite_log(x), {-1}, true)
                                                 : finite_log(labelled(e, x, label, 1))));
}

OpResult labelled_op(const char* type, const char* slot, const Arg& x, const Var& label, int64_t ignore_index) {
  return append_op(type, {{slot, x}, {"Label", label}},
                   {{"soft_label", label && is_float(label.dtype())}, {"ignore_index", ignore_index}}, x.where);
}

}  // namespace

std::vector<OpSchema> loss_ops() {
  OpSchema from_logits("softmax_with_cross_entropy", "The cross-entropy of softmax(Logits), stable for any logits.");
  add_label(from_logits.input("Logits", "", floats))
      .example(
          "x = [[0, 0], [1000, 0]]; y = i64[0, 1]; softmax_with_cross_entropy(x, y) -> [[0.5, 0.5], [1, 0]], "
          "[[0.693147], [1000]]")
      .output("Softmax")
      .output("Loss", "Has 1 along the axis.")
      .attr("axis", -1)
      .expand(expand_softmax_loss);
  OpSchema from_probabilities("cross_entropy",
                              "Minus the log of the labelled probability. The log of 0 counts as -1e20.");
  add_label(from_probabilities.input("X", "Probabilities along the last axis.", floats))
      .example("x = [[0.5, 0.5], [0.9, 0.1]]; y = i64[0, 1]; cross_entropy(x, y) -> [[0.693147], [2.302585]]")
      .output("Y", "Has 1 along the last axis.")
      .expand(expand_cross_entropy);
  return {from_logits, from_probabilities};
}

Var softmax_with_cross_entropy(const Arg& logits, const Var& label, int64_t ignore_index) {
  return labelled_op("softmax_with_cross_entropy", "Logits", logits, label, ignore_index)["Loss"];
}

Var cross_entropy(const Arg& probabilities, const Var& label, int64_t ignore_index) {
  return labelled_op("cross_entropy", "X", probabilities, label, ignore_index);
}

}  // namespace lodc
