#pragma once

// A schedule is a function of the step count, made of ordinary ops, that an optimiser takes as its learning rate.

#include "lodc/passes/training/optimizer.h"

namespace lodc {

/// How many training steps have succeeded before this one, as an f64 of rank 0. The count is the state `@step`, so
/// checkpoints keep it. Every call on one program gives the same count.
Var step_count(const Builder& builder, Location where = Location::current());

/// rate * factor ^ (step / steps). With `staircase`, the exponent is rounded down.
Var exponential_decay(const Arg& step, double rate, double factor, int64_t steps, bool staircase = false);
/// `rates[0]` before `boundaries[0]`, then `rates[1]`, and so on. There is one more rate than there are boundaries.
Var piecewise_decay(const Arg& step, const std::vector<int64_t>& boundaries, const std::vector<double>& rates);
/// From `rate` to `end_rate` over `steps`, and then constant. With the power 1 it is linear.
Var polynomial_decay(const Arg& step, double rate, int64_t steps, double end_rate = 0, double power = 1);
/// The same along half a period of a cosine.
Var cosine_decay(const Arg& step, double rate, int64_t steps, double end_rate = 0);
/// rate / sqrt(model_width) * min(n ^ -0.5, n * warm_up_steps ^ -1.5), where n is step + 1.
Var noam_decay(const Arg& step, int64_t model_width, int64_t warm_up_steps, double rate = 1);
/// rate * min(1, (step + 1) / steps), where `rate` may be another schedule.
Var warm_up(const Arg& step, int64_t steps, const LearningRate& rate);

}  // namespace lodc
