#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "lodc/framework/base/error.h"
#include "lodc/framework/types/element.h"

namespace lodc {

inline constexpr std::array all_dtypes{f32, f64, i32, i64, boolean, i8};

template <class T>
concept Element = std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, int32_t> ||
                  std::is_same_v<T, int64_t> || std::is_same_v<T, bool> || std::is_same_v<T, int8_t>;

template <Element T>
inline constexpr DType dtype_of = std::is_same_v<T, float>     ? f32
                                  : std::is_same_v<T, double>  ? f64
                                  : std::is_same_v<T, int32_t> ? i32
                                  : std::is_same_v<T, int64_t> ? i64
                                  : std::is_same_v<T, int8_t>  ? i8
                                                               : boolean;

constexpr bool is_float(DType dtype) { return dtype == f32 || dtype == f64; }
constexpr bool is_integer(DType dtype) { return dtype == i32 || dtype == i64; }

std::string to_string(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= 1U << static_cast<unsigned>(dtype);
  }
  constexpr bool contains(DType dtype) const { return (bits_ >> static_cast<unsigned>(dtype) & 1U) != 0; }

 private:
  unsigned bits_ = 0;
};

inline constexpr DTypeSet float_types{f32, f64};
inline constexpr DTypeSet integer_types{i32, i64};
inline constexpr DTypeSet number_types{f32, f64, i32, i64};
/// Those that ops compute with.
inline constexpr DTypeSet any_type{f32, f64, i32, i64, boolean};
/// For a slot that only hands its variables on to a sub-block.
inline constexpr DTypeSet storable_types{f32, f64, i32, i64, boolean, i8};

std::string to_string(DTypeSet set);

}  // namespace lodc

template <>
struct fmt::formatter<lodc::DType> : lodc::TextFormatter {};
template <>
struct fmt::formatter<lodc::DTypeSet> : lodc::TextFormatter {};
