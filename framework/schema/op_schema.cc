#include "lodc/framework/schema/op_schema.h"

#include <algorithm>
#include <set>

#include "lodc/framework/base/names.h"
#include "lodc/framework/runtime/kernel_context.h"

namespace lodc {
namespace {

template <class Spec>
auto find_named(const std::vector<Spec>& specs, std::string_view name) {
  return std::find_if(specs.begin(), specs.end(), [&](const Spec& spec) { return spec.name == name; });
}

template <class Spec>
size_t index_named(const std::vector<Spec>& specs, std::string_view name, const char* noun) {
  const auto found = find_named(specs, name);
  if (found != specs.end()) return found - specs.begin();
  std::vector<std::string> names;
  names.reserve(specs.size());
  for (const Spec& spec : specs) names.push_back(spec.name);
  fail("there is no {} {}; the {}s are [{}]", noun, spell(name), noun, fmt::join(names, ", "));
}

void copy_kernel(const KernelContext& context) {
  const Operand input = context.input(0);
  std::copy_n(input.data<std::byte>(), input.numel() * size_of(input.dtype()), context.output(0).data<std::byte>());
}

}  // namespace

Attribute AttributeSpec::checked(const Attribute& value) const {
  try {
    Attribute result = value.converted(kind);
    if (!choices.empty() && std::count(choices.begin(), choices.end(), *result.get_if<std::string>()) == 0) {
      fail("expected one of {}, not {}", fmt::join(choices, ", "), result);
    }
    if (const auto* dtype = result.get_if<DType>())
      require(any_type.contains(*dtype), "{} is only for quantised weights", *dtype);
    return result;
  } catch (const Error& error) {
    fail("the attribute {}: {}", name, error.what());
  }
}

OpSchema::OpSchema(std::string type, std::string summary) : type_(std::move(type)) {
  docs_.summary = std::move(summary);
}

OpSchema& OpSchema::example(std::string text) {
  docs_.example = std::move(text);
  return *this;
}

OpSchema& OpSchema::onnx(std::string name) {
  docs_.onnx = std::move(name);
  return *this;
}

OpSchema& OpSchema::input(std::string name, std::string doc, SlotOptions options) {
  inputs_.push_back({options, std::move(name), std::move(doc)});
  return *this;
}

OpSchema& OpSchema::output(std::string name, std::string doc, SlotOptions options) {
  outputs_.push_back({options, std::move(name), std::move(doc)});
  return *this;
}

OpSchema& OpSchema::attr(std::string name, Attribute fallback, std::string doc) {
  const Attribute::Kind kind = fallback.kind();
  attributes_.push_back({std::move(name), std::move(doc), kind, std::move(fallback)});
  return *this;
}

OpSchema& OpSchema::required_attr(std::string name, Attribute::Kind kind, std::string doc) {
  attributes_.push_back({std::move(name), std::move(doc), kind, std::nullopt});
  return *this;
}

OpSchema& OpSchema::choice(std::string name, std::vector<std::string> choices, std::string doc) {
  attr(std::move(name), choices.at(0), std::move(doc));
  attributes_.back().choices = std::move(choices);
  return *this;
}

OpSchema& OpSchema::site() {
  has_site_ = true;
  return attr("site", -1, "Tells this op from others of its type. Filled in when the op is added.");
}

OpSchema& OpSchema::random() {
  random_ = true;
  return site();
}

OpSchema& OpSchema::infer(std::function<void(InferShapeContext&)> rule) {
  rules_.infer = std::move(rule);
  return *this;
}

OpSchema& OpSchema::cost(std::function<void(const OpView&, Cost&)> rule) {
  rules_.cost = std::move(rule);
  return *this;
}

OpSchema& OpSchema::gradient(std::function<void(GradOpMaker&)> maker) {
  rules_.gradient = std::move(maker);
  return *this;
}

OpSchema& OpSchema::no_gradient(std::string reason) {
  docs_.no_gradient = std::move(reason);
  return *this;
}

OpSchema& OpSchema::first_order_only() {
  docs_.first_order_only = true;
  return *this;
}

OpSchema& OpSchema::final_gradient(const std::string& forward) {
  docs_.gradient_of = forward;
  return gradient([forward](GradOpMaker&) { fail("{} is first-order: it has no second derivative", forward); });
}

OpSchema& OpSchema::differentiate_as(std::function<void(Expansion&)> rule) {
  return expand(std::move(rule), [](const OpView&) { return false; });
}

OpSchema& OpSchema::expand(std::function<void(Expansion&)> rule, std::function<bool(const OpView&)> when) {
  rules_.expand = std::move(rule);
  rules_.expand_when = std::move(when);
  return *this;
}

OpSchema& OpSchema::in_place(std::string_view input, std::string_view output) {
  in_place_.push_back({input_index(input), output_index(output)});
  return *this;
}

OpSchema& OpSchema::alias() {
  alias_ = true;
  // The kernel runs only at -O0, where every value has memory of its own.
  return never_fails().kernel(any_type, copy_kernel);
}

OpSchema& OpSchema::never_fails() {
  can_fail_ = false;
  return *this;
}

OpSchema& OpSchema::runs_blocks() {
  has_bodies_ = true;
  return *this;
}

OpSchema& OpSchema::lower(std::function<void(Lowering&)> rule) {
  rules_.lower = std::move(rule);
  return *this;
}

OpSchema& OpSchema::measure(Kernel kernel) {
  rules_.measure = kernel;
  return *this;
}

OpSchema& OpSchema::kernel(DType dtype, Kernel function, Device device) {
  kernels_.at(static_cast<size_t>(device)).at(static_cast<size_t>(dtype)) = function;
  return *this;
}

OpSchema& OpSchema::kernel(DTypeSet dtypes, Kernel function, Device device) {
  for (const DType dtype : all_dtypes) {
    if (dtypes.contains(dtype)) kernel(dtype, function, device);
  }
  return *this;
}

OpSchema& OpSchema::trait(std::any value) {
  traits_.push_back(std::move(value));
  return *this;
}

Kernel OpSchema::find_kernel(Device device, DType dtype) const {
  return kernels_.at(static_cast<size_t>(device)).at(static_cast<size_t>(dtype));
}

size_t OpSchema::input_index(std::string_view name) const { return index_named(inputs_, name, "input"); }

size_t OpSchema::output_index(std::string_view name) const { return index_named(outputs_, name, "output"); }

size_t OpSchema::attribute_index(std::string_view name) const { return index_named(attributes_, name, "attribute"); }

bool OpSchema::has_input(std::string_view name) const { return find_named(inputs_, name) != inputs_.end(); }

bool OpSchema::has_attribute(std::string_view name) const { return find_named(attributes_, name) != attributes_.end(); }

std::vector<Attribute> OpSchema::complete(const Attributes& given) const {
  for (auto entry = given.begin(); entry != given.end(); ++entry) {
    attribute_index(entry->name);
    require(find_named(given, entry->name) == entry, "the attribute {} is given twice", entry->name);
  }
  std::vector<Attribute> values;
  values.reserve(attributes_.size());
  for (const AttributeSpec& spec : attributes_) {
    const auto entry = find_named(given, spec.name);
    require(entry != given.end() || spec.fallback.has_value(), "the attribute {} ({}) is missing", spec.name,
            spec.kind);
    values.push_back(entry == given.end() ? *spec.fallback : spec.checked(entry->value));
  }
  return values;
}

void OpSchema::validate() const {
  with_place("the op " + spell(type_), [&] {
    require(spell(type_) == type_, "its type must be a plain name");
    require(!outputs_.empty() && !outputs_.front().optional, "it needs a first output that is not optional");
    const auto& reference = kernels_.front();
    const bool has_kernel = std::any_of(reference.begin(), reference.end(), [](Kernel k) { return k != nullptr; });
    require((rules_.expand && !rules_.expand_when) || (rules_.infer && has_kernel),
            "it needs a shape rule and a reference kernel, or an expansion");
    // The text form writes inputs and attributes in one list.
    std::set<std::string> names;
    const auto add = [&](const std::string& name) {
      require(spell(name) == name && names.insert(name).second, "the name {} is repeated or not plain", spell(name));
    };
    for (const SlotSpec& slot : inputs_) add(slot.name);
    for (const AttributeSpec& spec : attributes_) add(spec.name);
  });
}

}  // namespace lodc
