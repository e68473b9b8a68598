#pragma once

#include <algorithm>
#include <bit>

#include "lodc/operators/kernels/row_kernels.h"

namespace lodc::kernels {

/// Numbers ids in the order in which they first appear, in time and memory that do not depend on their range.
class IdNumbering {
 public:
  /// For up to `most` ids: `distinct` has room for that many, and `cells` for four times as many and one more.
  IdNumbering(int64_t most, int64_t* distinct, int64_t* cells)
      : distinct_(distinct), cells_(cells), mask_(std::bit_floor(static_cast<uint64_t>(4 * most + 1)) - 1) {
    std::fill_n(distinct, most, -1);
    std::fill_n(cells, mask_ + 1, -1);
  }

  int64_t number(int64_t id, uint64_t hash) {
    for (;; ++hash) {  // at most half of the cells are ever taken
      int64_t& cell = cells_[hash & mask_];
      if (cell < 0) distinct_[cell = count_++] = id;
      if (distinct_[cell] == id) return cell;
    }
  }

  int64_t count() const { return count_; }

 private:
  int64_t* distinct_;
  int64_t* cells_;
  uint64_t mask_;
  int64_t count_ = 0;
};

/// Copies row k of `rows` over row `targets[k]` of `out`, for targets from `begin` up to `end`. The first to name a row
/// wins.
template <class T>
void put_rows(const Rows<T>& rows, const int64_t* targets, int64_t begin, int64_t end, T* out) {
  for (int64_t k = rows.count; k-- > 0;) {
    if (targets[k] >= begin && targets[k] < end) std::copy_n(rows.row(k), rows.width, out + targets[k] * rows.width);
  }
}

}  // namespace lodc::kernels
