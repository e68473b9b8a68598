#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "lodc/operators/portable/context.h"

namespace lodc {

struct ReduceParams {
  kernels::Fold fold;
  int begin;
  int end;
};

template <class T>
T fold_all(const Machine<T>& machine, kernels::Fold fold, std::span<const T> x) {
  std::array<T, 64> parts{};
  const int count = std::min<int>(threads_for(machine.threads, std::ssize(x) / 2), parts.size());
  parallel_ranges(count, count, [&](int64_t part, int64_t) {
    const int64_t begin = std::ssize(x) * part / count;
    parts[part] = machine.rows.fold(fold, x.data() + begin, std::ssize(x) * (part + 1) / count - begin);
  });
  return kernels::reference::fold(fold, parts.data(), count);
}

/// Up to this width, a tall matrix has too few blocks of columns to share out.
inline constexpr int64_t narrow_columns = 256;

/// Folds bands of rows apart, and then their results. The bands do not depend on the thread count.
template <class T>
void fold_narrow(const Machine<T>& machine, kernels::Fold fold, const T* x, int64_t count, int64_t width, T* out) {
  constexpr int most_bands = 8;
  alignas(64) std::array<T, most_bands * narrow_columns> parts;
  const int64_t work = count * width / 2;
  const int64_t bands = std::bit_floor<uint64_t>(useful_threads(most_bands, work));
  if (bands == 1) return machine.rows.fold_rows(fold, {x, count, width, width}, 1, out);
  machine.parallel_for(bands, work, [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      const int64_t first = count * band / bands;
      machine.rows.fold_rows(fold, {x + first * width, count * (band + 1) / bands - first, width, width}, 1,
                             &parts[band * narrow_columns]);
    }
  });
  machine.rows.fold_rows(fold, {parts.data(), bands, width, narrow_columns}, 1, out);
}

template <class T>
void reduce_kernel(const KernelContext& k, const Machine<T>& machine) {
  const ReduceParams p = k.params<ReduceParams>();
  const Operand x = k.input(0);
  const int64_t outer = x.numel(0, p.begin);
  const int64_t count = x.numel(p.begin, p.end);
  const int64_t inner = x.numel(p.end, x.rank());
  const T* in = x.data<T>();
  T* out = k.output(0).data<T>();
  if (count == 0) {
    std::fill_n(out, outer * inner, kernels::identity<T>(p.fold));
  } else if (outer == 1 && inner == 1) {
    *out = fold_all(machine, p.fold, x.values<T>());
  } else if (kernels::has_vector_code<float> && outer == 1 && inner <= narrow_columns &&
             machine.device == Device::cpu) {
    fold_narrow(machine, p.fold, in, count, inner, out);
  } else if (outer == 1) {
    constexpr int64_t block = 128;
    machine.parallel_for((inner + block - 1) / block, x.numel() / 2, [&](int64_t begin, int64_t end) {
      const int64_t width = std::min(end * block, inner) - begin * block;
      machine.rows.fold_rows(p.fold, {in + begin * block, count, width, inner}, 1, out + begin * block);
    });
  } else {
    machine.parallel_for(outer, x.numel() / 2, [&](int64_t begin, int64_t end) {
      for (int64_t o = begin; o < end; ++o) {
        if (inner == 1) {
          out[o] = machine.rows.fold(p.fold, in + o * count, count);
        } else {
          machine.rows.fold_rows(p.fold, {in + o * count * inner, count, inner, inner}, 1, out + o * inner);
        }
      }
    });
  }
}

}  // namespace lodc
