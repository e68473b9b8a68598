#pragma once

#include <algorithm>
#include <span>

#include "lodc/operators/kernels/alignment.h"
#include "lodc/operators/portable/context.h"

namespace lodc {

/// Calls `body(s, sequence, row)`, where `row` is the sequence's own place in a table with an entry for each state.
template <class T, class Body>
void each_ctc_sequence(const KernelContext& k, const Machine<T>& machine, const Body& body) {
  const auto frames = k.input(0).offsets();
  const auto lengths = k.input(1).offsets();
  const int64_t classes = k.input(0).dim(1);
  const int64_t blank = k.attr<int64_t>("blank");
  const T* logits = k.input(0).data<T>();
  const auto run = [&]<class Label>(std::span<const Label> labels) {
    const auto bad =
        std::ranges::find_if(labels, [&](Label c) { return c == blank || !kernels::in_range(c, classes); });
    if (bad != labels.end()) {
      fail("Label[{}] is {}, but must be one of {} classes, and not the blank, {}", bad - labels.begin(), *bad, classes,
           blank);
    }
    constexpr int64_t work_of_a_label = 500;
    const int64_t work = frames.back() * (classes + work_of_a_label * lengths.back() / std::ssize(lengths));
    for_each_sequence(machine, frames, work, [&](int64_t s) {
      const kernels::CtcSequence<T, Label> sequence{
          machine.rows, logits + frames[s] * classes, frames[s + 1] - frames[s],
          classes,      labels.data() + lengths[s],   lengths[s + 1] - lengths[s],
          blank};
      body(s, sequence, k.scratch<double>() + 2 * lengths[s] + s);
    });
  };
  k.input(1).dtype() == i32 ? run(k.input(1).values<int32_t>()) : run(k.input(1).values<int64_t>());
}

template <class T>
void ctc_loss_kernel(const KernelContext& k, const Machine<T>& machine) {
  const bool zero_infinity = k.attr<bool>("zero_infinity");
  T* rows = reinterpret_cast<T*>(k.scratch<double>() + k.size(0));
  T* out = k.output(0).data<T>();
  each_ctc_sequence(k, machine, [&](int64_t s, const auto& sequence, double* alpha) {
    const double total = sequence.log_likelihood(rows + s * sequence.classes, alpha);
    out[s] = zero_infinity && total == kernels::impossible<double> ? 0 : static_cast<T>(0 - total);
  });
}

inline void measure_lattice(const KernelContext& k) {
  const auto frames = k.input(0).offsets();
  const auto labels = k.input(1).offsets();
  const auto cells = k.new_offsets();
  for (size_t s = 0; s + 1 < cells.size(); ++s) {
    cells[s + 1] = cells[s] + (frames[s + 1] - frames[s]) * (2 * (labels[s + 1] - labels[s]) + 1);
  }
}

template <class T>
void ctc_gradient_kernel(const KernelContext& k, const Machine<T>& machine) {
  const bool normalise = k.attr<bool>("norm_by_times");
  const auto frames = k.input(0).offsets();
  const auto cells = k.output(1).offsets();
  const T* upstream = k.input(2).data<T>();
  T* out = k.output(0).data<T>();
  double* lattice = k.output(1).data<double>();
  each_ctc_sequence(k, machine, [&](int64_t s, const auto& sequence, double* beta) {
    if (sequence.frames == 0) return;
    const T scale = normalise ? upstream[s] / static_cast<T>(sequence.frames) : upstream[s];
    sequence.gradient(scale, lattice + cells[s], beta, out + frames[s] * sequence.classes);
  });
}

template <class T>
void edit_distance_kernel(const KernelContext& k, const Machine<T>& machine) {
  const bool normalized = k.attr<bool>("normalized");
  const auto from = k.input(0).offsets();
  const auto to = k.input(1).offsets();
  const T* hypotheses = k.input(0).data<T>();
  const T* references = k.input(1).data<T>();
  float* out = k.output(0).data<float>();
  *k.output(1).data<int64_t>() = std::ssize(from) - 1;
  constexpr int64_t work_of_a_cell = 10;
  for_each_sequence(machine, from, from.back() * (to.back() / std::ssize(to)) * work_of_a_cell, [&](int64_t s) {
    const int64_t length = to[s + 1] - to[s];
    require(!normalized || length > 0, "reference {} is empty, so its distance cannot be normalised", s);
    const int64_t edits = kernels::levenshtein(hypotheses + from[s], from[s + 1] - from[s], references + to[s], length,
                                               k.scratch<int64_t>() + to[s]);
    out[s] = static_cast<float>(edits) / static_cast<float>(normalized ? length : 1);
  });
}

}  // namespace lodc
