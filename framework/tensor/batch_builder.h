#pragma once

#include <cstring>
#include <initializer_list>
#include <ranges>
#include <vector>

#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

/// Gathers examples into one feed and works out the offsets. Once it has held a batch of some size, refilling it
/// with one no larger allocates nothing.
class BatchBuilder {
 public:
  BatchBuilder(DType dtype, Dims row_dims, int lod_level = 0);
  /// For a feed of this type, whose rows must have a constant shape.
  explicit BatchBuilder(const Type& type);

  /// Appends one example: a number, or ranges nested at least as deep as the LoD. Whatever lies below the last level
  /// is read in order as rows. An example that does not fit leaves the batch as it was.
  template <class Example>
  BatchBuilder& append(const Example& example) {
    try {
      add(example, 0);
      finish_example();
    } catch (...) {
      drop_unfinished();
      throw;
    }
    return *this;
  }
  template <class T>
  BatchBuilder& append(std::initializer_list<T> example) {
    return append(std::span(example.begin(), example.size()));
  }

  /// The number of examples.
  int64_t size() const { return examples_; }
  void clear();

  const LoDTensor& tensor();
  operator const LoDTensor&() { return tensor(); }

 private:
  template <class Part>
  void add(const Part& part, size_t depth) {
    if constexpr (std::ranges::range<Part>) {
      const size_t before = values_.size();
      for (const auto& item : part) add(item, depth + 1);
      finish_range(depth, before);
    } else {
      require(depth >= lod_.size(), "an example must be nested {} deep for this LoD, not {}", lod_.size(), depth);
      visit_dtype(dtype_, [&]<class T>(T) {
        const T value = convert_exactly<T>(part);
        values_.resize(values_.size() + sizeof(T));
        std::memcpy(values_.data() + values_.size() - sizeof(T), &value, sizeof(T));
      });
    }
  }
  void finish_range(size_t depth, size_t bytes_before);
  void finish_example();
  void drop_unfinished();

  DType dtype_;
  Dims row_dims_;
  size_t row_bytes_;
  int64_t examples_ = 0;
  std::vector<std::byte> values_;
  std::vector<Offsets> lod_;
  LoDTensor tensor_;
  bool stale_ = true;
};

}  // namespace lodc
