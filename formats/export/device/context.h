#pragma once

// Stands in for operators/portable/context.h in an exported model.

#include <bit>

#include "lodc/formats/export/device/kernel_context.h"
#include "lodc/operators/kernels/vector_code.h"
#include "lodc/operators/portable/machine.h"

namespace lodc {

using Ints = std::span<const int64_t>;
using Reals = std::span<const double>;
using String = std::string_view;
/// Always empty. Its sizes may vary, so a kernel gets them through `KernelContext::size`.
using Shape = Ints;

template <int64_t... Values>
inline constexpr int64_t int_array[] = {Values...};
template <int64_t... Values>
inline constexpr Ints ints{int_array<Values...>};

template <uint64_t... Bits>
inline constexpr double real_array[] = {std::bit_cast<double>(Bits)...};
template <uint64_t... Bits>
inline constexpr Reals reals{real_array<Bits...>};

template <class T>
using Shared = T;

/// A list of bounded length, which takes its room when the op at work first changes its size.
class WorkList {
 public:
  /// Starts an op's lists afresh.
  static void provide(void* room, int64_t each) {
    next_ = elements<int64_t>(room);
    capacity_ = each;
    ++generation_;
  }

  int64_t* data() const { return data_; }
  int64_t* begin() const { return data_; }
  int64_t* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  int64_t& back() const { return data_[size_ - 1]; }
  int64_t& operator[](size_t index) const { return data_[index]; }

  void resize(size_t size) {
    if (own_generation_ != generation_) {
      own_generation_ = generation_;
      data_ = next_;
      next_ += capacity_;
      size_ = 0;
    }
    if (static_cast<int64_t>(size) > capacity_)
      stop(Status::too_large, Failure::place, "a list outgrows its bound", {});
    for (; size_ < size; ++size_) data_[size_] = 0;
    size_ = size;
  }
  void clear() { resize(0); }
  void assign(size_t size, int64_t value) {
    resize(size);
    std::fill_n(data_, size, value);
  }
  void push_back(int64_t value) {
    resize(own_generation_ == generation_ ? size_ + 1 : 1);
    back() = value;
  }

 private:
  static inline int64_t* next_;
  static inline int64_t capacity_;
  static inline uint64_t generation_;

  int64_t* data_ = nullptr;
  size_t size_ = 0;
  uint64_t own_generation_ = 0;
};

namespace kernels {

struct FlushSubnormals {
  explicit FlushSubnormals(bool) {}
};

/// `reference_rows`, less the table of every opcode unless some op of the model uses that.
template <class T>
inline constexpr RowKernels<T> exported_rows = [] {
  RowKernels<T> rows = reference_rows<T>;
  if (!LODC_USES_TILES) rows.tiles = nullptr;
  return rows;
}();

}  // namespace kernels

template <class T>
Machine<T> machine_for(const KernelContext&, Device = Device::reference) {
  return {Device::reference, 1, kernels::exported_rows<T>};
}

[[noreturn]] inline void reject_gradient(const KernelContext& k, int input, double found) {
  const String names = k.attr<String>("names");
  auto begin = names.begin();
  for (; input > 0 && begin != names.end(); ++begin) input -= *begin == '\n' ? 1 : 0;
  refuse(Status::not_finite, "the gradient of {} holds {}, so nothing was updated",
         String(begin, std::find(begin, names.end(), '\n')), std::isnan(found) ? "NaN" : "an infinity");
}

}  // namespace lodc
