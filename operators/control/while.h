#pragma once

#include "lodc/framework/runtime/kernel_context.h"
#include "lodc/framework/schema/op_view.h"

namespace lodc {

OpSchema while_op();
OpSchema while_grad_op();

/// The type with rows and levels of its own, which each pass gives anew. Values that start alike may grow apart.
Type loosened(const Type& type, const std::string& name);

/// Copies `count` elements that a sub-block gave into a result of its op.
inline void store_result(const std::byte* from, int64_t count, const ResultOperand& to) {
  require(count == to.numel(), "a result of its body has {} elements, not {}", count, to.numel());
  std::copy_n(from, count * size_of(to.dtype()), to.data<std::byte>());
}

}  // namespace lodc
