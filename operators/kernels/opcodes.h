#pragma once

#include <algorithm>

#include "lodc/operators/kernels/scalar.h"

// Every function that a map can apply: its name, number of arguments, whether it is defined for integers, and its
// scalar and vector forms over a, b and c. A truth value is 0 or 1. Only vector_kernels.cc expands the last column.
// clang-format off
#define LODC_OPCODES(X)                                                                                    \
  X(copy,       1, true,  a,                                        a)                                     \
  X(add,        2, true,  wrapping(a) + wrapping(b),                Add(a, b))                             \
  X(sub,        2, true,  wrapping(a) - wrapping(b),                Sub(a, b))                             \
  X(mul,        2, true,  wrapping(a) * wrapping(b),                Mul(a, b))                             \
  X(mul_add,    3, true,  wrapping(a) * wrapping(b) + wrapping(c),  MulAdd(a, b, c))                       \
  X(div,        2, false, a / b,                                    Div(a, b))                             \
  X(min,        2, true,  smaller(a, b),                            smaller(a, b))                         \
  X(max,        2, true,  larger(a, b),                             larger(a, b))                          \
  X(abs,        1, true,  a <= 0 ? 0 - wrapping(a) : wrapping(a),   Abs(a))                                \
  X(floor,      1, false, std::floor(a),                            Floor(a))                              \
  X(sqrt,       1, false, std::sqrt(a),                             Sqrt(a))                               \
  X(exp,        1, false, std::exp(a),                              exp(a))                                \
  X(log,        1, false, std::log(a),                              log(a))                                \
  X(log1p,      1, false, std::log1p(a),                            log1p(a))                              \
  X(tanh,       1, false, std::tanh(a),                             tanh(a))                               \
  X(sigmoid,    1, false, 1 / (1 + std::exp(-a)),                   sigmoid(a))                            \
  X(erf,        1, false, std::erf(a),                              erf(a))                                \
  X(sin,        1, false, std::sin(a),                              sin(a))                                \
  X(cos,        1, false, std::cos(a),                              cos(a))                                \
  X(pow,        2, false, std::pow(a, b),                           pow(a, b))                             \
  X(less,       2, true,  a < b,                                    truth(Lt(a, b)))                       \
  X(less_equal, 2, true,  a <= b,                                   truth(Le(a, b)))                       \
  X(equal,      2, true,  a == b,                                   truth(Eq(a, b)))                       \
  X(select,     3, true,  a != 0 ? b : c,                           IfThenElse(Eq(a, splat(0)), c, b))     \
  X(sign,       1, true,  (a > 0) - (a < 0),                        sign(a))                               \
  X(clip,       3, false, std::min(std::max(a, b), c),              clamp(a, b, c))                        \
  X(leak,       2, false, a > 0 ? a : a * b,                        leak(a, b))
// clang-format on

namespace lodc::kernels {

#define LODC_NAME(name, arity, integers, scalar, vector) name,
enum class Opcode : uint8_t { LODC_OPCODES(LODC_NAME) count };
#undef LODC_NAME

inline constexpr int opcode_count = static_cast<int>(Opcode::count);

template <Opcode Code, class T>
T apply_scalar([[maybe_unused]] T a, [[maybe_unused]] T b, [[maybe_unused]] T c) {
#define LODC_SCALAR(name, arity, integers, scalar, vector) \
  if constexpr (Code == Opcode::name && ((integers) || std::is_floating_point_v<T>)) return static_cast<T>(scalar);
  LODC_OPCODES(LODC_SCALAR)
#undef LODC_SCALAR
  return 0;
}

/// The widest vector, in elements.
inline constexpr int64_t max_lanes = 16;
/// A value that is the same along a row is held up to this many times: as many as a vector loop reads in one turn.
inline constexpr int64_t repeats = 4 * max_lanes;

/// Element (r, c) is at `data[r * stride + (c & mask)]`: a mask of 0 repeats a value along each row.
template <class T>
struct TileView {
  const T* data;
  int64_t stride;
  int64_t mask;
};

/// One opcode over a block of elements. Arguments that the opcode does not take repeat the first.
template <class T>
struct Tile {
  T* out;
  int64_t out_stride;
  TileView<T> a, b, c;
  int64_t rows, columns;
};

template <class T>
using TileFunction = void (*)(const Tile<T>&);

template <Opcode Code, class T>
void scalar_tile(const Tile<T>& given) {
  const Tile<T> tile = given;  // a local cannot alias the stores
  for (int64_t r = 0; r < tile.rows; ++r) {
    int64_t c = 0;
    if constexpr (Code <= Opcode::mul) {
      // Blocks that are read before they are written, which the compiler turns into vector code.
      constexpr int block = 4;
      const T* a = tile.a.data + r * tile.a.stride;
      const T* b = tile.b.data + r * tile.b.stride;
      for (const int64_t end = tile.columns & tile.a.mask & tile.b.mask; c + block <= end; c += block) {
        T results[block];
#pragma GCC unroll 4
        for (int j = 0; j < block; ++j) results[j] = apply_scalar<Code>(a[c + j], b[c + j], T{});
#pragma GCC unroll 4
        for (int j = 0; j < block; ++j) tile.out[r * tile.out_stride + c + j] = results[j];
      }
    }
    for (; c < tile.columns; ++c) {
      const auto at = [&](const TileView<T>& view) { return view.data[r * view.stride + (c & view.mask)]; };
      tile.out[r * tile.out_stride + c] = apply_scalar<Code>(at(tile.a), at(tile.b), at(tile.c));
    }
  }
}

/// A table of tile functions has one for each opcode, and then this one: it fills each row with that row's first `a`.
inline constexpr int spread_rows = opcode_count;

#define LODC_TILE(name, arity, integers, scalar, vector) scalar_tile<Opcode::name, T>,
template <class T>
inline constexpr TileFunction<T> scalar_tiles[] = {LODC_OPCODES(LODC_TILE) scalar_tile<Opcode::copy, T>};
#undef LODC_TILE

}  // namespace lodc::kernels
