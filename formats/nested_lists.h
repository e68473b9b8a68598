#pragma once

// Nested lists, from JSON or from another language, as a feed.

#include "lodc/formats/feeds.h"

namespace lodc {

/// Fails for a finite number that would become an infinity.
void check_range(double value, DType dtype);

/// Reads nested lists as a tensor of a known rank and LoD depth. For each of its `Node`s, a `Source` gives `is_list`,
/// `size`, `item`, `kind` (for messages), `number<T>`, and `array`: a dense tensor in place of lists, or nothing.
template <Element T, class Source>
class NestedListReader {
 public:
  using Node = Source::Node;

  explicit NestedListReader(const Type& type)
      : type_(type), lod_(type.lod.size(), Offsets{0}), dims_(type.shape.size(), -1) {}

  LoDTensor read(const Node& lists) && {
    try {
      visit(lists, 0);
    } catch (const Error& error) {
      fail("{}{}", path_.empty() ? "" : fmt::format("at [{}]: ", fmt::join(path_, "][")), error.what());
    }
    if (!lod_.empty()) dims_.front() = lod_.back().back();
    for (size_t axis = 0; axis < dims_.size(); ++axis) {  // no row showed these
      if (dims_[axis] < 0) dims_[axis] = type_.shape[axis].is_constant() ? type_.shape[axis].value() : 0;
    }
    return LoDTensor::from(values_, dims_, std::move(lod_));
  }

 private:
  size_t deepest() const { return lod_.size() + dims_.size(); }

  /// Fluid wraps each id in a list of its own, and people often leave that out.
  bool may_be_bare(size_t depth) const {
    return depth > lod_.size() && depth + 1 == deepest() && type_.shape.back() == 1;
  }

  /// The list at depth 0 is the batch, the next ones are sequences, and the rest are the axes of a row.
  void note_list(size_t depth, int64_t count) {
    const size_t levels = lod_.size();
    if (depth > 0 && depth <= levels) {
      lod_[depth - 1].push_back(lod_[depth - 1].back() + count);
    } else if (depth > 0 || levels == 0) {
      int64_t& dim = dims_[depth - levels];
      require(dim < 0 || dim == count, "this list has {} items, but those beside it have {}; the feed is {}", count,
              dim, type_);
      dim = count;
    }
  }

  void visit(const Node& node, size_t depth) {
    if (!Source::is_list(node) || depth == deepest()) {
      if (const std::optional<LoDTensor> array = Source::array(node)) return visit_array(*array, depth);
      require(depth == deepest() || may_be_bare(depth), "expected a list, not {}, since the feed is {}",
              Source::kind(node), type_);
      if (depth < deepest()) note_list(depth, 1);
      const std::optional<T> number = Source::template number<T>(node);
      if (!number) fail("expected a number, not {}, since the feed is {}", Source::kind(node), type_);
      return values_.push_back(*number);
    }
    note_list(depth, Source::size(node));
    for (path_.push_back(0); path_.back() < Source::size(node); ++path_.back())
      visit(Source::item(node, path_.back()), depth + 1);
    path_.pop_back();
  }

  void visit_array(const LoDTensor& array, size_t depth) {
    const size_t end = depth + array.dims().size();
    const bool is_empty_list = array.dims() == Dims{0} && end < deepest();
    require(end == deepest() || may_be_bare(end) || is_empty_list,
            "expected an array of rank {}, not {}, since the feed is {}", deepest() - depth, describe(array), type_);
    int64_t lists = 1;
    for (size_t at = depth; at < end && lists > 0; lists *= array.dims()[at++ - depth]) {
      for (int64_t k = at <= lod_.size() ? lists : 1; k > 0; --k) note_list(at, array.dims()[at - depth]);
    }
    if (may_be_bare(end)) note_list(end, 1);
    const LoDTensor converted = with_elements(array, type_.dtype);
    values_.insert(values_.end(), converted.values<T>().begin(), converted.values<T>().end());
  }

  const Type& type_;
  std::vector<Offsets> lod_;
  std::vector<int64_t> dims_;
  std::vector<T> values_;
  std::vector<int64_t> path_;
};

template <class Source>
LoDTensor read_nested_lists(const typename Source::Node& lists, const Type& type) {
  return visit_dtype(type.dtype, [&]<class T>(T) { return NestedListReader<T, Source>(type).read(lists); });
}

/// A float of a list as an element.
template <Element T>
T element_from(double value) {
  check_range(value, dtype_of<T>);
  require(dtype_of<T> != i64 || !(std::abs(value) >= 0x1p53),
          "{} may have been rounded; an integer this large must fit i64 and have no decimal point or exponent", value);
  return convert_exactly<T>(value);
}

}  // namespace lodc
