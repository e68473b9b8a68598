#include "lodc/operators/structured/beam_search.h"

#include "lodc/operators/op_support.h"

namespace lodc {

std::vector<OpSchema> beam_search_ops() { return {}; }

}  // namespace lodc
