#include "lodc/passes/training/schedules.h"

#include <cmath>
#include <numbers>

#include "lodc/operators/basic_ops.h"
#include "lodc/operators/nn/initializer.h"

namespace lodc {
namespace {

double checked_rate(const Arg& step, double rate) {
  require(std::isfinite(rate) && rate >= 0, "{}: a learning rate cannot be {}", step.where, rate);
  return rate;
}

double positive(const Arg& step, const char* name, double value) {
  require(std::isfinite(value) && value > 0, "{}: {} must be above 0, not {}", step.where, name, value);
  return value;
}

/// `step / steps`, but at most 1.
Var progress(const Arg& step, int64_t steps) { return clip(step / positive(step, "steps", steps), 0, 1); }

/// `rate` where `remaining` is 1, and `end_rate` where it is 0.
Var between(const Arg& step, double rate, double end_rate, const Var& remaining) {
  return scale(remaining, checked_rate(step, rate) - checked_rate(step, end_rate), end_rate);
}

}  // namespace

Var step_count(const Builder& builder, Location where) {
  constexpr const char* name = "@step";
  const ProvenanceScope scope(builder.program(), {where});
  const bool counted = builder.program().find(name).has_value();
  const Var count = builder.state(name, {i64}, init::constant(0));
  if (!counted) {
    const ProvenanceScope update(builder.program(), {where, Role::update, "step_count"}, true);
    (count + 1).named(name);
  }
  return cast(count, f64);
}

Var exponential_decay(const Arg& step, double rate, double factor, int64_t steps, bool staircase) {
  const ProvenanceScope scope(step);
  const Var periods = step / positive(step, "steps", steps);
  const Var exponent = staircase ? floor(periods) : periods;
  return exp(exponent * std::log(positive(step, "factor", factor))) * checked_rate(step, rate);
}

Var piecewise_decay(const Arg& step, const std::vector<int64_t>& boundaries, const std::vector<double>& rates) {
  const ProvenanceScope scope(step);
  require(rates.size() == boundaries.size() + 1, "{}: {} boundaries need {} rates, not {}", step.where,
          boundaries.size(), boundaries.size() + 1, rates.size());
  require(std::ranges::adjacent_find(boundaries, std::greater_equal()) == boundaries.end(),
          "{}: the boundaries {} must rise", step.where, boundaries);
  Var rate = scalar_like(step, checked_rate(step, rates.front()));
  for (size_t k = 0; k < boundaries.size(); ++k) {
    rate = where(step >= static_cast<double>(boundaries[k]), checked_rate(step, rates[k + 1]), rate);
  }
  return rate;
}

Var polynomial_decay(const Arg& step, double rate, int64_t steps, double end_rate, double power) {
  const ProvenanceScope scope(step);
  return between(step, rate, end_rate, pow(1 - progress(step, steps), positive(step, "power", power)));
}

Var cosine_decay(const Arg& step, double rate, int64_t steps, double end_rate) {
  const ProvenanceScope scope(step);
  return between(step, rate, end_rate, scale(cos(progress(step, steps) * std::numbers::pi), 0.5, 0.5));
}

Var noam_decay(const Arg& step, int64_t model_width, int64_t warm_up_steps, double rate) {
  const ProvenanceScope scope(step);
  const Var n = step + 1;
  const Var rising = n * std::pow(positive(step, "warm_up_steps", warm_up_steps), -1.5);
  const double factor = checked_rate(step, rate) / std::sqrt(positive(step, "model_width", model_width));
  return elementwise_min(rsqrt(n), rising) * factor;
}

Var warm_up(const Arg& step, int64_t steps, const LearningRate& rate) {
  const ProvenanceScope scope(step);
  const Var share = progress({step + 1, step.where}, steps);
  if (const auto* number = std::get_if<double>(&rate)) return share * checked_rate(step, *number);
  return share * cast(std::get<Var>(rate), share.dtype());
}

}  // namespace lodc
