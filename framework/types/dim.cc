#include "lodc/framework/types/dim.h"

#include <algorithm>
#include <map>

#include "lodc/framework/base/arithmetic.h"
#include "lodc/framework/base/interner.h"
#include "lodc/framework/base/names.h"

namespace lodc {

struct Dim::Node {
  Kind kind;
  std::string text;
  std::string name;
  std::vector<Dim> operands;
  mutable std::vector<Dim> symbols;
};

namespace {

using Kind = Dim::Kind;

constexpr size_t longest_expression = 16384;

bool text_less(Dim a, Dim b) { return to_string(a) < to_string(b); }

/// The factors of a term, sorted: symbols and the expressions that do not multiply out.
using Monomial = std::vector<Dim>;
struct MonomialOrder {
  bool operator()(const Monomial& a, const Monomial& b) const {
    if (a.size() != b.size()) return a.size() > b.size();
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(), text_less);
  }
};
using Polynomial = std::map<Monomial, int64_t, MonomialOrder>;

Dim make(Kind kind, const std::string& text, const std::vector<Dim>& operands) {
  require(text.size() <= longest_expression, "a size expression is longer than {} characters", longest_expression);
  return Dim(intern<Dim::Node>(text, [&] {
    Dim::Node node{kind, text, "", operands, {}};
    for (const Dim operand : operands) {
      for (const Dim symbol : operand.symbols()) {
        if (std::count(node.symbols.begin(), node.symbols.end(), symbol) == 0) node.symbols.push_back(symbol);
      }
    }
    return node;
  }));
}

Dim make_call(Kind kind, const char* function, Dim a, Dim b) {
  return make(kind, fmt::format("{}({}, {})", function, a, b), {a, b});
}

void add_terms(Polynomial& polynomial, Dim dim) {
  if (dim.kind() == Kind::sum) {
    for (const Dim term : dim.operands()) add_terms(polynomial, term);
    return;
  }
  int64_t coefficient = 1;
  Monomial monomial;
  for (const Dim factor : dim.kind() == Kind::product ? dim.operands() : std::span<const Dim>(&dim, 1)) {
    if (factor.is_constant()) {
      coefficient = factor.value();
    } else {
      monomial.push_back(factor);
    }
  }
  polynomial[monomial] = checked_add(polynomial[monomial], coefficient);
}

Polynomial terms_of(Dim dim) {
  Polynomial polynomial;
  add_terms(polynomial, dim);
  return polynomial;
}

Dim make_term(Monomial factors, int64_t coefficient) {
  if (factors.empty()) return coefficient;
  if (coefficient != 1) factors.emplace_back(coefficient);
  if (factors.size() == 1) return factors.front();
  return make(Kind::product, fmt::format("{}", fmt::join(factors, " * ")), factors);
}

Dim make_sum(const Polynomial& polynomial) {
  std::vector<Dim> terms;
  std::string text;
  for (const auto& [monomial, coefficient] : polynomial) {
    if (coefficient == 0) continue;
    terms.push_back(make_term(monomial, coefficient));
    if (text.empty()) {
      text = to_string(terms.back());
    } else if (coefficient < 0) {
      text += " - " + to_string(make_term(monomial, checked_multiply(coefficient, -1)));
    } else {
      text += " + " + to_string(terms.back());
    }
  }
  if (terms.size() > 1) return make(Kind::sum, text, terms);
  return terms.empty() ? Dim(0) : terms.front();
}

/// Extents are never negative, which settles many comparisons.
bool never_negative(Dim dim) {
  const auto operands = dim.operands();
  if (dim.is_constant()) return dim.value() >= 0;
  if (dim.kind() == Kind::max) return std::any_of(operands.begin(), operands.end(), never_negative);
  return std::all_of(operands.begin(), operands.end(), never_negative);
}

Dim extreme(Kind kind, Dim a, Dim b) {
  if (never_negative(a - b)) return kind == Kind::max ? a : b;
  if (never_negative(b - a)) return kind == Kind::max ? b : a;
  if (a.is_constant() || (!b.is_constant() && text_less(b, a))) std::swap(a, b);
  return make_call(kind, kind == Kind::max ? "max" : "min", a, b);
}

}  // namespace

Dim Dim::symbol(const std::string& name) {
  require(!name.empty(), "an extent needs a name");
  const std::string text = spell(name);
  const Node* node = intern<Node>(text, [&] { return Node{Kind::symbol, text, name, {}, {}}; });
  // A symbol mentions itself, which can be written down only once it has an address.
  const std::lock_guard lock(InternTable<Node>::get().mutex);
  if (node->symbols.empty()) node->symbols.emplace_back(node);
  return Dim(node);
}

Dim::Kind Dim::kind() const { return is_constant() ? Kind::constant : node_->kind; }

int64_t Dim::value() const {
  if (!is_constant()) fail("the size {} must be a constant here", node_->text);
  return value_;
}

const std::string& Dim::name() const {
  require(kind() == Kind::symbol, "the size {} is not a named extent", *this);
  return node_->name;
}

std::span<const Dim> Dim::operands() const { return is_constant() ? std::span<const Dim>() : node_->operands; }

std::span<const Dim> Dim::symbols() const { return is_constant() ? std::span<const Dim>() : node_->symbols; }

int64_t Dim::evaluate(const std::function<int64_t(Dim)>& extent) const {
  if (is_constant()) return value_;
  if (kind() == Kind::symbol) return extent(*this);
  int64_t result = operands().front().evaluate(extent);
  for (const Dim operand : operands().subspan(1)) result = combine(kind(), result, operand.evaluate(extent));
  return result;
}

Dim Dim::substitute(const std::function<Dim(Dim)>& replacement) const {
  if (is_constant()) return *this;
  if (kind() == Kind::symbol) return replacement(*this);
  Dim result = operands().front().substitute(replacement);
  for (const Dim operand : operands().subspan(1)) {
    const Dim next = operand.substitute(replacement);
    if (kind() == Kind::sum) result = result + next;
    if (kind() == Kind::product) result = result * next;
    if (kind() == Kind::floor_div) result = result / next;
    if (kind() == Kind::min || kind() == Kind::max) result = extreme(kind(), result, next);
  }
  return result;
}

std::string to_string(Dim dim) { return dim.is_constant() ? std::to_string(dim.value_) : dim.node_->text; }

Dim operator+(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_add(a.value(), b.value());
  if (a == 0 || b == 0) return a == 0 ? b : a;
  Polynomial sum = terms_of(a);
  add_terms(sum, b);
  return make_sum(sum);
}

Dim operator-(Dim a, Dim b) { return a == b ? Dim(0) : a + b * -1; }

Dim operator*(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.value(), b.value());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const Polynomial left = terms_of(a);
  const Polynomial right = terms_of(b);
  require(left.size() * right.size() <= longest_expression, "a size expression has too many terms");
  Polynomial product;
  for (const auto& [x, x_coefficient] : left) {
    for (const auto& [y, y_coefficient] : right) {
      Monomial factors;
      std::merge(x.begin(), x.end(), y.begin(), y.end(), std::back_inserter(factors), text_less);
      product[factors] = checked_add(product[factors], checked_multiply(x_coefficient, y_coefficient));
    }
  }
  return make_sum(product);
}

Dim operator/(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return floor_divide(a.value(), b.value());
  if (a == 0 || b == 0) return 0;
  if (a == b) return 1;
  const Polynomial divisor = terms_of(b);
  Polynomial quotient;
  Polynomial rest;
  for (const auto& [monomial, coefficient] : terms_of(a)) {
    const auto& [factors, scale] = *divisor.begin();
    if (divisor.size() == 1 && scale > 0 && coefficient % scale == 0 &&
        std::includes(monomial.begin(), monomial.end(), factors.begin(), factors.end(), text_less)) {
      Monomial left;
      std::set_difference(monomial.begin(), monomial.end(), factors.begin(), factors.end(), std::back_inserter(left),
                          text_less);
      quotient[left] = coefficient / scale;
    } else {
      rest[monomial] = coefficient;
    }
  }
  const Dim remainder = make_sum(rest);
  if (remainder == 0 || (remainder.is_constant() && b.is_constant())) return make_sum(quotient) + remainder / b;
  return make_sum(quotient) + make_call(Kind::floor_div, "floordiv", remainder, b);
}

Dim min(Dim a, Dim b) { return extreme(Kind::min, a, b); }

Dim max(Dim a, Dim b) { return extreme(Kind::max, a, b); }

bool provably_different(Dim a, Dim b) { return a != b && (never_negative(a - b - 1) || never_negative(b - a - 1)); }

int64_t combine(Dim::Kind kind, int64_t a, int64_t b) {
  switch (kind) {
    case Kind::sum:
      return checked_add(a, b);
    case Kind::product:
      return checked_multiply(a, b);
    case Kind::floor_div:
      return floor_divide(a, b);
    case Kind::min:
      return std::min(a, b);
    default:
      return std::max(a, b);
  }
}

}  // namespace lodc
