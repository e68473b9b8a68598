#pragma once

#include "lodc/formats/paddle/import/translator.h"
#include "lodc/framework/base/names.h"
#include "lodc/framework/schema/op_schema.h"

namespace lodc::paddle {

using Ints = std::vector<int64_t>;
using Reals = std::vector<double>;

/// One of Paddle's ops, as its rule sees it. It notes what the rule reads, and `finish` refuses an op with an input or
/// attribute that was not read and could change a result.
class Call {
 public:
  Call(Translator& translator, const Op& op) : translator_(translator), op_(op) {}

  Translator& translator() const { return translator_; }
  const Op& op() const { return op_; }
  Builder builder() const { return translator_.builder(); }

  bool has(std::string_view slot) const { return !names_in(op_.inputs, slot).empty(); }
  /// The name of the one variable of a slot.
  const std::string& name(std::string_view slot);
  Var input(std::string_view slot) { return translator_.tensor(name(slot)); }
  /// Empty if the slot is.
  Var optional(std::string_view slot) { return has(slot) ? input(slot) : Var(); }
  std::vector<Var> inputs(std::string_view slot);
  template <class T>
  const T& input_as(std::string_view slot) {
    const T* value = std::get_if<T>(&translator_.value(name(slot)));
    require(value != nullptr, "its {}, {}, is not of a kind that it can take", slot, spell(name(slot)));
    return *value;
  }

  bool has_attr(std::string_view name) const { return op_.attrs.contains(name); }
  /// `T` is bool, int64_t, double, std::string, DType, Ints, Reals, Names, Dim or Shape. Numbers convert where nothing
  /// is lost. An attribute that names variables has their values, which only a Dim or Shape lets depend on the data.
  template <class T>
  T attr(std::string_view name);
  template <class T>
  T attr(std::string_view name, T fallback) {
    return has_attr(name) ? attr<T>(name) : std::move(fallback);
  }

  /// Sizes that Paddle takes from the first of `slots` that is given, or else from an attribute.
  Shape sizes(std::string_view attribute, std::initializer_list<std::string_view> slots);
  /// The same for a constant, which is `fallback` if the attribute is absent too.
  int64_t integer(std::string_view attribute, std::string_view slot, int64_t fallback);
  double real(std::string_view attribute, std::string_view slot, double fallback);
  /// The elements of a tensor of integers. Those that depend on the data become extents, and count as 0 if negative.
  Shape sizes_in(const Var& tensor);
  /// The number in a tensor of one element, if no batch changes it.
  std::optional<double> number_in(const Var& tensor);

  /// Says that these inputs or attributes cannot change a result.
  void ignore(std::initializer_list<std::string_view> names);

  /// Adds the lodc op `type`. Each input and attribute that is not given comes from Paddle's of the same name.
  OpResult append(std::string_view type, Inputs inputs = {}, Attributes attributes = {});
  /// The same, and its results become Paddle's of the same name.
  void become(std::string_view type, Inputs inputs = {}, Attributes attributes = {});

  /// Does nothing if the op does not name the result.
  void set(std::string_view slot, const Value& value);
  void set(std::string_view slot, const Var& value) { set(slot, Value(value)); }
  void set_all(std::string_view slot, const std::vector<Var>& values);
  /// Says that the rule has itself bound what this slot lists.
  void set_by_name(std::string_view slot) { used_.emplace(slot); }

  void finish();

 private:
  const Attr& find_attr(std::string_view name);
  Attribute converted(const AttributeSpec& spec);
  void bind(const std::string& name, Value value);

  Translator& translator_;
  const Op& op_;
  /// Inputs, attributes and results.
  NameSet used_;
  /// Bound at the end, since a result may have the name of an input.
  std::vector<std::pair<std::string, Value>> results_;
};

}  // namespace lodc::paddle
