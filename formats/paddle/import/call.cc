#include "lodc/formats/paddle/import/call.h"

#include "lodc/formats/paddle/import/rules.h"
#include "lodc/framework/schema/op_registry.h"
#include "lodc/operators/ops.h"

namespace lodc::paddle {
namespace {

template <class T>
T only(const std::vector<T>& list) {
  require(list.size() == 1, "it must be one value, not {}", list.size());
  return list.front();
}

/// The value as the table of neutral attributes spells it.
std::string text_of(const Attr& attr) {
  return fmt::format("{}{}{}", fmt::join(attr.integers, ","), fmt::join(attr.reals, ","), fmt::join(attr.texts, ","));
}

template <class Given>
bool is_given(const Given& given, std::string_view name) {
  return std::ranges::any_of(given, [&](const auto& each) {
    if constexpr (std::is_same_v<Given, Inputs>) {
      return each.slot == name;
    } else {
      return each.name == name;
    }
  });
}

}  // namespace

const std::string& Call::name(std::string_view slot) {
  const Names& names = names_in(op_.inputs, slot);
  require(names.size() == 1, "its input {} must be one variable, not {}", slot, names.size());
  used_.emplace(slot);
  return names.front();
}

std::vector<Var> Call::inputs(std::string_view slot) {
  used_.emplace(slot);
  std::vector<Var> vars;
  for (const std::string& each : names_in(op_.inputs, slot)) vars.push_back(translator_.tensor(each));
  return vars;
}

const Attr& Call::find_attr(std::string_view name) {
  const auto found = op_.attrs.find(name);
  require(found != op_.attrs.end(), "it is missing");
  used_.emplace(name);
  return found->second;
}

template <class T>
T Call::attr(std::string_view name) {
  return with_place(fmt::format("the attribute {}", name), [&]() -> T {
    const Attr& attr = find_attr(name);
    const auto reals = [&] {
      Reals values = attr.reals;
      values.insert(values.end(), attr.integers.begin(), attr.integers.end());
      require(attr.texts.empty() || attr.names_variables(), "it must hold numbers");
      for (const std::string& each : attr.texts) {
        const Var tensor = translator_.tensor(each);
        const std::optional<double> number = number_in(tensor);
        require(number.has_value(), "it is the variable {}, which must be one constant", spell(each));
        values.push_back(*number);
      }
      return values;
    };
    const auto shape = [&] {
      Shape sizes(attr.integers.begin(), attr.integers.end());
      for (const double value : attr.reals) sizes.emplace_back(convert_exactly<int64_t>(value));
      require(attr.texts.empty() || attr.names_variables(), "it must hold numbers");
      for (const std::string& each : attr.texts)
        std::ranges::copy(sizes_in(translator_.tensor(each)), std::back_inserter(sizes));
      return sizes;
    };
    const auto integers = [&] {
      Ints values;
      for (const Dim size : shape()) {
        require(size.is_constant(), "it must be a constant, not {}", size);
        values.push_back(size.value());
      }
      return values;
    };
    const auto texts = [&] {
      require(attr.integers.empty() && attr.reals.empty() && !attr.names_variables(), "it must hold text");
      return attr.texts;
    };
    // clang-format off
    if constexpr (std::is_same_v<T, Reals>) return reals();
    else if constexpr (std::is_same_v<T, Shape>) return shape();
    else if constexpr (std::is_same_v<T, Ints>) return integers();
    else if constexpr (std::is_same_v<T, Names>) return texts();
    else if constexpr (std::is_same_v<T, double>) return only(reals());
    else if constexpr (std::is_same_v<T, Dim>) return only(shape());
    else if constexpr (std::is_same_v<T, int64_t>) return only(integers());
    else if constexpr (std::is_same_v<T, bool>) return only(integers()) != 0;
    else if constexpr (std::is_same_v<T, DType>) return stored_element(only(integers())).dtype;
    else return only(texts());
    // clang-format on
  });
}
template Reals Call::attr(std::string_view);
template Shape Call::attr(std::string_view);
template Ints Call::attr(std::string_view);
template Names Call::attr(std::string_view);
template double Call::attr(std::string_view);
template Dim Call::attr(std::string_view);
template int64_t Call::attr(std::string_view);
template bool Call::attr(std::string_view);
template DType Call::attr(std::string_view);
template std::string Call::attr(std::string_view);

Shape Call::sizes_in(const Var& tensor) {
  if (const Shape* known = translator_.known().sizes(tensor)) return *known;
  const Dim count = tensor.type().numel();
  require(is_integer(tensor.dtype()) && count.is_constant() && count.value() <= max_rank,
          "{} must be a few integers, to be used as sizes", tensor);
  Shape sizes;
  for (int64_t k = 0; k < count.value(); ++k)
    sizes.push_back(size_from_data(slice(view(tensor, {count}), 0, k, k + 1)));
  return sizes;
}

std::optional<double> Call::number_in(const Var& tensor) {
  if (tensor.type().numel() != 1) return std::nullopt;
  if (const double* number = translator_.known().number(tensor)) return *number;
  const Shape* known = translator_.known().sizes(tensor);
  if (known != nullptr && known->front().is_constant()) return static_cast<double>(known->front().value());
  return std::nullopt;
}

Shape Call::sizes(std::string_view attribute, std::initializer_list<std::string_view> slots) {
  ignore(slots);
  const auto* given = std::ranges::find_if(slots, [&](std::string_view slot) { return has(slot); });
  if (given == slots.end()) return attr<Shape>(attribute, {});
  ignore({attribute});
  Shape all;
  for (const Var& tensor : inputs(*given)) std::ranges::copy(sizes_in(tensor), std::back_inserter(all));
  return all;
}

double Call::real(std::string_view attribute, std::string_view slot, double fallback) {
  if (!has(slot)) return attr(attribute, fallback);
  ignore({attribute});
  const std::optional<double> number = number_in(input(slot));
  require(number.has_value(), "its {}, {}, must be one constant", slot, spell(name(slot)));
  return *number;
}

int64_t Call::integer(std::string_view attribute, std::string_view slot, int64_t fallback) {
  return has(slot) ? convert_exactly<int64_t>(real(attribute, slot, 0)) : attr(attribute, fallback);
}

void Call::ignore(std::initializer_list<std::string_view> names) { used_.insert(names.begin(), names.end()); }

Attribute Call::converted(const AttributeSpec& spec) {
  using enum Attribute::Kind;
  // clang-format off
  switch (spec.kind) {
    case flag: return attr<bool>(spec.name);
    case integer: return attr<int64_t>(spec.name);
    case real: return attr<double>(spec.name);
    case text: return attr<std::string>(spec.name);
    case integers: return attr<Ints>(spec.name);
    case reals: return attr<Reals>(spec.name);
    case dtype: return attr<DType>(spec.name);
    case dim: return attr<Dim>(spec.name);
    case shape: return attr<Shape>(spec.name);
    default: fail("the attribute {} cannot come from a Paddle model", spec.name);
  }
  // clang-format on
}

OpResult Call::append(std::string_view type, Inputs inputs, Attributes attributes) {
  const OpSchema& schema = OpRegistry::global().at(type);
  for (const SlotSpec& slot : schema.inputs()) {
    if (!is_given(inputs, slot.name) && has(slot.name)) inputs.emplace_back(slot.name, this->inputs(slot.name));
  }
  for (const AttributeSpec& spec : schema.attributes()) {
    if (!is_given(attributes, spec.name) && has_attr(spec.name)) attributes.push_back({spec.name, converted(spec)});
  }
  return builder().append_op(type, inputs, attributes);
}

void Call::become(std::string_view type, Inputs inputs, Attributes attributes) {
  const OpResult result = append(type, std::move(inputs), std::move(attributes));
  for (const SlotSpec& slot : OpRegistry::global().at(type).outputs()) {
    if (!slot.optional || !result.list(slot.name).empty()) set_all(slot.name, result.list(slot.name));
  }
}

void Call::set(std::string_view slot, const Value& value) {
  const Names& names = names_in(op_.outputs, slot);
  require(names.size() <= 1, "its result {} must be one variable, not {}", slot, names.size());
  used_.emplace(slot);
  if (!names.empty()) results_.emplace_back(names.front(), value);
}

void Call::set_all(std::string_view slot, const std::vector<Var>& values) {
  const Names& names = names_in(op_.outputs, slot);
  require(names.empty() || names.size() == values.size(), "its {} has {} results, but names {}", slot, values.size(),
          names.size());
  used_.emplace(slot);
  for (size_t k = 0; k < names.size(); ++k) results_.emplace_back(names[k], values[k]);
}

void Call::bind(const std::string& name, Value value) {
  Var* var = std::get_if<Var>(&value);
  const Variable* declared = translator_.declared(name);
  // Whether one number has the shape [1] or [] changed in Paddle 2.5, for many ops at once.
  if (var != nullptr && declared != nullptr && var->rank() <= 1 && var->type().numel() == 1 && var->lod().empty()) {
    const bool has_rank_zero = translator_.source().has_rank_zero;
    if (!has_rank_zero || declared->dims.size() <= 1)
      *var = view(*var, Shape(has_rank_zero ? declared->dims.size() : 1, 1));
  }
  translator_.bind(name, std::move(value));
}

void Call::finish() {
  for (const auto& [slot, names] : op_.inputs)
    require(used_.contains(slot), "lodc cannot honour its input {}", spell(slot));
  for (const auto& [name, attr] : op_.attrs) {
    require(used_.contains(name) || changes_nothing(name, text_of(attr)), "lodc cannot honour its attribute {} = {}",
            spell(name), quote(text_of(attr)));
  }
  for (const auto& [slot, names] : op_.outputs) {
    const bool was_set =
        std::ranges::any_of(results_, [&, &all = names](const auto& result) { return result.first == all[0]; });
    if (was_set || (used_.contains(slot) && !op_.inputs.contains(slot))) continue;
    for (const std::string& name : names)
      translator_.bind(name, Dropped{fmt::format("lodc does not work out the {} of {}", slot, op_.type)});
  }
  for (auto& [name, value] : results_) bind(name, std::move(value));
}

}  // namespace lodc::paddle
