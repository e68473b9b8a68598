#pragma once

#include <algorithm>
#include <numeric>
#include <span>

#include "lodc/operators/kernels/sequence.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

enum SpanSlot { span_index_slot, span_offset_slot, span_length_slot };

/// Calls `body(span, first item, length)` for each of `count` spans, having checked it.
template <class Body>
void each_span(const KernelContext& k, int64_t count, const Body& body) {
  const auto offsets = k.offsets(0);
  const auto given = [&](int slot) { return k.input_count(slot) > 0 ? k.input(slot).data<int64_t>() : nullptr; };
  const int64_t* index = given(span_index_slot);
  const int64_t* skips = given(span_offset_slot);
  const int64_t* lengths = given(span_length_slot);
  for (int64_t span = 0; span < count; ++span) {
    const int64_t s = index == nullptr ? span : index[span];
    require(kernels::in_range(s, std::ssize(offsets) - 1), "Index[{}] is {}, but there are {} sequences", span, s,
            offsets.size() - 1);
    const int64_t whole = offsets[s + 1] - offsets[s];
    const int64_t skip = skips == nullptr ? 0 : skips[span];
    require(skip >= 0 && skip <= whole, "Offset[{}] is {}, and must be from 0 to {}", span, skip, whole);
    const int64_t length = lengths == nullptr ? whole - skip : lengths[span];
    require(length >= 0 && length <= whole - skip, "Length[{}] is {}, and must be from 0 to {}", span, length,
            whole - skip);
    body(span, offsets[s] + skip, length);
  }
}

inline void measure_spans(const KernelContext& k) {
  const auto made = k.new_offsets();
  each_span(k, std::ssize(made) - 1,
            [&](int64_t span, int64_t, int64_t length) { made[span + 1] = made[span] + length; });
}

inline void spans_kernel(const KernelContext& k) {
  const auto made = k.output(0).offsets();
  int64_t* out = k.output(0).data<int64_t>();
  each_span(k, std::ssize(made) - 1, [&](int64_t span, int64_t first, int64_t length) {
    std::iota(out + made[span], out + made[span] + length, first);
  });
}

inline void measure_top_rows(const KernelContext& k) {
  const int64_t most = k.attr<int64_t>("k");
  const auto offsets = k.input(0).offsets();
  const auto made = k.new_offsets();
  for (size_t s = 1; s < made.size(); ++s) made[s] = made[s - 1] + std::min(most, offsets[s] - offsets[s - 1]);
}

template <class T>
void top_rows_kernel(const KernelContext& k, const Machine<T>& machine) {
  const Operand x = k.input(0);
  if (k.output(0).numel() == 0) return;
  const auto offsets = x.offsets();
  const auto kept = k.output(0).offsets();
  const int64_t width = x.width();
  const T* in = x.data<T>();
  const bool largest = k.params<bool>();
  int64_t* heaps = k.scratch<int64_t>();
  int64_t* out = k.output(0).data<int64_t>();
  for_each_sequence(machine, offsets, x.numel() * 4, [&](int64_t s) {
    kernels::top_rows(in, offsets[s], offsets[s + 1], width, kept[s + 1] - kept[s], largest, heaps + kept[s],
                      out + kept[s] * width);
  });
}

/// 1 unless `id` is among the sorted `tokens`. No branch depends on the id, since those could not be predicted.
inline int64_t is_kept(std::span<const int64_t> tokens, int64_t id) {
  if (tokens.empty()) return 1;
  const int64_t* first = tokens.data();
  for (size_t count = tokens.size(); count > 1; count -= count / 2)
    first += count / 2 * static_cast<size_t>(first[count / 2] <= id);
  return static_cast<int64_t>(*first != id);
}

template <class T>
void count_kept(const KernelContext& k) {
  const std::span<const int64_t> tokens = k.params<Ints>();
  const auto offsets = k.input(0).offsets();
  const auto made = k.new_offsets();
  const T* ids = k.input(0).data<T>();
  int64_t count = 0;
  for (size_t s = 1; s < offsets.size(); ++s) {
    for (int64_t row = offsets[s - 1]; row < offsets[s]; ++row) count += is_kept(tokens, ids[row]);
    made[s] = count;
  }
}

inline void measure_erase(const KernelContext& k) {
  k.input(0).dtype() == i32 ? count_kept<int32_t>(k) : count_kept<int64_t>(k);
}

template <class T>
void erase_kernel(const KernelContext& k) {
  const std::span<const int64_t> tokens = k.params<Ints>();
  const std::span<T> out = k.output(0).values<T>();
  const T* id = k.input(0).data<T>();
  for (size_t place = 0; place < out.size(); place += is_kept(tokens, *id++)) out[place] = *id;
}

}  // namespace lodc
