#include "lodc/framework/tensor/lod_tensor.h"

#include <atomic>
#include <numeric>

namespace lodc {
namespace {

/// True if `pointer` is the only owner. The fence orders our writes after the last reads of an owner that let go.
template <class T>
bool sole_owner(const std::shared_ptr<T>& pointer) {
  if (pointer.use_count() != 1) return false;
  std::atomic_thread_fence(std::memory_order_acquire);
  return true;
}

}  // namespace

std::vector<Offsets> from_lengths(const std::vector<std::vector<int64_t>>& lengths) {
  std::vector<Offsets> lod;
  for (const auto& level : lengths) {
    Offsets& offsets = lod.emplace_back(1, 0);
    for (const int64_t length : level) {
      require(length >= 0, "LoD level {}: sequence {} has the length {}", lod.size() - 1, offsets.size() - 1, length);
      offsets.push_back(checked_add(offsets.back(), length));
    }
  }
  return lod;
}

LoDTensor::LoDTensor(DType dtype, Dims dims, std::vector<Offsets> lod) {
  resize(dtype, dims);
  set_lod(std::move(lod));
  std::fill_n(data_, bytes(), std::byte{0});
}

LoDTensor LoDTensor::read_only(DType dtype, const Dims& dims, const std::shared_ptr<const std::byte>& data) {
  static Storage no_room;  // so that `resize` never writes to `data`
  LoDTensor tensor;
  tensor.rebind(dtype, dims, data.get(), false);
  tensor.storage_ = std::shared_ptr<Storage>(data, &no_room);
  return tensor;
}

void LoDTensor::check_count(size_t count, const Dims& dims) {
  require(static_cast<int64_t>(count) == dims.numel(), "{} values do not fill the dimensions {}", count, dims);
}

std::vector<std::vector<int64_t>> LoDTensor::lengths() const {
  std::vector<std::vector<int64_t>> result;
  for (const Offsets& offsets : lod()) {
    auto& level = result.emplace_back();
    std::transform(offsets.begin() + 1, offsets.end(), offsets.begin(), std::back_inserter(level), std::minus());
  }
  return result;
}

void LoDTensor::set_lod(std::vector<Offsets> lod) {
  if (lod.empty()) {
    lod_.reset();
  } else {
    adopt_lod(std::make_shared<std::vector<Offsets>>(std::move(lod)));
  }
}

LoDTensor::SharedLoD LoDTensor::spare_lod() {
  return sole_owner(spare_lod_) ? std::move(spare_lod_) : std::make_shared<std::vector<Offsets>>();
}

void LoDTensor::adopt_lod(const SharedLoD& lod) {
  require(!dims_.empty(), "a tensor of rank 0 has no rows for a LoD to group");
  require(lod->size() <= max_lod_depth, "LoD depth {} is above the limit of {}", lod->size(), max_lod_depth);
  int64_t items = dims_[0];
  for (size_t k = lod->size(); k-- > 0;) {
    try {
      check_offsets((*lod)[k], items);
    } catch (const Error& error) {
      fail("LoD level {}: {}", k, error.what());
    }
    items = std::ssize((*lod)[k]) - 1;
  }
  lod_ = lod;
}

std::byte* LoDTensor::mutable_data() {
  if (!writable_ || (storage_ && !sole_owner(storage_))) *this = clone();
  return data_;
}

double LoDTensor::item() const {
  if (numel_ != 1) fail("item() needs a tensor of one element, not {}", describe(*this));
  return visit_dtype(dtype_, [&]<class T>(T) { return static_cast<double>(values<T>().front()); });
}

LoDTensor LoDTensor::clone() const {
  LoDTensor copy;
  copy.resize(dtype_, dims_);
  std::copy_n(data_, bytes(), copy.data_);
  copy.lod_ = lod_;
  return copy;
}

LoDTensor LoDTensor::reshaped(Dims dims, std::vector<Offsets> lod) const {
  check_count(numel_, dims);
  LoDTensor result = *this;
  result.dims_ = dims;
  result.set_lod(std::move(lod));
  return result;
}

LoDTensor LoDTensor::converted(DType dtype) const {
  if (dtype == dtype_) return *this;
  LoDTensor result;
  result.resize(dtype, dims_);
  result.lod_ = lod_;
  visit_dtype(dtype_, [&]<class From>(From) {
    const auto source = values<From>();
    visit_dtype(dtype, [&]<class To>(To) {
      std::transform(source.begin(), source.end(), result.mutable_values<To>().begin(), convert_exactly<To, From>);
    });
  });
  return result;
}

void LoDTensor::reshape_without_lod(DType dtype, const Dims& dims) {
  dtype_ = dtype;
  dims_ = dims;
  numel_ = dims.numel();
  if (lod_) spare_lod_ = std::move(lod_);
}

void LoDTensor::resize(DType dtype, const Dims& dims) {
  const auto needed = static_cast<size_t>(checked_multiply(dims.numel(), size_of(dtype)));
  if (!sole_owner(storage_) || storage_->size() < needed) storage_ = std::make_shared<Storage>(needed);
  data_ = storage_->data();
  writable_ = true;
  reshape_without_lod(dtype, dims);
}

void LoDTensor::rebind(DType dtype, const Dims& dims, const void* data, bool writable) {
  require(data != nullptr || dims.numel() == 0, "cannot view a null pointer as {}{}", dtype, dims);
  require(reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0, "memory viewed as {} is misaligned", dtype);
  reshape_without_lod(dtype, dims);
  storage_.reset();
  data_ = static_cast<std::byte*>(const_cast<void*>(data));
  writable_ = writable;
}

bool LoDTensor::operator==(const LoDTensor& other) const {
  return dtype_ == other.dtype_ && dims_ == other.dims_ &&
         std::equal(lod().begin(), lod().end(), other.lod().begin(), other.lod().end()) &&
         std::equal(data_, data_ + bytes(), other.data_);
}

std::string describe(const LoDTensor& tensor) {
  const size_t depth = tensor.lod().size();
  if (depth == 0) return fmt::format("{}{}", tensor.dtype(), tensor.dims());
  return fmt::format("{}{} with {} LoD level{}", tensor.dtype(), tensor.dims(), depth, depth == 1 ? "" : "s");
}

Type exact_type(const LoDTensor& tensor, const std::string& name) {
  return {tensor.dtype(), Shape(tensor.dims().begin(), tensor.dims().end()),
          fed_lod(name, static_cast<int>(tensor.lod().size()), tensor.dims()[0])};
}

}  // namespace lodc
