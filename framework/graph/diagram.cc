#include "lodc/framework/graph/diagram.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <unordered_set>

namespace lodc {
namespace {

using Kind = Diagram::Kind;

/// The length of the character that starts `text`, or 0 if XML does not allow it or it would not show.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char c : text.substr(1, length - 1)) {
    if ((c & 0xc0) != 0x80) return 0;
    code = code << 6 | (c & 0x3f);
  }
  constexpr std::array<uint32_t, 3> least{0xa0, 0x800, 0x10000};
  const bool excluded = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
  return code < least.at(length - 2) || excluded ? 0 : length;
}

/// Names that lodc and Paddle make up have a number, as in `mul_0` and `fc_0.tmp_1`.
bool is_made_up(std::string_view name) {
  const auto numbered = [](char a, char b) { return a == '_' && b >= '0' && b <= '9'; };
  return std::ranges::adjacent_find(name, numbered) != name.end();
}

/// Where a variable comes from. Parameters and state have no node: they are listed in the ops that read them.
struct Source {
  int node = Diagram::none;
  int value = Diagram::none;
  std::string name{};
  const VarDesc* var = nullptr;
  /// It is worked out from the parameter `var`, once and not in each run.
  bool prepared = false;
};

/// The variables of one Program.
struct Scene {
  const Program& program;
  /// The compiled bodies of its ops, if it is a plan's.
  std::unordered_map<const OpDesc*, const std::vector<Plan::Body>*> bodies{};
  /// The ops that have no call in a run of that plan: views, and those that prepare values.
  std::unordered_set<const OpDesc*> uncalled{};
  std::unordered_map<VarId, Source> sources{};
};

Scene scene_of(const Plan& plan) {
  Scene scene{plan.program};
  for (const OpDesc& op : plan.program.ops()) scene.uncalled.insert(&op);
  for (const Plan::Call& call : std::span(plan.calls).subspan(plan.stages.front().first_call)) {
    scene.uncalled.erase(call.op);
    if (!call.bodies.empty()) scene.bodies[call.op] = &call.bodies;
  }
  return scene;
}

/// How many of an op's inputs are passed on as its block's last arguments: the lists that end its slots.
size_t passed_on(const Program& program, const OpDesc& op, const Block& block) {
  size_t count = 0;
  for (size_t end = op.inputs.size(); end > 0 && op.schema->inputs()[end - 1].list; --end)
    count += op.inputs[end - 1].size();
  if (count > block.arguments.size()) return 0;
  const auto dtype = [&](VarId id) { return program.var(id).type.dtype; };
  const std::vector<VarId> inputs = flatten(op.inputs);
  const bool alike =
      std::ranges::equal(std::span(inputs).last(count), std::span(block.arguments).last(count), {}, dtype, dtype);
  return alike ? count : 0;
}

class Drawer {
 public:
  Diagram draw(Scene scene) {
    const Program& program = scene.program;
    for (const VarId id : program.block().arguments) {
      define(scene, id,
             program.var(id).persistable() ? Diagram::none : add_terminal(program.var(id).name, program, id));
    }
    draw_ops(scene, program.block(), Diagram::none);
    for (const auto& [name, id] : program.default_outputs())
      read(scene.sources.at(id), add_terminal(name, program, id));
    note_updates(scene);
    return std::move(diagram_);
  }

 private:
  int add(Diagram::Node node) {
    diagram_.nodes.push_back(std::move(node));
    return static_cast<int>(diagram_.nodes.size()) - 1;
  }

  int add_terminal(const std::string& name, const Program& program, VarId id) {
    return add({.kind = Kind::terminal,
                .title = printable(name),
                .tooltip = printable(fmt::format("{}: {}", name, program.var(id).type))});
  }

  int add_op(const Program& program, const OpDesc& op, Kind kind, int box) {
    Diagram::Node node{kind, op.provenance.role, box, printable(op.type())};
    node.tooltip = printable(title(op));
    node.origin = printable(derived_from(op).origin);
    node.where = printable(to_string(op.provenance.where));
    for (const VarId id : flatten(op.inputs)) node.tooltip += "\nreads " + printable(program.name_of(id));
    for (const VarId id : flatten(op.outputs)) {
      const std::string& name = program.var(id).name;
      node.tooltip += "\ngives " + printable(fmt::format("{}: {}", program.name_of(id), program.var(id).type));
      if (node.result.empty()) node.result = printable(name);
      const auto of = name.ends_with("@GRAD") ? program.find(name.substr(0, name.rfind('@')) + "#0") : std::nullopt;
      if (of && program.var(*of).kind == VarKind::parameter) node.parameter = printable(program.var(*of).name);
    }
    if (op.provenance.role == Role::backward && box == Diagram::none && !op.provenance.origin.empty())
      node.details.push_back("for " + node.origin);
    return add(std::move(node));
  }

  void define(Scene& scene, VarId id, int node) {
    scene.sources[id] = {node, values_++, scene.program.name_of(id), &scene.program.var(id)};
  }

  std::string brief(const Type& type) {
    constexpr size_t longest = 24;
    Type shown = type;
    for (Dim& dim : shown.shape) {
      if (dim.operands().empty() || to_string(dim).size() <= longest) continue;
      dim = Dim::symbol(fmt::format("d{}", long_sizes_.try_emplace(dim, long_sizes_.size() + 1).first->second));
      diagram_.abbreviates = true;
    }
    return printable(to_string(shown));
  }

  void read(const Source& source, int reader) {
    const VarDesc& var = *source.var;
    if (source.node != Diagram::none) {
      const bool named = !is_made_up(source.name) && var.kind == VarKind::result && var.block == BlockId::root &&
                         diagram_.nodes[reader].kind != Kind::terminal && diagram_.nodes[reader].kind != Kind::port;
      diagram_.edges.push_back({source.node, reader, source.value, named ? printable(source.name) : "", brief(var.type),
                                printable(fmt::format("{}: {}", source.name, var.type))});
    } else if (var.kind == VarKind::parameter || diagram_.nodes[reader].role != Role::update) {
      Diagram::Node& node = diagram_.nodes[reader];
      if (node.parameter.empty() && var.kind == VarKind::parameter) node.parameter = printable(var.name);
      if (node.role == Role::update) return;
      node.details.push_back(source.prepared ? "from " + printable(var.name)
                                             : printable(var.name) + ": " + brief(var.type));
    }
  }

  /// State is named only where nothing else says what the op is for.
  void note_updates(const Scene& scene) {
    for (const VarKind kind : {VarKind::parameter, VarKind::state}) {
      for (const auto& [target, value] : scene.program.updates) {
        const int writer = scene.sources.at(value).node;
        if (writer == Diagram::none || scene.program.var(target).kind != kind) continue;
        std::vector<std::string>& details = diagram_.nodes[writer].details;
        if (kind == VarKind::parameter || details.empty())
          details.push_back("updates " + printable(scene.program.var(target).name));
      }
    }
  }

  /// No run does this work, so the results stand for the first parameter that they follow from.
  void skip_prepared(Scene& scene, const OpDesc& op) {
    const std::vector<VarId> inputs = flatten(op.inputs);
    const auto first = std::ranges::find_if(inputs, [&](VarId id) { return scene.sources.at(id).var->persistable(); });
    for (const VarId id : flatten(op.outputs)) {
      define(scene, id, Diagram::none);
      if (first != inputs.end()) scene.sources[id] = {.var = scene.sources.at(*first).var, .prepared = true};
    }
  }

  void draw_ops(Scene& scene, const Block& block, int box) {
    for (const OpDesc& op : block.ops) {
      const auto has_node = [&](VarId id) { return scene.sources.at(id).node != Diagram::none; };
      if (scene.uncalled.contains(&op) && std::ranges::none_of(flatten(op.inputs), has_node)) {
        skip_prepared(scene, op);
        continue;
      }
      std::vector<const Block*> blocks;
      for (const Attribute& attribute : op.attributes) {
        if (const auto* id = attribute.get_if<BlockId>()) blocks.push_back(&scene.program.block(*id));
      }
      const bool fused = !op.schema->has_bodies() && blocks.size() == 1 &&
                         blocks.front()->results.size() == flatten(op.outputs).size();
      // An optimiser's formula, once for each parameter, would be most of the picture.
      if (blocks.empty() || (fused && op.provenance.role == Role::update)) {
        const int node = add_op(scene.program, op, Kind::op, box);
        for (const VarId id : flatten(op.inputs)) read(scene.sources.at(id), node);
        for (const VarId id : flatten(op.outputs)) define(scene, id, node);
        continue;
      }
      const auto inner = static_cast<int>(diagram_.boxes.size());
      diagram_.boxes.push_back({box, op.provenance.role, fused, printable(op.type())});
      fused ? draw_region(scene, op, *blocks.front(), inner) : draw_bodies(scene, op, blocks, inner);
    }
  }

  /// Edges run straight to and from a region's ops. The op itself shows only if it has work of its own, as a product.
  void draw_region(Scene& scene, const OpDesc& op, const Block& block, int box) {
    const std::vector<VarId> inputs = flatten(op.inputs);
    const size_t passed = passed_on(scene.program, op, block);
    const size_t own_inputs = inputs.size() - passed;
    const size_t own_arguments = block.arguments.size() - passed;
    const int head = own_inputs + own_arguments > 0 ? add_op(scene.program, op, Kind::op, box) : Diagram::none;
    for (size_t k = 0; k < own_inputs; ++k) read(scene.sources.at(inputs[k]), head);
    for (size_t k = 0; k < own_arguments; ++k) define(scene, block.arguments[k], head);
    for (size_t k = 0; k < passed; ++k)
      scene.sources[block.arguments[own_arguments + k]] = scene.sources.at(inputs[own_inputs + k]);
    draw_ops(scene, block, box);
    const std::vector<VarId> outputs = flatten(op.outputs);
    for (size_t k = 0; k < outputs.size(); ++k) {
      const Source result = scene.sources.at(block.results[k]);
      if (result.node == Diagram::none) {
        scene.sources[outputs[k]] = result;
        continue;
      }
      define(scene, outputs[k], result.node);
      diagram_.nodes[result.node].tooltip += "\nas " + printable(scene.program.name_of(outputs[k]));
    }
  }

  /// A body sees other types than the op does, so values go through ports. Parameters go straight to their readers.
  void draw_bodies(Scene& scene, const OpDesc& op, const std::vector<const Block*>& blocks, int box) {
    const std::vector<VarId> inputs = flatten(op.inputs);
    const int entry = add_op(scene.program, op, Kind::port, box);
    Diagram::Node exit = diagram_.nodes[entry];
    diagram_.nodes[entry].title = "in";
    exit.title = "out";
    std::vector<bool> goes_straight(inputs.size());
    std::vector<Source> results;
    for (size_t index = 0; index < blocks.size(); ++index) {
      const Block& block = *blocks[index];
      const size_t passed = passed_on(scene.program, op, block);
      for (const VarId id : block.arguments) define(scene, id, entry);
      for (size_t k = 1; k <= passed; ++k) {
        const Source& outer = scene.sources.at(inputs[inputs.size() - k]);
        if (outer.node != Diagram::none) continue;
        scene.sources[block.arguments[block.arguments.size() - k]] = outer;
        goes_straight[inputs.size() - k] = true;
      }
      int place = box;
      if (blocks.size() > 1) {
        place = static_cast<int>(diagram_.boxes.size());
        diagram_.boxes.push_back({box, op.provenance.role, false, block_name(scene.program, op, block)});
      }
      const auto compiled = scene.bodies.find(&op);
      if (compiled == scene.bodies.end()) {
        draw_ops(scene, block, place);
        for (const VarId id : block.results) results.push_back(scene.sources.at(id));
        continue;
      }
      const Plan::Body& body = compiled->second->at(index);
      Scene inner = scene_of(*body.plan);
      for (size_t k = 0; k < body.feeds.size(); ++k) {
        if (body.feeds[k] == Plan::none) continue;
        inner.sources[body.plan->values[body.plan->feeds[body.feeds[k]].value].var] =
            scene.sources.at(block.arguments[k]);
      }
      draw_ops(inner, inner.program.block(), place);
      for (const Output& output : inner.program.outputs) results.push_back(inner.sources.at(output.var));
    }
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (!goes_straight[k]) read(scene.sources.at(inputs[k]), entry);
    }
    const int last = add(std::move(exit));
    for (const Source& result : results) read(result, last);
    for (const VarId id : flatten(op.outputs)) define(scene, id, last);
  }

  static std::string block_name(const Program& program, const OpDesc& op, const Block& block) {
    const auto attribute = std::ranges::find_if(op.attributes, [&](const Attribute& each) {
      return each.get_if<BlockId>() != nullptr && &program.block(*each.get_if<BlockId>()) == &block;
    });
    return printable(op.schema->attributes()[attribute - op.attributes.begin()].name);
  }

  Diagram diagram_;
  int values_ = 0;
  std::unordered_map<Dim, size_t> long_sizes_;
};

}  // namespace

Diagram diagram_of(const Program& program) { return Drawer().draw({program}); }

Diagram diagram_of(const Plan& plan) { return Drawer().draw(scene_of(plan)); }

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = character_length(text);
    shown += length > 0 ? text.substr(0, length) : fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

}  // namespace lodc
