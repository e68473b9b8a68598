#pragma once

// The inner loops that every other kernel is made of. `reference_rows` is the plain form; vector_kernels.h has the
// same table in vector code.

#include <algorithm>

#include "lodc/operators/kernels/opcodes.h"

namespace lodc::kernels {

enum class Fold : uint8_t { sum, max, min };

template <class T>
constexpr T identity(Fold fold) {
  using Limits = std::numeric_limits<T>;
  if (fold == Fold::sum) return 0;
  if (Limits::has_infinity) return fold == Fold::max ? -Limits::infinity() : Limits::infinity();
  return fold == Fold::max ? Limits::min() : Limits::max();
}

/// `count` rows of `width` elements, `stride` apart: consecutive ones, or those that `index` picks from `height`.
template <class T>
struct Rows {
  const T* data;
  int64_t count, width, stride;
  const int64_t* index = nullptr;
  int64_t height = 0;

  /// Null where the index picks no row.
  const T* row(int64_t k) const {
    if (index == nullptr) return data + k * stride;
    return in_range(index[k], height) ? data + index[k] * stride : nullptr;
  }
};

template <class T>
struct RowKernels {
  const TileFunction<T>* tiles;
  /// Folds `count` elements into one.
  T (*fold)(Fold fold, const T* x, int64_t count);
  /// Folds rows into one row, and multiplies that by `scale`.
  void (*fold_rows)(Fold fold, const Rows<T>& rows, T scale, T* out);
  /// For each column, `first` plus the position of its first maximum. There is at least one row, and no index.
  void (*argmax_rows)(const Rows<T>& rows, int64_t first, int64_t* out);
  /// out += scale * x
  void (*add_scaled)(const T* x, T scale, int64_t count, T* out);
  /// `out` may be `x`.
  void (*softmax)(const T* x, int64_t count, bool logarithm, T* out);
};

namespace reference {

/// Sums are kept in double, or wrap.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

template <class T>
T fold_pair(Fold fold, T a, T b) {
  if (fold == Fold::sum) return apply_scalar<Opcode::add>(a, b, b);
  return fold == Fold::max ? larger(a, b) : smaller(a, b);
}

template <class T>
T fold(Fold fold, const T* x, int64_t count) {
  Total<T> total = identity<T>(fold);
  for (int64_t k = 0; k < count; ++k) total = fold_pair<Total<T>>(fold, total, x[k]);
  return static_cast<T>(total);
}

/// As `fold_rows`, of `term(k, x)` for each element x of the k-th row.
template <class T, class Stored, class Term>
void fold_terms(Fold fold, const Rows<Stored>& rows, T scale, T* out, const Term& term) {
  constexpr int64_t block = 32;
  for (int64_t first = 0; first < rows.width; first += block) {
    const int64_t width = std::min(block, rows.width - first);
    Total<T> totals[block];
    std::fill_n(totals, width, identity<T>(fold));
    for (int64_t k = 0; k < rows.count; ++k) {
      const Stored* row = rows.row(k);
      for (int64_t c = 0; row != nullptr && c < width; ++c)
        totals[c] = fold_pair<Total<T>>(fold, totals[c], term(k, row[first + c]));
    }
    for (int64_t c = 0; c < width; ++c) out[first + c] = static_cast<T>(totals[c] * scale);
  }
}

template <class T>
void fold_rows(Fold fold, const Rows<T>& rows, T scale, T* out) {
  fold_terms(fold, rows, scale, out, [](int64_t, T x) { return x; });
}

template <class T>
void argmax_rows(const Rows<T>& rows, int64_t first, int64_t* out) {
  for (int64_t c = 0; c < rows.width; ++c) {
    int64_t best = 0;
    for (int64_t k = 1; k < rows.count; ++k) {
      const T top = rows.data[best * rows.stride + c];
      if (!is_nan(top) && !(rows.data[k * rows.stride + c] <= top)) best = k;
    }
    out[c] = first + best;
  }
}

template <class T>
void add_scaled(const T* x, T scale, int64_t count, T* out) {
  for (int64_t k = 0; k < count; ++k) out[k] = apply_scalar<Opcode::mul_add>(x[k], scale, out[k]);
}

template <class T>
void softmax([[maybe_unused]] const T* x, [[maybe_unused]] int64_t count, [[maybe_unused]] bool logarithm,
             [[maybe_unused]] T* out) {
  if constexpr (std::is_floating_point_v<T>) {
    const T top = fold(Fold::max, x, count);
    double total = 0;
    for (int64_t k = 0; k < count; ++k) total += std::exp(x[k] - top);
    const double log_total = std::log(total);
    for (int64_t k = 0; k < count; ++k) {
      out[k] = static_cast<T>(logarithm ? (x[k] - top) - log_total : std::exp(x[k] - top) / total);
    }
  }
}

}  // namespace reference

template <class T>
inline constexpr RowKernels<T> reference_rows{scalar_tiles<T>,          reference::fold<T>,
                                              reference::fold_rows<T>,  reference::argmax_rows<T>,
                                              reference::add_scaled<T>, reference::softmax<T>};

}  // namespace lodc::kernels
