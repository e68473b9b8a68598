#include "lodc/framework/ir/op_desc.h"

#include "lodc/framework/schema/op_schema.h"

namespace lodc {

const std::string& OpDesc::type() const { return schema->type(); }

const std::vector<VarId>& OpDesc::input(std::string_view slot) const { return inputs[schema->input_index(slot)]; }

const std::vector<VarId>& OpDesc::output(std::string_view slot) const { return outputs[schema->output_index(slot)]; }

const Attribute& OpDesc::attribute(std::string_view name) const { return attributes[schema->attribute_index(name)]; }

void OpDesc::set_attribute(std::string_view name, const Attribute& value) {
  const size_t index = schema->attribute_index(name);
  attributes[index] = schema->attributes()[index].checked(value);
}

Attributes OpDesc::named_attributes() const {
  Attributes named;
  named.reserve(attributes.size());
  for (const AttributeSpec& spec : schema->attributes()) named.push_back({spec.name, attribute(spec.name)});
  return named;
}

std::vector<VarId> flatten(const Slots& slots) {
  size_t count = 0;
  for (const auto& slot : slots) count += slot.size();
  std::vector<VarId> vars;
  vars.reserve(count);
  for (const auto& slot : slots) vars.insert(vars.end(), slot.begin(), slot.end());
  return vars;
}

Provenance derived_from(const OpDesc& op) {
  const auto& [where, role, origin] = op.provenance;
  return {where, role, origin.empty() ? op.type() : origin};
}

std::string title(const OpDesc& op) {
  const auto& [where, role, origin] = op.provenance;
  if (origin.empty()) return fmt::format("{}: {}", where, op.type());
  constexpr std::array relations{"part", "backward", "update"};
  return fmt::format("{}: {} ({} of {})", where, op.type(), relations.at(static_cast<size_t>(role)), origin);
}

}  // namespace lodc
