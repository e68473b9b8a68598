#pragma once

// The kernels of this folder run both in the library and in exported models, from the same text. This header is all
// that they see of the library. An exported model has formats/export/device/context.h in its place.

#include <atomic>

#include "lodc/framework/runtime/kernel_context.h"
#include "lodc/operators/kernels/vector_code.h"
#include "lodc/operators/kernels/vector_kernels.h"
#include "lodc/operators/portable/machine.h"

namespace lodc {

// Attributes and parameters of these types can only be read in an exported model.
using Ints = std::vector<int64_t>;
using Reals = std::vector<double>;
using String = std::string;

/// A list in a workspace. `Exportable::work_lists` gives it room in an exported model.
using WorkList = std::vector<int64_t>;

/// A value that a kernel's threads all write.
template <class T>
using Shared = std::atomic<T>;

template <class T>
Machine<T> machine_for(const KernelContext& context, Device device) {
  if (device == Device::reference) return {device, 1, kernels::reference_rows<T>};
  if constexpr (kernels::has_vector_code<T>) {
    return {device, context.threads(), kernels::vector_rows()};
  } else {
    return {device, context.threads(), kernels::reference_rows<T>};
  }
}

/// Throws NonFiniteGradient for this input of the op, which its attribute `names` names.
[[noreturn]] void reject_gradient(const KernelContext& k, int input, double found);

}  // namespace lodc
