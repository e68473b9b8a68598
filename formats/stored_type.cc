#include "lodc/formats/stored_type.h"

#include <cmath>
#include <cstring>

namespace lodc {
namespace {

template <class T>
T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class From, class To>
void widen(const std::byte* from, std::byte* to) {
  const To value = convert_exactly<To>(load<From>(from));
  std::memcpy(to, &value, sizeof(To));
}

void widen_half(const std::byte* from, std::byte* to) {
  const auto bits = load<uint16_t>(from);
  const int exponent = bits >> 10 & 0x1f;
  const auto fraction = static_cast<float>(bits & 0x3ff);
  float value = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0x1f)
    value = fraction == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  if (bits >> 15 != 0) value = -value;
  std::memcpy(to, &value, sizeof(value));
}

void widen_brain_float(const std::byte* from, std::byte* to) {
  const uint32_t bits = static_cast<uint32_t>(load<uint16_t>(from)) << 16;
  std::memcpy(to, &bits, sizeof(bits));
}

// The first five are in the order of DType.
constexpr std::array<StoredType, 13> types{{
    {"F32", "f4", 4, f32, nullptr},
    {"F64", "f8", 8, f64, nullptr},
    {"I32", "i4", 4, i32, nullptr},
    {"I64", "i8", 8, i64, nullptr},
    {"BOOL", "b1", 1, boolean, widen<uint8_t, bool>},  // checked, since any other byte in a bool is undefined
    {"F16", "f2", 2, f32, widen_half},
    {"BF16", "", 2, f32, widen_brain_float},
    {"I8", "i1", 1, i32, widen<int8_t, int32_t>},
    {"U8", "u1", 1, i32, widen<uint8_t, int32_t>},
    {"I16", "i2", 2, i32, widen<int16_t, int32_t>},
    {"U16", "u2", 2, i32, widen<uint16_t, int32_t>},
    {"U32", "u4", 4, i64, widen<uint32_t, int64_t>},
    {"U64", "u8", 8, i64, widen<uint64_t, int64_t>},
}};

}  // namespace

std::span<const StoredType> stored_types() { return types; }

const StoredType& stored_type(DType dtype) {
  static constexpr StoredType unwidened{"I8", "i1", 1, i8, nullptr};
  return dtype == i8 ? unwidened : types.at(static_cast<size_t>(dtype));
}

LoDTensor read_tensor(const StoredType& type, const Dims& dims, const std::function<void(std::span<std::byte>)>& read) {
  LoDTensor tensor;
  tensor.resize(type.dtype, dims);
  std::byte* data = tensor.mutable_data();
  read({data, static_cast<size_t>(tensor.numel() * type.bytes)});
  // From the end, so that a wider element never lands on one still to be read.
  for (int64_t k = tensor.numel(); type.widen != nullptr && k-- > 0;)
    type.widen(data + k * type.bytes, data + k * size_of(type.dtype));
  return tensor;
}

}  // namespace lodc
