#include "lodc/framework/graph/dot.h"

#include <algorithm>
#include <set>

namespace lodc {
namespace {

using Kind = Diagram::Kind;

struct Colours {
  const char* name;
  const char* fill;
  const char* line;
  /// Behind the ops of a body.
  const char* tint;
};
constexpr std::array<Colours, 3> role_colours{{{"forward", "#dbeafe", "#2563eb", "#f5f9ff"},
                                               {"backward", "#ffe8d1", "#d9600b", "#fffaf4"},
                                               {"update", "#d7f5df", "#1a8a43", "#f5fdf7"}}};
constexpr Colours terminal_colours{"feed or output", "#f1f5f9", "#64748b", ""};
constexpr Colours fused_colours{"fused", "#f6f1ff", "#8b5cf6", "#f6f1ff"};
constexpr const char* quiet_text = "#475569";

const Colours& colours_of(Role role) { return role_colours.at(static_cast<size_t>(role)); }

/// A line of a label. Graphviz reads backslashes even in its HTML.
std::string label_text(std::string_view text) {
  size_t end = std::min<size_t>(text.size(), 64);
  while (end < text.size() && (text[end] & 0xc0) == 0x80) ++end;  // not within a character
  std::string shown;
  for (const char c : xml_text(text.substr(0, end)))
    shown += c == '\\' ? "\\\\" : c == ']' ? "&#93;" : std::string(1, c);
  return text.empty() ? " " : end < text.size() ? shown + "…" : shown;
}

std::string node_text(const Diagram::Node& node, size_t index) {
  const Colours& colours = node.kind == Kind::terminal ? terminal_colours : colours_of(node.role);
  std::string rows = fmt::format(
      node.kind == Kind::port ? fmt::runtime("<tr><td>{}</td></tr>") : fmt::runtime("<tr><td><b>{}</b></td></tr>"),
      label_text(node.title));
  constexpr size_t most_details = 5;
  for (size_t k = 0; k < std::min(node.details.size(), most_details + 1); ++k) {
    rows += fmt::format(R"(<tr><td><font point-size="9" color="{}">{}</font></td></tr>)", quiet_text,
                        k < most_details ? label_text(node.details[k]) : "…");
  }
  constexpr std::array shapes{"shape=ellipse, margin=0.02", "shape=box",
                              "shape=ellipse, fontsize=9, margin=0, height=0.2", "shape=box, penwidth=1.6"};
  return fmt::format(
      R"(n{0} [id=n{0}, {1}, class="{2}", fillcolor="{3}", color="{4}", label=<<table border="0" cellspacing="0" cellpadding="1">{5}</table>>];)"
      "\n",
      index, shapes.at(static_cast<size_t>(node.kind)), node.kind == Kind::terminal ? "terminal" : colours.name,
      node.kind == Kind::port ? "white" : colours.fill, colours.line, rows);
}

std::string nodes_text(const Diagram& diagram) {
  // The last entry is the top level. Children come after their parents, so they are finished first.
  std::vector<std::string> contents(diagram.boxes.size() + 1);
  const auto inside = [&](int box) -> std::string& { return box == Diagram::none ? contents.back() : contents[box]; };
  for (size_t k = 0; k < diagram.nodes.size(); ++k) inside(diagram.nodes[k].box) += node_text(diagram.nodes[k], k);
  for (size_t k = diagram.boxes.size(); k-- > 0;) {
    const Diagram::Box& box = diagram.boxes[k];
    const Colours& colours = box.fused ? fused_colours : colours_of(box.role);
    inside(box.parent) += fmt::format(
        R"(subgraph cluster_{0} {{ graph [id=b{0}, class="{1}", style="filled,rounded{2}", fillcolor="{3}", color="{4}", )"
        R"(fontcolor="{4}", fontsize=10, labeljust=l, labelloc=t, label=<<b>{5}</b>>];)"
        "\n{6}}}\n",
        k, box.fused ? "fused" : "body", box.fused ? ",dashed" : "", colours.tint, colours.line, label_text(box.title),
        contents[k]);
  }
  return contents.back();
}

std::string edges_text(const Diagram& diagram) {
  std::string text;
  std::set<std::tuple<int, int, int>> drawn;
  std::set<int> labelled;
  for (size_t index = 0; index < diagram.edges.size(); ++index) {
    const Diagram::Edge& edge = diagram.edges[index];
    if (!drawn.emplace(edge.from, edge.to, edge.value).second) continue;
    const Diagram::Node& from = diagram.nodes[edge.from];
    const Diagram::Node& to = diagram.nodes[edge.to];
    // What a later part reads of an earlier one stays in the background.
    const bool crosses = to.role > from.role;
    std::string style = crosses ? fmt::format(R"(color="{}90", style=dashed, penwidth=0.8)", colours_of(from.role).line)
                                : fmt::format(R"(color="{}", weight=8)", colours_of(from.role).line);
    if (!crosses && from.role != Role::update && labelled.insert(edge.value).second) {
      const std::string name =
          edge.name.empty() ? "" : fmt::format(R"(<b>&#160;{}</b><br align="left"/>)", label_text(edge.name));
      style += fmt::format(R"(, label=<{}&#160;{}<br align="left"/>>)", name, label_text(edge.type));
    }
    // Gradients flow up the page, beside the forward ops that they belong to.
    const bool rises = from.role != Role::forward && (to.role != Role::forward || to.kind == Kind::terminal);
    text += fmt::format("n{} -> n{} [id=e{}, {}{}];\n", rises ? edge.to : edge.from, rises ? edge.from : edge.to, index,
                        style, rises ? ", dir=back" : "");
  }
  return text;
}

/// Stacks the nodes that have no edges, which would otherwise make one wide row.
std::string lone_nodes_text(const Diagram& diagram) {
  std::vector<bool> linked(diagram.nodes.size());
  for (const Diagram::Edge& edge : diagram.edges) linked[edge.from] = linked[edge.to] = true;
  std::vector<size_t> lone;
  for (size_t k = 0; k < linked.size(); ++k) {
    if (!linked[k] && diagram.nodes[k].box == Diagram::none) lone.push_back(k);
  }
  return lone.size() < 2 ? "" : fmt::format("n{} [style=invis];\n", fmt::join(lone, " -> n"));
}

std::string legend(const Diagram& diagram) {
  std::string cells;
  const auto add = [&](const Colours& colours) {
    cells += fmt::format(R"(<td border="1" style="rounded" bgcolor="{}" color="{}">&#160;{}</td>)", colours.fill,
                         colours.line, colours.name);
  };
  for (const Role role : {Role::forward, Role::backward, Role::update}) {
    if (std::ranges::contains(diagram.nodes, role, &Diagram::Node::role)) add(colours_of(role));
  }
  if (std::ranges::any_of(diagram.boxes, &Diagram::Box::fused)) add(fused_colours);
  add(terminal_colours);
  if (diagram.abbreviates) cells += "<td>d1, d2, …: long sizes</td>";
  return fmt::format(R"(<<table border="0" cellspacing="6" cellpadding="3"><tr>{}</tr></table>>)", cells);
}

}  // namespace

Diagram arranged(Diagram diagram, const PictureOptions& options) {
  return options.fold.value_or(diagram.is_large()) ? folded(diagram) : std::move(diagram);
}

std::string to_dot(const Diagram& diagram) {
  return fmt::format(
      "digraph {{\n"
      "graph [fontname=\"Helvetica,Arial,sans-serif\", fontsize=9, fontcolor=\"{0}\", ranksep=0.22, nodesep=0.25, "
      "pad=0.15, "
      "newrank=true, "
      "nslimit=8, labelloc=t, label={1}];\n"
      "node [fontname=\"Helvetica,Arial,sans-serif\", fontsize=11, fontcolor=\"#0f172a\", style=\"filled,rounded\", "
      "width=0.4, "
      "height=0.28, margin=\"0.1,0.05\"];\n"
      "edge [fontname=\"Helvetica,Arial,sans-serif\", fontsize=9, fontcolor=\"{0}\", arrowsize=0.6];\n{2}{3}}}\n",
      quiet_text, legend(diagram), nodes_text(diagram), edges_text(diagram) + lone_nodes_text(diagram));
}

std::string to_dot(const Program& program, const PictureOptions& options) {
  return to_dot(arranged(diagram_of(program), options));
}

std::string to_dot(const Plan& plan, const PictureOptions& options) {
  return to_dot(arranged(diagram_of(plan), options));
}

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  return escaped;
}

}  // namespace lodc
