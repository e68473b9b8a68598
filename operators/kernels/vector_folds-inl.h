// Folds rows into one. Highway compiles this file once for each instruction set, hence the guard.
#if defined(LODC_VECTOR_FOLDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LODC_VECTOR_FOLDS_INL_H
#undef LODC_VECTOR_FOLDS_INL_H
#else
#define LODC_VECTOR_FOLDS_INL_H
#endif

#include "lodc/operators/kernels/row_kernels.h"
#include "lodc/operators/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {

/// Long sums go in blocks of this many terms, so that rounding error does not grow with the length.
inline constexpr int64_t block_terms = 256;

template <Fold Kind>
HWY_INLINE V fold_pair(V a, V b) {
  if constexpr (Kind == Fold::sum) return Add(a, b);
  return Kind == Fold::max ? larger(b, a) : smaller(b, a);
}

HWY_INLINE V load_floats(const float* x) { return LoadU(d, x); }
HWY_INLINE V load_floats(const int8_t* x) { return ConvertTo(d, PromoteTo(Ints(), LoadU(Rebind<int8_t, D>(), x))); }

/// A row that is narrower than a vector. The other lanes may hold anything.
HWY_INLINE V load_narrow(const Rows<float>& rows, const float* row) { return load_first(row, rows.width); }
HWY_INLINE V load_narrow(const Rows<int8_t>& rows, const int8_t* row) {
  // Bytes have no masked load, but nothing writes to the rows that follow in a table of weights.
  if (rows.data + rows.height * rows.stride - row >= lanes) return load_floats(row);
  int8_t padded[lanes]{};
  std::copy_n(row, rows.width, padded);
  return load_floats(padded);
}

/// Folds `Vectors` vectors of columns, held in registers; with 0, less than one. If the last would overhang the row, it
/// ends where that does, and repeats some columns.
template <Fold Kind, int Vectors, class T, class... Weight>
HWY_INLINE void fold_columns(const Rows<T>& rows, int64_t first, float scale, float* out, const Weight&... weight) {
  constexpr int count = std::max(Vectors, 1);
  const int64_t last = std::min(first + (Vectors - 1) * lanes, rows.width - lanes);
  const auto column = [&](int j) { return j + 1 < Vectors ? first + j * lanes : last; };
  V totals[count];
  for (V& total : totals) total = splat(identity<float>(Kind));
  for (int64_t k = 0; k < rows.count;) {
    V parts[count];
    for (V& part : parts) part = splat(identity<float>(Kind));
    for (const int64_t end = std::min(rows.count, k + block_terms); k < end; ++k) {
      const T* row = rows.row(k);
      if (row == nullptr) continue;
      for (int j = 0; j < count; ++j) {
        V value = Vectors == 0 ? load_narrow(rows, row) : load_floats(row + column(j));
        ((value = Mul(value, splat(weight(k)))), ...);
        parts[j] = fold_pair<Kind>(parts[j], value);
      }
    }
    for (int j = 0; j < count; ++j) totals[j] = fold_pair<Kind>(totals[j], parts[j]);
  }
  for (int j = 0; j < Vectors; ++j) StoreU(Mul(totals[j], splat(scale)), d, out + column(j));
  if (Vectors == 0) store_first(Mul(totals[0], splat(scale)), out, rows.width);
}

/// Folds the columns from `first` on in tiles of `Vectors`, and what is left in narrower ones. No tile leaves a lone
/// vector, for that could read columns that are written, and `out` may be a row.
template <Fold Kind, int Vectors, class T, class... Weight>
HWY_INLINE void fold_tiles(const Rows<T>& rows, int64_t first, float scale, float* out, const Weight&... weight) {
  int64_t left = (rows.width - first + lanes - 1) / lanes;
  for (; left == Vectors || left >= Vectors + 2; left -= Vectors, first += Vectors * lanes)
    fold_columns<Kind, Vectors>(rows, first, scale, out, weight...);
  if constexpr (Vectors > 1) {
    if (left > 0) fold_tiles<Kind, std::min(Vectors - 1, 4)>(rows, first, scale, out, weight...);
  }
}

/// As `RowKernels::fold_rows`. If `weight` is given, the k-th row is first multiplied by `weight(k)`.
template <Fold Kind, class T, class... Weight>
void fold_rows_as(const Rows<T>& rows, float scale, float* out, const Weight&... weight) {
  if (rows.width < lanes) return fold_columns<Kind, 0>(rows, 0, scale, out, weight...);
  fold_tiles<Kind, 8>(rows, 0, scale, out, weight...);
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
