#pragma once

#include "lodc/framework/ir/program.h"

namespace lodc {

/// Undoes `switch_to_inference`, as the first step in fine-tuning a loaded model: dropout drops again, and `batch_norm`
/// uses each batch's statistics and updates its running ones. One with `use_global_stats` stays frozen, and so does one
/// in a sub-block, which can update nothing.
void switch_to_training(Program& program);

}  // namespace lodc
