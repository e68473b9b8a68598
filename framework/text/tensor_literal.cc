#include "lodc/framework/text/tensor_literal.h"

#include <algorithm>
#include <optional>

#include "lodc/framework/text/lexer.h"

namespace lodc {
namespace {

class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : in_(text, "<tensor>") {}

  LoDTensor read() && {
    if (const auto named = parse_dtype(in_.current().text)) {
      dtype_ = *named;
      in_.name();
    }
    if (in_.accept('[')) {
      in_.items_until(']', [&] { item(0); });
    } else {
      number();
    }
    if (!in_.at_end()) in_.unexpected("the end of the tensor");

    const bool scalar = rows_ == 0 && reals_.size() + integers_.size() == 1;
    Dims dims = scalar ? Dims() : Dims{rows_};
    for (const int64_t dim : row_dims_) dims.push_back(dim);
    return (is_float(dtype_) ? LoDTensor::from(reals_, dims, lod_) : LoDTensor::from(integers_, dims, lod_))
        .converted(dtype_);
  }

 private:
  void item(size_t depth) {
    if (!in_.accept('(')) {
      if (depth != lod_.size()) in_.unexpected("a sequence");
      row(0);
      ++rows_;
      return;
    }
    if (depth == lod_.size()) {
      if (rows_ > 0) in_.unexpected("a row");
      lod_.emplace_back(1, 0);
    }
    int64_t count = 0;
    in_.items_until(')', [&] {
      item(depth + 1);
      ++count;
    });
    lod_[depth].push_back(lod_[depth].back() + count);
  }

  void row(size_t axis) {
    if (!in_.accept('[')) {
      if (axis != row_dims_.size()) in_.unexpected("'['");
      return number();
    }
    if (axis == row_dims_.size()) row_dims_.push_back(-1);
    int64_t count = 0;
    in_.items_until(']', [&] {
      row(axis + 1);
      ++count;
    });
    if (row_dims_[axis] >= 0 && row_dims_[axis] != count) in_.unexpected("rows of one shape");
    row_dims_[axis] = count;
  }

  void number() {
    if (is_float(dtype_)) return reals_.push_back(in_.real());
    integers_.push_back(in_.integer());
  }

  Lexer in_;
  DType dtype_ = f32;
  int64_t rows_ = 0;
  std::vector<int64_t> row_dims_;
  std::vector<Offsets> lod_;
  std::vector<double> reals_;
  std::vector<int64_t> integers_;
};

class LiteralWriter {
 public:
  using SpellNumber = std::function<std::string(const std::string&)>;

  LiteralWriter(const LoDTensor& tensor, const char* sequence_brackets, const SpellNumber& spell_number)
      : tensor_(tensor), sequence_brackets_(sequence_brackets), spell_number_(spell_number) {}

  std::string write() && {
    if (tensor_.lod().empty()) {
      axes(0, 0);
    } else {
      list("[]", 0, std::ssize(tensor_.lod().front()) - 1, [&](int64_t k) { sequence(0, k); });
    }
    return std::move(out_);
  }

 private:
  template <class Item>
  void list(const char* brackets, int64_t begin, int64_t end, const Item& item) {
    out_ += brackets[0];
    for (int64_t k = begin; k < end; ++k) {
      if (k > begin) out_ += ", ";
      item(k);
    }
    out_ += brackets[1];
  }

  void sequence(size_t level, int64_t index) {
    if (level == tensor_.lod().size()) return axes(1, index);
    const Offsets& offsets = tensor_.lod()[level];
    list(sequence_brackets_, offsets[index], offsets[index + 1], [&](int64_t k) { sequence(level + 1, k); });
  }

  void axes(size_t axis, int64_t index) {
    if (axis < tensor_.dims().size()) {
      const int64_t count = tensor_.dims()[axis];
      return list("[]", index * count, (index + 1) * count, [&](int64_t k) { axes(axis + 1, k); });
    }
    visit_dtype(tensor_.dtype(),
                [&]<class T>(T) { out_ += spell_number_(fmt::to_string(+tensor_.values<T>()[index])); });
  }

  const LoDTensor& tensor_;
  const char* sequence_brackets_;
  const SpellNumber& spell_number_;
  std::string out_;
};

}  // namespace

LoDTensor parse_tensor(std::string_view text) { return LiteralReader(text).read(); }

std::string to_nested_lists(const LoDTensor& tensor, const char* sequence_brackets,
                            const std::function<std::string(const std::string&)>& spell_number) {
  return LiteralWriter(tensor, sequence_brackets, spell_number).write();
}

std::string to_string(const LoDTensor& tensor) {
  const std::string dtype = to_string(tensor.dtype()) + (tensor.dims().empty() ? " " : "");
  return (tensor.dtype() == f32 ? "" : dtype) + to_nested_lists(tensor, "()", std::identity());
}

}  // namespace lodc
