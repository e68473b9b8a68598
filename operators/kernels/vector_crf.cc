#include "lodc/operators/kernels/vector_crf.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lodc/operators/kernels/vector_crf.cc"
#include <hwy/foreach_target.h>

// These must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

#include "lodc/operators/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {
namespace {

template <bool MaxPlus>
HWY_INLINE V accumulate(V total, float x, const float* row) {
  return MaxPlus ? Max(Add(splat(x), LoadU(d, row)), total) : MulAdd(splat(x), LoadU(d, row), total);
}

/// One vector of the product of `x` with `rows`, in the usual algebra or with max and + in place of + and *.
template <bool MaxPlus>
HWY_INLINE V product(const float* x, int64_t stride, const float* rows, int64_t count, int64_t width) {
  // Each row of a sequence waits for the one before, so the time goes in latency, and four short chains beat one.
  V a = splat(MaxPlus ? -infinity : 0);
  V b = a;
  V c = a;
  V e = a;
  for (; count >= 4; count -= 4, x += 4 * stride, rows += 4 * width) {
    a = accumulate<MaxPlus>(a, x[0], rows);
    b = accumulate<MaxPlus>(b, x[stride], rows + width);
    c = accumulate<MaxPlus>(c, x[2 * stride], rows + 2 * width);
    e = accumulate<MaxPlus>(e, x[3 * stride], rows + 3 * width);
  }
  for (int64_t i = 0; i < count; ++i) a = accumulate<MaxPlus>(a, x[i * stride], rows + i * width);
  return MaxPlus ? Max(Max(a, b), Max(c, e)) : Add(Add(a, b), Add(c, e));
}

void weighted_sum(const float* x, int64_t stride, const float* rows, int64_t count, int64_t tags, float* sum) {
  for (int64_t j = 0; j < tags; j += lanes) {
    StoreU(product<false>(x, stride, rows + j, count, padded_tags(tags)), d, sum + j);
  }
}

StepScale<float> forward(const float* emission, const float* prior, const float* arrival, int64_t tags, float* alpha) {
  V top = splat(-infinity);
  for (int64_t j = 0; j < tags; j += lanes) top = Max(top, load_or(emission + j, tags - j, -infinity));
  top = MaxOfLanes(d, top);
  V total = Zero(d);
  V least = splat(1);
  for (int64_t j = 0; j < tags; j += lanes) {
    const V own = Mul(exp(Sub(load_or(emission + j, tags - j, -infinity), top)), LoadU(d, prior + j));
    const V weight = Mul(own, LoadU(d, arrival + j));
    StoreU(weight, d, alpha + j);
    total = Add(total, weight);
    least = Min(least, LoadU(d, arrival + j));
  }
  total = SumOfLanes(d, total);
  if (!AllFalse(d, Lt(Min(least, total), splat(least_safe_weight<float>)))) return {0, 0};
  for (int64_t j = 0; j < tags; j += lanes) StoreU(Div(LoadU(d, alpha + j), total), d, alpha + j);
  return {GetLane(top), GetLane(total)};
}

void backward(const float* alpha, const float* beta, int64_t tags, float* arrival, float* out) {
  for (int64_t j = 0; j < tags; j += lanes) {
    const V marginal = Mul(LoadU(d, alpha + j), LoadU(d, beta + j));
    StoreU(Div(marginal, LoadU(d, arrival + j)), d, arrival + j);
    store_up_to(marginal, out + j, tags - j);
  }
}

void viterbi(const float* emission, const float* before, const float* pairs, int64_t count, int64_t tags, float* best) {
  V top = splat(std::numeric_limits<float>::lowest());
  for (int64_t j = 0; j < tags; j += lanes) {
    const V score =
        Add(load_or(emission + j, tags - j, -infinity), product<true>(before, 1, pairs + j, count, padded_tags(tags)));
    StoreU(score, d, best + j);
    top = Max(score, top);
  }
  top = MaxOfLanes(d, top);
  for (int64_t j = 0; j < tags; j += lanes) StoreU(Sub(LoadU(d, best + j), top), d, best + j);
}

int64_t best_tag(const float* best, const float* onward, int64_t tags) {
  V top = splat(-infinity);
  for (int64_t j = 0; j < tags; j += lanes) top = Max(Add(LoadU(d, best + j), LoadU(d, onward + j)), top);
  top = MaxOfLanes(d, top);
  for (int64_t j = 0; j < tags; j += lanes) {
    const int64_t lane = FindFirstTrue(d, Eq(Add(LoadU(d, best + j), LoadU(d, onward + j)), top));
    if (lane >= 0) return std::min(j + lane, tags - 1);
  }
  return 0;
}

}  // namespace

const CrfSteps<float>* crf_table() {
  static constexpr CrfSteps<float> table{weighted_sum, forward, backward, viterbi, best_tag};
  return &table;
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodc::kernels {

HWY_EXPORT(crf_table);

const CrfSteps<float>& vector_crf_steps() { return *HWY_DYNAMIC_DISPATCH(crf_table)(); }

}  // namespace lodc::kernels
#endif
