#pragma once

// Dynamic programmes that align one sequence with another.

#include "lodc/operators/kernels/log_domain.h"
#include "lodc/operators/kernels/row_kernels.h"

namespace lodc::kernels {

/// Connectionist temporal classification of one sequence. Its states are the labels, with a blank before, between and
/// after them. Weights are logarithms in double, because over many frames they span more than any scaling can hold.
template <class T, class Label>
struct CtcSequence {
  const RowKernels<T>& loops;
  const T* logits;
  int64_t frames, classes;
  const Label* labels;
  int64_t length;
  int64_t blank;

  int64_t states() const { return 2 * length + 1; }

  /// The log-likelihood of the labels. `row` has room for `classes` numbers, and `alpha` for `states()`.
  double log_likelihood(T* row, double* alpha) const { return forward(row, 0, alpha, 0); }

  /// Writes `upstream` times the gradient of the loss; zeros if no alignment is possible. `alpha` has room for
  /// `states()` numbers for each frame, and `beta` for one more such row.
  void gradient(T upstream, double* alpha, double* beta, T* out) const {
    const double total = forward(out, classes, alpha, states());
    if (total == impossible<double>) return void(std::fill_n(out, frames * classes, T{0}));
    std::fill_n(beta, states(), impossible<double>);
    beta[states() - 1] = 0;
    for (int64_t t = frames - 1; t >= 0; --t) {
      T* row = out + t * classes;
      double shared = 0;  // as in `forward`
      for (int64_t s = 0; s + 1 < states(); ++s) {
        if (can_skip_to(s + 2)) {
          shared = log_add(beta[s + 1], beta[s + 2]);
          beta[s] = log_add(beta[s], shared);
        } else {
          beta[s] = can_skip_to(s + 1) ? shared : log_add(beta[s], beta[s + 1]);
        }
      }
      double* occupancy = alpha + t * states();
      for (int64_t s = 0; s < states(); ++s) {
        occupancy[s] = std::exp(occupancy[s] + beta[s] - total);
        beta[s] += row[class_of(s)];
      }
      loops.softmax(logits + t * classes, classes, false, row);
      for (int64_t s = 0; s < states(); ++s) row[class_of(s)] -= static_cast<T>(occupancy[s]);
      for (int64_t c = 0; c < classes; ++c) row[c] *= upstream;
    }
  }

 private:
  int64_t class_of(int64_t state) const { return state % 2 == 0 ? blank : labels[state / 2]; }
  /// Only the blank between two different labels may be left out.
  bool can_skip_to(int64_t state) const {
    return state % 2 == 1 && state >= 3 && state < states() && labels[state / 2] != labels[state / 2 - 1];
  }

  /// Writes each frame's log-probabilities and state weights. With a stride of 0, a frame overwrites the one before.
  double forward(T* logs, int64_t logs_stride, double* alpha, int64_t alpha_stride) const {
    if (frames == 0) return length == 0 ? 0 : impossible<double>;
    std::fill_n(alpha, states(), impossible<double>);
    alpha[0] = 0;
    const double* before = alpha;
    for (int64_t t = 0; t < frames; ++t) {
      T* row = logs + t * logs_stride;
      double* now = alpha + t * alpha_stride;
      loops.softmax(logits + t * classes, classes, true, row);
      // From an earlier state, the frames that are left cannot reach the end.
      const int64_t first = std::clamp<int64_t>(states() - 2 * (frames - t), 0, states());
      // The two ways into a blank that may be left out are two of the three into the label after it.
      double shared = 0;
      for (int64_t s = states() - 1; s >= first; --s) {
        double total = before[s];
        if (can_skip_to(s)) {
          shared = log_add(before[s - 1], before[s - 2]);
          total = log_add(total, shared);
        } else if (s > 0) {
          total = can_skip_to(s + 1) ? shared : log_add(total, before[s - 1]);
        }
        now[s] = total + row[class_of(s)];
      }
      std::fill_n(now, first, impossible<double>);
      before = now;
    }
    return log_sum_exp(std::min<int64_t>(2, states()), [&](int64_t k) { return before[states() - 1 - k]; });
  }
};

/// The fewest insertions, deletions and substitutions that turn `a` into `b`. `row` has room for `b_length` numbers.
template <class T>
int64_t levenshtein(const T* a, int64_t a_length, const T* b, int64_t b_length, int64_t* row) {
  for (int64_t j = 0; j < b_length; ++j) row[j] = j + 1;
  for (int64_t i = 0; i < a_length; ++i) {
    int64_t diagonal = i;
    int64_t left = i + 1;
    for (int64_t j = 0; j < b_length; ++j) {
      left = std::min(std::min(left, row[j]) + 1, diagonal + (a[i] == b[j] ? 0 : 1));
      diagonal = row[j];
      row[j] = left;
    }
  }
  return b_length == 0 ? a_length : row[b_length - 1];
}

}  // namespace lodc::kernels
