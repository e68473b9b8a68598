#pragma once

#include <algorithm>
#include <functional>

#include "lodc/operators/kernels/crf.h"
#include "lodc/operators/kernels/vector_crf.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

inline int64_t pair_work(const KernelContext& k) { return k.input(0).numel() * k.input(0).dim(1); }

template <class T>
const kernels::CrfSteps<T>& steps_for(const Machine<T>& machine) {
  if constexpr (kernels::has_vector_code<T>) {
    if (machine.device == Device::cpu) return kernels::vector_crf_steps();
  }
  return kernels::reference_crf_steps<T>;
}

template <class T>
kernels::CrfBatch<T> checked_batch(const KernelContext& k, const Machine<T>& machine) {
  const Operand emission = k.input(0);
  const int64_t tags = emission.dim(1);
  const auto labels = k.input(2).values<int64_t>();
  const auto bad = std::ranges::find_if(labels, [&](int64_t label) { return !kernels::in_range(label, tags); });
  if (bad != labels.end()) fail("Label[{}] is {}, but there are {} tags", bad - labels.begin(), *bad, tags);
  return {steps_for(machine),    emission.data<T>(), k.input(1).data<T>(), labels.data(), emission.dim(0), tags,
          k.scratch<std::byte>()};
}

template <class T>
void crf_loss_kernel(const KernelContext& k, const Machine<T>& machine) {
  const auto batch = checked_batch(k, machine);
  const auto offsets = k.offsets(0);
  T* out = k.output(0).data<T>();
  for_each_sequence(machine, offsets, pair_work(k), [&](int64_t s) {
    const kernels::FlushSubnormals flush(machine.device == Device::cpu);
    out[s] = offsets[s] == offsets[s + 1] ? 0 : batch.loss(offsets[s], offsets[s + 1]);
  });
}

template <class T>
void crf_gradient_kernel(const KernelContext& k, const Machine<T>& machine) {
  const auto batch = checked_batch(k, machine);
  const auto offsets = k.offsets(0);
  const T* upstream = k.input(3).data<T>();
  T* emission = k.output(0).data<T>();
  T* transition = k.output(1).data<T>();
  for_each_sequence(machine, offsets, 2 * pair_work(k), [&](int64_t s) {
    const kernels::FlushSubnormals flush(machine.device == Device::cpu);
    if (offsets[s] < offsets[s + 1]) batch.emission_gradient(offsets[s], offsets[s + 1], upstream[s], emission);
  });
  machine.parallel_for(k.input(0).dim(1), pair_work(k) / 4, [&](int64_t begin, int64_t end) {
    const kernels::FlushSubnormals flush(machine.device == Device::cpu);
    for (int64_t tag = begin; tag < end; ++tag) {
      batch.expected_pairs(tag, offsets.data(), std::ssize(offsets) - 1, upstream, transition);
    }
  });
  batch.finish_transition_gradient(offsets.data(), std::ssize(offsets) - 1, upstream, emission, transition);
}

template <class T>
void crf_decoding_kernel(const KernelContext& k, const Machine<T>& machine) {
  const kernels::Viterbi<T> viterbi(steps_for(machine), k.input(0).data<T>(), k.input(1).data<T>(), k.input(0).dim(1),
                                    k.scratch<std::byte>());
  const auto offsets = k.offsets(0);
  int64_t* path = k.output(0).data<int64_t>();
  for_each_sequence(machine, offsets, pair_work(k), [&](int64_t s) {
    if (offsets[s] < offsets[s + 1]) viterbi.decode(offsets[s], offsets[s + 1], path);
  });
  if (k.input_count(2) == 0) return;
  const auto labels = k.input(2).values<int64_t>();
  std::transform(labels.begin(), labels.end(), path, path, std::equal_to());
}

}  // namespace lodc
