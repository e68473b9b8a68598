#pragma once

#include <algorithm>
#include <bit>
#include <numeric>

#include "lodc/operators/kernels/row_kernels.h"

namespace lodc::kernels {

/// A strict order in which NaN is the largest value.
template <bool Descending, class T>
bool ranks_before(T a, T b) {
  return Descending ? !(a <= b) && !is_nan(b) : !(b <= a) && !is_nan(a);
}

/// The positions of the `count` first of `size` values in sorted order, for a count from 1 to `size`. Equal values
/// keep their order.
template <bool Descending, class T>
void sort_order(const T* x, int64_t size, int64_t count, int64_t* out) {
  const auto before = [x](int64_t a, int64_t b) {
    return a < b ? !ranks_before<Descending>(x[b], x[a]) : ranks_before<Descending>(x[a], x[b]);
  };
  std::iota(out, out + count, 0);
  if (count < size) {
    std::make_heap(out, out + count, before);
    T last = x[*out];
    for (int64_t place = count; place < size; ++place) {
      if (!ranks_before<Descending>(x[place], last)) continue;
      std::pop_heap(out, out + count, before);
      out[count - 1] = place;
      std::push_heap(out, out + count, before);
      last = x[*out];
    }
  }
  std::sort(out, out + count, before);
}

/// Sorts numbers that all differ. No branch depends on a comparison, since half of those would be mispredicted.
inline void sort_distinct(int64_t* keys, int64_t size, int depth) {
  constexpr int64_t few = 12;
  for (; size > few; --depth) {
    if (depth == 0) return std::sort(keys, keys + size);  // the pivots have been unlucky
    int64_t* const samples[] = {keys + size / 4, keys + size / 2, keys + size - size / 4};
    const int64_t pivot =
        std::max(std::min(*samples[0], *samples[1]), std::min(std::max(*samples[0], *samples[1]), *samples[2]));
    int64_t below = 0;
    for (int64_t k = 0; k < size; ++k) {
      const int64_t key = keys[k];
      keys[k] = keys[below];
      keys[below] = key;
      below += key < pivot ? 1 : 0;
    }
    sort_distinct(keys, below, depth - 1);
    keys += below;
    size -= below;
  }
  for (int64_t k = 1; k < size; ++k) {
    int64_t carried = keys[k];
    for (int64_t j = 0; j < k; ++j) {
      const int64_t key = keys[j];
      keys[j] = std::min(key, carried);
      carried = std::max(key, carried);
    }
    keys[k] = carried;
  }
}

/// An integer that orders as `ranks_before` orders `x`.
inline int32_t rank_key(int32_t x) { return x; }
inline int32_t rank_key(float x) {
  constexpr int32_t highest = std::numeric_limits<int32_t>::max();
  constexpr int32_t infinite = 0x7f800000;
  const int32_t magnitude = std::bit_cast<int32_t>(x) & highest;
  const int32_t sign = std::bit_cast<int32_t>(x) >> 31;
  return magnitude > infinite ? highest : (magnitude ^ sign) - sign;
}

inline constexpr int64_t few_keys = 64;

/// In vector code, the place of each of `size` keys in a stable sort. Both arrays have room for `few_keys`.
void count_ranks(const int32_t* keys, int64_t size, int32_t* ranks);

/// `sort_order` by faster methods for values of 32 bits, where there are few or all are kept.
template <bool Descending, class T>
void packed_sort_order(const T* x, int64_t size, int64_t count, int64_t* out) {
  if constexpr (sizeof(T) == 4) {
    const auto key = [x](int64_t k) { return Descending ? ~rank_key(x[k]) : rank_key(x[k]); };
    if (size <= few_keys) {
      int32_t keys[few_keys] = {};
      int32_t ranks[few_keys];
      int32_t order[few_keys];
      int64_t k = 0;
      for (; k + 8 <= size; k += 8) {  // a fixed count, which the compiler turns into vector code
        for (int j = 0; j < 8; ++j) keys[k + j] = key(k + j);
      }
      for (; k < size; ++k) keys[k] = key(k);
      count_ranks(keys, size, ranks);
      for (int32_t place = 0; place < size; ++place) order[ranks[place]] = place;
      return void(std::copy_n(order, count, out));
    }
    constexpr int64_t positions = int64_t{1} << 32;  // a key and its position share a word
    if (count == size && size <= positions) {
      for (int64_t k = 0; k < size; ++k) out[k] = key(k) * positions + k;
      sort_distinct(out, size, 2 * (64 - std::countl_zero(static_cast<uint64_t>(size))));
      for (int64_t k = 0; k < size; ++k) out[k] &= positions - 1;
      return;
    }
  }
  sort_order<Descending>(x, size, count, out);
}

/// The position of the first NaN, or else of the first maximum, of at least one value.
template <class T>
int64_t first_maximum(const RowKernels<T>& kernels, const T* x, int64_t count) {
  const T top = kernels.fold(Fold::max, x, count);
  return std::find_if(x, x + count - 1, [top](T value) { return value == top || is_nan(value); }) - x;
}

inline constexpr int64_t running_columns = 64;

/// Running totals down at most `running_columns` columns. A negative stride runs backwards. `out` may be `rows.data`.
template <class T>
void running_totals(const Rows<T>& rows, bool exclusive, T* out) {
  using Total = reference::Total<T>;
  // A fixed number of columns, all read before any is written, which lets the compiler use vectors.
  const auto advance = [x = rows.data, exclusive, out]<int Columns>(Total* totals, int64_t at) {
    T before[Columns];
    T after[Columns];
    for (int c = 0; c < Columns; ++c) {
      before[c] = static_cast<T>(totals[c]);
      totals[c] = reference::fold_pair<Total>(Fold::sum, totals[c], x[at + c]);
      after[c] = static_cast<T>(totals[c]);
    }
    if (exclusive) {
      for (int c = 0; c < Columns; ++c) out[at + c] = before[c];
    } else {
      for (int c = 0; c < Columns; ++c) out[at + c] = after[c];
    }
  };
  const int64_t count = rows.count, width = rows.width, stride = rows.stride;
  if (width == 1) {  // the total can stay in a register
    Total total = 0;
    for (int64_t k = 0; k < count; ++k) advance.template operator()<1>(&total, k * stride);
    return;
  }
  Total totals[running_columns];
  std::fill_n(totals, width, Total{0});
  for (int64_t k = 0; k < count; ++k) {
    int64_t c = 0;
    for (; c + 4 <= width; c += 4) advance.template operator()<4>(totals + c, k * stride + c);
    for (; c < width; ++c) advance.template operator()<1>(totals + c, k * stride + c);
  }
}

}  // namespace lodc::kernels
