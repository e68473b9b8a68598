#include "lodc/framework/graph/mentions.h"

namespace lodc {

void Mentions::add(Dim dim) { symbols.insert(dim.symbols().begin(), dim.symbols().end()); }

void Mentions::add(Level level) {
  if (!levels.insert(level).second) return;
  add(level.groups());
  add(level.items());
}

void Mentions::add(const Type& type) {
  for (const Dim dim : type.shape) add(dim);
  for (const Level level : type.lod) add(level);
}

void Mentions::add(const Check& check) {
  std::visit(
      [&](const auto& sides) {
        add(sides.first);
        add(sides.second);
      },
      check.sides);
}

void Mentions::add(const Program& program, const OpDesc& op) {
  for (const auto& slot : op.outputs) {
    for (const VarId output : slot) add(program.var(output).type);
  }
  for (const Check& check : op.checks) add(check);
  for (const NewLevel& made : op.new_levels) add(made.bound);
  for (const Attribute& attribute : op.attributes) {
    if (const auto* dim = attribute.get_if<Dim>()) add(*dim);
    if (const auto* shape = attribute.get_if<Shape>()) add(Type{f32, *shape});
    if (const auto* lod = attribute.get_if<LoD>()) add(Type{f32, {}, *lod});
    if (const auto* body = attribute.get_if<BlockId>()) {
      for (const OpDesc& inner : program.block(*body).ops) add(program, inner);
    }
  }
}

}  // namespace lodc
