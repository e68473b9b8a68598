#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// A Var, or a number that takes the type of the Var beside it.
class VarOrNumber {
 public:
  VarOrNumber(const Var& var) : var_(var) {}
  VarOrNumber(double number) : number_(number) {}

  /// Empty for a number.
  const Var& var() const { return var_; }
  Var beside(const Arg& other) const;

 private:
  Var var_;
  std::optional<double> number_;
};

Var less_than(const Arg& x, const VarOrNumber& y);
Var less_equal(const Arg& x, const VarOrNumber& y);
Var greater_than(const Arg& x, const VarOrNumber& y);
Var greater_equal(const Arg& x, const VarOrNumber& y);
Var equal(const Arg& x, const VarOrNumber& y);
Var not_equal(const Arg& x, const VarOrNumber& y);

inline Var operator<(const Arg& x, const VarOrNumber& y) { return less_than(x, y); }
inline Var operator<=(const Arg& x, const VarOrNumber& y) { return less_equal(x, y); }
inline Var operator>(const Arg& x, const VarOrNumber& y) { return greater_than(x, y); }
inline Var operator>=(const Arg& x, const VarOrNumber& y) { return greater_equal(x, y); }

Var logical_and(const Arg& x, const Var& y);
Var logical_or(const Arg& x, const Var& y);
Var logical_not(const Arg& x);

/// `x` where `condition` holds, otherwise `y`. If both are numbers, the result is f32.
Var where(const Arg& condition, const VarOrNumber& x, const VarOrNumber& y);
Var cast(const Arg& x, DType dtype);

}  // namespace lodc
