// A block of rows is rounded to codes that stay in the first-level cache, while strips of the weights stream past.
// With VNNI one instruction adds four products to each sum. Elsewhere both sides are widened to 16 bits: the
// instruction of AVX2 that multiplies bytes adds pairs of products in 16 bits, where 2 * 255 * 127 saturates.

#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "lodc/operators/kernels/quantized.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lodc/operators/kernels/vector_quantized.cc"
#include <hwy/foreach_target.h>

// These must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

#include "lodc/operators/kernels/vector_folds-inl.h"
#include "lodc/operators/kernels/vector_maps-inl.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR

using Bits = RebindToUnsigned<D>;
using Totals = Vec<Ints>;
constexpr Ints ints;
constexpr Repartition<int8_t, D> bytes;
constexpr Repartition<int16_t, D> halves;

template <bool Vnni>
using Code = std::conditional_t<Vnni, uint8_t, uint16_t>;

// Widened weights take twice the registers, which leaves fewer for sums.
template <bool Vnni>
constexpr int tile_rows = Vnni ? 6 : 4;
constexpr int tile_vectors = lanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t block_rows = 48;

/// A row of a, and the factors of its columns or null.
struct BalancedRow {
  const float* x;
  const float* balance;
  int64_t count;
};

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

/// The range of the numbers that each lane has seen, and 0. As integers, the bits of floats are in order of magnitude,
/// with what is not finite last. As signed ones the negative floats come first, and as unsigned ones last.
struct Range {
  Vec<Ints> high;
  Vec<Bits> low;

  HWY_INLINE Range() : high(Zero(ints)), low(BitCast(Bits(), splat(-0.0F))) {}

  HWY_INLINE void take(V x) {
    high = Max(high, BitCast(ints, x));
    low = Max(low, BitCast(Bits(), x));
  }
};

/// `Steps` for each lane.
struct LaneSteps {
  V step, inverse;
  Totals zero;

  /// As `steps_between`.
  HWY_INLINE explicit LaneSteps(const Range& range) {
    const V low = BitCast(d, range.low);
    const V size = Sub(Div(BitCast(d, range.high), splat(255)), Div(low, splat(255)));
    const Mask<D> is_normal = Ge(size, splat(std::numeric_limits<float>::min()));
    step = MulAdd(size, Zero(d), IfThenElseZero(is_normal, size));  // NaN unless it is finite
    inverse = IfThenElseZero(is_normal, Div(splat(1), size));
    zero = NearestInt(IfThenElseZero(Gt(inverse, Zero(d)), Mul(Neg(low), inverse)));
  }
};

/// Adding this to a whole number leaves that in the low bits, which is quicker than a conversion that saturates.
constexpr float whole_bits = 0x1p23F;

/// Each lane's code is its low half. `origin` is `whole_bits` plus the zero.
HWY_INLINE Vec<Bits> codes_of(V x, V inverse, V origin) {
  return BitCast(Bits(), Min(Add(Round(Mul(x, inverse)), origin), splat(whole_bits + 255)));
}

/// The steps of each row of a block.
struct BlockSteps {
  alignas(64) float step[block_rows];
  alignas(64) float inverse[block_rows];
  alignas(64) int32_t zero[block_rows];
};

template <class RowAt>
HWY_INLINE void measure_rows(const RowAt& row_at, int64_t rows, BlockSteps& steps) {
  for (int64_t first = 0; first < rows; first += lanes) {
    Range all;
    for (int64_t i = first; i < std::min(rows, first + lanes); ++i) {
      Range own;
      for_each_vector(row_at(i), [&](int64_t, V v) HWY_ATTR { own.take(v); });
      const auto is_own = Eq(Iota(ints, 0), Set(ints, static_cast<int32_t>(i - first)));
      all.high = IfThenElse(is_own, MaxOfLanes(ints, own.high), all.high);
      all.low = IfThenElse(RebindMask(Bits(), is_own), MaxOfLanes(Bits(), own.low), all.low);
    }
    const LaneSteps found(all);
    Store(found.step, d, steps.step + first);
    Store(found.inverse, d, steps.inverse + first);
    Store(found.zero, ints, steps.zero + first);
  }
}

/// Wide codes are stored with the middle two of each four swapped, to meet a quad's even weights and then its odd.
template <bool Vnni>
HWY_INLINE void write_codes(const BalancedRow& row, float inverse, int32_t zero, Code<Vnni>* codes) {
  static constexpr int32_t swapped[] = {0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15};
  const V origin = splat(whole_bits + static_cast<float>(zero));
  const Rebind<Code<Vnni>, D> narrow;
  for_each_vector(row, [&](int64_t k, V v) HWY_ATTR {
    if constexpr (!Vnni) v = TableLookupLanes(v, SetTableIndices(d, swapped));
    StoreU(TruncateTo(narrow, codes_of(v, splat(inverse), origin)), narrow, codes + k);
  });
}

HWY_INLINE Totals four_bytes(const void* from) {
  int32_t value;
  std::memcpy(&value, from, sizeof(value));
  return Set(ints, value);
}

/// Highway has no such op, and reaches VNNI only on processors that have several later extensions too.
HWY_INLINE Totals add_quads(Totals sums, [[maybe_unused]] Totals codes, [[maybe_unused]] Totals weights) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(codes.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(codes.raw), "x"(weights.raw));
#endif
  return sums;
}

HWY_INLINE Totals pair_products(Totals codes, Vec<decltype(halves)> weights) {
  Totals rest = Zero(ints);
  const Totals first = ReorderWidenMulAccumulate(ints, BitCast(halves, codes), weights, Zero(ints), rest);
  return RearrangeToOddPlusEven(first, rest);
}

/// The same as `add_quads`, from the even and the odd codes of each quad as 16 bits each.
HWY_INLINE Totals add_widened(Totals sums, Totals even, Totals odd, Totals weights) {
  const auto pairs = BitCast(halves, weights);
  sums = Add(sums, pair_products(even, ShiftRight<8>(ShiftLeft<8>(pairs))));
  return Add(sums, pair_products(odd, ShiftRight<8>(pairs)));
}

/// The tiles down one strip.
template <bool Vnni>
struct Strip {
  const Code<Vnni>* codes;
  int64_t code_stride;
  const float* steps;
  const int32_t* zeros;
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
    Totals sums[Rows][Vectors];
#pragma GCC unroll 24
    for (int k = 0; k < Rows * Vectors; ++k) {
      const int i = k / Vectors;
      const int j = k % Vectors;
      sums[i][j] = Mul(Set(ints, -s.zeros[i]), load(s.weights + s.quads * line_bytes, j));
      if (Rows > 2 && j * lanes % panel_width == 0) __builtin_prefetch(s.c + i * s.c_stride + j * lanes, 1);
    }
    const Code<Vnni>* codes = s.codes;
    for (const int8_t *line = s.weights, *end = line + s.quads * line_bytes; line != end; line += line_bytes) {
      Totals weights[Vectors];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) weights[j] = load(line, j);
#pragma GCC unroll 6
      for (int i = 0; i < Rows; ++i) {
        const Code<Vnni>* own = codes + i * s.code_stride;
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) {
          if constexpr (Vnni) {
            sums[i][j] = add_quads(sums[i][j], four_bytes(own), weights[j]);
          } else {
            sums[i][j] = add_widened(sums[i][j], four_bytes(own), four_bytes(own + 2), weights[j]);
          }
        }
      }
      codes += quad;
    }
#pragma GCC unroll 24
    for (int k = 0; k < Rows * Vectors; ++k) {
      const int i = k / Vectors;
      const int j = k % Vectors;
      const V factor = Mul(splat(s.steps[i]), load_or(s.scales + j * lanes, columns, 0));
      const V addend =
          s.addend.data == nullptr ? Zero(d) : load_or(s.addend.data + i * s.addend.stride + j * lanes, columns, 0);
      store_up_to(MulAdd(ConvertTo(d, sums[i][j]), factor, addend), s.c + i * s.c_stride + j * lanes, columns);
    }
    s.codes += Rows * s.code_stride;
    s.steps += Rows;
    s.zeros += Rows;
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
  BlockSteps steps;
  const int64_t stride = std::max<int64_t>(panels_for(p.k), 1) * panel_width;
  const int64_t most_rows = std::min(block_rows, room / stride);
  for (int64_t row = 0; row < p.m;) {
    // The last two blocks are about as tall as each other.
    const int64_t left = p.m - row;
    const int64_t rows = left <= most_rows ? left : std::min(most_rows, (left + 1) / 2);
    const auto row_at = [&](int64_t i) { return BalancedRow{p.a.from(row + i, 0).data, b.balance, p.k}; };
    measure_rows(row_at, rows, steps);
    for (int64_t i = 0; i < rows; ++i)
      write_codes<Vnni>(row_at(i), steps.inverse[i], steps.zero[i], codes + i * stride);

    for (int64_t column = 0, finished = 0; column < p.n;) {
      const bool wide = p.n - column >= tile_vectors * lanes;
      const Strip<Vnni> strip{codes,
                              stride,
                              steps.step,
                              steps.zero,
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

// In a convolution the vectors run along the places, so each lane has a row, and a range, of its own.

/// A few vectors of places, which every filter is applied to in turn.
struct Places {
  /// Each lane has four codes, and those of the next quad of taps lie `stride` on.
  const int32_t* codes;
  int64_t quads, stride;
  const float* steps;
  const int32_t* zeros;
  /// How many lanes of the last vector are places.
  int64_t last_lanes;
  const int8_t* filters;
  const int32_t* filter_sums;
  FilterBank bank;
  Finishing<float> finishing;
  float* maps;
};

/// Rounds what the window sees at one vector of places. Quads of codes are written `stride` apart.
template <bool Partial>
void round_places(const Patches<float>& p, const float* balance, int32_t* codes, int64_t stride, float* steps,
                  int32_t* zeros) {
  const auto seen = [&](int64_t k) HWY_ATTR {
    const V x = Partial ? load_first(p.seen(k), p.places) : LoadU(d, p.seen(k));
    return balance == nullptr ? x : Mul(x, splat(balance[k]));
  };
  Range range;
  for (int64_t k = 0; k < p.depth; ++k) range.take(seen(k));
  const LaneSteps found(range);
  StoreU(found.step, d, steps);
  StoreU(found.zero, ints, zeros);
  const V origin = Add(ConvertTo(d, found.zero), splat(whole_bits));
  const auto code = [&](int64_t k) HWY_ATTR { return BitCast(ints, codes_of(seen(k), found.inverse, origin)); };
  for (int64_t k = 0; k < p.depth; k += quad, codes += stride) {
    const Totals pair = Or(And(code(k), Set(ints, 255)), ShiftLeft<8>(code(k + 1)));
    StoreU(Or(pair, Or(ShiftLeft<16>(code(k + 2)), ShiftLeft<24>(code(k + 3)))), ints, codes);
  }
}

/// For the filters from `first` on. Past the last one, it works that out again.
template <bool Vnni, int Vectors>
HWY_NOINLINE HWY_FLATTEN void convolve_tile(const Places& s, int64_t first) {
  constexpr int count = tile_rows<Vnni>;
  const auto filter = [&](int i) { return std::min(first + i, s.bank.count - 1); };
  const int8_t* weights[count];
  Totals totals[count][Vectors];
#pragma GCC unroll 24
  for (int k = 0; k < count * Vectors; ++k) {
    const int i = k / Vectors;
    weights[i] = s.filters + filter(i) * s.bank.filter_stride;
    totals[i][k % Vectors] = Mul(Set(ints, -s.filter_sums[filter(i)]), LoadU(ints, s.zeros + k % Vectors * lanes));
  }
  const Totals low_bytes = Set(ints, 0x00ff00ff);
  for (int64_t q = 0; q < s.quads; ++q) {
    Totals codes[Vectors];
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) codes[j] = LoadU(ints, s.codes + q * s.stride + j * lanes);
#pragma GCC unroll 24
    for (int k = 0; k < count * Vectors; ++k) {
      const Totals own = four_bytes(weights[k / Vectors] + q * quad);
      const Totals seen = codes[k % Vectors];
      Totals& total = totals[k / Vectors][k % Vectors];
      total = Vnni ? add_quads(total, seen, own)
                   : add_widened(total, And(seen, low_bytes), And(ShiftRight<8>(seen), low_bytes), own);
    }
  }

  const auto place = [&](int i, int j) { return filter(i) * s.bank.map_stride + j * lanes; };
  const auto width = [&](int j) { return j + 1 < Vectors ? lanes : s.last_lanes; };
  Sums<count, Vectors> sums;
#pragma GCC unroll 24
  for (int k = 0; k < count * Vectors; ++k) {
    const int j = k % Vectors;
    sums.at[k / Vectors][j] = Mul(ConvertTo(d, totals[k / Vectors][j]), LoadU(d, s.steps + j * lanes));
  }
  sums.finish(s.finishing, filter,
              [&](const float* data, int i, int j) HWY_ATTR { return load_or(data + place(i, j), width(j), 0); });
  float* maps = s.maps;
  sums.update([&](V x, int i, int j) HWY_ATTR {
    store_up_to(x, maps + place(i, j), width(j));
    prefetch<true>(maps, place(i, j) + 2 * strip_width, 1);
    return x;
  });
}

template <bool Vnni, int Vectors = most_vectors>
void convolve_strip(const Places& s, int64_t vectors) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return convolve_strip<Vnni, Vectors - 1>(s, vectors);
  }
  for (int64_t f = 0; f < s.bank.count; f += tile_rows<Vnni>) convolve_tile<Vnni, Vectors>(s, f);
}

template <bool Vnni>
void convolve_places(const Patches<float>& p, const FilterBank& bank, const int8_t* filters, const float* balance,
                     const Finishing<float>& finishing, float* maps) {
  constexpr int64_t room = deepest_filter / quad * max_lanes;
  constexpr int64_t most_filters = 1024;
  alignas(64) int32_t codes[room];
  alignas(64) float steps[strip_width];
  alignas(64) int32_t zeros[strip_width];
  int32_t filter_sums[most_filters];
  const int64_t quads = p.depth / quad;
  const int64_t widest = std::min<int64_t>(most_vectors, room / lanes / std::max<int64_t>(quads, 1));
  for_each_run(bank.count, most_filters, [&](int64_t first, int64_t count) HWY_ATTR {
    const int8_t* own = filters + first * bank.filter_stride;
    for (int64_t f = 0; f < count; ++f)
      filter_sums[f] = std::accumulate(own + f * bank.filter_stride, own + f * bank.filter_stride + p.depth, 0);
    for_each_run((p.places + lanes - 1) / lanes, widest, [&](int64_t vector, int64_t vectors) HWY_ATTR {
      Patches<float> seen = p;
      for (int64_t j = 0; j < vectors; ++j) {
        seen.pixels = p.pixels + (vector + j) * lanes;
        seen.places = std::min(lanes, p.places - (vector + j) * lanes);
        (seen.places < lanes ? round_places<true> : round_places<false>)(seen, balance, codes + j * lanes,
                                                                         vectors * lanes, steps + j * lanes,
                                                                         zeros + j * lanes);
      }
      const int64_t offset = first * bank.map_stride + vector * lanes;
      convolve_strip<Vnni>({codes,
                            quads,
                            vectors * lanes,
                            steps,
                            zeros,
                            seen.places,
                            own,
                            filter_sums,
                            {count, bank.filter_stride, bank.map_stride},
                            finishing.from(first, offset),
                            maps + offset},
                           vectors);
    });
  });
}

void dequantize_vectors(const int8_t* weights, float scale, int64_t count, float* out) {
  if (count < lanes) return dequantize_row(weights, scale, count, out);
  cover(count, [&](int64_t k) HWY_ATTR { StoreU(Mul(load_floats(weights + k), splat(scale)), d, out + k); });
}

void sum_vectors(const Rows<int8_t>& rows, const float* scales, float factor, float* out) {
  fold_rows_as<Fold::sum>(rows, factor, out, [scales, index = rows.index](int64_t k) { return scales[index[k]]; });
}

#endif

}  // namespace

const QuantizedKernels* quantized_table([[maybe_unused]] bool vnni) {
#if HWY_TARGET == HWY_SCALAR
  return &reference_quantized;
#else
  static constexpr QuantizedKernels widening{multiply_blocks<false>, convolve_places<false>, dequantize_vectors,
                                             sum_vectors, 70};
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  static constexpr QuantizedKernels with_vnni{multiply_blocks<true>, convolve_places<true>, dequantize_vectors,
                                              sum_vectors, 30};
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
#endif
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodc::kernels {

HWY_EXPORT(quantized_table);

const QuantizedKernels& vector_quantized(bool vnni) { return *HWY_DYNAMIC_DISPATCH(quantized_table)(vnni); }

}  // namespace lodc::kernels
#endif
