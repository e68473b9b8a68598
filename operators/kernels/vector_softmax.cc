#include "lodc/operators/kernels/softmax.h"
#include "lodc/operators/kernels/vector_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lodc/operators/kernels/vector_softmax.cc"
#include <hwy/foreach_target.h>

// These must follow foreach_target.h, which includes this file once for each instruction set.
#include <hwy/highway.h>

#include "lodc/operators/kernels/vector_folds-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lodc::kernels::HWY_NAMESPACE {
namespace {

// A maximum here may miss a NaN, which reaches every result through the sum all the same.

constexpr int64_t block_elements = 1024;
constexpr int64_t block_runs = 64;

/// One run at a time would wait on each maximum, sum and quotient in turn, and leave lanes idle if it is short. So each
/// step is taken for a whole block of runs before the next.
template <bool Logarithm>
void softmax_block(const float* x, const int64_t* starts, int64_t count, float* out) {
  // The slack lets whole vectors overhang a run. What they write there, the next run replaces.
  HWY_ALIGN float shifted[block_elements + lanes];
  HWY_ALIGN float powers[block_elements + 2 * lanes];
  HWY_ALIGN float totals[block_runs + lanes];
  for (int64_t run = 0; run < count; ++run) {
    const int64_t end = starts[run + 1];
    V top = splat(-infinity);
    for (int64_t k = starts[run]; k < end; k += lanes) top = Max(top, load_or(x + k, end - k, -infinity));
    top = MaxOfLanes(d, top);
    for (int64_t k = starts[run]; k < end; k += lanes) StoreU(Sub(load_or(x + k, end - k, 0), top), d, shifted + k);
  }
  StoreU(Zero(d), d, shifted + starts[count]);
  for (int64_t k = 0; k < starts[count]; k += lanes) Store(exp(Load(d, shifted + k)), d, powers + k);
  for (int64_t run = 0; run < count; ++run) {
    const int64_t end = starts[run + 1];
    V total = Zero(d);
    for (int64_t k = starts[run]; k < end; k += lanes) total = Add(total, load_or(powers + k, end - k, 0));
    totals[run] = GetLane(SumOfLanes(d, total));
  }
  StoreU(splat(1), d, totals + count);
  for (int64_t k = 0; k < count; k += lanes)
    Store(Logarithm ? log(Load(d, totals + k)) : Div(splat(1), Load(d, totals + k)), d, totals + k);
  for (int64_t run = 0; run < count; ++run) {
    const int64_t end = starts[run + 1];
    const V correction = splat(totals[run]);
    for (int64_t k = starts[run]; k < end; k += lanes) {
      const V value = LoadU(d, (Logarithm ? shifted : powers) + k);
      store_up_to(Logarithm ? Sub(value, correction) : Mul(value, correction), out + k, end - k);
    }
  }
}

void softmax_runs(const float* x, Runs runs, int64_t begin, int64_t end, bool logarithm, float* out) {
  while (begin < end) {
    const int64_t first = runs.start(begin);
    int64_t starts[block_runs + 1];
    int64_t count = starts[0] = 0;
    for (; count < std::min(block_runs, end - begin); ++count) {
      starts[count + 1] = runs.start(begin + count + 1) - first;
      if (starts[count + 1] > block_elements) break;
    }
    if (count == 0) {
      vector_rows().softmax(x + first, runs.length(begin++), logarithm, out + first);
    } else {
      (logarithm ? softmax_block<true> : softmax_block<false>)(x + first, starts, count, out + first);
      begin += count;
    }
  }
}

void softmax_columns(const Rows<float>& given, bool logarithm, float* out) {
  const Rows<float> rows = given;
  for (int64_t c = 0; c < rows.width; c += lanes) {
    const int64_t width = rows.width - c;
    const auto at = [&](int64_t k) { return k * rows.stride + c; };
    V top = splat(-infinity);
    for (int64_t k = 0; k < rows.count; ++k) top = Max(top, load_or(rows.data + at(k), width, 0));
    V total = Zero(d);
    for (int64_t k = 0; k < rows.count;) {
      V part = Zero(d);
      for (const int64_t end = std::min(rows.count, k + block_terms); k < end; ++k) {
        const V shifted = Sub(load_or(rows.data + at(k), width, 0), top);
        const V power = exp(shifted);
        part = Add(part, power);
        store_up_to(logarithm ? shifted : power, out + at(k), width);
      }
      total = Add(total, part);
    }
    const V correction = logarithm ? log(total) : Div(splat(1), total);
    for (int64_t k = 0; k < rows.count; ++k) {
      const V value = load_or(out + at(k), width, 0);
      store_up_to(logarithm ? Sub(value, correction) : Mul(value, correction), out + at(k), width);
    }
  }
}

}  // namespace

const SoftmaxKernels<float>* softmax_table() {
  static constexpr SoftmaxKernels<float> table{softmax_runs, softmax_columns};
  return &table;
}

}  // namespace lodc::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lodc::kernels {

HWY_EXPORT(softmax_table);

const SoftmaxKernels<float>& vector_softmax() { return *HWY_DYNAMIC_DISPATCH(softmax_table)(); }

}  // namespace lodc::kernels
#endif
