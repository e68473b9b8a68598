#include "lodc/framework/graph/dot.h"

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/graphviz.hpp>
#include <sstream>
#include <unordered_map>

namespace lodc {
namespace {

/// Vertices and edges carry their DOT attributes.
using Picture = boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, std::string, std::string>;

/// In a DOT string, backslashes and `&` start escapes, so a user's name must not keep them bare.
std::string label(std::string_view first, std::string_view second) {
  std::string text = "label=\"";
  for (const std::string_view line : {first, second}) {
    for (const char c : line) {
      if (c == '"' || c == '\\') text += '\\';
      text += c == '&' ? "&amp;" : std::string(1, static_cast<unsigned char>(c) < ' ' ? ' ' : c);
    }
    if (!line.empty()) text += "\\n";
  }
  return text + '"';
}

}  // namespace

std::string to_dot(const Program& program) {
  Picture picture;
  std::unordered_map<VarId, size_t> sources;
  const auto add_node = [&](const std::string& text, const char* shape, const char* colour) {
    return add_vertex(fmt::format("{}, shape={}, fillcolor=\"{}\"", text, shape, colour), picture);
  };
  const auto connect = [&](VarId var, size_t to) {
    const bool named_by_node = program.var(var).kind != VarKind::result;
    add_edge(sources.at(var), to, label(named_by_node ? "" : program.name_of(var), to_string(program.var(var).type)),
             picture);
  };

  for (const VarId id : program.block().arguments) {
    const VarDesc& var = program.var(id);
    sources[id] = add_node(label(var.name, ""), "ellipse", var.persistable() ? "#e8e8e8" : "#fff3bf");
  }
  for (const OpDesc& op : program.ops()) {
    constexpr std::array colours{"#d0ebff", "#ffd8cc", "#d3f9d8"};
    const std::string origin = op.provenance.origin.empty() ? "" : "of " + op.provenance.origin;
    const size_t node = add_node(label(op.type(), origin), "box", colours.at(static_cast<size_t>(op.provenance.role)));
    for (const VarId input : flatten(op.inputs)) connect(input, node);
    for (const VarId output : flatten(op.outputs)) sources[output] = node;
  }
  for (const auto& [name, var] : program.default_outputs())
    connect(var, add_node(label(name, ""), "ellipse", "#fff3bf"));
  for (const auto& [target, value] : program.updates) {
    connect(value, add_node(label(program.var(target).name, "updated"), "ellipse", "#e8e8e8"));
  }

  std::ostringstream out;
  const auto attributes = [&](std::ostream& stream, auto part) { stream << " [" << picture[part] << "]"; };
  boost::write_graphviz(out, picture, attributes, attributes, [](std::ostream& stream) {
    stream << "node [style=filled, fontname=Helvetica];\nedge [fontname=Helvetica, fontsize=10];\n";
  });
  return out.str();
}

}  // namespace lodc
