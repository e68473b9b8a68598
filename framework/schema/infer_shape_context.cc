#include "lodc/framework/schema/infer_shape_context.h"

#include "lodc/framework/base/names.h"

namespace lodc {

InferShapeContext::InferShapeContext(const Program& program, const OpDesc& op) : OpView(program, op) {
  result_.outputs.resize(op.schema->outputs().size());
}

void InferShapeContext::set_output(std::string_view slot, Type type) {
  const size_t index = op().schema->output_index(slot);
  if (!op().schema->outputs()[index].list) result_.outputs[index].clear();
  result_.outputs[index].push_back(std::move(type));
}

void InferShapeContext::share_lod(std::string_view from_input, std::string_view to_output) {
  auto& types = result_.outputs[op().schema->output_index(to_output)];
  require(!types.empty(), "the shape rule must set {} before it shares a LoD with it", to_output);
  for (Type& type : types) type.lod = input(from_input).lod;
}

Level InferShapeContext::fresh_level(std::string_view stem, Dim groups, Dim bound, bool takes_bound) {
  const std::string name = fmt::format("{}_{}", stem, attr<int64_t>("site"));
  return add_level({Level(name, groups, Dim::symbol(name + ".items")), bound, true, takes_bound});
}

Level InferShapeContext::derived_level(std::string_view recipe, const LoD& sources, Dim groups, Dim bound, bool exact) {
  std::string name(recipe);
  for (const Level source : sources) name += "@" + source.name();
  constexpr size_t longest_name = 48;
  if (name.size() > longest_name) name = fmt::format("{}@{:012x}", recipe, stable_hash(name) >> 16);
  return add_level({Level(name, groups, exact ? bound : Dim::symbol(name + ".items")), bound, false});
}

Level InferShapeContext::add_level(const NewLevel& level) {
  require(op().schema->rules().measure != nullptr, "an op that makes a level needs a measure kernel");
  return result_.new_levels.emplace_back(level).level;
}

Inference InferShapeContext::finish() && {
  for (size_t index = 0; index < result_.outputs.size(); ++index) {
    const SlotSpec& slot = op().schema->outputs()[index];
    require(slot.optional || !result_.outputs[index].empty(), "the shape rule did not set {}", slot.name);
    for (const Type& type : result_.outputs[index]) {
      check_limits(type);
      // Kernels trust offsets to stay inside the rows, whichever rule paired them.
      for (size_t k = 0; k < type.lod.size(); ++k) {
        require_equal(type.lod[k].items(), k + 1 < type.lod.size() ? type.lod[k + 1].groups() : type.shape.front(),
                      "the items of a level and the things that it groups");
      }
    }
  }
  result_.checks = checks();
  return std::move(result_);
}

}  // namespace lodc
