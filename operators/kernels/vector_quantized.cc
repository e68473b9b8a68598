// A block of rows is rounded to codes that stay in the first-level cache, while strips of the weights stream past.
// With VNNI one instruction adds four products to each sum. Elsewhere both sides are widened to 16 bits: the
// instruction of AVX2 that multiplies bytes adds pairs of products in 16 bits, where 2 * 255 * 127 saturates.

#include <array>
#include <cstring>
#include <utility>

#include "lodc/operators/kernels/quantized.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lodc/operators/kernels/vector_quantized.cc"
#include <hwy/foreach_target.h>

// These must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

#include "lodc/operators/kernels/vector_math-inl.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

template <bool Vnni>
void multiply_blocks(const Product<float>& p, const QuantizedMatrix& b, const Finish<float>* finish) {
  multiply_quantized(p, b, finish);
}

#else

using Sums = Vec<Ints>;
constexpr Ints ints;
constexpr Repartition<int8_t, D> bytes;
constexpr Repartition<int16_t, D> halves;

template <bool Vnni>
using Code = std::conditional_t<Vnni, uint8_t, int16_t>;

// Widened weights take twice the registers, which leaves fewer for sums.
template <bool Vnni>
constexpr int tile_rows = Vnni ? 6 : 4;
constexpr int tile_vectors = lanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t block_rows = 48;

/// Calls `action(k, x)` on each vector of the row, balanced, with zeros past its end.
template <class Action>
HWY_INLINE void for_each_vector(const BalancedRow& row, const Action& action) {
  const auto [x, balance, count] = row;
  int64_t k = 0;
  if (balance == nullptr) {
    for (; k + lanes <= count; k += lanes) action(k, LoadU(d, x + k));
  } else {
    for (; k + lanes <= count; k += lanes) action(k, Mul(LoadU(d, x + k), LoadU(d, balance + k)));
  }
  if (k == count) return;
  const V rest = load_first(x + k, count - k);
  action(k, balance == nullptr ? rest : Mul(rest, load_first(balance + k, count - k)));
}

HWY_INLINE Steps measure_row(const BalancedRow& row) {
  V low = Zero(d);
  V high = Zero(d);
  V residue = Zero(d);  // only what is not finite leaves any
  for_each_vector(row, [&](int64_t, V v) HWY_ATTR {
    low = Min(low, v);
    high = Max(high, v);
    residue = Or(residue, Mul(v, Zero(d)));
  });
  return steps_between(GetLane(MinOfLanes(d, low)), GetLane(MaxOfLanes(d, high)), AllTrue(d, Eq(residue, Zero(d))));
}

/// Wide codes are stored with the middle two of each four swapped, to meet a quad's even weights and then its odd.
template <bool Vnni>
HWY_INLINE void write_codes(const BalancedRow& row, const Steps& steps, Code<Vnni>* codes) {
  static constexpr int32_t swapped[] = {0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15};
  const V inverse = splat(steps.inverse);
  const Sums zero = Set(ints, steps.zero);
  const Rebind<Code<Vnni>, D> narrow;
  for_each_vector(row, [&](int64_t k, V v) HWY_ATTR {
    Sums code = Add(NearestInt(Mul(v, inverse)), zero);
    if constexpr (!Vnni) code = TableLookupLanes(Min(code, Set(ints, 255)), SetTableIndices(ints, swapped));
    StoreU(DemoteTo(narrow, code), narrow, codes + k);
  });
}

HWY_INLINE Sums four_bytes(const void* from) {
  int32_t value;
  std::memcpy(&value, from, sizeof(value));
  return Set(ints, value);
}

/// Highway has no such op, and reaches VNNI only on processors that have several later extensions too.
HWY_INLINE void add_quads([[maybe_unused]] Sums& sums, [[maybe_unused]] Sums codes, [[maybe_unused]] Sums weights) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(codes.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(codes.raw), "x"(weights.raw));
#endif
}

HWY_INLINE Sums pair_products(Sums codes, Vec<decltype(halves)> weights) {
  Sums rest = Zero(ints);
  const Sums first = ReorderWidenMulAccumulate(ints, BitCast(halves, codes), weights, Zero(ints), rest);
  return RearrangeToOddPlusEven(first, rest);
}

/// The tiles down one strip.
template <bool Vnni>
struct Strip {
  const Code<Vnni>* codes;
  int64_t code_stride;
  const Steps* steps;
  const int8_t* weights;
  const float* scales;
  int64_t quads;
  float* c;
  int64_t c_stride;
  Matrix<float> addend;
  /// Only a strip of one vector can have fewer than its lanes.
  int64_t columns;
};

/// Computes `count` tiles, and moves `strip` past them.
template <bool Vnni, int Rows, int Vectors>
void multiply_tiles(Strip<Vnni>& strip, int64_t count) {
  Strip<Vnni> s = strip;  // a local cannot alias the stores
  const int64_t panel = (s.quads + 1) * line_bytes;
  const int64_t columns = Vectors == 1 ? s.columns : lanes;
  const auto load = [&](const int8_t* line, int j) HWY_ATTR {
    return BitCast(ints, LoadU(bytes, line + j * lanes / panel_width * panel + j * lanes % panel_width * quad));
  };
  for (; count > 0; --count) {
    Sums sums[Rows][Vectors];
#pragma GCC unroll 24
    for (int k = 0; k < Rows * Vectors; ++k) {
      const int i = k / Vectors;
      const int j = k % Vectors;
      sums[i][j] = Mul(Set(ints, -s.steps[i].zero), load(s.weights + s.quads * line_bytes, j));
      if (Rows > 2 && j * lanes % panel_width == 0) __builtin_prefetch(s.c + i * s.c_stride + j * lanes, 1);
    }
    const Code<Vnni>* codes = s.codes;
    for (const int8_t *line = s.weights, *end = line + s.quads * line_bytes; line != end; line += line_bytes) {
      Sums weights[Vectors];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) weights[j] = load(line, j);
#pragma GCC unroll 6
      for (int i = 0; i < Rows; ++i) {
        const Code<Vnni>* own = codes + i * s.code_stride;
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) {
          if constexpr (Vnni) {
            add_quads(sums[i][j], four_bytes(own), weights[j]);
          } else {
            const auto pairs = BitCast(halves, weights[j]);
            sums[i][j] = Add(sums[i][j], pair_products(four_bytes(own), ShiftRight<8>(ShiftLeft<8>(pairs))));
            sums[i][j] = Add(sums[i][j], pair_products(four_bytes(own + 2), ShiftRight<8>(pairs)));
          }
        }
      }
      codes += quad;
    }
#pragma GCC unroll 24
    for (int k = 0; k < Rows * Vectors; ++k) {
      const int i = k / Vectors;
      const int j = k % Vectors;
      const V factor = Mul(splat(s.steps[i].step), load_or(s.scales + j * lanes, columns, 0));
      const V addend =
          s.addend.data == nullptr ? Zero(d) : load_or(s.addend.data + i * s.addend.stride + j * lanes, columns, 0);
      store_up_to(MulAdd(ConvertTo(d, sums[i][j]), factor, addend), s.c + i * s.c_stride + j * lanes, columns);
    }
    s.codes += Rows * s.code_stride;
    s.steps += Rows;
    s.c += Rows * s.c_stride;
    if (s.addend.data != nullptr) s.addend.data += Rows * s.addend.stride;
  }
  strip = s;
}

/// Covers the rows with tiles of nearly one height, since a short tile is slow.
template <bool Vnni, int Vectors, int... Heights>
void multiply_strip(Strip<Vnni> s, int64_t rows, std::integer_sequence<int, Heights...>) {
  static constexpr std::array table{multiply_tiles<Vnni, Heights + 1, Vectors>...};
  if (rows <= tile_rows<Vnni>) return table[rows - 1](s, 1);
  const int64_t tiles = (rows + tile_rows<Vnni> - 1) / tile_rows<Vnni>;
  if (rows % tiles > 0) table[rows / tiles](s, rows % tiles);
  table[rows / tiles - 1](s, tiles - rows % tiles);
}

template <bool Vnni>
void multiply_blocks(const Product<float>& p, const QuantizedMatrix& b, const Finish<float>* finish) {
  if (!b.packed) return multiply_quantized(p, b, finish);
  constexpr int64_t room = 2 * deepest_quantized / sizeof(Code<Vnni>);
  constexpr auto heights = std::make_integer_sequence<int, tile_rows<Vnni> >();
  constexpr int64_t least_finished = 2048;
  alignas(64) Code<Vnni> codes[room];
  Steps steps[block_rows];
  const int64_t stride = std::max<int64_t>(panels_for(p.k), 1) * panel_width;
  const int64_t most_rows = std::min(block_rows, room / stride);
  for (int64_t row = 0; row < p.m;) {
    // The last two blocks are about as tall as each other.
    const int64_t left = p.m - row;
    const int64_t rows = left <= most_rows ? left : std::min(most_rows, (left + 1) / 2);
    const auto row_at = [&](int64_t i) { return BalancedRow{p.a.from(row + i, 0).data, b.balance, p.k}; };
    for (int64_t i = 0; i < rows; ++i) steps[i] = measure_row(row_at(i));
    for (int64_t i = 0; i < rows; ++i) write_codes<Vnni>(row_at(i), steps[i], codes + i * stride);

    for (int64_t column = 0, finished = 0; column < p.n;) {
      const bool wide = p.n - column >= tile_vectors * lanes;
      const Strip<Vnni> strip{codes,
                              stride,
                              steps,
                              b.data + packed_place(column, 0, p.k),
                              b.scales + column,
                              quads_for(p.k),
                              p.c + row * p.c_stride + column,
                              p.c_stride,
                              p.addend.from(row, column),
                              wide ? tile_vectors * lanes : std::min(lanes, p.n - column)};
      wide ? multiply_strip<Vnni, tile_vectors>(strip, rows, heights) : multiply_strip<Vnni, 1>(strip, rows, heights);
      column += strip.columns;
      if (finish != nullptr && (column == p.n || (column % 64 == 0 && (column - finished) * rows >= least_finished))) {
        finish->run(finish->argument, row, rows, finished, column - finished);
        finished = column;
      }
    }
    row += rows;
  }
}

#endif

void dequantize_vectors(const int8_t* weights, float scale, int64_t count, float* out) {
  int64_t k = 0;
  for (; k + lanes <= count; k += lanes)
    StoreU(Mul(ConvertTo(d, PromoteTo(Ints(), LoadU(Rebind<int8_t, D>(), weights + k))), splat(scale)), d, out + k);
  dequantize_row(weights + k, scale, count - k, out + k);
}

}  // namespace

const QuantizedKernels* quantized_table([[maybe_unused]] bool vnni) {
  static constexpr QuantizedKernels widening{multiply_blocks<false>, dequantize_vectors};
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  static constexpr QuantizedKernels with_vnni{multiply_blocks<true>, dequantize_vectors};
  static const bool has_vnni = []() HWY_ATTR {
    constexpr unsigned avx512_vnni = 1U << 11;
    constexpr unsigned avx_vnni = 1U << 4;
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    __get_cpuid_count(7, lanes == 16 ? 0 : 1, &eax, &ebx, &ecx, &edx);
    return (lanes == 16 ? ecx & avx512_vnni : eax & avx_vnni) != 0;
  }();
  if (vnni && has_vnni) return &with_vnni;
#endif
  return &widening;
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodc::kernels {

HWY_EXPORT(quantized_table);

const QuantizedKernels& vector_quantized(bool vnni) { return *HWY_DYNAMIC_DISPATCH(quantized_table)(vnni); }

}  // namespace lodc::kernels
#endif
