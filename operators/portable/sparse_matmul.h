#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "lodc/operators/portable/product.h"

namespace lodc {

/// Collects terms, each a row of Y times a number, and adds those for one row of the result in one pass over that row.
template <class T>
class Terms {
 public:
  Terms(const Machine<T>& machine, const Operand& y, T* out)
      : add_weighted_(products_of(machine).add_weighted),
        y_(y.data<T>()),
        height_(y.dim(0)),
        width_(y.dim(1)),
        out_(out) {}

  void add(int64_t target, int64_t source, T weight) {
    if (count_ == most || (count_ > 0 && target != target_)) flush();
    target_ = target;
    sources_[count_] = source;
    weights_[count_++] = weight;
  }

  void flush() {
    if (count_ > 0)
      add_weighted_({y_, std::exchange(count_, 0), width_, width_, sources_, height_}, weights_,
                    out_ + target_ * width_);
  }

 private:
  static constexpr int64_t most = 64;

  decltype(kernels::ProductKernels<T>::add_weighted) add_weighted_;
  const T* y_;
  int64_t height_, width_;
  T* out_;
  int64_t target_ = 0, count_ = 0;
  int64_t sources_[most];
  T weights_[most];
};

/// Calls `body(k)` for each of the `targets` from `begin` up to `end`, mostly with equal ones together.
template <class Body>
void by_target(std::span<const int64_t> targets, int64_t begin, int64_t end, const Body& body) {
  constexpr int buckets = 64;
  constexpr int64_t batch = 512;
  for (int64_t first = 0; first < std::ssize(targets); first += batch) {
    int heads[buckets];
    int next[batch];
    std::ranges::fill(heads, -1);
    for (auto k = static_cast<int>(std::min<int64_t>(batch, std::ssize(targets) - first)); k-- > 0;) {
      const int64_t target = targets[first + k];
      if (target >= begin && target < end) next[k] = std::exchange(heads[target % buckets], k);
    }
    for (const int head : heads) {
      for (int k = head; k >= 0; k = next[k]) body(first + k);
    }
  }
}

template <class T>
void sparse_matmul_kernel(const KernelContext& k, const Machine<T>& machine) {
  const ResultOperand result = k.output(0);
  if (result.numel() == 0) return;
  const bool transposed = k.params<bool>();
  const std::span<const T> values = k.input(0).values<T>();
  const std::span<const int64_t> index = k.input(1).values<int64_t>();
  const int64_t columns = k.input(0).dim(1);
  const int64_t depth = k.input(2).dim(0);
  const int64_t width = result.dim(1);
  T* out = result.data<T>();
  machine.parallel_for(result.dim(0), result.numel() + std::ssize(values) * width / 4, [&](int64_t begin, int64_t end) {
    std::fill(out + begin * width, out + end * width, T{0});
    Terms<T> terms(machine, k.input(2), out);
    for (int64_t column = begin; transposed && column < end; ++column) {
      for (int64_t place = column; place < std::ssize(values); place += columns) {
        if (kernels::in_range(index[place], depth)) terms.add(column, index[place], values[place]);
      }
    }
    for (int64_t first = 0; !transposed && first < std::ssize(values); first += columns) {
      by_target(index.subspan(first, columns), begin, end,
                [&](int64_t column) { terms.add(index[first + column], column, values[first + column]); });
    }
    terms.flush();
  });
}

}  // namespace lodc
