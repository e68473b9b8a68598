#pragma once

// The headers of this folder are freestanding: loops over pointers and sizes, with no heap, exceptions or IR.

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace lodc::kernels {

/// In the order of lodc::DType.
enum class ElementType : uint8_t { f32, f64, i32, i64, boolean };

template <class Action>
void visit_element(ElementType type, const Action& action) {
  switch (type) {
    case ElementType::f32:
      return action(float{});
    case ElementType::f64:
      return action(double{});
    case ElementType::i32:
      return action(int32_t{});
    case ElementType::i64:
      return action(int64_t{});
    default:
      return action(bool{});
  }
}

/// Integer arithmetic wraps, as NumPy's does, by going through the unsigned type.
template <class T>
auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(x);
  } else {
    return x;
  }
}

template <class T>
bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

// A NaN on either side is the result.
template <class T>
T larger(T a, T b) {
  return a > b || is_nan(a) ? a : b;
}
template <class T>
T smaller(T a, T b) {
  return a < b || is_nan(a) ? a : b;
}

/// As static_cast, except that a float saturates into an integer, and NaN gives 0.
template <class To, class From>
To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    constexpr auto lowest = static_cast<From>(std::numeric_limits<To>::min());
    // Selections and no branches, so that a loop of these can be vectorised.
    const From inside = x > lowest ? (x < -lowest ? x : 0) : (x <= lowest ? lowest : 0);
    return static_cast<To>(inside) | (x >= -lowest ? std::numeric_limits<To>::max() : 0);
  }
  return static_cast<To>(x);
}

/// A hint that `count` elements, from `offset` after `data` on, will soon be used. They need not exist.
template <bool Write, class T>
void prefetch(const T* data, int64_t offset, int64_t count) {
  constexpr uintptr_t line = 64;
  const uintptr_t first = reinterpret_cast<uintptr_t>(data) + offset * sizeof(T);
  for (uintptr_t address = first; address < first + count * sizeof(T); address += line) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), Write);  // NOLINT(performance-no-int-to-ptr)
    asm volatile("");                                                   // GCC drops a loop that only prefetches
  }
}

/// An index outside a table stands for "no row".
inline bool in_range(int64_t index, int64_t height) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(height);
}

}  // namespace lodc::kernels
