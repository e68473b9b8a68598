#pragma once

#include <type_traits>

namespace lodc::kernels {

/// Whether there are vector kernels for this element type. An exported model has only the plain ones.
template <class T>
inline constexpr bool has_vector_code =
#ifdef LODC_EXPORTED
    false;
#else
    std::is_same_v<T, float>;
#endif

}  // namespace lodc::kernels
