#include "lodc/operators/kernels/vector_kernels.h"

#include "lodc/operators/kernels/norms.h"
#include "lodc/operators/kernels/sequence.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lodc/operators/kernels/vector_kernels.cc"
#include <hwy/foreach_target.h>

// These must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

#include "lodc/operators/kernels/vector_folds-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {
namespace {

template <Opcode Code>
HWY_INLINE V apply_vector([[maybe_unused]] V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
#define LODC_VECTOR(name, arity, integers, scalar, vector) \
  if constexpr (Code == Opcode::name) return vector;
  LODC_OPCODES(LODC_VECTOR)
#undef LODC_VECTOR
}

/// The columns from `begin` up to `end` of every row, `Vectors` at a time. With 0 vectors, less than one.
template <Opcode Code, int Arity, int Vectors>
HWY_INLINE void vector_columns(const Tile<float>& tile, int64_t begin, int64_t end) {
  constexpr int count = std::max(Vectors, 1);
  const float* a = tile.a.data;
  const float* b = tile.b.data;
  const float* c = tile.c.data;
  float* out = tile.out;
  const int64_t masks[] = {tile.a.mask, tile.b.mask, tile.c.mask};  // locals cannot alias the stores
  for (int64_t rows = tile.rows; rows > 0; --rows) {
    for (int64_t k = begin; k < end; k += count * lanes) {
      V results[count];
#pragma GCC unroll 4
      for (int j = 0; j < count; ++j) {
        const auto load = [&](const float* row, int64_t mask) HWY_ATTR {
          return Vectors == 0 ? load_first(row + (k & mask), end - begin) : LoadU(d, row + (k & mask) + j * lanes);
        };
        const V x = load(a, masks[0]);
        results[j] = apply_vector<Code>(x, Arity > 1 ? load(b, masks[1]) : x, Arity > 2 ? load(c, masks[2]) : x);
      }
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) StoreU(results[j], d, out + k + j * lanes);
      if (Vectors == 0) store_first(results[0], out + k, end - begin);
    }
    if (rows == 1) return;
    a += tile.a.stride;
    b += tile.b.stride;
    c += tile.c.stride;
    out += tile.out_stride;
  }
}

template <Opcode Code, int Arity>
HWY_NOINLINE HWY_FLATTEN void last_columns(const Tile<float>& tile, int64_t begin) {
  const int64_t whole = tile.columns & -lanes;
  if (begin < whole) vector_columns<Code, Arity, 1>(tile, begin, whole);
  if (whole < tile.columns) vector_columns<Code, Arity, 0>(tile, whole, tile.columns);
}

template <Opcode Code, int Arity>
HWY_FLATTEN void vector_tile(const Tile<float>& tile) {
  const int64_t most = tile.columns & -(4 * lanes);
  if (most > 0) vector_columns<Code, Arity, 4>(tile, 0, most);
  if (most < tile.columns) last_columns<Code, Arity>(tile, most);
}

/// The columns are a whole number of vectors.
void spread_tile(const Tile<float>& given) {
  const Tile<float> tile = given;
  for (int64_t r = 0; r < tile.rows; ++r) {
    const V value = splat(tile.a.data[r * tile.a.stride]);
    for (int64_t k = 0; k < tile.columns; k += lanes) StoreU(value, d, tile.out + r * tile.out_stride + k);
  }
}

#define LODC_TILE(name, arity, integers, scalar, vector) vector_tile<Opcode::name, arity>,
constexpr TileFunction<float> tiles[] = {LODC_OPCODES(LODC_TILE) spread_tile};
#undef LODC_TILE

HWY_INLINE float sum_lanes(V x) { return GetLane(SumOfLanes(d, x)); }

float sum(const float* x, int64_t count) {
  constexpr int chains = 4;
  double total = 0;
  for (int64_t k = 0; k < count;) {
    const int64_t end = std::min(count, k + block_terms * chains * lanes);
    V parts[chains] = {Zero(d), Zero(d), Zero(d), Zero(d)};
    for (; k + chains * lanes <= end; k += chains * lanes) {
      for (int j = 0; j < chains; ++j) parts[j] = Add(parts[j], LoadU(d, x + k + j * lanes));
    }
    for (; k < end; k += lanes) parts[0] = Add(parts[0], load_or(x + k, end - k, 0));
    total += sum_lanes(Add(Add(parts[0], parts[1]), Add(parts[2], parts[3])));
  }
  return static_cast<float>(total);
}

/// The processor's own maximum is fast, but may drop a NaN. Magnitudes as integers tell whether there was one.
template <Fold Kind>
float extreme(const float* x, int64_t count) {
  const RebindToSigned<D> ints;
  V best[2] = {splat(identity<float>(Kind)), splat(identity<float>(Kind))};
  Vec<decltype(ints)> largest[2] = {Zero(ints), Zero(ints)};
  const auto take = [&](int chain, V value) HWY_ATTR {
    best[chain] = Kind == Fold::max ? Max(best[chain], value) : Min(best[chain], value);
    largest[chain] = Max(largest[chain], BitCast(ints, Abs(value)));
  };
  int64_t k = 0;
  for (; k + 2 * lanes <= count; k += 2 * lanes) {
    take(0, LoadU(d, x + k));
    take(1, LoadU(d, x + k + lanes));
  }
  for (; k < count; k += lanes) take(0, load_or(x + k, count - k, identity<float>(Kind)));
  if (!AllFalse(d, nan_lanes(BitCast(d, Max(largest[0], largest[1]))))) return std::numeric_limits<float>::quiet_NaN();
  return GetLane(Kind == Fold::max ? MaxOfLanes(d, Max(best[0], best[1])) : MinOfLanes(d, Min(best[0], best[1])));
}

float fold(Fold kind, const float* x, int64_t count) {
  if (kind == Fold::sum) return sum(x, count);
  return kind == Fold::max ? extreme<Fold::max>(x, count) : extreme<Fold::min>(x, count);
}

void fold_rows(Fold kind, const Rows<float>& rows, float scale, float* out) {
  if (rows.width == 1 && rows.stride == 1 && rows.index == nullptr)
    return void(*out = fold(kind, rows.data, rows.count) * scale);
  if (kind == Fold::sum) return fold_rows_as<Fold::sum>(rows, scale, out);
  kind == Fold::max ? fold_rows_as<Fold::max>(rows, scale, out) : fold_rows_as<Fold::min>(rows, scale, out);
}

void argmax_rows(const Rows<float>& rows, int64_t first, int64_t* out) {
  if (rows.count > std::numeric_limits<int32_t>::max()) return reference::argmax_rows(rows, first, out);
  const RebindToSigned<D> ints;
  for (int64_t column = 0; column < rows.width; column += lanes) {
    const int64_t width = std::min(lanes, rows.width - column);
    V top = load_or(rows.data + column, width, 0);
    auto best = Zero(ints);
    for (int64_t k = 1; k < rows.count; ++k) {
      const V x = load_or(rows.data + k * rows.stride + column, width, 0);
      const Mask<D> stays = Or(Le(x, top), nan_lanes(top));
      top = IfThenElse(stays, top, x);
      best = IfThenElse(RebindMask(ints, stays), best, Set(ints, static_cast<int32_t>(k)));
    }
    int32_t positions[lanes];
    StoreU(best, ints, positions);
    for (int64_t c = 0; c < width; ++c) out[column + c] = first + positions[c];
  }
}

void add_scaled(const float* x, float scale, int64_t count, float* out) {
  int64_t k = 0;
  for (; k + lanes <= count; k += lanes) StoreU(MulAdd(LoadU(d, x + k), splat(scale), LoadU(d, out + k)), d, out + k);
  if (const int64_t rest = count - k; rest > 0) {
    store_first(MulAdd(load_first(x + k, rest), splat(scale), load_first(out + k, rest)), out + k, rest);
  }
}

void softmax(const float* x, int64_t count, bool logarithm, float* out) {
  const V top = splat(extreme<Fold::max>(x, count));
  double total = 0;
  for (int64_t k = 0; k < count;) {
    V part = Zero(d);
    for (const int64_t end = std::min(count, k + block_terms * lanes); k < end; k += lanes) {
      const V shifted = Sub(load_or(x + k, count - k, -infinity), top);
      const V power = exp(shifted);
      part = Add(part, power);
      store_up_to(logarithm ? shifted : power, out + k, count - k);
    }
    total += sum_lanes(part);
  }
  const V all = splat(static_cast<float>(total));
  const V correction = logarithm ? log(all) : Div(splat(1), all);
  for (int64_t k = 0; k < count; k += lanes) {
    const V value = load_or(out + k, count - k, 0);
    store_up_to(logarithm ? Sub(value, correction) : Mul(value, correction), out + k, count - k);
  }
}

}  // namespace

void weigh_rows(const Rows<float>& rows, const float* weights, float* out) {
  fold_rows_as<Fold::sum>(rows, 1, out, [weights](int64_t k) { return weights[k]; });
}

void ranks_of(const int32_t* keys, int64_t size, int32_t* ranks) {
  const RebindToSigned<D> ints;
  for (int32_t first = 0; first < size; first += lanes) {
    const auto own = LoadU(ints, keys + first);
    auto rank = Set(ints, first);
    // An equal key counts if it lies earlier, which outside this vector is so for all lanes or for none.
    const int64_t last = std::min<int64_t>(size, first + lanes);
    for (int32_t k = 0; k < first; ++k) rank = Add(rank, VecFromMask(ints, Lt(own, Set(ints, keys[k]))));
    for (int32_t k = first; k < last; ++k) {
      const auto other = Set(ints, keys[k]);
      const auto earlier = VecFromMask(ints, Lt(Set(ints, k - first), Iota(ints, 0)));
      rank = Sub(rank, Or(VecFromMask(ints, Lt(other, own)), And(VecFromMask(ints, Eq(other, own)), earlier)));
    }
    for (int64_t k = last; k < size; ++k) rank = Sub(rank, VecFromMask(ints, Lt(Set(ints, keys[k]), own)));
    StoreU(rank, ints, ranks + first);
  }
}

double squares(const float* x, int64_t count) {
  constexpr int chains = 4;
  double total = 0;
  for (int64_t k = 0; k < count;) {
    const int64_t end = std::min(count, k + block_terms * chains * lanes);
    V parts[chains] = {Zero(d), Zero(d), Zero(d), Zero(d)};
    for (; k + chains * lanes <= end; k += chains * lanes) {
      for (int j = 0; j < chains; ++j) {
        const V value = LoadU(d, x + k + j * lanes);
        parts[j] = MulAdd(value, value, parts[j]);
      }
    }
    for (; k < end; k += lanes) {
      const V value = load_or(x + k, end - k, 0);
      parts[0] = MulAdd(value, value, parts[0]);
    }
    total += sum_lanes(Add(Add(parts[0], parts[1]), Add(parts[2], parts[3])));
  }
  return total;
}

const RowKernels<float>* row_table() {
  static constexpr RowKernels<float> table{tiles, fold, fold_rows, argmax_rows, add_scaled, softmax};
  return &table;
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodc::kernels {

HWY_EXPORT(row_table);
HWY_EXPORT(ranks_of);
HWY_EXPORT(squares);
HWY_EXPORT(weigh_rows);

const RowKernels<float>& vector_rows() { return *HWY_DYNAMIC_DISPATCH(row_table)(); }

double sum_of_squares(const float* x, int64_t count) { return HWY_DYNAMIC_DISPATCH(squares)(x, count); }

void count_ranks(const int32_t* keys, int64_t size, int32_t* ranks) {
  HWY_DYNAMIC_DISPATCH(ranks_of)(keys, size, ranks);
}

void vector_weighted_sum(const Rows<float>& rows, const float* weights, float* out) {
  HWY_DYNAMIC_DISPATCH(weigh_rows)(rows, weights, out);
}

FlushSubnormals::FlushSubnormals(bool active) : active_(active) {
#ifdef __SSE__
  constexpr unsigned flush_and_read_as_zero = 0x8040;
  if (active_) _mm_setcsr((saved_ = _mm_getcsr()) | flush_and_read_as_zero);
#endif
}

FlushSubnormals::~FlushSubnormals() {
#ifdef __SSE__
  if (active_) _mm_setcsr(saved_);
#endif
}

}  // namespace lodc::kernels
#endif
