#pragma once

// The dynamic programmes of a linear-chain CRF. A transition table has a row of start scores, a row of end scores, and
// then a row for each tag, with the score of each tag that may follow it.

#include "lodc/operators/kernels/crf_steps.h"

namespace lodc::kernels {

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
    const Size width = tags + (max_lanes - 1);
    return (rows * 2 + tags * 3 + places) * width * sizeof(T) + (rows * 2 + 1) * tags * sizeof(double) + rows;
  }

  CrfBatch(const CrfSteps<T>& steps, const T* emission, const T* transition, const int64_t* label, int64_t rows,
           int64_t tags, void* scratch)
      : steps_(steps),
        emission_(emission),
        transition_(transition),
        label_(label),
        rows_(rows),
        tags_(tags),
        width_(padded_tags(tags)),
        weights_(static_cast<T*>(scratch)),
        transposed_(weights_ + tags * width_),
        partial_(transposed_ + tags * width_),
        priors_(partial_ + tags * width_),
        alpha_(priors_ + places * width_),
        arrival_(alpha_ + rows * width_),
        best_arrival_(reinterpret_cast<double*>(arrival_ + rows * width_)),
        log_alpha_(best_arrival_ + tags),
        log_arrival_(log_alpha_ + rows * tags),
        in_logs_(reinterpret_cast<bool*>(log_arrival_ + rows * tags)) {
    scale_transitions();
    scale_priors();
  }

  /// The negative log-likelihood of the labels.
  T loss(int64_t begin, int64_t end) const {
    double score = 0;
    for (int64_t t = begin; t < end; ++t) {
      score += unary_score(t, label_[t], begin, end) + (t > begin ? pair_score(label_[t - 1], label_[t]) : 0);
    }
    return static_cast<T>(-log_ratio(score, log_partition(begin, end)));
  }

  /// Writes the sequence's rows of `out`, and keeps what `expected_pairs` needs.
  void emission_gradient(int64_t begin, int64_t end, T upstream, T* out) const {
    const double log_total = log_partition(begin, end);
    in_logs_[begin] ? marginals_in_logs(begin, end, log_total, upstream, out)
                    : scaled_marginals(begin, end, upstream, out);
    for (int64_t t = begin; t < end; ++t) out[t * tags_ + label_[t]] -= upstream;
  }

  // The gradient of the transitions is made in two steps, once every sequence has been through `emission_gradient`.

  /// Writes the row of `tag` in `out`: how often each tag is expected to follow it. Threads may work on different tags.
  void expected_pairs(int64_t tag, const int64_t* offsets, int64_t sequences, const T* upstream, T* out) const {
    constexpr int64_t block = 512;  // so that rounding error does not grow with the batch
    T* row = out + (2 + tag) * tags_;
    T* partial = partial_ + tag * width_;
    std::fill_n(row, tags_, T{0});
    for (int64_t t = 1; t < rows_; t += block) {
      steps_.weighted_sum(alpha_ + (t - 1) * width_ + tag, width_, arrival_ + t * width_, std::min(block, rows_ - t),
                          tags_, partial);
      for (int64_t j = 0; j < tags_; ++j) row[j] += partial[j] * weights_[tag * width_ + j];
    }
    for (int64_t s = 0; s < sequences; ++s) {
      for (int64_t t = offsets[s] + 1; t < offsets[s + 1] && in_logs_[offsets[s]]; ++t) {
        for (int64_t j = 0; j < tags_; ++j) row[j] += static_cast<T>(upstream[s] * pair_marginal(t, tag, j));
      }
    }
  }

  /// Takes the labelled pairs away from `out`, and writes its start and end rows.
  void finish_transition_gradient(const int64_t* offsets, int64_t sequences, const T* upstream,
                                  const T* emission_gradient, T* out) const {
    std::fill_n(out, 2 * tags_, T{0});
    for (int64_t s = 0; s < sequences; ++s) {
      const int64_t begin = offsets[s];
      const int64_t end = offsets[s + 1];
      for (int64_t j = 0; begin < end && j < tags_; ++j) {
        out[j] += emission_gradient[begin * tags_ + j];
        out[tags_ + j] += emission_gradient[(end - 1) * tags_ + j];
      }
      for (int64_t t = begin + 1; t < end; ++t) out[(2 + label_[t - 1]) * tags_ + label_[t]] -= upstream[s];
    }
  }

 private:
  // A row's place in its sequence is a set of these.
  static constexpr int at_start = 1, at_end = 2, places = 4;

  static int place_of(int64_t t, int64_t begin, int64_t end) {
    return (t == begin ? at_start : 0) | (t == end - 1 ? at_end : 0);
  }

  double pair_score(int64_t from, int64_t to) const { return transition_[(2 + from) * tags_ + to]; }

  double edge_score(int place, int64_t tag) const {
    const double start = (place & at_start) != 0 ? transition_[tag] : 0;
    return start + ((place & at_end) != 0 ? transition_[tags_ + tag] : 0);
  }

  double unary_score(int64_t t, int64_t tag, int64_t begin, int64_t end) const {
    return emission_[t * tags_ + tag] + edge_score(place_of(t, begin, end), tag);
  }

  void scale_transitions() {
    std::fill_n(weights_, 2 * tags_ * width_, T{1});  // and `transposed_`
    for (int64_t j = 0; j < tags_; ++j) {
      double best = impossible<double>;
      for (int64_t i = 0; i < tags_; ++i) best = std::max(best, pair_score(i, j));
      best_arrival_[j] = best;
      for (int64_t i = 0; i < tags_; ++i) {
        const T weight = pair_score(i, j) == best ? 1 : std::exp(static_cast<T>(pair_score(i, j) - best));
        weights_[i * width_ + j] = transposed_[j * width_ + i] = weight;
      }
    }
  }

  void scale_priors() {
    std::fill_n(priors_, places * width_, T{0});
    for (int place = 0; place < places; ++place) {
      const auto score = [&](int64_t j) {
        return edge_score(place, j) + ((place & at_start) != 0 ? 0 : best_arrival_[j]);
      };
      double& top = prior_shifts_[place] = impossible<double>;
      for (int64_t j = 0; j < tags_; ++j) top = std::max(top, score(j));
      for (int64_t j = 0; j < tags_; ++j) priors_[place * width_ + j] = std::exp(static_cast<T>(score(j) - top));
    }
  }

  /// The log of the total weight of all paths. `in_logs_[begin]` then says which tables hold the forward pass.
  double log_partition(int64_t begin, int64_t end) const {
    const double scaled = scaled_forward(begin, end);
    in_logs_[begin] = !std::isfinite(scaled);
    return in_logs_[begin] ? forward_in_logs(begin, end) : scaled;
  }

  /// Not finite if scaling is not safe for this sequence.
  double scaled_forward(int64_t begin, int64_t end) const {
    double log_total = 0;
    double product = 1;  // of the divisors whose log is still to be added
    std::fill_n(arrival_ + begin * width_, width_, T{1});
    for (int64_t t = begin; t < end && std::isfinite(log_total); ++t) {
      T* alpha = alpha_ + t * width_;
      T* arrival = arrival_ + t * width_;
      if (t > begin) steps_.weighted_sum(alpha - width_, 1, weights_, tags_, tags_, arrival);
      const int place = place_of(t, begin, end);
      const StepScale<T> scale = steps_.forward(emission_ + t * tags_, priors_ + place * width_, arrival, tags_, alpha);
      log_total += scale.shift + prior_shifts_[place];
      product *= scale.total;
      if (product < 1e-100 || product > 1e100) {
        log_total += std::log(product);
        product = 1;
      }
    }
    return log_total + std::log(product);
  }

  /// Writes `upstream` times each tag's probability to `out`, and turns `arrival_` into that over the arriving weight.
  void scaled_marginals(int64_t begin, int64_t end, T upstream, T* out) const {
    T* beta = arrival_ + begin * width_;  // free, because no transition leads into a sequence
    std::fill_n(beta, width_, upstream);
    for (int64_t t = end - 1; t >= begin; --t) {
      steps_.backward(alpha_ + t * width_, beta, tags_, arrival_ + t * width_, out + t * tags_);
      if (t > begin) steps_.weighted_sum(arrival_ + t * width_, 1, transposed_, tags_, tags_, beta);
    }
    std::fill_n(beta, width_, T{0});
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
  void marginals_in_logs(int64_t begin, int64_t end, double log_total, T upstream, T* out) const {
    // Zeros keep this sequence out of the product in `expected_pairs`.
    std::fill(alpha_ + begin * width_, alpha_ + end * width_, T{0});
    std::fill(arrival_ + begin * width_, arrival_ + end * width_, T{0});
    for (int64_t t = end - 1; t >= begin; --t) {
      for (int64_t i = 0; i < tags_; ++i) {
        double marginal = t == end - 1 ? std::exp(log_ratio(log_alpha_[t * tags_ + i], log_total)) : 0;
        for (int64_t j = 0; t < end - 1 && j < tags_; ++j) marginal += pair_marginal(t + 1, i, j);
        out[t * tags_ + i] = static_cast<T>(upstream * marginal);
        log_arrival_[t * tags_ + i] = log_ratio(std::log(marginal), log_arrival_[t * tags_ + i]);
      }
    }
  }

  const CrfSteps<T>& steps_;
  const T* emission_;
  const T* transition_;
  const int64_t* label_;
  int64_t rows_, tags_, width_;

  /// exp(transition score - `best_arrival_`)
  T* weights_;
  T* transposed_;
  T* partial_;
  /// For each place, exp(start or `best_arrival_` + end - `prior_shifts_`).
  T* priors_;
  double prior_shifts_[places] = {};
  /// The probability of each tag given the rows up to its own.
  T* alpha_;
  /// The row of `alpha_` before, times `weights_`.
  T* arrival_;
  /// The largest score of a transition into each tag.
  double* best_arrival_;
  double* log_alpha_;
  double* log_arrival_;
  bool* in_logs_;
};

/// The best paths of one batch. Sequences are given as to CrfBatch.
template <class T>
class Viterbi {
 public:
  template <class Size>
  static Size scratch_bytes(Size rows, Size tags) {
    return (rows + tags * 2 + 2) * (tags + (max_lanes - 1)) * sizeof(T);
  }

  Viterbi(const CrfSteps<T>& steps, const T* emission, const T* transition, int64_t tags, void* scratch)
      : steps_(steps),
        emission_(emission),
        tags_(tags),
        width_(padded_tags(tags)),
        starts_(static_cast<T*>(scratch)),
        ends_(starts_ + width_),
        pairs_(ends_ + width_),
        transposed_(pairs_ + tags * width_),
        best_(transposed_ + tags * width_) {
    std::fill(starts_, best_, impossible<T>);
    for (int64_t i = 0; i < tags + 2; ++i) std::copy_n(transition + i * tags, tags, starts_ + i * width_);
    for (int64_t i = 0; i < tags; ++i) {
      for (int64_t j = 0; j < tags; ++j) transposed_[j * width_ + i] = pairs_[i * width_ + j];
    }
  }

  /// Writes the sequence's rows of `path`. A tie goes to the lowest tag, from the end backwards.
  void decode(int64_t begin, int64_t end, int64_t* path) const {
    const T nothing = 0;
    steps_.viterbi(emission_ + begin * tags_, &nothing, starts_, 1, tags_, best_ + begin * width_);
    for (int64_t t = begin + 1; t < end; ++t) {
      steps_.viterbi(emission_ + t * tags_, best_ + (t - 1) * width_, pairs_, tags_, tags_, best_ + t * width_);
    }
    // Looking again for the one choice that matters at each row costs less than recording them all.
    const T* onward = ends_;
    for (int64_t t = end - 1; t >= begin; --t) {
      path[t] = steps_.best_tag(best_ + t * width_, onward, tags_);
      onward = transposed_ + path[t] * width_;
    }
  }

 private:
  const CrfSteps<T>& steps_;
  const T* emission_;
  int64_t tags_, width_;
  T* starts_;
  T* ends_;
  T* pairs_;
  T* transposed_;
  T* best_;
};

}  // namespace lodc::kernels
