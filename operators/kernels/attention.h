#pragma once

// Attention for one head of one sequence, in blocks of queries and keys, so that the scores never exist all at once.

#include "lodc/operators/kernels/dense.h"

namespace lodc::kernels {

/// Some columns of a row-major matrix.
template <class T>
struct Columns {
  T* data;
  int64_t stride;
  int64_t width;

  T* row(int64_t r) const { return data + r * stride; }
};

template <class T>
struct AttentionHead {
  int64_t queries, keys;
  Columns<const T> q, k, v;
  T scale;
  bool causal;

  /// How many keys the query sees.
  int64_t visible(int64_t query) const {
    return causal ? std::clamp<int64_t>(query + 1 + keys - queries, 0, keys) : keys;
  }
};

template <class T>
class AttentionBlocks {
 public:
  using Multiply = void (*)(const Product<T>&);
  static constexpr int64_t query_block = 64;
  static constexpr int64_t key_block = 512 / sizeof(T);

  AttentionBlocks(const RowKernels<T>& kernels, Multiply multiply) : kernels_(kernels), multiply_(multiply) {}

  /// Writes the result, and for each query the log of the sum of its exponentiated scores.
  void forward(const AttentionHead<T>& head, const Columns<T>& out, const Columns<T>& log_sums) {
    for (row_ = 0; row_ < head.queries; row_ += query_block) {
      rows_ = std::min(query_block, head.queries - row_);
      T tops[query_block];
      T sums[query_block];
      std::fill_n(tops, rows_, std::numeric_limits<T>::lowest());
      std::fill_n(sums, rows_, T{0});
      const int64_t keys = head.visible(row_ + rows_ - 1);
      for (key_ = 0; key_ < keys; key_ += key_block) {
        score(head, keys);
        for (int64_t r = 0; r < rows_; ++r) {
          const T top = larger(tops[r], kernels_.fold(Fold::max, scores_ + r * keys_, keys_));
          if (key_ > 0 && top != tops[r]) {  // what was summed so far was relative to a lower maximum
            const T shrink = std::exp(tops[r] - top);
            sums[r] *= shrink;
            scale_row(out, row_ + r, shrink);
          }
          tops[r] = top;
        }
        exponentiate(tops, 1);
        for (int64_t r = 0; r < rows_; ++r) sums[r] += kernels_.fold(Fold::sum, scores_ + r * keys_, keys_);
        multiply_({scores_, head.v.row(key_), out.row(row_), rows_, out.width, keys_, keys_, head.v.stride, out.stride,
                   false, false, 1, key_ > 0});
      }
      for (int64_t r = 0; r < rows_; ++r) {
        const bool blind = head.visible(row_ + r) == 0;
        blind ? void(std::fill_n(out.row(row_ + r), out.width, T{0})) : scale_row(out, row_ + r, 1 / sums[r]);
        *log_sums.row(row_ + r) = blind ? 0 : tops[r] + std::log(sums[r]);
      }
    }
  }

  /// Adds to `dq`, `dk` and `dv`.
  void backward(const AttentionHead<T>& head, const Columns<const T>& log_sums, const Columns<const T>& offsets,
                const Columns<const T>& d, const Columns<T>& dq, const Columns<T>& dk, const Columns<T>& dv) {
    for (row_ = 0; row_ < head.queries; row_ += query_block) {
      rows_ = std::min(query_block, head.queries - row_);
      const int64_t keys = head.visible(row_ + rows_ - 1);
      for (key_ = 0; key_ < keys; key_ += key_block) {
        score(head, keys);
        exponentiate(log_sums.row(row_), log_sums.stride);
        multiply_({scores_, d.row(row_), dv.row(key_), keys_, d.width, rows_, keys_, d.stride, dv.stride, true, false,
                   1, true});
        multiply_({d.row(row_), head.v.row(key_), slopes_, rows_, keys_, d.width, d.stride, head.v.stride, keys_, false,
                   true, 1});
        subtract(slopes_, offsets.row(row_), offsets.stride);
        const TileView<T> slopes{slopes_, 0, -1};
        kernels_.tiles[static_cast<int>(Opcode::mul)]({slopes_, 0, slopes, {scores_, 0, -1}, slopes, 1, rows_ * keys_});
        multiply_({slopes_, head.k.row(key_), dq.row(row_), rows_, dq.width, keys_, keys_, head.k.stride, dq.stride,
                   false, false, head.scale, true});
        multiply_({slopes_, head.q.row(row_), dk.row(key_), keys_, dk.width, rows_, keys_, head.q.stride, dk.stride,
                   true, false, head.scale, true});
      }
    }
  }

 private:
  void score(const AttentionHead<T>& head, int64_t keys) {
    keys_ = std::min(key_block, keys - key_);
    multiply_({head.q.row(row_), head.k.row(key_), scores_, rows_, keys_, head.q.width, head.q.stride, head.k.stride,
               keys_, false, true, head.scale});
    for (int64_t r = 0; head.causal && r < rows_; ++r) {
      const int64_t seen = std::clamp<int64_t>(head.visible(row_ + r) - key_, 0, keys_);
      std::fill(scores_ + r * keys_ + seen, scores_ + (r + 1) * keys_, -std::numeric_limits<T>::infinity());
    }
  }

  /// Takes one number from each row of a block.
  void subtract(T* block, const T* numbers, int64_t stride) {
    for (int64_t r = 0; r < rows_; ++r) std::fill_n(repeated_ + r * max_lanes, max_lanes, numbers[r * stride]);
    const TileView<T> view{block, keys_, -1};
    kernels_.tiles[static_cast<int>(Opcode::sub)]({block, keys_, view, {repeated_, max_lanes, 0}, view, rows_, keys_});
  }

  void exponentiate(const T* shifts, int64_t stride) {
    subtract(scores_, shifts, stride);
    const TileView<T> all{scores_, 0, -1};
    kernels_.tiles[static_cast<int>(Opcode::exp)]({scores_, 0, all, all, all, 1, rows_ * keys_});
  }

  void scale_row(const Columns<T>& matrix, int64_t row, T factor) const {
    kernels_.fold_rows(Fold::sum, {matrix.row(row), 1, matrix.width, matrix.width}, factor, matrix.row(row));
  }

  const RowKernels<T>& kernels_;
  Multiply multiply_;
  // The block in hand: its first query and key, and how many of each.
  int64_t row_ = 0, rows_ = 0, key_ = 0, keys_ = 0;
  alignas(64) T scores_[query_block * key_block];
  alignas(64) T slopes_[query_block * key_block];
  alignas(64) T repeated_[query_block * max_lanes];
};

}  // namespace lodc::kernels
