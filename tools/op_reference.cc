#include "op_reference.h"

#include <lodc/framework/schema/op_registry.h>
#include <lodc/operators/builtin_ops.h>

#include <algorithm>

namespace lodc::tools {
namespace {

std::string slot_row(const char* role, const SlotSpec& slot) {
  std::vector<std::string> facts;
  const auto takes = [&](DType dtype) { return slot.types.contains(dtype) || !any_type.contains(dtype); };
  if (!std::ranges::all_of(all_dtypes, takes)) facts.push_back(to_string(slot.types));
  if (slot.list) facts.emplace_back("list");
  if (slot.optional) facts.emplace_back("optional");
  if (!slot.differentiable) facts.emplace_back("no gradient");
  return fmt::format("| {} `{}` | {} | {} |\n", role, slot.name, fmt::join(facts, "; "), slot.doc);
}

std::string attribute_row(const AttributeSpec& spec) {
  const std::string kind = spec.choices.empty() ? to_string(spec.kind) : fmt::to_string(fmt::join(spec.choices, ", "));
  return fmt::format("| attribute `{}` | {}; {} | {} |\n", spec.name, kind,
                     spec.fallback ? fmt::format("default `{}`", *spec.fallback) : "required", spec.doc);
}

std::string traits(const OpSchema& schema) {
  std::vector<std::string> facts;
  const OpSchema::Rules& rules = schema.rules();
  if (!schema.docs().no_gradient.empty()) {
    facts.push_back("No gradient. " + schema.docs().no_gradient);
  } else if (!schema.docs().gradient_of.empty()) {
    facts.push_back(fmt::format("The gradient of `{}`; it cannot be differentiated.", schema.docs().gradient_of));
  } else if (schema.docs().first_order_only) {
    facts.emplace_back("First-order: it has a gradient but no second derivative.");
  } else {
    facts.emplace_back(rules.gradient || rules.expand ? "Differentiable." : "It has no grad-op maker.");
  }
  if (rules.expand && !rules.expand_when) facts.emplace_back("Composite.");
  for (const auto& [input, output] : schema.in_place()) {
    facts.push_back(
        fmt::format("`{}` may overwrite `{}`.", schema.outputs()[output].name, schema.inputs()[input].name));
  }
  if (!schema.docs().onnx.empty()) facts.push_back(fmt::format("ONNX: `{}`.", schema.docs().onnx));
  return fmt::to_string(fmt::join(facts, " "));
}

std::string section(const char* title, const std::vector<const OpSchema*>& schemas, std::string& index) {
  std::string text = fmt::format("## {}\n\n", title);
  std::vector<std::string> links;
  for (const OpSchema* schema : schemas) {
    links.push_back(fmt::format("[{0}](#{0})", schema->type()));
    text += op_entry(*schema);
  }
  index += fmt::format("| {} | {} |\n", title, fmt::join(links, ", "));
  return text;
}

}  // namespace

std::string op_entry(const OpSchema& schema) {
  std::string text = fmt::format("### {}\n\n{}\n\n", schema.type(), schema.docs().summary);
  if (!schema.docs().example.empty()) text += fmt::format("    {}\n\n", schema.docs().example);
  text += "| | Type | |\n|---|---|---|\n";
  for (const SlotSpec& slot : schema.inputs()) text += slot_row("input", slot);
  for (const SlotSpec& slot : schema.outputs()) text += slot_row("output", slot);
  for (const AttributeSpec& spec : schema.attributes()) text += attribute_row(spec);
  return fmt::format("{}\n{}\n\n", text, traits(schema));
}

std::string op_reference() {
  std::string index =
      "# Op reference\n\n"
      "`lodc ops` writes this page from the op schemas, and the tests run its examples. In a tensor, brackets\n"
      "are axes and parentheses are sequences; the type is f32 unless given. Most ops have a C++ function, and\n"
      "`append_op` adds any. A composite op is replaced by other ops before it runs.\n\n"
      "| Family | Ops |\n|---|---|\n";
  std::vector<const OpSchema*> others = OpRegistry::global().all();
  std::string sections;
  for (const OpFamily& family : builtin_op_families()) {
    std::vector<const OpSchema*> members;
    for (const OpSchema& schema : family.schemas())
      std::erase(others, members.emplace_back(&OpRegistry::global().at(schema.type())));
    sections += section(family.title, members, index);
  }
  if (!others.empty()) sections += section("From plugins", others, index);
  sections.pop_back();
  return index + "\n" + sections;
}

}  // namespace lodc::tools
