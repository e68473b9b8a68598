#pragma once

#include "lodc/operators/dense/constant.h"

/// First values for parameters. Any op with `shape` and `dtype` attributes and no inputs can be one.
namespace lodc::init {

inline Initializer constant(double value) { return {"fill_constant", {{"value", value}}}; }
inline Initializer uniform(double min, double max) { return {"uniform_random", {{"min", min}, {"max", max}}}; }
inline Initializer normal(double mean, double std) { return {"gaussian_random", {{"mean", mean}, {"std", std}}}; }
inline Initializer xavier() { return {"xavier_uniform"}; }
/// These elements, written into the program. Give a large tensor to `Scope::set` instead.
inline Initializer values(const LoDTensor& tensor) { return {"assign_value", value_attributes(tensor)}; }

}  // namespace lodc::init
