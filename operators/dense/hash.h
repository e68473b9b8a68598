#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// A bucket from 0 to `buckets` - 1 for each id. Give each feature that shares a table a seed of its own.
Var hash(const Arg& ids, int64_t buckets, int64_t seed = 0);

}  // namespace lodc
