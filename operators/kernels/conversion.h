#pragma once

#include "lodc/operators/kernels/scalar.h"

namespace lodc::kernels {

/// Applies `convert` to `count` elements.
using Conversion = void (*)(ElementType from_type, const void* from, int64_t count, ElementType to_type, void* to);

inline void convert_run(ElementType from_type, const void* from, int64_t count, ElementType to_type, void* to) {
  visit_element(from_type, [=]<class From>(From) {
    visit_element(to_type, [=]<class To>(To) {
      // Compilers make no vector loops over bool.
      using Source = std::conditional_t<std::is_same_v<From, bool>, unsigned char, From>;
      using Target = std::conditional_t<std::is_same_v<To, bool>, unsigned char, To>;
      const Source* __restrict source = static_cast<const Source*>(from);
      Target* __restrict target = static_cast<Target*>(to);
      for (int64_t k = 0, end = count; k < end; ++k) target[k] = convert<To>(source[k]);
    });
  });
}

/// The same, as the compiler vectorises it for this processor.
Conversion vector_conversion();

template <class T>
inline constexpr ElementType element_type_of =
    std::is_floating_point_v<T> ? (sizeof(T) == 4 ? ElementType::f32 : ElementType::f64)
                                : (sizeof(T) == 4 ? ElementType::i32 : ElementType::i64);

}  // namespace lodc::kernels
