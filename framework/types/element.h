#pragma once

// The types of elements. Exported models include this too, so it needs nothing else.

#include <cstdint>

namespace lodc {

/// `i8` only stores quantised weights: there is no arithmetic on it.
enum class DType : uint8_t { f32, f64, i32, i64, boolean, i8 };
// Not `using enum`, which a device's compiler may be too old for.
inline constexpr DType f32 = DType::f32, f64 = DType::f64, i32 = DType::i32, i64 = DType::i64, boolean = DType::boolean,
                       i8 = DType::i8;

/// Calls `action` with a zero of the C++ type that `dtype` stands for.
template <class Action>
constexpr decltype(auto) visit_dtype(DType dtype, const Action& action) {
  if (dtype == f32) return action(float{});
  if (dtype == f64) return action(double{});
  if (dtype == i32) return action(int32_t{});
  if (dtype == i64) return action(int64_t{});
  if (dtype == i8) return action(int8_t{});
  return action(bool{});
}

constexpr int64_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto zero) { return static_cast<int64_t>(sizeof(zero)); });
}

}  // namespace lodc
