#include <unordered_map>

#include "lodc/framework/base/names.h"
#include "lodc/framework/ir/program.h"
#include "lodc/framework/schema/op_schema.h"
#include "lodc/framework/text/parser.h"

namespace lodc {
namespace {

class Printer {
 public:
  Printer(const Program& program, std::string& out, int indent) : program_(program), out_(out), indent_(indent) {}

  void root() {
    write("lodc {}\n", text_format_version);
    if (program_.seed != 0) write("seed {}\n", program_.seed);
    out_ += '\n';
    for (const VarId id : program_.block().arguments) declaration(id);
    Role role = Role::update;
    for (const OpDesc& each : program_.ops()) {
      if (each.provenance.role != role || &each == &program_.ops().front()) out_ += '\n';
      role = each.provenance.role;
      op(each);
    }
    stores();
    std::vector<std::string> outputs;
    outputs.reserve(program_.outputs.size());
    for (const auto& [name, var] : program_.outputs) {
      outputs.push_back(name == program_.name_of(var) ? use(var) : fmt::format("{} = {}", spell(name), use(var)));
    }
    if (!outputs.empty()) write("\nreturn {}\n", fmt::join(outputs, ", "));
  }

 private:
  template <class... Args>
  void write(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(out_), format, std::forward<Args>(args)...);
  }

  /// A bare name means its highest version so far, so every other version carries its number.
  std::string use(VarId id) const {
    const VarDesc& var = program_.var(id);
    const auto latest = latest_.find(var.name);
    const bool bare = var.version == 0 && (latest == latest_.end() || latest->second == id);
    return bare ? spell(var.name) : fmt::format("{}#{}", spell(var.name), var.version);
  }

  std::string uses(const std::vector<VarId>& ids) const {
    std::string text;
    for (const VarId id : ids) text += (text.empty() ? "" : ", ") + use(id);
    return text;
  }

  std::string definitions(const std::vector<VarId>& ids) {
    std::string text;
    for (const VarId id : ids) {
      const VarDesc& var = program_.var(id);
      VarId& latest = latest_.emplace(var.name, id).first->second;
      if (program_.var(latest).version < var.version) latest = id;
      const auto first = var.version > 0 ? program_.find(var.name + "#0", var.block) : std::nullopt;
      const bool is_update = first && program_.var(*first).persistable();  // its declaration has the type
      text += (text.empty() ? "" : ", ") + use(id);
      if (!is_update) text += fmt::format(": {}", var.type);
    }
    return text;
  }

  void declaration(VarId id) {
    const VarDesc& var = program_.var(id);
    const char* keyword = var.trainable ? "param" : "frozen";
    if (var.kind != VarKind::parameter) keyword = var.kind == VarKind::state ? "state" : "feed";
    write("{} {}", keyword, definitions({id}));
    if (var.initializer) {
      std::vector<std::string> attributes;
      for (const auto& [name, value] : var.initializer->attributes)
        attributes.push_back(fmt::format("{}={}", name, value));
      write(" = {}({})", var.initializer->type, fmt::join(attributes, ", "));
    }
    if (var.learning_rate != 1) write(" learning_rate {}", var.learning_rate);
    out_ += '\n';
  }

  void op(const OpDesc& op) {
    std::vector<std::string> arguments;
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      const SlotSpec& slot = op.schema->inputs()[k];
      if (op.inputs[k].empty()) continue;
      const std::string vars = uses(op.inputs[k]);
      arguments.push_back(slot.list ? fmt::format("{}=[{}]", slot.name, vars) : fmt::format("{}={}", slot.name, vars));
    }
    for (size_t k = 0; k < op.attributes.size(); ++k) {
      const AttributeSpec& spec = op.schema->attributes()[k];
      if (spec.fallback == op.attributes[k]) continue;
      const auto* body = op.attributes[k].get_if<BlockId>();
      arguments.push_back(
          fmt::format("{}={}", spec.name, body != nullptr ? block(*body) : to_string(op.attributes[k])));
    }
    write("{:{}}{} = {}({})", "", indent_, definitions(flatten(op.outputs)), op.type(), fmt::join(arguments, ", "));
    provenance(op.provenance);
    out_ += '\n';
  }

  void provenance(const Provenance& provenance) {
    constexpr std::array relations{"part", "backward", "update"};
    out_ += "  ";
    if (provenance.role != Role::forward || !provenance.origin.empty()) {
      write("{} of {} ", relations.at(static_cast<size_t>(provenance.role)), spell(provenance.origin));
    }
    // Only the file's own name: the text should not change with the folder that the program was built in.
    const std::string_view path = provenance.where.file != nullptr ? provenance.where.file : "";
    write("at {}:{}", spell(path.substr(path.find_last_of('/') + 1)), provenance.where.line);
  }

  std::string block(BlockId id) const {
    const Block& body = program_.block(id);
    std::string text;
    Printer inner(program_, text, indent_ + 2);
    inner.write("{{ ({})\n", inner.definitions(body.arguments));
    for (const OpDesc& each : body.ops) inner.op(each);
    inner.write("{:{}}return {}\n{:{}}}}", "", indent_ + 2, inner.uses(body.results), "", indent_);
    return text;
  }

  /// Writing a parameter's name updates it. Only updates that differ from that need saying.
  void stores() {
    std::unordered_map<VarId, VarId> values;
    for (const auto& [target, value] : program_.updates) values[target] = value;
    for (const VarId id : program_.block().arguments) {
      const VarDesc& var = program_.var(id);
      const VarId value = values.contains(id) ? values.at(id) : id;
      if (var.persistable() && value != latest_.at(var.name)) write("store {} = {}\n", spell(var.name), use(value));
    }
  }

  const Program& program_;
  std::string& out_;
  int indent_;
  std::unordered_map<std::string_view, VarId> latest_;
};

}  // namespace

std::string to_string(const Program& program) {
  std::string text;
  Printer(program, text, 0).root();
  return text;
}

}  // namespace lodc
