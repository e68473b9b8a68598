#pragma once

// Attention for one head of one sequence, in blocks of queries and keys, so that the scores never exist all at once.
// A block of scores has a row for each key, so each query's softmax runs down a column and all go side by side.

#include "lodc/operators/kernels/product.h"
#include "lodc/operators/kernels/vector_code.h"

namespace lodc::kernels {

/// Some columns of a row-major matrix.
template <class T>
struct Columns {
  T* data;
  int64_t stride;
  int64_t width;

  T* row(int64_t r) const { return data + r * stride; }
  Matrix<std::remove_const_t<T>> from(int64_t r, Layout layout = Layout::plain) const {
    return {row(r), stride, layout};
  }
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
  // The blocks are on the stack, of which a device that runs an exported model has little.
  static constexpr int64_t query_block = has_vector_code<float> ? 64 : 4;
  static constexpr int64_t key_block = has_vector_code<float> ? 512 / sizeof(T) : repeats;

  AttentionBlocks(const RowKernels<T>& kernels, const ProductKernels<T>& products)
      : kernels_(kernels), products_(products) {}

  /// Writes the result, and for each query the log of the sum of its exponentiated scores.
  void forward(const AttentionHead<T>& head, const Columns<T>& out, const Columns<T>& log_sums) {
    for (query_ = 0; query_ < head.queries; query_ += query_block) {
      queries_ = std::min(query_block, head.queries - query_);
      alignas(64) T tops[query_block];
      alignas(64) T sums[query_block];
      alignas(64) T fresh[query_block];
      alignas(64) T factors[query_block];
      std::fill_n(tops, query_block, std::numeric_limits<T>::lowest());
      std::fill_n(sums, query_block, T{0});
      const int64_t keys = head.visible(query_ + queries_ - 1);
      for (key_ = 0; key_ < keys; key_ += key_block) {
        score(head, keys);
        kernels_.fold_rows(Fold::max, {scores_, keys_, queries_, queries_}, 1, fresh);
        apply(Opcode::max, 1, fresh, fresh, tops);
        if (key_ > 0) {  // what was summed so far was relative to a lower maximum
          apply(Opcode::sub, 1, factors, tops, fresh);
          apply(Opcode::exp, 1, factors, factors, factors);
          apply(Opcode::mul, 1, sums, sums, factors);
          scale_rows(out, factors);
        }
        std::copy_n(fresh, query_block, tops);
        exponentiate(tops);
        kernels_.fold_rows(Fold::sum, {scores_, keys_, queries_, queries_}, 1, fresh);
        apply(Opcode::add, 1, sums, sums, fresh);
        multiply({{scores_, queries_, Layout::transposed},
                  head.v.from(key_),
                  out.row(query_),
                  out.stride,
                  queries_,
                  out.width,
                  keys_},
                 key_ > 0);
      }
      std::fill_n(factors, query_block, T{1});
      apply(Opcode::div, 1, factors, factors, sums);
      scale_rows(out, factors);
      apply(Opcode::log, 1, sums, sums, sums);
      for (int64_t q = 0; q < queries_; ++q) {
        const bool blind = head.visible(query_ + q) == 0;
        if (blind) std::fill_n(out.row(query_ + q), out.width, T{0});
        *log_sums.row(query_ + q) = blind ? 0 : tops[q] + sums[q];
      }
    }
  }

  void backward(const AttentionHead<T>& head, const Columns<const T>& log_sums, const Columns<const T>& offsets,
                const Columns<const T>& d, const Columns<T>& dq, const Columns<T>& dk, const Columns<T>& dv) {
    if (head.queries == 0) {
      clear(dk, 0, head.keys);
      clear(dv, 0, head.keys);
    }
    // The last queries see every key, so they go first and set what the others add to.
    for (int64_t end = head.queries; end > 0; end = query_) {
      query_ = (end - 1) / query_block * query_block;
      queries_ = end - query_;
      const bool adds = end < head.queries;
      alignas(64) T shifts[query_block];
      alignas(64) T means[query_block];
      for (int64_t q = 0; q < queries_; ++q) {
        shifts[q] = *log_sums.row(query_ + q);
        means[q] = *offsets.row(query_ + q);
      }
      const int64_t keys = head.visible(end - 1);
      if (keys == 0) clear(dq, query_, end);
      for (key_ = 0; key_ < keys; key_ += key_block) {
        score(head, keys);
        exponentiate(shifts);
        multiply({{scores_, queries_}, d.from(query_), dv.row(key_), dv.stride, keys_, dv.width, queries_}, adds);
        multiply({head.v.from(key_), d.from(query_, Layout::transposed), slopes_, queries_, keys_, queries_, d.width},
                 false);
        apply(Opcode::sub, keys_, slopes_, slopes_, means);
        const TileView<T> slopes{slopes_, 0, -1};
        kernels_.tiles[static_cast<int>(Opcode::mul)](
            {slopes_, 0, slopes, {scores_, 0, -1}, slopes, 1, keys_ * queries_});
        multiply({{slopes_, queries_, Layout::transposed},
                  head.k.from(key_),
                  dq.row(query_),
                  dq.stride,
                  queries_,
                  dq.width,
                  keys_,
                  head.scale},
                 key_ > 0);
        multiply(
            {{slopes_, queries_}, head.q.from(query_), dk.row(key_), dk.stride, keys_, dk.width, queries_, head.scale},
            adds);
      }
    }
  }

 private:
  void multiply(const Product<T>& product, bool adds) const {
    products_.multiply(adds ? product.accumulating() : product, nullptr);
  }

  /// On `rows` rows of `x` with a number for each query, and the one row `y`.
  void apply(Opcode opcode, int64_t rows, T* out, const T* x, const T* y) const {
    const TileView<T> left{x, queries_, -1};
    kernels_.tiles[static_cast<int>(opcode)]({out, queries_, left, {y, 0, -1}, left, rows, queries_});
  }

  void score(const AttentionHead<T>& head, int64_t keys) {
    keys_ = std::min(key_block, keys - key_);
    // The rows of one head lie apart, and those of a long sequence do not stay in the core's own cache.
    for (int64_t k = key_; keys > key_block && k < key_ + keys_; ++k) {
      prefetch<false>(head.k.row(k), 0, head.k.width);
      prefetch<false>(head.v.row(k), 0, head.v.width);
    }
    multiply({head.k.from(key_), head.q.from(query_, Layout::transposed), scores_, queries_, keys_, queries_,
              head.q.width, head.scale},
             false);
    for (int64_t k = 0; head.causal && k < keys_; ++k) {
      const int64_t first_to_see = key_ + k + head.queries - head.keys;
      std::fill_n(scores_ + k * queries_, std::clamp<int64_t>(first_to_see - query_, 0, queries_),
                  -std::numeric_limits<T>::infinity());
    }
  }

  void exponentiate(const T* shifts) {
    apply(Opcode::sub, keys_, scores_, scores_, shifts);
    const TileView<T> all{scores_, 0, -1};
    kernels_.tiles[static_cast<int>(Opcode::exp)]({scores_, 0, all, all, all, 1, keys_ * queries_});
  }

  void scale_rows(const Columns<T>& matrix, const T* factors) {
    const TileView<T> column{factors, 1, 0};
    kernels_.tiles[spread_rows]({slopes_, repeats, column, column, column, queries_, repeats});
    const TileView<T> rows{matrix.row(query_), matrix.stride, -1};
    kernels_.tiles[static_cast<int>(Opcode::mul)](
        {matrix.row(query_), matrix.stride, rows, {slopes_, repeats, 0}, rows, queries_, matrix.width});
  }

  static void clear(const Columns<T>& matrix, int64_t begin, int64_t end) {
    for (int64_t r = begin; r < end; ++r) std::fill_n(matrix.row(r), matrix.width, T{0});
  }

  static_assert(key_block >= repeats);

  const RowKernels<T>& kernels_;
  const ProductKernels<T>& products_;
  // The block in hand: its first query and key, and how many of each.
  int64_t query_ = 0, queries_ = 0, key_ = 0, keys_ = 0;
  alignas(64) T scores_[query_block * key_block];
  alignas(64) T slopes_[query_block * key_block];
};

}  // namespace lodc::kernels
