#pragma once

// The dynamic programmes of a linear-chain CRF. A transition table has a row of start scores, a row of end scores, and
// then a row for each tag, with the score of each tag that may follow it.

#include "lodc/operators/kernels/log_domain.h"
#include "lodc/operators/kernels/row_kernels.h"

namespace lodc::kernels {

/// Work tables pad their rows to a multiple of this, so that the inner loops have a fixed length and vectorise.
inline constexpr int64_t tag_block = 4;

constexpr int64_t padded_tags(int64_t tags) { return (tags + tag_block - 1) / tag_block * tag_block; }

namespace crf_detail {

template <bool MaxPlus, int Blocks, class T>
void combine_columns(const T* x, int64_t x_stride, const T* rows, int64_t count, int64_t width, T* out) {
  T totals[Blocks][tag_block];
  for (auto& block : totals) std::fill_n(block, tag_block, MaxPlus ? impossible<T> : T{0});
  for (int64_t i = 0; i < count; ++i) {
    const T weight = x[i * x_stride];
#pragma GCC unroll 8
    for (int b = 0; b < Blocks; ++b) {
      for (int64_t c = 0; c < tag_block; ++c) {
        const T element = rows[i * width + b * tag_block + c];
        T& total = totals[b][c];
        if constexpr (MaxPlus) {
          total = std::max(weight + element, total);
        } else {
          total += weight * element;
        }
      }
    }
  }
  for (int b = 0; b < Blocks; ++b) std::copy_n(totals[b], tag_block, out + b * tag_block);
}

/// out[j] = sum over i of x[i] * rows[i, j]; or with `MaxPlus`, the largest x[i] + rows[i, j]. `width` is padded.
template <bool MaxPlus, class T>
void combine_rows(const T* x, int64_t x_stride, const T* rows, int64_t count, int64_t width, T* out) {
  constexpr int64_t most = 6;
  constexpr decltype(&combine_columns<MaxPlus, 1, T>) loops[most] = {
      combine_columns<MaxPlus, 1, T>, combine_columns<MaxPlus, 2, T>, combine_columns<MaxPlus, 3, T>,
      combine_columns<MaxPlus, 4, T>, combine_columns<MaxPlus, 5, T>, combine_columns<MaxPlus, 6, T>};
  for (int64_t first = 0; first < width; first += most * tag_block) {
    loops[std::min(most, (width - first) / tag_block) - 1](x, x_stride, rows + first, count, width, out + first);
  }
}

}  // namespace crf_detail

/// The loss and gradients of one batch. A sequence is the rows from `begin` up to `end`, of which there is at least
/// one, and threads may work on different sequences at once.
///
/// It multiplies probabilities that are scaled at each step. That is exact to rounding while every tag can be reached
/// with a fair weight; a sequence where one cannot is done again with logarithms, so no score is too extreme.
template <class T>
class CrfBatch {
 public:
  /// `Size` is an integer or a symbolic size.
  template <class Size>
  static Size scratch_bytes(Size rows, Size tags) {
    const Size width = tags + (tag_block - 1);
    return (rows * 2 + 1) * tags * sizeof(double) + (rows * 2 + tags * 3) * width * sizeof(T) + rows;
  }

  CrfBatch(const RowKernels<T>& loops, const T* emission, const T* transition, const int64_t* label, int64_t rows,
           int64_t tags, void* scratch)
      : loops_(loops),
        emission_(emission),
        transition_(transition),
        label_(label),
        rows_(rows),
        tags_(tags),
        width_(padded_tags(tags)),
        best_arrival_(static_cast<double*>(scratch)),
        log_alpha_(best_arrival_ + tags),
        log_arrival_(log_alpha_ + rows * tags),
        weights_(reinterpret_cast<T*>(log_arrival_ + rows * tags)),
        transposed_(weights_ + tags * width_),
        partial_(transposed_ + tags * width_),
        alpha_(partial_ + tags * width_),
        arrival_(alpha_ + rows * width_),
        in_logs_(reinterpret_cast<bool*>(arrival_ + rows * width_)) {
    scale_transitions();
  }

  /// The negative log-likelihood of the labels.
  T loss(int64_t begin, int64_t end) const {
    double score = 0;
    for (int64_t t = begin; t < end; ++t) {
      score += unary_score(t, label_[t], begin, end) + (t > begin ? pair_score(label_[t - 1], label_[t]) : 0);
    }
    return static_cast<T>(-log_ratio(score, log_partition(begin, end)));
  }

  /// Writes the sequence's rows of `out`, and keeps what `transition_gradient` needs.
  void emission_gradient(int64_t begin, int64_t end, T upstream, T* out) const {
    const double log_total = log_partition(begin, end);
    std::fill(in_logs_ + begin + 1, in_logs_ + end, in_logs_[begin]);
    in_logs_[begin] ? marginals_in_logs(begin, end, log_total, out) : scaled_marginals(begin, end, out);
    std::fill_n(arrival_ + begin * width_, width_, T{0});  // no transition leads into a sequence
    for (int64_t t = begin; t < end; ++t) {
      out[t * tags_ + label_[t]] -= 1;
      for (int64_t j = 0; j < tags_; ++j) out[t * tags_ + j] *= upstream;
      for (int64_t j = 0; j < tags_; ++j) arrival_[t * width_ + j] *= upstream;
    }
  }

  /// Writes what concerns `tag` in `out`: its start and end scores and the transitions from it. Every sequence has been
  /// through `emission_gradient`. Threads may work on different tags at once.
  void transition_gradient(int64_t tag, const int64_t* offsets, int64_t sequences, const T* upstream,
                           const T* emission_gradient, T* out) const {
    T* row = out + (2 + tag) * tags_;
    expected_transitions(tag, row);
    double starts = 0;
    double ends = 0;
    for (int64_t s = 0; s < sequences; ++s) {
      const int64_t begin = offsets[s];
      const int64_t end = offsets[s + 1];
      if (begin == end) continue;
      starts += emission_gradient[begin * tags_ + tag];
      ends += emission_gradient[(end - 1) * tags_ + tag];
      for (int64_t t = begin + 1; t < end; ++t) {
        if (label_[t - 1] == tag) row[label_[t]] -= upstream[s];
        for (int64_t j = 0; in_logs_[t] && j < tags_; ++j) {
          row[j] += static_cast<T>(upstream[s] * pair_marginal(t, tag, j));
        }
      }
    }
    out[tag] = static_cast<T>(starts);
    out[tags_ + tag] = static_cast<T>(ends);
  }

 private:
  /// While each tag is reached with this weight, what underflows is too small to change a digit of the result.
  static constexpr T least_arrival = static_cast<T>(sizeof(T) == sizeof(float) ? 1e-14 : 1e-140);

  double pair_score(int64_t from, int64_t to) const { return transition_[(2 + from) * tags_ + to]; }

  double unary_score(int64_t t, int64_t tag, int64_t begin, int64_t end) const {
    const double score = emission_[t * tags_ + tag];
    return score + (t == begin ? transition_[tag] : 0) + (t == end - 1 ? transition_[tags_ + tag] : 0);
  }

  void exponentiate(T* values, int64_t count) const {
    const TileView<T> in{values, 0, -1};
    loops_.tiles[static_cast<int>(Opcode::exp)]({values, 0, in, in, in, 1, count});
  }

  void scale_transitions() {
    std::fill_n(weights_, tags_ * width_, impossible<T>);
    std::fill_n(transposed_, tags_ * width_, T{0});
    for (int64_t j = 0; j < tags_; ++j) {
      double& best = best_arrival_[j] = impossible<double>;
      for (int64_t i = 0; i < tags_; ++i) best = larger(best, pair_score(i, j));
      for (int64_t i = 0; i < tags_; ++i) {
        weights_[i * width_ + j] = pair_score(i, j) == best ? 0 : static_cast<T>(pair_score(i, j) - best);
      }
    }
    exponentiate(weights_, tags_ * width_);
    for (int64_t i = 0; i < tags_; ++i) {
      for (int64_t j = 0; j < tags_; ++j) transposed_[j * width_ + i] = weights_[i * width_ + j];
    }
  }

  /// The log of the total weight of all paths. `in_logs_[begin]` then says which tables hold the forward pass.
  double log_partition(int64_t begin, int64_t end) const {
    const double scaled = scaled_forward(begin, end);
    in_logs_[begin] = !std::isfinite(scaled);
    return in_logs_[begin] ? forward_in_logs(begin, end) : scaled;
  }

  /// Fills `alpha_` with each tag's own weight, of which the largest in a row is 1. Returns the log of the divisors.
  double scale_emissions(int64_t begin, int64_t end) const {
    double log_scale = 0;
    for (int64_t t = begin; t < end; ++t) {
      const auto fill_row = [&](const auto& score) {
        double top = impossible<double>;
        for (int64_t j = 0; j < tags_; ++j) top = std::max(score(j), top);
        for (int64_t j = 0; j < tags_; ++j) alpha_[t * width_ + j] = static_cast<T>(score(j) - top);
        for (int64_t j = tags_; j < width_; ++j) alpha_[t * width_ + j] = impossible<T>;
        log_scale += top;
      };
      if (t > begin && t < end - 1) {
        fill_row([&](int64_t j) { return emission_[t * tags_ + j] + best_arrival_[j]; });
      } else {
        fill_row([&](int64_t j) { return unary_score(t, j, begin, end) + (t > begin ? best_arrival_[j] : 0); });
      }
    }
    exponentiate(alpha_ + begin * width_, (end - begin) * width_);
    return log_scale;
  }

  /// Not finite if scaling is not safe for this sequence.
  double scaled_forward(int64_t begin, int64_t end) const {
    double log_total = scale_emissions(begin, end);
    double product = 1;  // of the divisors whose log is still to be added
    for (int64_t t = begin; t < end; ++t) {
      T* alpha = alpha_ + t * width_;
      T* arrival = arrival_ + t * width_;
      if (t == begin) std::fill_n(arrival, width_, T{1});
      if (t > begin) crf_detail::combine_rows<false>(alpha - width_, 1, weights_, tags_, width_, arrival);
      T total = 0;
      bool safe = true;
      for (int64_t j = 0; j < tags_; ++j) {
        total += alpha[j] *= arrival[j];
        safe &= arrival[j] >= least_arrival;
      }
      if (!safe) return std::numeric_limits<double>::quiet_NaN();
      const T scale = 1 / total;
      for (int64_t j = 0; j < tags_; ++j) alpha[j] *= scale;
      product *= total;
      if (product < 1e-100 || product > 1e100) {
        log_total += std::log(product);
        product = 1;
      }
    }
    return log_total + std::log(product);
  }

  /// Writes each tag's probability to `out`, and turns `arrival_` into that probability over the arriving weight.
  void scaled_marginals(int64_t begin, int64_t end, T* out) const {
    std::copy_n(alpha_ + (end - 1) * width_, tags_, out + (end - 1) * tags_);
    T* beta = arrival_ + begin * width_;  // a row that nothing else needs
    for (int64_t t = end - 1; t > begin; --t) {
      T* ratio = arrival_ + t * width_;
      for (int64_t j = 0; j < tags_; ++j) ratio[j] = out[t * tags_ + j] / ratio[j];
      crf_detail::combine_rows<false>(ratio, 1, transposed_, tags_, width_, beta);
      for (int64_t i = 0; i < tags_; ++i) out[(t - 1) * tags_ + i] = alpha_[(t - 1) * width_ + i] * beta[i];
    }
  }

  /// How often each transition from `tag` is expected in the scaled sequences, weighted by their upstream gradients.
  void expected_transitions(int64_t tag, T* out) const {
    constexpr int64_t block = 256;  // so that rounding error does not grow with the batch
    T* partial = partial_ + tag * width_;
    std::fill_n(out, tags_, T{0});
    for (int64_t t = 1; t < rows_; t += block) {
      crf_detail::combine_rows<false>(alpha_ + (t - 1) * width_ + tag, width_, arrival_ + t * width_,
                                      std::min(block, rows_ - t), width_, partial);
      for (int64_t j = 0; j < tags_; ++j) out[j] += partial[j] * weights_[tag * width_ + j];
    }
  }

  double forward_in_logs(int64_t begin, int64_t end) const {
    for (int64_t t = begin; t < end; ++t) {
      for (int64_t j = 0; j < tags_; ++j) {
        const auto from = [&](int64_t i) { return log_alpha_[(t - 1) * tags_ + i] + pair_score(i, j); };
        log_arrival_[t * tags_ + j] = t == begin ? 0 : log_sum_exp(tags_, from);
        log_alpha_[t * tags_ + j] = log_arrival_[t * tags_ + j] + unary_score(t, j, begin, end);
      }
    }
    return log_sum_exp(tags_, [&](int64_t j) { return log_alpha_[(end - 1) * tags_ + j]; });
  }

  /// The probability of `from` at row `t - 1` and `to` at row `t`, once `marginals_in_logs` has passed `t`.
  double pair_marginal(int64_t t, int64_t from, int64_t to) const {
    return std::exp(log_alpha_[(t - 1) * tags_ + from] + pair_score(from, to) + log_arrival_[t * tags_ + to]);
  }

  /// As `scaled_marginals`, on `log_arrival_`.
  void marginals_in_logs(int64_t begin, int64_t end, double log_total, T* out) const {
    // Zeros keep this sequence out of `expected_transitions`.
    std::fill(alpha_ + begin * width_, alpha_ + end * width_, T{0});
    std::fill(arrival_ + begin * width_, arrival_ + end * width_, T{0});
    for (int64_t t = end - 1; t >= begin; --t) {
      for (int64_t i = 0; i < tags_; ++i) {
        double marginal = t == end - 1 ? std::exp(log_ratio(log_alpha_[t * tags_ + i], log_total)) : 0;
        for (int64_t j = 0; t < end - 1 && j < tags_; ++j) marginal += pair_marginal(t + 1, i, j);
        out[t * tags_ + i] = static_cast<T>(marginal);
        log_arrival_[t * tags_ + i] = log_ratio(std::log(marginal), log_arrival_[t * tags_ + i]);
      }
    }
  }

  const RowKernels<T>& loops_;
  const T* emission_;
  const T* transition_;
  const int64_t* label_;
  int64_t rows_, tags_, width_;

  /// The largest score of a transition into each tag, which counts as part of that tag's emission.
  double* best_arrival_;
  double* log_alpha_;
  double* log_arrival_;
  /// exp(transition score - `best_arrival_`)
  T* weights_;
  T* transposed_;
  T* partial_;
  /// The probability of each tag given the rows up to its own.
  T* alpha_;
  /// The row of `alpha_` before, times `weights_`.
  T* arrival_;
  bool* in_logs_;
};

/// The best paths of one batch. Sequences are given as to CrfBatch.
template <class T>
class Viterbi {
 public:
  template <class Size>
  static Size scratch_bytes(Size rows, Size tags) {
    return (rows + tags) * (tags + (tag_block - 1)) * sizeof(T);
  }

  Viterbi(const T* emission, const T* transition, int64_t tags, void* scratch)
      : emission_(emission),
        transition_(transition),
        tags_(tags),
        width_(padded_tags(tags)),
        pairs_(static_cast<T*>(scratch)),
        best_(pairs_ + tags * width_) {
    std::fill_n(pairs_, tags * width_, T{0});
    for (int64_t i = 0; i < tags; ++i) std::copy_n(transition + (2 + i) * tags, tags, pairs_ + i * width_);
  }

  /// Writes the sequence's rows of `path`. A tie goes to the lowest tag, from the end backwards.
  void decode(int64_t begin, int64_t end, int64_t* path) const {
    for (int64_t t = begin; t < end; ++t) {
      T* best = best_ + t * width_;
      if (t == begin) std::copy_n(transition_, tags_, best);
      if (t > begin) crf_detail::combine_rows<true>(best - width_, 1, pairs_, tags_, width_, best);
      T top = std::numeric_limits<T>::lowest();
      for (int64_t j = 0; j < tags_; ++j) top = std::max(best[j] += emission_[t * tags_ + j], top);
      // Scores near 0 keep their precision however long the sequence is.
      for (int64_t j = 0; j < tags_; ++j) best[j] -= top;
    }
    // Looking again for the one choice that matters at each row costs less than recording them all.
    path[end - 1] = best_tag(end - 1, transition_ + tags_, 1);
    for (int64_t t = end - 1; t > begin; --t) path[t - 1] = best_tag(t - 1, pairs_ + path[t], width_);
  }

 private:
  int64_t best_tag(int64_t t, const T* onward, int64_t stride) const {
    int64_t tag = 0;
    T top = impossible<T>;
    for (int64_t i = 0; i < tags_; ++i) {
      const T score = best_[t * width_ + i] + onward[i * stride];
      tag = score > top ? i : tag;
      top = std::max(top, score);
    }
    return tag;
  }

  const T* emission_;
  const T* transition_;
  int64_t tags_, width_;
  T* pairs_;
  T* best_;
};

}  // namespace lodc::kernels
