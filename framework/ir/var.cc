#include "lodc/framework/ir/var.h"

#include <algorithm>

namespace lodc {

Program& Var::program() const {
  require(anchor_ != nullptr, "this Var is empty: it was never given a variable");
  require(*anchor_ != nullptr, "the Program of this Var no longer exists");
  return static_cast<Program&>(**anchor_);
}

Var Var::named(std::string_view name) const {
  program().rename(id_, name);
  return *this;
}

Output VarRef::in(const Program& program) const {
  if (name_) {
    const auto output = std::ranges::find(program.outputs, *name_, &Output::name);
    return output != program.outputs.end() ? *output : Output{*name_, program.lookup(*name_)};
  }
  require(&var_.program() == &program, "{} belongs to another Program; give its name instead", var_.name());
  require(var_.desc().block == BlockId::root, "{} lives only inside a sub-block", var_.name());
  return {var_.name(), var_.id()};
}

std::vector<Var> vars_of(Program& program, const std::vector<VarId>& ids) {
  std::vector<Var> vars;
  vars.reserve(ids.size());
  for (const VarId id : ids) vars.emplace_back(program, id);
  return vars;
}

std::string to_string(const Var& var) { return fmt::format("{}: {}", var.name(), var.type()); }

}  // namespace lodc
