#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

// Each gives a loss for each row. An integer label is a class, and a float label is a distribution over the classes.

Var softmax_with_cross_entropy(const Arg& logits, const Var& label, int64_t ignore_index = -100);
Var cross_entropy(const Arg& probabilities, const Var& label, int64_t ignore_index = -100);

}  // namespace lodc
