#pragma once

#include "lodc/framework/ir/builder.h"

namespace lodc {

// Operands broadcast as in NumPy, except that only a literal 1 stretches. With `axis`, the first axis of the operand
// of lower rank lines up with that axis of the other.
Var elementwise_add(const Arg& x, const Var& y, int axis = -1);
Var elementwise_sub(const Arg& x, const Var& y, int axis = -1);
Var elementwise_mul(const Arg& x, const Var& y, int axis = -1);
Var elementwise_div(const Arg& x, const Var& y, int axis = -1);
Var elementwise_max(const Arg& x, const Var& y, int axis = -1);
Var elementwise_min(const Arg& x, const Var& y, int axis = -1);
Var elementwise_pow(const Arg& x, const Var& y, int axis = -1);

/// factor * x + bias.
Var scale(const Arg& x, double factor, double bias = 0);
/// Adds tensors of one shape. The result has the LoD of the first.
Var sum(const std::vector<Var>& xs, Location where = Location::current());
Var assign(const Arg& x);
Var broadcast_to(const Arg& x, const Shape& shape, int axis = -1);

inline Var operator+(const Arg& x, const Var& y) { return elementwise_add(x, y); }
inline Var operator-(const Arg& x, const Var& y) { return elementwise_sub(x, y); }
inline Var operator*(const Arg& x, const Var& y) { return elementwise_mul(x, y); }
inline Var operator/(const Arg& x, const Var& y) { return elementwise_div(x, y); }
inline Var operator-(const Arg& x) { return scale(x, -1); }
inline Var operator+(const Arg& x, double y) { return scale(x, 1, y); }
inline Var operator+(double x, const Arg& y) { return scale(y, 1, x); }
inline Var operator-(const Arg& x, double y) { return scale(x, 1, -y); }
inline Var operator-(double x, const Arg& y) { return scale(y, -1, x); }
inline Var operator*(const Arg& x, double y) { return scale(x, y); }
inline Var operator*(double x, const Arg& y) { return scale(y, x); }
Var operator/(const Arg& x, double y);
Var operator/(double x, const Arg& y);

}  // namespace lodc
