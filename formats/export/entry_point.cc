#include "lodc/formats/export/entry_point.h"

#include <numeric>

#include "lodc/formats/export/plan_writer.h"
#include "lodc/framework/base/names.h"
#include "lodc/framework/runtime/frame.h"
#include "lodc/operators/exportable.h"

namespace lodc::aot {
namespace {

/// By buffer, the values that follow from the weights alone, worked out now.
std::map<int, LoDTensor> prepared_values(const Plan& plan, const Parameters& parameters) {
  Frame frame(plan, 1, std::nullopt);
  for (const Plan::Parameter& parameter : plan.parameters) {
    frame.state.addresses[plan.values[parameter.value].buffer] =
        const_cast<std::byte*>(parameters.value(parameter.name).data());
  }
  std::map<int, LoDTensor> values;
  for (const int buffer : plan.prepared) {
    const auto value = std::ranges::find(plan.values, buffer, &Plan::Value::buffer);
    const DType dtype = value != plan.values.end() ? value->dtype : boolean;  // scratch memory has no value
    values[buffer] = LoDTensor(dtype, {frame.state.sizes[plan.buffers[buffer].bytes] / size_of(dtype)});
    frame.state.addresses[buffer] = values[buffer].mutable_data();
  }
  frame.prepare();
  return values;
}

/// A struct of the C header with a member for each tensor.
class TensorStruct {
 public:
  explicit TensorStruct(std::string model) : model_(std::move(model)) {}

  /// Returns the member's identifier.
  std::string add(const std::string& name, const Type& type) {
    std::string member = names_.make("", name);
    text_ += fmt::format("  /* {} */\n  struct {{\n    const {}* values;\n",
                         comment(fmt::format("{}: {}", spell(name), type)), c_type(type.dtype));
    if (type.rank() > 0) text_ += fmt::format("    int64_t shape[{}];\n", type.rank());
    if (!type.lod.empty()) text_ += fmt::format("    {}_level lod[{}];\n", model_, type.lod.size());
    text_ += fmt::format("  }} {};\n", member);
    return member;
  }

  std::string text(const std::string& name) const {
    return fmt::format("typedef struct {0} {{\n{1}}} {0};\n", name, text_.empty() ? "  char none;\n" : text_);
  }

 private:
  std::string model_;
  Identifiers names_;
  std::string text_;
};

std::string take_inputs(Unit& unit, const Plan& plan, const std::string& array, TensorStruct& inputs) {
  std::string text;
  for (size_t k = 0; k < plan.feeds.size(); ++k) {
    const Plan::Feed& feed = plan.feeds[k];
    const Type& type = type_of(plan, feed.value);
    const std::string member = "in." + inputs.add(feed.name, type);
    std::vector<std::string> dims(type.rank());
    for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = fmt::format("{}.shape[{}]", member, axis);
    std::vector<std::string> levels;
    for (size_t level = type.lod.size(); level-- > 0;) {
      levels.push_back(fmt::format("given_level({0}.lod[{1}].offsets, {0}.lod[{1}].count, {2})", member, level,
                                   cpp_literal(feed.name)));
    }
    text += fmt::format("  {}[{}] = {{{}.values, {{{}}}, {{{}}}}};\n", array, k, member, fmt::join(dims, ", "),
                        fmt::join(levels, ", "));
    unit.most_axes = std::max(unit.most_axes, type.rank());
    unit.most_levels = std::max(unit.most_levels, static_cast<int>(type.lod.size()));
  }
  return text;
}

std::string give_outputs(const Plan& plan, Symbols& symbols, TensorStruct& outputs) {
  std::string text;
  for (const Plan::Fetch& fetch : plan.fetches) {
    const Type& type = type_of(plan, fetch.value);
    std::string members =
        fmt::format("elements<{}>({})", c_type(type.dtype), symbols.address(plan.values[fetch.value].buffer));
    if (type.rank() > 0) members += ", {" + listed(type.shape, [&](Dim dim) { return symbols.expression(dim); }) + "}";
    const std::string levels = listed(plan.values[fetch.value].lod, [&](int level) {
      return fmt::format("{{{0}.data(), sequences({0})}}", symbols.level(level));
    });
    if (!levels.empty()) members += ", {" + levels + "}";
    text += fmt::format("  out.{} = {{{}}};\n", outputs.add(fetch.name, type), members);
  }
  return text;
}

std::string store_updates(const Plan& plan, Symbols& symbols) {
  std::string text;
  for (const Plan::Parameter& parameter : plan.parameters) {
    if (parameter.update == Plan::none) continue;
    const int from = plan.values[parameter.update].buffer;
    const int to = plan.values[parameter.value].buffer;
    if (from == to) continue;
    text += fmt::format("  copy_bytes({}, {}, {});\n", symbols.address(from), type_of(plan, parameter.value).bytes(),
                        symbols.address(to));
  }
  return text;
}

}  // namespace

const LoDTensor& Parameters::value(const std::string& name) const {
  require(scope_.find(name) != nullptr, "the parameter {} has no value: load or set one", spell(name));
  return scope_.get(name);
}

std::string Parameters::array(const std::string& name) {
  if (!arrays_.contains(name)) arrays_[name] = unit_.add_array(name, value(name), trained_.contains(name));
  return arrays_.at(name);
}

EntryPoint write_entry_point(Unit& unit, const Layout& layout, Parameters& parameters, const std::string& model,
                             const std::string& verb, const std::string& types) {
  const Plan& plan = layout.plan;
  const std::map<int, LoDTensor> prepared =
      layout.first_call > 0 ? prepared_values(plan, parameters) : std::map<int, LoDTensor>();
  Symbols symbols(unit, layout, 0, [&](int buffer) {
    const Plan::Value& value = *std::ranges::find(plan.values, buffer, &Plan::Value::buffer);
    const std::string& name = plan.program.var(value.var).name;
    return prepared.contains(buffer) ? unit.add_array(name, prepared.at(buffer), false) : parameters.array(name);
  });
  PlanWriter writer(unit, layout, symbols, verb);
  std::vector<int> places(plan.feeds.size());
  std::iota(places.begin(), places.end(), 0);

  TensorStruct inputs(model);
  TensorStruct outputs(model);
  std::string body = take_inputs(unit, plan, writer.declare_inputs(places, places.size()), inputs);
  if (plan.is_random)
    body += fmt::format("  Draws::seed = {}U;\n  Draws::step = ::{}_step;\n", plan.program.seed, model);
  body += writer.write(true);
  body += store_updates(plan, symbols);
  if (plan.is_random) body += fmt::format("  ++::{}_step;\n", model);
  body += give_outputs(plan, symbols, outputs);
  unit.code += fmt::format(
      "\nvoid {0}_entry(const void* inputs, void* outputs) {{\n"
      "  [[maybe_unused]] const auto& in = *static_cast<const ::{1}_inputs*>(inputs);\n"
      "  [[maybe_unused]] auto& out = *static_cast<::{1}_outputs*>(outputs);\n{2}}}\n",
      verb, types, body);

  const std::string signature =
      fmt::format("{0}_status {0}_{1}(const {2}_inputs* inputs, {2}_outputs* outputs)", model, verb, types);
  return {fmt::format("{}\n{}\n{};\n", inputs.text(types + "_inputs"), outputs.text(types + "_outputs"), signature),
          fmt::format("{} {{\n  return static_cast<{}_status>(lodc::guarded(lodc::{}_entry, inputs, outputs));\n}}\n",
                      signature, model, verb)};
}

}  // namespace lodc::aot
