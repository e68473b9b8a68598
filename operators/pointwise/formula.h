#pragma once

#include <array>
#include <vector>

#include "lodc/operators/kernels/map.h"

namespace lodc {

using kernels::Opcode;

/// Arithmetic on one element of each operand, as a graph whose nodes each follow their arguments.
struct Formula {
  struct Node {
    /// A constant, load, gather or compute. Its registers are not yet chosen.
    kernels::Instruction instruction;
    std::vector<int> arguments{};
  };
  std::vector<Node> nodes;
};

/// A node of a Formula. Arithmetic on terms adds nodes.
class Term {
 public:
  Term(Formula& formula, Formula::Node node) : formula_(&formula), index_(static_cast<int>(formula.nodes.size())) {
    formula.nodes.push_back(std::move(node));
  }

  static Term constant(Formula& formula, double value) {
    return {formula, {{.step = kernels::Instruction::Step::constant, .constant = value}}};
  }
  Term constant(double value) const { return constant(*formula_, value); }

  /// `opcode` of this term and `others`, each a Term or a number.
  template <class... Others>
  Term apply(Opcode opcode, Others... others) const {
    return {*formula_,
            {{.step = kernels::Instruction::Step::compute, .opcode = opcode}, {index_, index_of(others)...}}};
  }

  int index() const { return index_; }

  // clang-format off
  template <class T> Term operator+(T other) const { return apply(Opcode::add, other); }
  template <class T> Term operator-(T other) const { return apply(Opcode::sub, other); }
  template <class T> Term operator*(T other) const { return apply(Opcode::mul, other); }
  template <class T> Term operator/(T other) const { return apply(Opcode::div, other); }
  // clang-format on

 private:
  static int index_of(const Term& term) { return term.index_; }
  int index_of(double value) const { return constant(value).index_; }

  Formula* formula_;
  int index_;
};

}  // namespace lodc
