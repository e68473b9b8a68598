// A program does not record its layers, so they are worked out. An op that reads a parameter is in the layer that the
// parameter is named after, and the ops that follow it are too. A backward op is in the layer of the op that it is for,
// or, if that is not known, of the op that reads it.

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "lodc/framework/graph/diagram.h"

namespace lodc {
namespace {

using Kind = Diagram::Kind;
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
  /// For each node; `none` for one that stays as it is.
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
    for (const int layer : of_node)
      joined.of_node.push_back(layer == Diagram::none ? Diagram::none : joined.named(new_names[layer]));
    return joined;
  }
};

class LayerFinder {
 public:
  /// `stays` marks the nodes that join no layer.
  LayerFinder(const Diagram& diagram, const std::vector<bool>& stays)
      : nodes_(diagram.nodes), stays_(stays), writers_(nodes_.size()), readers_(nodes_.size()) {
    layers_.of_node.assign(nodes_.size(), Diagram::none);
    for (const Diagram::Edge& edge : diagram.edges) {
      writers_[edge.to].push_back(edge.from);
      readers_[edge.from].push_back(edge.to);
    }
  }

  Layers find() && {
    const auto count = static_cast<int>(nodes_.size());
    const bool has_parameters = std::ranges::any_of(nodes_, [](const auto& node) { return !node.parameter.empty(); });
    for (int node = 0; node < count; ++node) {
      if (!nodes_[node].parameter.empty()) name(node, nodes_[node].parameter);
      if (nodes_[node].role != Role::forward) continue;
      if (!has_parameters || starts_loss(node)) name(node, nodes_[node].result);
      name_junction(node);
      follow(node, writers_[node], std::greater<>());
    }
    follow_origins();
    for (int node = count - 1; node >= 0; --node) follow(node, readers_[node], std::less<>());
    for (int node = 0; node < count; ++node) {
      follow(node, writers_[node], std::greater<>());
      if (node > 0 && writers_[node].empty()) follow(node, {node - 1}, std::less<>());
      name(node, nodes_[node].result);
    }
    return std::move(layers_);
  }

 private:
  bool is_open(int node) const { return layers_.of_node[node] == Diagram::none && !stays_[node]; }

  void name(int node, const std::string& variable) {
    if (is_open(node)) layers_.of_node[node] = layers_.named(layer_name(variable));
  }

  /// Takes the layer of the first in `order` of those `others` that have one.
  template <class Order>
  void follow(int node, const std::vector<int>& others, Order order) {
    if (!is_open(node)) return;
    int best = Diagram::none;
    for (const int other : others) {
      if (layers_.of_node[other] != Diagram::none && (best == Diagram::none || order(other, best))) best = other;
    }
    if (best != Diagram::none) layers_.of_node[node] = layers_.of_node[best];
  }

  bool is_only_reader(int node, int writer) const {
    const std::vector<int>& readers = readers_[writer];
    return readers.front() == node && (readers.size() == 1 || nodes_[readers[1]].role != Role::forward);
  }

  /// It joins a layer's result to a feed that no other forward op reads, such as the labels.
  bool starts_loss(int node) const {
    const auto is_own_feed = [&](int other) {
      return nodes_[other].kind == Kind::terminal && is_only_reader(node, other);
    };
    return std::ranges::any_of(writers_[node], is_own_feed) &&
           std::ranges::any_of(writers_[node], [&](int other) { return layers_.of_node[other] != Diagram::none; });
  }

  /// An op where side-by-side layers end belongs to neither, or they would look stacked. Its name starts as theirs do.
  void name_junction(int node) {
    std::set<int> ends;
    for (const int writer : writers_[node]) {
      if (layers_.of_node[writer] != Diagram::none && is_only_reader(node, writer))
        ends.insert(layers_.of_node[writer]);
    }
    if (ends.size() < 2 || !is_open(node)) return;
    const std::string& first = layers_.names[*ends.begin()];
    const std::string& last = layers_.names[*ends.rbegin()];
    std::string start;
    for (const size_t end : part_ends(first)) {
      if (end < first.size() && last.starts_with(first.substr(0, end + 1))) start = first.substr(0, end + 1);
    }
    layers_.of_node[node] = layers_.named(start + layer_name(nodes_[node].result));
  }

  /// Where all the ops of one type and line are in one layer, their gradients are too.
  void follow_origins() {
    std::map<std::pair<std::string_view, std::string_view>, int> by_origin;
    for (size_t node = 0; node < nodes_.size(); ++node) {
      if (nodes_[node].role == Role::update) continue;
      const auto entry = by_origin.try_emplace({nodes_[node].where, nodes_[node].origin}, layers_.of_node[node]).first;
      if (nodes_[node].role == Role::forward && entry->second != layers_.of_node[node]) entry->second = Diagram::none;
      if (nodes_[node].role == Role::backward && is_open(static_cast<int>(node))) layers_.of_node[node] = entry->second;
    }
  }

  const std::vector<Diagram::Node>& nodes_;
  const std::vector<bool>& stays_;
  std::vector<std::vector<int>> writers_;
  std::vector<std::vector<int>> readers_;
  Layers layers_;
};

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

/// Copies the boxes of forward loops and branches that hold several layers, if there are few, and returns the place of
/// each box's contents.
std::vector<int> keep_bodies(const Diagram& diagram, Diagram& into) {
  std::vector<std::set<std::string>> layers(diagram.boxes.size());
  for (const Diagram::Node& node : diagram.nodes) {
    if (node.parameter.empty() || node.role != Role::forward) continue;
    for (int box = node.box; box != Diagram::none; box = diagram.boxes[box].parent) {
      if (!diagram.boxes[box].fused) layers[box].insert(layer_name(node.parameter));
    }
  }
  constexpr int most_bodies = 4;
  const bool few = std::ranges::count_if(layers, [](const auto& names) { return names.size() > 1; }) <= most_bodies;
  std::vector<int> places;
  for (Diagram::Box box : diagram.boxes) {
    const bool kept = few && layers[places.size()].size() > 1;
    if (box.parent != Diagram::none) box.parent = places[box.parent];
    places.push_back(kept ? static_cast<int>(into.boxes.size()) : box.parent);
    if (kept) into.boxes.push_back(box);
  }
  return places;
}

/// The members' types, each once, with their counts.
std::vector<std::string> contents(const std::vector<const Diagram::Node*>& members) {
  std::vector<std::pair<std::string, int>> types;
  for (const Diagram::Node* member : members) {
    const std::string& name = member->kind == Kind::port ? member->origin : member->title;
    const auto type = std::ranges::find(types, name, &std::pair<std::string, int>::first);
    ++(type == types.end() ? types.emplace_back(name, 0) : *type).second;
  }
  std::vector<std::string> parts;
  parts.reserve(types.size());
  for (const auto& [type, count] : types) parts.push_back(count > 1 ? fmt::format("{} ×{}", type, count) : type);
  return parts;
}

void describe(Diagram::Node& node, const std::vector<const Diagram::Node*>& members) {
  const std::vector<std::string> parts = contents(members);
  const std::string size = fmt::format("{} op{}", members.size(), members.size() == 1 ? "" : "s");
  constexpr size_t most_names = 200;
  node.tooltip = fmt::format("{}: {}\n{}\n", node.title, size, fmt::join(parts, ", "));
  for (const Diagram::Node* member : std::span(members).first(std::min(members.size(), most_names))) {
    node.tooltip += (member->parameter.empty() ? "" : member->parameter + ", ") + member->result;
    node.tooltip += member == members.back() ? "" : ", ";
  }
  if (members.size() > most_names) node.tooltip += "…";

  // The primitives of a gradient say little, and the layer's forward node is beside it.
  if (node.role == Role::backward) return node.details.push_back("gradient, " + size);
  constexpr size_t width = 34;
  constexpr size_t most_lines = 2;
  for (const std::string& part : parts) {
    if (!node.details.empty() && node.details.back().size() + part.size() <= width) {
      node.details.back() += ", " + part;
    } else if (node.details.size() < most_lines) {
      node.details.push_back(part);
    } else {
      node.details.push_back("… " + size + " in all");
      break;
    }
  }
}

/// One node for all the feeds, or all the outputs, if there are many: for each node, its title, or else nothing.
std::vector<std::string> crowded_terminals(const Diagram& diagram) {
  constexpr int most = 24;
  std::vector<bool> is_output(diagram.nodes.size());
  for (const Diagram::Edge& edge : diagram.edges) is_output[edge.to] = diagram.nodes[edge.to].kind == Kind::terminal;
  const auto outputs = std::count(is_output.begin(), is_output.end(), true);
  const auto feeds = std::ranges::count(diagram.nodes, Kind::terminal, &Diagram::Node::kind) - outputs;
  std::vector<std::string> titles(diagram.nodes.size());
  for (size_t k = 0; k < titles.size(); ++k) {
    const auto count = is_output[k] ? outputs : feeds;
    if (diagram.nodes[k].kind == Kind::terminal && count > most)
      titles[k] = fmt::format("{} {}", count, is_output[k] ? "outputs" : "feeds");
  }
  return titles;
}

/// One edge for each pair of nodes. It has the type of its first value, and the count of the others.
std::vector<Diagram::Edge> edges_between(const Diagram& diagram, const std::vector<int>& homes) {
  std::vector<Diagram::Edge> edges;
  std::map<std::pair<int, int>, std::set<int>> values;
  for (Diagram::Edge edge : diagram.edges) {
    edge.from = homes[edge.from];
    edge.to = homes[edge.to];
    if (edge.from == edge.to) continue;
    std::set<int>& carried = values[{edge.from, edge.to}];
    if (carried.insert(edge.value).second && carried.size() == 1) edges.push_back(std::move(edge));
  }
  for (Diagram::Edge& edge : edges) {
    const size_t others = values.at({edge.from, edge.to}).size() - 1;
    if (others == 0) continue;
    for (std::string* text : {&edge.type, &edge.tooltip}) *text += fmt::format(" and {} more", others);
  }
  return edges;
}

/// Edges from very many layers to one node would hide the rest, so it keeps the last and says how many there are.
void thin_edges(Diagram& diagram) {
  std::map<std::pair<int, Role>, std::set<int>> writers;
  for (const Diagram::Edge& edge : diagram.edges) {
    if (diagram.nodes[edge.from].kind == Kind::layer)
      writers[{edge.to, diagram.nodes[edge.from].role}].insert(edge.from);
  }
  for (auto& entry : writers) {
    const int reader = entry.first.first;
    std::set<int>& hidden = entry.second;
    const bool gathers_gradients = entry.first.second == Role::backward && diagram.nodes[reader].role != Role::backward;
    if (hidden.size() <= (gathers_gradients ? 4 : 12)) continue;
    diagram.nodes[reader].details.push_back(fmt::format("reads {} layers", hidden.size()));
    hidden.erase(*hidden.rbegin());
    std::erase_if(diagram.edges,
                  [&](const Diagram::Edge& edge) { return edge.to == reader && hidden.contains(edge.from); });
  }
}

}  // namespace

Diagram folded(const Diagram& diagram) {
  Diagram result;
  result.abbreviates = diagram.abbreviates;
  const std::vector<int> places = keep_bodies(diagram, result);
  const auto place_of = [&](int box) { return box == Diagram::none ? Diagram::none : places[box]; };
  std::vector<bool> stays;
  stays.reserve(diagram.nodes.size());
  for (const Diagram::Node& node : diagram.nodes)
    stays.push_back(node.kind == Kind::terminal ||
                    (node.kind == Kind::port && place_of(node.box) != place_of(diagram.boxes[node.box].parent)));
  const Layers layers = shorten_names(LayerFinder(diagram, stays).find());
  const std::vector<std::string> crowds = crowded_terminals(diagram);
  const auto run = static_cast<int>((layers.names.size() + most_layers - 1) / most_layers);

  // Ops on either side of a body stay apart, or they and the body would each read the other.
  int ports_passed = 0;
  std::map<std::tuple<Role, int, int, int, std::string>, int> groups;
  std::vector<std::vector<const Diagram::Node*>> members;
  std::vector<std::set<int>> member_layers;
  std::vector<int> homes;
  std::set<int> entered;
  for (size_t index = 0; index < diagram.nodes.size(); ++index) {
    const Diagram::Node& node = diagram.nodes[index];
    const auto next = static_cast<int>(result.nodes.size());
    Diagram::Node home{Kind::layer, node.role};
    int found = next;
    if (!crowds[index].empty()) {
      home = {.kind = Kind::terminal, .title = crowds[index]};
      found =
          groups.try_emplace({home.role, Diagram::none, Diagram::none, Diagram::none, home.title}, next).first->second;
    } else if (stays[index]) {
      home = node;
      ports_passed += node.kind == Kind::port ? 1 : 0;
    } else if (node.role == Role::update) {
      home.title = "update";
      found = groups.try_emplace({node.role, place_of(node.box), Diagram::none, Diagram::none, ""}, next).first->second;
    } else {
      found = groups.try_emplace({node.role, place_of(node.box), ports_passed, layers.of_node[index] / run, ""}, next)
                  .first->second;
    }
    if (found == next) {
      result.nodes.emplace_back(std::move(home)).box = place_of(node.box);
      members.emplace_back();
      member_layers.emplace_back();
    }
    homes.push_back(found);
    const bool is_exit = node.kind == Kind::port && !entered.insert(node.box).second;
    if (!is_exit || found == next) members[found].push_back(&node);
    member_layers[found].insert(layers.of_node[index]);
  }
  for (size_t index = 0; index < members.size(); ++index) {
    Diagram::Node& node = result.nodes[index];
    if (node.kind != Kind::layer) continue;
    const std::set<int>& own = member_layers[index];
    if (node.title.empty())
      node.title = layers.names[*own.begin()] + (own.size() > 1 ? " … " + layers.names[*own.rbegin()] : "");
    describe(node, members[index]);
  }

  result.edges = edges_between(diagram, homes);
  thin_edges(result);
  return result;
}

}  // namespace lodc
