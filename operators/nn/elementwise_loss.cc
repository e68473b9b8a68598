#include "lodc/operators/nn/elementwise_loss.h"

#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

constexpr SlotOptions optional_factor{.optional = true};
constexpr const char* label_doc = "Of the prediction's shape, with or without a last axis of 1. It may hold integers.";

/// An input with the element type of `like`, and the shape `shape` that it must have but for a last axis of 1.
/// Broadcasting would silently turn [rows, 1] against [rows] into a square.
Var matched(Expansion& e, const char* slot, const Var& like, const Shape& shape) {
  const Var given = e.input(slot);
  const std::string what = fmt::format("the prediction and {}", slot);
  Shape aligned = given.shape();
  if (aligned.size() == shape.size() + 1 && aligned.back() == 1) aligned.pop_back();
  if (aligned.size() + 1 == shape.size() && shape.back() == 1) aligned.emplace_back(1);
  e.require_same_shape(shape, aligned, what);
  if (!like.lod().empty() && !given.lod().empty()) e.require_same_lod(like.lod(), given.lod(), what);
  if (is_float(given.dtype())) e.require_same_dtype(like.type(), given.type());
  return view(is_float(given.dtype()) ? given : cast(given, like.dtype()), shape, like.lod());
}

Var matched(Expansion& e, const char* slot, const Var& like) { return matched(e, slot, like, like.shape()); }

/// `value` times the input `slot`, if that is given: a factor for each element or for each row.
Var weighted(Expansion& e, const char* slot, const Var& value) {
  if (!e.has_input(slot)) return value;
  const Var weight = e.input(slot);
  const bool by_row = value.rank() > 0 && (weight.rank() == 1 || (weight.rank() == 2 && weight.dim(1) == 1));
  return by_row ? elementwise_mul(value, matched(e, slot, value, {value.dim(0)}), 0) : value * matched(e, slot, value);
}

void expand_sigmoid_loss(Expansion& e) {
  const Var x = e.input("X");
  const Var label = matched(e, "Label", x);
  // Each side of 0 has a form that cancels nothing. Unlike max and abs, choosing a side keeps the slope right at 0.
  const Var positive = x > 0;
  const Var loss = x * where(positive, 1 - label, -label) + softplus(where(positive, -x, x));
  const Var counted = not_equal(label, static_cast<double>(e.attr<int64_t>("ignore_index")));
  Var out = where(counted, weighted(e, "Weight", loss), 0);
  if (e.attr<bool>("normalize")) {
    const Var count = view(reduce_sum(cast(counted, x.dtype())), {});
    out = out / elementwise_max(count, scalar_like(x, 1));
  }
  e.set_output("Out", out);
}

/// Half the square up to `delta`, and a straight line beyond.
Var huber(const Var& residual, double delta) {
  const Var limited = clip(residual, -delta, delta);
  return limited * (residual + limited * -0.5);
}

void expand_huber(Expansion& e) {
  const Var x = e.input("X");
  require(e.attr<double>("delta") > 0, "delta must be positive");
  e.set_output("Out", huber(x - matched(e, "Y", x), e.attr<double>("delta")));
}

void expand_smooth_l1(Expansion& e) {
  const Var x = e.input("X");
  const double sigma = e.attr<double>("sigma");
  require(sigma > 0, "sigma must be positive");
  const Var residual = weighted(e, "InsideWeight", x - matched(e, "Y", x));
  const Var loss = weighted(e, "OutsideWeight", huber(residual, 1 / (sigma * sigma)) * (sigma * sigma));
  e.set_output("Out", reduce_sum(view(loss, {x.dim(0), x.type().with_rows(1).numel()}, x.lod()), {1}, true));
}

void expand_log_loss(Expansion& e) {
  const Var p = e.input("Predicted");
  const Var label = matched(e, "Labels", p);
  const double epsilon = e.attr<double>("epsilon");
  require(epsilon >= 0, "epsilon must not be negative");
  e.set_output("Loss", (label - 1) * log((1 - p) + epsilon) - label * log(p + epsilon));
}

enum class Reduction : uint8_t { mean, batchmean, sum, none };

void expand_kldiv(Expansion& e) {
  const Var x = e.input("X");
  const Var target = matched(e, "Target", x);
  // Where the target is 0, even an X of -infinity adds nothing. A NaN target is not hidden.
  const Var absent = target <= 0;
  const Var loss = target * (log(where(absent, 1, target)) - where(absent, 0, x));
  switch (e.choice<Reduction>("reduction")) {
    case Reduction::mean:
      return e.set_output("Loss", mean(loss));
    case Reduction::batchmean:
      return e.set_output("Loss", reduce_sum(loss) / extent(e.builder(), max(x.dim(0), 1), x.dtype()));
    case Reduction::sum:
      return e.set_output("Loss", reduce_sum(loss));
    default:
      return e.set_output("Loss", loss);
  }
}

void expand_label_smooth(Expansion& e) {
  const Var x = e.input("X");
  const double epsilon = e.attr<double>("epsilon");
  require(epsilon >= 0 && epsilon <= 1, "epsilon must be from 0 to 1, not {}", epsilon);
  const Var prior = e.has_input("PriorDist") ? view(e.input("PriorDist"), {x.dim(-1)})
                                             : reciprocal(extent(e.builder(), x.dim(-1), x.dtype()));
  e.set_output("Out", x * (1 - epsilon) + prior * epsilon);
}

OpSchema loss_schema(const char* type, const char* summary, const char* example, const char* prediction,
                     const char* label) {
  return OpSchema(type, summary).example(example).input(prediction, "", floats).input(label, label_doc);
}

}  // namespace

std::vector<OpSchema> elementwise_loss_ops() {
  return {
      loss_schema("sigmoid_cross_entropy_with_logits",
                  "The cross-entropy of sigmoid(X) against labels from 0 to 1, stable for any logits.",
                  "x = [0, 200, -200]; y = [1, 0, 0]; sigmoid_cross_entropy_with_logits(x, y) -> [0.693147, 200, 0]",
                  "X", "Label")
          .input("Weight", "A factor for each row, or for each element.", optional_factor)
          .output("Out")
          .attr("ignore_index", -100, "A label whose loss and gradient are 0.")
          .attr("normalize", false, "Divide by the number of labels that are not ignored.")
          .expand(expand_sigmoid_loss),
      loss_schema("log_loss", "-Labels * log(Predicted + epsilon) - (1 - Labels) * log(1 - Predicted + epsilon).",
                  "p = [0.5, 0.9]; y = [1, 0]; log_loss(p, y, epsilon=0) -> [0.693147, 2.302585]", "Predicted",
                  "Labels")
          .output("Loss")
          .attr("epsilon", 1e-4)
          .expand(expand_log_loss),
      loss_schema("hinge_loss", "max(0, 1 - Logits * (2 * Labels - 1)), for labels of 0 and 1.",
                  "x = [2, 0.5]; y = [1, 0]; hinge_loss(x, y) -> [0, 1.5]", "Logits", "Labels")
          .output("Loss")
          .expand([](Expansion& e) {
            const Var x = e.input("Logits");
            e.set_output("Loss", relu(1 - x * scale(matched(e, "Labels", x), 2, -1)));
          }),
      OpSchema("margin_rank_loss", "max(0, margin - Label * (X1 - X2)).")
          .example("a = [3, 3]; b = [1, 1]; y = [1, -1]; margin_rank_loss(a, b, y, margin=1) -> [0, 3]")
          .input("X1", "", floats)
          .input("X2", "", floats)
          .input("Label", "1 where X1 should be the larger, and -1 where X2 should.")
          .output("Out")
          .attr("margin", 0.0)
          .expand([](Expansion& e) {
            const Var x = e.input("X1");
            e.set_output("Out", relu(e.attr<double>("margin") - matched(e, "Label", x) * (x - matched(e, "X2", x))));
          }),
      loss_schema("square_error_cost", "The square of X - Y.",
                  "x = [[1], [5]]; y = [2, 2]; square_error_cost(x, y) -> [[1], [9]]", "X", "Y")
          .output("Out")
          .expand([](Expansion& e) { e.set_output("Out", square(e.input("X") - matched(e, "Y", e.input("X")))); }),
      loss_schema("huber_loss", "Half the square of X - Y up to a distance of `delta`, and a straight line beyond.",
                  "x = [1, 5]; y = [0, 0]; huber_loss(x, y, delta=2) -> [0.5, 8]", "X", "Y")
          .output("Out")
          .attr("delta", 1.0)
          .expand(expand_huber),
      loss_schema("smooth_l1_loss",
                  "The sum over each row of (sigma * d)² / 2 where abs(d) < 1 / sigma², and of abs(d) - 1 / (2 * "
                  "sigma²) elsewhere, for d = X - Y.",
                  "x = [[0.5, 3]]; y = [[0, 0]]; smooth_l1_loss(x, y) -> [[2.625]]", "X", "Y")
          .input("InsideWeight", "Multiplies d.", optional_factor)
          .input("OutsideWeight", "Multiplies each term of the sum.", optional_factor)
          .output("Out", "Of shape [rows, 1].")
          .attr("sigma", 1.0)
          .expand(expand_smooth_l1),
      loss_schema("kldiv_loss", "Target * (log(Target) - X) for log-probabilities X, and 0 where Target is 0.",
                  "x = [[-1, -9]]; t = [[1, 0]]; kldiv_loss(x, t, reduction=\"sum\") -> [1]", "X", "Target")
          .output("Loss", "Of shape [1] unless there is no reduction.")
          .choice("reduction", {"mean", "batchmean", "sum", "none"}, "`batchmean` divides the sum by the rows.")
          .expand(expand_kldiv),
      OpSchema("label_smooth", "(1 - epsilon) * X + epsilon * PriorDist.")
          .example("x = [[0, 1]]; label_smooth(x, epsilon=0.2) -> [[0.1, 0.9]]")
          .input("X", "Distributions along the last axis.", floats)
          .input("PriorDist", "One distribution; by default uniform.", {.types = float_types, .optional = true})
          .output("Out")
          .attr("epsilon", 0.0)
          .expand(expand_label_smooth),
  };
}

Var sigmoid_cross_entropy_with_logits(const Arg& logits, const Var& label, const SigmoidLossOptions& options) {
  return append_op("sigmoid_cross_entropy_with_logits", {{"X", logits}, {"Label", label}, {"Weight", options.weight}},
                   {{"ignore_index", options.ignore_index}, {"normalize", options.normalize}}, logits.where);
}

Var log_loss(const Arg& probability, const Var& label, double epsilon) {
  return append_op("log_loss", {{"Predicted", probability}, {"Labels", label}}, {{"epsilon", epsilon}},
                   probability.where);
}

Var hinge_loss(const Arg& logits, const Var& label) {
  return append_op("hinge_loss", {{"Logits", logits}, {"Labels", label}}, {}, logits.where);
}

Var margin_rank_loss(const Arg& first, const Var& second, const Var& label, double margin) {
  return append_op("margin_rank_loss", {{"X1", first}, {"X2", second}, {"Label", label}}, {{"margin", margin}},
                   first.where);
}

Var square_error_cost(const Arg& x, const Var& label) { return binary("square_error_cost", x, label); }

Var huber_loss(const Arg& x, const Var& label, double delta) {
  return binary("huber_loss", x, label, {{"delta", delta}});
}

Var smooth_l1_loss(const Arg& x, const Var& label, double sigma) {
  return binary("smooth_l1_loss", x, label, {{"sigma", sigma}});
}

Var kldiv_loss(const Arg& log_probabilities, const Var& target, const std::string& reduction) {
  return append_op("kldiv_loss", {{"X", log_probabilities}, {"Target", target}}, {{"reduction", reduction}},
                   log_probabilities.where);
}

Var label_smooth(const Arg& label, double epsilon, const Var& prior) {
  return append_op("label_smooth", {{"X", label}, {"PriorDist", prior}}, {{"epsilon", epsilon}}, label.where);
}

}  // namespace lodc
