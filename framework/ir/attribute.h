#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <variant>
#include <vector>

#include "lodc/framework/types/type.h"

namespace lodc {

enum class BlockId : int32_t { root = 0 };

/// A constant that configures an op.
class Attribute {
 public:
  /// In the order of the alternatives of `Value`.
  enum class Kind : uint8_t { flag, integer, real, text, integers, reals, dtype, dim, shape, lod, block };
  using Value = std::variant<bool, int64_t, double, std::string, std::vector<int64_t>, std::vector<double>, DType, Dim,
                             Shape, LoD, BlockId>;

  Attribute(bool value) : value_(value) {}
  template <std::integral T>
  Attribute(T value) : value_(static_cast<int64_t>(value)) {}
  Attribute(double value) : value_(value) {}
  Attribute(const char* value) : value_(std::string(value)) {}
  Attribute(std::string value) : value_(std::move(value)) {}
  Attribute(std::vector<int64_t> value) : value_(std::move(value)) {}
  Attribute(const std::vector<int>& value) : value_(std::vector<int64_t>(value.begin(), value.end())) {}
  Attribute(std::initializer_list<int> value) : Attribute(std::vector(value)) {}
  Attribute(std::initializer_list<int64_t> value) : Attribute(std::vector(value)) {}
  Attribute(std::vector<double> value) : value_(std::move(value)) {}
  Attribute(std::initializer_list<double> value) : Attribute(std::vector(value)) {}
  Attribute(DType value) : value_(value) {}
  Attribute(Dim value) : value_(value) {}
  Attribute(Shape value) : value_(std::move(value)) {}
  Attribute(std::initializer_list<Dim> value) : Attribute(Shape(value)) {}
  Attribute(LoD value) : value_(std::move(value)) {}
  Attribute(Level value) : value_(LoD{value}) {}
  Attribute(BlockId value) : value_(value) {}

  Kind kind() const { return static_cast<Kind>(value_.index()); }
  const Value& value() const { return value_; }
  /// Null if the attribute holds another kind.
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&value_);
  }
  /// The same value as another kind, such as an integer as a real. Fails if that would lose anything.
  Attribute converted(Kind kind) const;

  /// Reals compare by their bits, so that a NaN equals itself and 0 differs from -0.
  bool operator==(const Attribute& other) const;
  size_t hash() const;

 private:
  Value value_;
};

struct NamedAttribute {
  std::string name;
  Attribute value;
};
using Attributes = std::vector<NamedAttribute>;

std::string to_string(Attribute::Kind kind);
/// The value as the text form writes it.
std::string to_string(const Attribute& attribute);

}  // namespace lodc

template <>
struct fmt::formatter<lodc::Attribute> : lodc::TextFormatter {};
template <>
struct fmt::formatter<lodc::Attribute::Kind> : lodc::TextFormatter {};
