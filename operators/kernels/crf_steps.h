#pragma once

// What a CRF's dynamic programmes do at one row. `reference_crf_steps` is the plain form; vector_crf.h has the same
// table in vector code. Emissions and `out` have `tags` elements; every other row has `padded_tags(tags)`.

#include <algorithm>

#include "lodc/operators/kernels/log_domain.h"
#include "lodc/operators/kernels/opcodes.h"

namespace lodc::kernels {

constexpr int64_t padded_tags(int64_t tags) { return (tags + max_lanes - 1) / max_lanes * max_lanes; }

/// While a step's weights are at least this, what underflows is too small to change a digit of the result.
template <class T>
inline constexpr T least_safe_weight = static_cast<T>(sizeof(T) == sizeof(float) ? 1e-14 : 1e-140);

/// What a step divided its weights by: `exp(shift) * total`.
template <class T>
struct StepScale {
  T shift;
  /// 0 or NaN if the step was not safe.
  T total;
};

template <class T>
struct CrfSteps {
  /// sum[j] = the total over i of x[i * stride] * rows[i, j]
  void (*weighted_sum)(const T* x, int64_t stride, const T* rows, int64_t count, int64_t tags, T* sum);
  /// alpha = exp(emission) * prior * arrival, scaled to sum to 1. `prior` is padded with 0, and `arrival` with 1.
  StepScale<T> (*forward)(const T* emission, const T* prior, const T* arrival, int64_t tags, T* alpha);
  /// out = alpha * beta, and then arrival = out / arrival.
  void (*backward)(const T* alpha, const T* beta, int64_t tags, T* arrival, T* out);
  /// best[j] = emission[j] + the largest before[i] + pairs[i, j], less the largest such result: scores near 0 keep
  /// their precision however long a sequence is. `pairs` has `count` rows, padded with -infinity.
  void (*viterbi)(const T* emission, const T* before, const T* pairs, int64_t count, int64_t tags, T* best);
  /// The first tag with the largest best + onward. Among NaNs, it is still some tag.
  int64_t (*best_tag)(const T* best, const T* onward, int64_t tags);
};

namespace reference {

template <class T>
void weighted_sum(const T* x, int64_t stride, const T* rows, int64_t count, int64_t tags, T* sum) {
  std::fill_n(sum, tags, T{0});
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < tags; ++j) sum[j] += x[i * stride] * rows[i * padded_tags(tags) + j];
  }
}

template <class T>
StepScale<T> crf_forward(const T* emission, const T* prior, const T* arrival, int64_t tags, T* alpha) {
  const T shift = *std::max_element(emission, emission + tags);
  T total = 0;
  for (int64_t j = 0; j < tags; ++j) total += alpha[j] = std::exp(emission[j] - shift) * prior[j] * arrival[j];
  if (std::min(total, *std::min_element(arrival, arrival + tags)) < least_safe_weight<T>) return {shift, 0};
  for (int64_t j = 0; j < tags; ++j) alpha[j] /= total;
  return {shift, total};
}

template <class T>
void crf_backward(const T* alpha, const T* beta, int64_t tags, T* arrival, T* out) {
  for (int64_t j = 0; j < tags; ++j) {
    out[j] = alpha[j] * beta[j];
    arrival[j] = out[j] / arrival[j];
  }
}

template <class T>
void viterbi_step(const T* emission, const T* before, const T* pairs, int64_t count, int64_t tags, T* best) {
  T top = std::numeric_limits<T>::lowest();
  for (int64_t j = 0; j < tags; ++j) {
    T arrival = impossible<T>;
    for (int64_t i = 0; i < count; ++i) arrival = std::max(arrival, before[i] + pairs[i * padded_tags(tags) + j]);
    best[j] = emission[j] + arrival;
    top = std::max(top, best[j]);
  }
  for (int64_t j = 0; j < tags; ++j) best[j] -= top;
}

template <class T>
int64_t best_tag(const T* best, const T* onward, int64_t tags) {
  int64_t tag = 0;
  for (int64_t i = 1; i < tags; ++i) {
    if (best[i] + onward[i] > best[tag] + onward[tag]) tag = i;
  }
  return tag;
}

}  // namespace reference

template <class T>
inline constexpr CrfSteps<T> reference_crf_steps{reference::weighted_sum<T>, reference::crf_forward<T>,
                                                 reference::crf_backward<T>, reference::viterbi_step<T>,
                                                 reference::best_tag<T>};

}  // namespace lodc::kernels
