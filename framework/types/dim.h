#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lodc/framework/base/error.h"

namespace lodc {

/// A size: an integer, or an expression over named extents such as `words.rows`.
///
/// Expressions are interned in a normal form, so `==` means "equal in every batch". `!=` means only "not proved equal".
class Dim {
 public:
  enum class Kind : uint8_t { constant, symbol, sum, product, floor_div, min, max };
  struct Node;

  constexpr Dim() = default;
  template <std::integral T>
  constexpr Dim(T value) : value_(static_cast<int64_t>(value)) {}
  explicit Dim(const Node* node) : node_(node) {}
  static Dim symbol(const std::string& name);

  Kind kind() const;
  bool is_constant() const { return node_ == nullptr; }
  /// Fails unless the size is a constant.
  int64_t value() const;
  /// The name of a symbol.
  const std::string& name() const;
  std::span<const Dim> operands() const;
  /// The distinct extents that the expression mentions.
  std::span<const Dim> symbols() const;

  /// The value, given the value of each extent.
  int64_t evaluate(const std::function<int64_t(Dim)>& extent) const;

  /// The expression with each extent replaced.
  Dim substitute(const std::function<Dim(Dim)>& replacement) const;

  bool operator==(const Dim&) const = default;
  size_t hash() const { return std::hash<const Node*>()(node_) ^ static_cast<size_t>(value_); }
  friend std::string to_string(Dim dim);

 private:
  const Node* node_ = nullptr;
  int64_t value_ = 0;
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
/// Rounds down; division by 0 gives 0.
Dim operator/(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);

/// True if no batch can make the two equal.
bool provably_different(Dim a, Dim b);

/// One step of evaluation: what a Dim of this kind makes of two operands.
int64_t combine(Dim::Kind kind, int64_t a, int64_t b);

}  // namespace lodc

template <>
struct std::hash<lodc::Dim> {
  size_t operator()(lodc::Dim dim) const { return dim.hash(); }
};
template <>
struct fmt::formatter<lodc::Dim> : lodc::TextFormatter {};
