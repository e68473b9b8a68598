#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lodc/framework/tensor/dims.h"
#include "lodc/framework/tensor/offsets.h"
#include "lodc/framework/tensor/storage.h"

namespace lodc {

/// One level's offsets: sequence i holds the items from `offsets[i]` up to `offsets[i + 1]`.
using Offsets = std::vector<int64_t>;

/// The offsets of levels given by their sequences' lengths, outermost first.
std::vector<Offsets> from_lengths(const std::vector<std::vector<int64_t>>& lengths);

/// Packed rows, and the offsets that group them into sequences. The offsets are always valid.
///
/// A tensor that owns its memory behaves as a value: a copy is cheap, and shares the memory until either side is
/// written. A view refers to the caller's memory, as a span does, and so do its copies.
class LoDTensor {
 public:
  /// An f32 tensor with no rows.
  LoDTensor() = default;
  /// Owning and filled with zeros.
  LoDTensor(DType dtype, Dims dims, std::vector<Offsets> lod = {});

  /// Owning, with a copy of `values`.
  template <Element T>
  static LoDTensor from(const std::vector<T>& values, Dims dims, std::vector<Offsets> lod = {}) {
    check_count(values.size(), dims);
    LoDTensor tensor(dtype_of<T>, dims, std::move(lod));
    std::copy(values.begin(), values.end(), tensor.mutable_values<T>().begin());
    return tensor;
  }
  template <Element T>
  static LoDTensor from(const std::vector<T>& values) {
    return from(values, {static_cast<int64_t>(values.size())});
  }

  /// A view of the caller's memory. If `T` is const, lodc never writes to it.
  template <class T>
  static LoDTensor view(T* data, Dims dims, std::vector<Offsets> lod = {}) {
    LoDTensor tensor;
    tensor.rebind(dtype_of<std::remove_const_t<T>>, dims, data, !std::is_const_v<T>);
    tensor.set_lod(std::move(lod));
    return tensor;
  }

  /// Read-only memory, such as a mapped file, that the tensor and its copies keep alive. A write first copies it.
  static LoDTensor read_only(DType dtype, const Dims& dims, const std::shared_ptr<const std::byte>& data);

  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int64_t numel() const { return numel_; }
  size_t bytes() const { return static_cast<size_t>(numel_ * size_of(dtype_)); }
  bool is_view() const { return data_ != nullptr && storage_ == nullptr; }
  bool is_read_only() const { return !writable_; }
  /// True if a write would first have to copy the memory, because another tensor shares it.
  bool is_shared() const { return storage_.use_count() > 1 || lod_.use_count() > 1; }

  /// Offsets of each level, outermost first.
  std::span<const Offsets> lod() const { return lod_ ? *lod_ : std::span<const Offsets>(); }
  std::vector<std::vector<int64_t>> lengths() const;
  void set_lod(std::vector<Offsets> lod);

  const std::byte* data() const { return data_; }
  /// Valid until the tensor is next copied. A read-only view first becomes an owning copy.
  std::byte* mutable_data();

  template <Element T>
  std::span<const T> values() const {
    check_dtype(dtype_of<T>);
    return {reinterpret_cast<const T*>(data_), static_cast<size_t>(numel_)};
  }
  template <Element T>
  std::span<T> mutable_values() {
    check_dtype(dtype_of<T>);
    return {reinterpret_cast<T*>(mutable_data()), static_cast<size_t>(numel_)};
  }
  /// The values, converted to `T` as by static_cast.
  template <class T = double>
  std::vector<T> to_vector() const {
    return visit_dtype(
        dtype_, [&]<class Stored>(Stored) { return std::vector<T>(values<Stored>().begin(), values<Stored>().end()); });
  }
  /// The one value of a tensor such as a loss.
  double item() const;

  /// An owning copy, of a view too.
  LoDTensor clone() const;
  /// The same elements under other dimensions and offsets.
  LoDTensor reshaped(Dims dims, std::vector<Offsets> lod = {}) const;
  /// The same numbers as `dtype`. Fails for a value that an integer type or bool cannot hold exactly.
  LoDTensor converted(DType dtype) const;

  /// Makes this an owning tensor with unspecified values and no LoD unless one is assigned next. Keeps its memory
  /// where that is large enough, as the two functions below do.
  void resize(DType dtype, const Dims& dims);
  /// Makes this a view.
  void rebind(DType dtype, const Dims& dims, const void* data, bool writable);
  /// Copies `depth` levels, the k-th being `level(k)`.
  template <class Levels>
  void assign_lod(size_t depth, const Levels& level) {
    if (depth == 0) return;
    const auto lod = spare_lod();
    lod->resize(depth);
    for (size_t k = 0; k < depth; ++k) {
      const auto& offsets = level(k);
      (*lod)[k].assign(offsets.begin(), offsets.end());
    }
    adopt_lod(lod);
  }

  /// Same type, dimensions, offsets and bits.
  bool operator==(const LoDTensor& other) const;

 private:
  using SharedLoD = std::shared_ptr<std::vector<Offsets>>;

  static void check_count(size_t count, const Dims& dims);
  void check_dtype(DType wanted) const { require(wanted == dtype_, "the tensor holds {}, not {}", dtype_, wanted); }
  void reshape_without_lod(DType dtype, const Dims& dims);
  SharedLoD spare_lod();
  void adopt_lod(const SharedLoD& lod);

  DType dtype_ = f32;
  bool writable_ = true;
  Dims dims_{0};
  int64_t numel_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<Storage> storage_;
  SharedLoD lod_;
  SharedLoD spare_lod_;
};

using TensorMap = std::map<std::string, LoDTensor, std::less<>>;

/// `f32[3, 2] with 1 LoD level`, for messages.
std::string describe(const LoDTensor& tensor);

/// The type of a feed called `name` that takes exactly these dimensions, and any offsets.
Type exact_type(const LoDTensor& tensor, const std::string& name);

/// `value` as a T. Fails if T is an integer type or bool that cannot hold it exactly.
template <Element T, class From>
T convert_exactly(From value) {
  if constexpr (!std::is_floating_point_v<T> && !std::is_same_v<T, From>) {
    const auto wide = static_cast<long double>(value);
    const bool in_range = wide >= std::numeric_limits<T>::min() && wide < std::numeric_limits<T>::max() + 1.0L;
    require(in_range && static_cast<T>(value) == wide, "{} cannot hold the value {}", dtype_of<T>, value);
  }
  return static_cast<T>(value);
}

}  // namespace lodc
