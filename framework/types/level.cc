#include "lodc/framework/types/level.h"

#include "lodc/framework/base/interner.h"
#include "lodc/framework/base/names.h"

namespace lodc {

struct Level::Node {
  std::string name;
  Dim groups;
  Dim items;
};

Level::Level(const std::string& name, Dim groups, Dim items)
    : node_(intern<Node>(fmt::format("{};{};{}", quote(name), groups, items),
                         [&] { return Node{name, groups, items}; })) {}

Level Level::fed(const std::string& name, Dim items) { return {name, Dim::symbol(name + ".count"), items}; }

const std::string& Level::name() const { return node_->name; }

Dim Level::groups() const { return node_->groups; }

Dim Level::items() const { return node_->items; }

std::string to_string(Level level) { return spell(level.name()); }

}  // namespace lodc
