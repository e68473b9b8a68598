// A program does not record its layers, so they are worked out. An op that reads a parameter is in the layer that the
// parameter is named after, and the ops that follow it are too. Backward, that is mirrored.

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "lodc/framework/graph/diagram.h"

namespace lodc {
namespace {

using Kind = Diagram::Kind;
constexpr int none = Diagram::none;
constexpr size_t most_layers = 36;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Where each part of a name ends. A number stays with the word before it: `encoder`, `layer_0`, `query`.
std::vector<size_t> part_ends(std::string_view name) {
  std::vector<size_t> ends;
  for (size_t k = 1; k + 1 < name.size(); ++k) {
    if ((name[k] == '.' || name[k] == '_' || name[k] == '/') && !is_digit(name[k + 1])) ends.push_back(k);
  }
  ends.push_back(name.size());
  return ends;
}

/// `fc_0` for `fc_0.w_0`, and `conv2_expand` for `conv2_expand_weights`.
std::string layer_name(const std::string& variable) {
  if (const size_t dot = variable.rfind('.'); dot != std::string::npos && dot > 0) return variable.substr(0, dot);
  const std::vector<size_t> ends = part_ends(variable);
  return variable.substr(0, ends[ends.size() > 1 ? ends.size() - 2 : 0]);
}

struct Layers {
  /// In the order of their first use.
  std::vector<std::string> names{};
  /// For each node; `none` for a feed or an output.
  std::vector<int> of_node{};
  std::unordered_map<std::string, int> by_name{};

  int named(const std::string& name) {
    const auto [entry, is_new] = by_name.try_emplace(name, names.size());
    if (is_new) names.push_back(name);
    return entry->second;
  }

  /// Layers that get the same name become one.
  Layers renamed(const std::vector<std::string>& new_names) const {
    Layers joined;
    for (const std::string& name : new_names) joined.named(name);
    for (const int layer : of_node) joined.of_node.push_back(layer == none ? none : joined.named(new_names[layer]));
    return joined;
  }
};

Layers find_layers(const Diagram& diagram) {
  const auto count = static_cast<int>(diagram.nodes.size());
  Layers layers{.of_node = std::vector(count, none)};
  std::vector<int>& layer = layers.of_node;
  std::vector<std::vector<int>> writers(count), readers(count);
  for (const Diagram::Edge& edge : diagram.edges) {
    writers[edge.to].push_back(edge.from);
    readers[edge.from].push_back(edge.to);
  }
  const auto role = [&](int node) { return diagram.nodes[node].role; };
  const auto is_open = [&](int node) { return layer[node] == none && diagram.nodes[node].kind != Kind::terminal; };
  const auto follow_writer = [&](int node) {
    int latest = none;
    for (const int writer : writers[node]) latest = layer[writer] == none ? latest : std::max(latest, writer);
    if (latest != none) layer[node] = layer[latest];
  };
  const auto follow_reader = [&](int node) {
    int first = count;
    for (const int reader : readers[node]) first = layer[reader] == none ? first : std::min(first, reader);
    if (first != count) layer[node] = layer[first];
  };

  for (int node = 0; node < count; ++node) {
    const std::string& parameter = diagram.nodes[node].parameter;
    if (is_open(node) && !parameter.empty()) layer[node] = layers.named(layer_name(parameter));
    if (is_open(node) && role(node) == Role::forward) follow_writer(node);
  }
  for (int node = count - 1; node >= 0; --node) {
    if (is_open(node) && role(node) != Role::update) follow_reader(node);
  }
  for (int node = 0; node < count; ++node) {
    if (is_open(node) && role(node) != Role::forward) follow_writer(node);
    if (is_open(node)) layer[node] = layers.named(diagram.nodes[node].result);
  }
  return layers;
}

/// Drops the last parts of names, as long as that leaves some shape to see.
Layers shorten_names(Layers layers) {
  constexpr size_t fewest_layers = 6;
  constexpr size_t most_parts = 12;
  for (size_t parts = most_parts; parts > 0 && layers.names.size() > most_layers; --parts) {
    std::vector<std::string> names;
    for (const std::string& name : layers.names) {
      const std::vector<size_t> ends = part_ends(name);
      names.push_back(name.substr(0, ends[std::min(parts, ends.size()) - 1]));
    }
    // A start that comes back after others, such as `batch` of `batch_norm_3`, names a kind and not a place.
    std::unordered_map<std::string, int> runs;
    for (size_t k = 0; k < names.size(); ++k) runs[names[k]] += k == 0 || names[k] != names[k - 1] ? 1 : 0;
    for (size_t k = 0; k < names.size(); ++k) {
      if (runs[names[k]] > 1) names[k] = layers.names[k];
    }
    Layers joined = layers.renamed(names);
    if (joined.names.size() < fewest_layers) break;
    layers = std::move(joined);
  }
  return layers;
}

Layers join_neighbours(const Layers& layers) {
  const size_t count = layers.names.size();
  if (count <= most_layers) return layers;
  const size_t run = (count + most_layers - 1) / most_layers;
  std::vector<std::string> names;
  for (size_t k = 0; k < count; ++k) {
    const size_t first = k / run * run;
    const size_t last = std::min(first + run, count) - 1;
    names.push_back(layers.names[first] + (last > first ? " … " + layers.names[last] : ""));
  }
  return layers.renamed(names);
}

/// Copies the boxes of loops and branches, if there are few, and returns the place of each box's contents.
std::vector<int> keep_bodies(const Diagram& diagram, Diagram& into) {
  constexpr int most_bodies = 4;
  const bool few = std::ranges::count(diagram.boxes, false, &Diagram::Box::fused) <= most_bodies;
  std::vector<int> places;
  for (Diagram::Box box : diagram.boxes) {
    if (box.parent != none) box.parent = places[box.parent];
    places.push_back(few && !box.fused ? static_cast<int>(into.boxes.size()) : box.parent);
    if (few && !box.fused) into.boxes.push_back(box);
  }
  return places;
}

void describe(Diagram::Node& node, const std::vector<const Diagram::Node*>& members) {
  std::vector<std::pair<std::string, int>> types;
  std::vector<std::string> results;
  for (const Diagram::Node* member : members) {
    if (member->kind == Kind::port) continue;
    const auto type = std::ranges::find(types, member->title, &std::pair<std::string, int>::first);
    ++(type == types.end() ? types.emplace_back(member->title, 0) : *type).second;
    results.push_back(member->result);
  }
  std::vector<std::string> parts;
  for (const auto& [type, count] : types) parts.push_back(count > 1 ? fmt::format("{} ×{}", type, count) : type);
  constexpr size_t most_results = 100;
  const bool cut = results.size() > most_results;
  node.tooltip =
      fmt::format("{}: {} ops\n{}\ngives {}{}", node.title, results.size(), fmt::join(parts, ", "),
                  fmt::join(std::span(results).first(cut ? most_results : results.size()), ", "), cut ? ", …" : "");
  constexpr size_t width = 34;
  constexpr size_t most_lines = 2;
  for (const std::string& part : parts) {
    if (!node.details.empty() && node.details.back().size() + part.size() <= width) {
      node.details.back() += ", " + part;
    } else if (node.details.size() < most_lines) {
      node.details.push_back(part);
    } else {
      node.details.push_back(fmt::format("… {} ops in all", results.size()));
      break;
    }
  }
}

}  // namespace

Diagram folded(const Diagram& diagram) {
  const Layers layers = join_neighbours(shorten_names(find_layers(diagram)));
  Diagram result;
  result.abbreviates = diagram.abbreviates;
  const std::vector<int> places = keep_bodies(diagram, result);

  // Outputs are folded too if there are many, as when each gradient is one.
  constexpr int most_terminals = 24;
  std::vector<bool> is_output(diagram.nodes.size());
  for (const Diagram::Edge& edge : diagram.edges) is_output[edge.to] = diagram.nodes[edge.to].kind == Kind::terminal;
  const auto outputs = std::count(is_output.begin(), is_output.end(), true);
  const auto feeds = std::ranges::count(diagram.nodes, Kind::terminal, &Diagram::Node::kind) - outputs;

  std::map<std::tuple<Kind, Role, int, std::string>, int> groups;
  std::vector<std::vector<const Diagram::Node*>> members;
  std::vector<int> homes;
  for (size_t index = 0; index < diagram.nodes.size(); ++index) {
    const Diagram::Node& node = diagram.nodes[index];
    Diagram::Node group{Kind::layer, node.role, node.box == none ? none : places[node.box]};
    if (node.kind != Kind::terminal) {
      group.title = node.role == Role::update ? "update" : layers.names[layers.of_node[index]];
    } else if (const auto count = is_output[index] ? outputs : feeds; count > most_terminals) {
      group = {.kind = Kind::terminal, .title = fmt::format("{} {}", count, is_output[index] ? "outputs" : "feeds")};
    }
    const bool stays = group.title.empty() || (node.kind == Kind::port && group.box != none);
    const auto next = static_cast<int>(result.nodes.size());
    homes.push_back(stays ? next
                          : groups.try_emplace({group.kind, group.role, group.box, group.title}, next).first->second);
    if (homes.back() == next) {
      result.nodes.push_back(stays ? node : group);
      result.nodes.back().box = group.box;
      members.emplace_back();
    }
    members[homes.back()].push_back(&node);
  }
  for (size_t index = 0; index < members.size(); ++index) {
    if (result.nodes[index].kind == Kind::layer) describe(result.nodes[index], members[index]);
  }

  std::set<std::pair<int, int>> joined;
  for (Diagram::Edge edge : diagram.edges) {
    edge.from = homes[edge.from];
    edge.to = homes[edge.to];
    if (edge.from != edge.to && joined.emplace(edge.from, edge.to).second) result.edges.push_back(std::move(edge));
  }
  return result;
}

}  // namespace lodc
