#pragma once

#include <algorithm>
#include <cmath>

#include "lodc/operators/kernels/attention.h"
#include "lodc/operators/portable/pairs.h"

namespace lodc {

struct AttentionParams {
  int64_t heads;
  bool causal;
  /// NaN for the default.
  double scale;
};

/// The part of an operand that one head of one sequence works on.
template <class T>
class HeadPlace {
 public:
  HeadPlace(int64_t sequence, int64_t head, int64_t heads) : sequence_(sequence), head_(head), heads_(heads) {}

  template <bool Writable>
  auto of(const BasicOperand<Writable>& operand) const {
    const int64_t stride = operand.dim(1);
    const int64_t width = stride / heads_;
    return kernels::Columns<std::remove_pointer_t<decltype(operand.template data<T>())>>{
        operand.template data<T>() + operand.offsets()[sequence_] * stride + head_ * width, stride, width};
  }

  /// This head's share of the first rows of the next sequence.
  template <bool Writable>
  void prefetch_next(const BasicOperand<Writable>& operand) const {
    constexpr int64_t most_rows = 32;
    const auto offsets = operand.offsets();
    if (sequence_ + 2 >= std::ssize(offsets)) return;
    const int64_t share =
        std::min(most_rows, offsets[sequence_ + 2] - offsets[sequence_ + 1]) * (operand.dim(1) / heads_);
    kernels::prefetch<Writable>(operand.template data<T>(), offsets[sequence_ + 1] * operand.dim(1) + head_ * share,
                                share);
  }

 private:
  int64_t sequence_, head_, heads_;
};

/// Calls `body(blocks, head, place)` for each head of each sequence.
template <class T, class Body>
void for_each_head(const KernelContext& k, const Machine<T>& machine, const Body& body) {
  const AttentionParams p = k.params<AttentionParams>();
  const auto queries = k.input(0).offsets();
  const auto keys = k.input(1).offsets();
  const int64_t width = k.input(0).dim(1) / p.heads;
  const auto scale = static_cast<T>(std::isnan(p.scale) ? 1 / std::sqrt(std::max<int64_t>(width, 1)) : p.scale);
  for_each_pairing(machine, queries, keys, p.heads, width, [&](int64_t s, int64_t h) {
    kernels::AttentionBlocks<T> blocks(machine.rows, products_of(machine));
    const HeadPlace<T> place(s, h, p.heads);
    // A short sequence is done before the processor would think to fetch the next.
    k.for_each_operand([&](const auto& operand) { place.prefetch_next(operand); });
    body(blocks,
         kernels::AttentionHead<T>{queries[s + 1] - queries[s], keys[s + 1] - keys[s], place.of(k.input(0)),
                                   place.of(k.input(1)), place.of(k.input(2)), scale, p.causal},
         place);
  });
}

template <class T>
void attention_kernel(const KernelContext& k, const Machine<T>& machine) {
  for_each_head(k, machine, [&](auto& blocks, const auto& head, const auto& place) {
    blocks.forward(head, place.of(k.output(0)), place.of(k.output(1)));
  });
}

template <class T>
void attention_grad_kernel(const KernelContext& k, const Machine<T>& machine) {
  for_each_head(k, machine, [&](auto& blocks, const auto& head, const auto& place) {
    blocks.backward(head, place.of(k.input(3)), place.of(k.input(4)), place.of(k.input(5)), place.of(k.output(0)),
                    place.of(k.output(1)), place.of(k.output(2)));
  });
}

}  // namespace lodc
