#include "lodc/framework/ir/attribute.h"

#include <algorithm>
#include <bit>

#include "lodc/framework/base/names.h"

namespace lodc {
namespace {

using Kind = Attribute::Kind;

bool same_bits(double a, double b) { return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b); }

template <class T>
size_t hash_of(const T& value) {
  return std::hash<T>()(value);
}
template <class T>
size_t hash_of(const std::vector<T>& values) {
  size_t hash = values.size();
  for (const T& value : values) hash = hash * 31 + hash_of(value);
  return hash;
}

template <class T>
std::string text_of(const T& value) {
  return fmt::format("{}", value);
}
template <class T>
std::string text_of(const std::vector<T>& values) {
  return fmt::format("[{}]", fmt::join(values, ", "));
}
std::string text_of(const std::string& value) { return quote(value); }
std::string text_of(BlockId block) { return fmt::format("block {}", static_cast<int>(block)); }
std::string text_of(const LoD& lod) {
  return lod.size() == 1 ? to_string(lod.front()) : fmt::format("({})", fmt::join(lod, ", "));
}

}  // namespace

Attribute Attribute::converted(Kind kind) const {
  if (kind == this->kind()) return *this;
  if (const auto* integer = get_if<int64_t>()) {
    if (kind == Kind::real) return static_cast<double>(*integer);
    if (kind == Kind::dim) return Dim(*integer);
    if (kind == Kind::integers) return std::vector<int64_t>{*integer};
  } else if (const auto* integers = get_if<std::vector<int64_t>>()) {
    if (kind == Kind::reals) return std::vector<double>(integers->begin(), integers->end());
    if (kind == Kind::shape) return Shape(integers->begin(), integers->end());
  } else if (const auto* dim = get_if<Dim>()) {
    if (kind == Kind::integer) return dim->value();
  } else if (const auto* text = get_if<std::string>()) {
    if (const auto dtype = parse_dtype(*text); dtype && kind == Kind::dtype) return *dtype;
  }
  fail("expected {}, not {} ({})", kind, *this, this->kind());
}

bool Attribute::operator==(const Attribute& other) const {
  if (kind() != other.kind()) return false;
  if (const auto* real = get_if<double>()) return same_bits(*real, *other.get_if<double>());
  if (const auto* reals = get_if<std::vector<double>>()) {
    const auto& others = *other.get_if<std::vector<double>>();
    return std::equal(reals->begin(), reals->end(), others.begin(), others.end(), same_bits);
  }
  return value_ == other.value_;
}

size_t Attribute::hash() const {
  return std::visit([](const auto& value) { return hash_of(value); }, value_);
}

std::string to_string(Attribute::Kind kind) {
  constexpr std::array names{"bool",  "int",  "float", "string", "ints", "floats",
                             "dtype", "size", "shape", "lod",    "block"};
  return names.at(static_cast<size_t>(kind));
}

std::string to_string(const Attribute& attribute) {
  return std::visit([](const auto& value) { return text_of(value); }, attribute.value());
}

}  // namespace lodc
