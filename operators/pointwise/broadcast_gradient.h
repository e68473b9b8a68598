#pragma once

#include "lodc/framework/schema/grad_op_maker.h"

namespace lodc {

/// An input of a broadcasting op, viewed so that NumPy's rule lines it up as the op's `axis` did.
Var aligned_input(const GradOpMaker& maker, std::string_view slot);

/// Sets an input's gradient from one of the result's shape, by summing over the axes that were broadcast.
void set_broadcast_grad(GradOpMaker& maker, std::string_view slot, const Var& gradient);

}  // namespace lodc
