#pragma once

#include <algorithm>
#include <array>

#include "lodc/operators/portable/context.h"

namespace lodc {

template <class T, class Label>
void count_correct(const KernelContext& k) {
  const T* guesses = k.input(0).data<T>();
  const Label* labels = k.input(1).data<Label>();
  const int64_t width = k.input(0).width();
  const int64_t ignored = k.attr<int64_t>("ignore_index");
  Shared<int64_t> all_correct = 0;
  Shared<int64_t> all_counted = 0;
  k.parallel_for(k.input(0).dim(0), k.input(0).numel() * 8, [&](int64_t begin, int64_t end) {
    int64_t correct = 0;
    int64_t counted = 0;
    for (int64_t row = begin; row < end; ++row) {
      bool guessed = width > 0 && guesses[row * width] == labels[row];
      for (int64_t c = 1; c < width; ++c) guessed |= guesses[row * width + c] == labels[row];
      const int64_t counts = labels[row] != ignored ? 1 : 0;
      counted += counts;
      correct += counts & static_cast<int64_t>(guessed);
    }
    all_correct += correct;
    all_counted += counted;
  });
  const auto share = static_cast<double>(all_correct) / static_cast<double>(std::max<int64_t>(all_counted, 1));
  *k.output(0).data<float>() = static_cast<float>(share);
  *k.output(1).data<int64_t>() = all_correct;
  *k.output(2).data<int64_t>() = all_counted;
}

template <class T>
void accuracy_kernel(const KernelContext& k) {
  k.input(1).dtype() == i32 ? count_correct<T, int32_t>(k) : count_correct<T, int64_t>(k);
}

[[noreturn]] inline void refuse_row(double probability, double label, int64_t row) {
  require(probability >= 0 && probability <= 1, "the prediction {} in row {} is not a probability", probability, row);
  fail("the label {} in row {} is neither 0 nor 1", label, row);
}

template <class T, class Label>
void count_by_bucket(const KernelContext& k) {
  const T* predictions = k.input(0).data<T>();
  const int64_t width = k.input(0).width();
  const auto labels = k.input(1).values<Label>();
  const auto counts = k.output(0).values<int64_t>();
  const int64_t buckets = k.output(0).dim(1);
  std::ranges::fill(counts, 0);
  // The buckets are found a block ahead, since a load may have to wait for the address of each store before it.
  std::array<int64_t, 256> places{};
  for (int64_t first = 0; first < std::ssize(labels); first += std::ssize(places)) {
    const int64_t count = std::min<int64_t>(std::ssize(places), std::ssize(labels) - first);
    for (int64_t row = first; row < first + count; ++row) {
      const double probability = predictions[(row + 1) * width - 1];
      const auto label = static_cast<double>(labels[row]);
      // No branch tells 0 from 1, since it could not be predicted.
      if (!(probability >= 0 && probability <= 1 && label * label - label == 0)) [[unlikely]]
        refuse_row(probability, label, row);
      places[row - first] = static_cast<int64_t>(labels[row]) * buckets +
                            static_cast<int64_t>(probability * static_cast<double>(buckets - 1));
    }
    for (int64_t j = 0; j < count; ++j) ++counts[places[j]];
  }
}

template <class T>
void auc_counts_kernel(const KernelContext& k) {
  visit_dtype(k.input(1).dtype(), [&]<class Label>(Label) { count_by_bucket<T, Label>(k); });
}

}  // namespace lodc
