#include "lodc/framework/tensor/batch_builder.h"

namespace lodc {
namespace {

Dims row_dims_of(const Type& type) {
  require(type.rank() > 0, "a batch needs rows, which {} does not have", type);
  return constant_dims(Shape(type.shape.begin() + 1, type.shape.end()));
}

}  // namespace

BatchBuilder::BatchBuilder(DType dtype, Dims row_dims, int lod_level)
    : dtype_(dtype), row_dims_(row_dims), row_bytes_(checked_multiply(row_dims.numel(), size_of(dtype))) {
  require(lod_level >= 0 && lod_level <= max_lod_depth, "a batch cannot have {} LoD levels", lod_level);
  require(row_bytes_ > 0, "a batch cannot have empty rows");
  lod_.assign(lod_level, Offsets{0});
}

BatchBuilder::BatchBuilder(const Type& type)
    : BatchBuilder(type.dtype, row_dims_of(type), static_cast<int>(type.lod.size())) {}

void BatchBuilder::finish_range(size_t depth, size_t bytes_before) {
  const size_t added = values_.size() - bytes_before;
  if (depth + 1 < lod_.size()) {
    lod_[depth].push_back(std::ssize(lod_[depth + 1]) - 1);
  } else if (depth + 1 == lod_.size()) {
    require(added % row_bytes_ == 0, "example {} has a sequence of {} values, which is no whole number of rows of {}",
            examples_, added / size_of(dtype_), row_dims_);
    lod_[depth].push_back(static_cast<int64_t>(values_.size() / row_bytes_));
  } else if (depth == lod_.size()) {
    require(added == row_bytes_, "example {} has a row of {} values, but a row of {} holds {}", examples_,
            added / size_of(dtype_), row_dims_, row_dims_.numel());
  }
}

void BatchBuilder::finish_example() {
  require(!lod_.empty() || values_.size() == (examples_ + 1) * row_bytes_, "example {} must be one row of {}",
          examples_, row_dims_);
  ++examples_;
  stale_ = true;
}

void BatchBuilder::drop_unfinished() {
  int64_t kept = examples_;
  for (Offsets& offsets : lod_) {
    offsets.resize(kept + 1);
    kept = offsets.back();
  }
  values_.resize(kept * row_bytes_);
}

void BatchBuilder::clear() {
  examples_ = 0;
  stale_ = true;
  drop_unfinished();
}

const LoDTensor& BatchBuilder::tensor() {
  if (!stale_) return tensor_;
  Dims dims{static_cast<int64_t>(values_.size() / row_bytes_)};
  for (const int64_t dim : row_dims_) dims.push_back(dim);
  tensor_.resize(dtype_, dims);
  std::copy(values_.begin(), values_.end(), tensor_.mutable_data());
  tensor_.assign_lod(lod_.size(), [&](size_t k) -> const Offsets& { return lod_[k]; });
  stale_ = false;
  return tensor_;
}

}  // namespace lodc
