#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "lodc/framework/base/arithmetic.h"
#include "lodc/framework/types/type.h"

namespace lodc {

/// The shape of an actual tensor, held inline so that a tensor is copied without touching the heap.
class Dims {
 public:
  using value_type = int64_t;

  Dims() = default;
  Dims(std::span<const int64_t> dims) {
    for (const int64_t dim : dims) push_back(dim);
  }
  Dims(std::initializer_list<int64_t> dims) : Dims(std::span(dims.begin(), dims.size())) {}
  Dims(const std::vector<int64_t>& dims) : Dims(std::span(dims)) {}

  void push_back(int64_t dim) {
    require(size_ < max_rank, "a tensor's rank is above the limit of {}", max_rank);
    require(dim >= 0, "a tensor cannot have the dimension {}", dim);
    dims_[size_++] = dim;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t operator[](size_t axis) const { return dims_.at(axis); }
  /// For a tensor of rank 1 or more.
  void set_rows(int64_t rows) { dims_[0] = rows; }
  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return dims_.data() + size_; }

  /// The product of the dimensions from `first` on.
  int64_t numel(size_t first = 0) const {
    int64_t count = 1;
    for (size_t axis = first; axis < size_; ++axis) count = checked_multiply(count, dims_[axis]);
    return count;
  }

  bool operator==(const Dims&) const = default;

 private:
  std::array<int64_t, max_rank> dims_{};
  size_t size_ = 0;
};

/// The Dims of a shape that is all constants.
inline Dims constant_dims(const Shape& shape) {
  Dims dims;
  for (const Dim dim : shape) dims.push_back(dim.value());
  return dims;
}

}  // namespace lodc
