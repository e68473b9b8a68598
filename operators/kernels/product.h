#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "lodc/operators/kernels/row_kernels.h"

namespace lodc::kernels {

/// A packed matrix is cut into panels of this many columns, the last padded with zeros. Each panel lies row after row,
/// so a product reads it as one stream of whole cache lines.
inline constexpr int64_t panel_width = 16;

inline int64_t panels_for(int64_t columns) { return (columns + panel_width - 1) / panel_width; }

enum class Layout : uint8_t { plain, transposed, packed };

/// A matrix whose stored rows, or if it is packed its panels, lie `stride` apart.
template <class T>
struct Matrix {
  const T* data = nullptr;
  int64_t stride = 0;
  Layout layout = Layout::plain;

  int64_t offset(int64_t row, int64_t column) const {
    if (layout == Layout::packed) return column / panel_width * stride + row * panel_width + column % panel_width;
    return layout == Layout::plain ? row * stride + column : column * stride + row;
  }
  T at(int64_t row, int64_t column) const { return data[offset(row, column)]; }
  /// The part from this element on. In a packed matrix it must be in a panel's first column.
  Matrix from(int64_t row, int64_t column) const {
    return {data == nullptr ? data : data + offset(row, column), stride, layout};
  }
};

/// c[m, n] = alpha * a[m, k] * b[k, n] + addend. Only b may be packed.
template <class T>
struct Product {
  Matrix<T> a, b;
  T* c;
  int64_t c_stride;
  int64_t m, n, k;
  T alpha = 1;
  /// Plain, or absent. It may be c itself, and a stride of 0 repeats one row.
  Matrix<T> addend{};
  /// A hint to take the columns last first. Turning round each time reuses the part of b that is still in the cache.
  bool backwards = false;

  /// The product that gives only these rows and columns of c.
  Product block(int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    Product part = *this;
    if (k > 0) {
      part.a = a.from(row, 0);
      part.b = b.from(0, column);
    }
    part.addend = addend.from(row, column);
    part.c += row * c_stride + column;
    part.m = rows;
    part.n = columns;
    return part;
  }

  /// The same product, added to what c holds.
  Product accumulating() const {
    Product sum = *this;
    sum.addend = {c, c_stride};
    return sum;
  }
};

/// Work on each block of c as soon as that is complete, while it is in the cache.
template <class T>
struct Finish {
  static constexpr int most_operands = 6;

  void (*run)(const void* argument, int64_t row, int64_t rows, int64_t column, int64_t columns);
  const void* argument;
  /// Matrices laid out as c is, which `run` will read or, from `first_written` on, write. They are prefetched.
  const T* operands[most_operands];
  int count = 0;
  int first_written = 0;
};

/// `action` must outlive the result.
template <class T, class Action>
Finish<T> finish_with(const Action& action) {
  return {[](const void* argument, auto... block) { (*static_cast<const Action*>(argument))(block...); }, &action, {}};
}

/// Adds the products of a plain b to one row of c, from `column` on. The sums stay in registers even at -Os, and the
/// loop counts in the machine's own word, since a microcontroller pays several instructions for each 64-bit step.
template <class T, size_t... J>
void add_to_columns(const Product<T>& p, int64_t row, int64_t column, std::index_sequence<J...> /*columns*/) {
  const auto a_step = static_cast<size_t>(p.a.offset(0, 1));
  const auto b_step = static_cast<size_t>(p.b.stride);
  auto a_place = static_cast<size_t>(p.a.offset(row, 0));
  auto b_place = static_cast<size_t>(column);
  T* out = p.c + row * p.c_stride + column;
  T sums[] = {out[J]...};
  for (auto left = static_cast<size_t>(p.k); left > 0; --left, a_place += a_step, b_place += b_step) {
    const T factor = p.alpha * p.a.data[a_place];
    const T* terms = p.b.data + b_place;
    ((sums[J] += factor * terms[J]), ...);
  }
  ((out[J] = sums[J]), ...);
}

template <class T>
void multiply(const Product<T>& p, const Finish<T>* finish = nullptr) {
  for (int64_t i = 0; i < p.m; ++i) {
    T* out = p.c + i * p.c_stride;
    const T* addend = p.addend.from(i, 0).data;
    for (size_t j = 0; j < static_cast<size_t>(p.n); ++j) out[j] = addend == nullptr ? 0 : addend[j];
    if (p.b.layout == Layout::plain) {
      int64_t j = 0;
      for (; j + panel_width <= p.n; j += panel_width) add_to_columns(p, i, j, std::make_index_sequence<panel_width>());
      for (; j < p.n; ++j) add_to_columns(p, i, j, std::make_index_sequence<1>());
      continue;
    }
    for (int64_t j = 0; j < p.n; ++j) {
      T dot = 0;
      for (int64_t k = 0; k < p.k; ++k) dot += p.a.at(i, k) * p.b.at(k, j);
      out[j] += p.alpha * dot;
    }
  }
  if (finish != nullptr) finish->run(finish->argument, 0, p.m, 0, p.n);
}

/// Writes `matrix`, which is plain or transposed, as consecutive panels.
template <class T>
void pack(const Matrix<T>& matrix, int64_t rows, int64_t columns, T* out) {
  for (int64_t first = 0; first < columns; first += panel_width) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = first; column < first + panel_width; ++column)
        *out++ = column < columns ? matrix.at(row, column) : 0;
    }
  }
}

/// Adds `weights[k]` times row k to `out`. There is an index, and each entry picks a row.
template <class T>
void add_weighted(const Rows<T>& rows, const T* weights, T* out) {
  for (int64_t k = 0; k < rows.count; ++k) reference::add_scaled(rows.row(k), weights[k], rows.width, out);
}

template <class T>
struct ProductKernels {
  /// `finish` may be null.
  void (*multiply)(const Product<T>& product, const Finish<T>* finish);
  void (*pack)(const Matrix<T>& matrix, int64_t rows, int64_t columns, T* out);
  void (*add_weighted)(const Rows<T>& rows, const T* weights, T* out);
};

template <class T>
inline constexpr ProductKernels<T> reference_products{multiply<T>, pack<T>, add_weighted<T>};

}  // namespace lodc::kernels
