#include "lodc/formats/export/symbols.h"

#include "lodc/operators/exportable.h"

namespace lodc::aot {

Symbols::Symbols(Unit& unit, const Layout& layout, int64_t base, Stored stored)
    : unit_(unit),
      layout_(layout),
      plan_(layout.plan),
      base_(base),
      stored_(std::move(stored)),
      assignments_(plan_.stages.size()) {}

void Symbols::import_from(Symbols& outer, const Plan::Body& body) {
  for (const auto& [from, to] : body.sizes) sizes_[plan_.sizes[to].dim] = outer.expression(outer.plan_.sizes[from].dim);
  for (const auto& [from, to] : body.levels) levels_[to] = outer.level(from);
}

std::string Symbols::declare(Dim extent, int stage) {
  stages_[extent] = stage;
  const std::string& name = sizes_[extent] = unit_.names.make("n_", to_string(extent));
  unit_.variables += fmt::format("int64_t {};  // {}\n", name, comment(to_string(extent)));
  return name;
}

std::string Symbols::operand(Dim dim) {
  const bool is_infix = dim.kind() == Dim::Kind::sum || dim.kind() == Dim::Kind::product;
  return is_infix ? "(" + expression(dim) + ")" : expression(dim);
}

std::string Symbols::expression(Dim dim) {
  if (dim.is_constant()) return cpp_literal(dim.value());
  if (dim.kind() == Dim::Kind::symbol) return sizes_.at(dim);
  const bool is_sum = dim.kind() == Dim::Kind::sum;
  const char* function = dim.kind() == Dim::Kind::min ? "std::min<int64_t>" : "std::max<int64_t>";
  if (dim.kind() == Dim::Kind::floor_div) function = "floor_divide";
  const bool is_infix = is_sum || dim.kind() == Dim::Kind::product;
  const bool is_safe = is_infix && !layout_.bounds.range(dim).overflows();
  if (is_infix) function = is_sum ? "checked_add" : "checked_multiply";
  std::string text;
  for (const Dim part : dim.operands()) {
    const std::string next = is_safe && !is_sum ? operand(part) : expression(part);
    if (text.empty()) {
      text = next;
    } else {
      text = is_safe ? fmt::format("{} {} {}", text, is_sum ? '+' : '*', next)
                     : fmt::format("{}({}, {})", function, text, next);
    }
  }
  return text;
}

std::string Symbols::size_pointer(Dim dim) {
  if (dim.is_constant()) return fmt::format("&fixed<{}>", expression(dim));
  if (!sizes_.contains(dim)) {
    int stage = 0;
    for (const Dim extent : dim.symbols()) stage = std::max(stage, stages_[extent]);
    const std::string name = declare(dim, stage);
    assignments_[stage] += fmt::format("  {} = {};\n", name, expression(dim));
  }
  return "&" + sizes_.at(dim);
}

std::string Symbols::level(int index) {
  if (levels_.contains(index)) return levels_.at(index);
  const std::string& name = plan_.levels[index].level.name();
  unit_.variables +=
      fmt::format("LevelOffsets {};  // {}\n", levels_[index] = unit_.names.make("lod_", name), comment(name));
  return levels_.at(index);
}

std::string Symbols::declare_feed(const Plan::Feed& feed) {
  const int buffer = plan_.values[feed.value].buffer;
  fed_.insert(buffer);
  unit_.variables += fmt::format("const void* {};\n", addresses_[buffer] = unit_.names.make("in_", feed.name));
  return addresses_.at(buffer);
}

std::string Symbols::address(int buffer) {
  if (layout_.starts[buffer] != Plan::none) return place(layout_.starts[buffer]);
  if (addresses_.contains(buffer)) return addresses_.at(buffer);
  for (const Plan::Call& call : plan_.calls) {
    if (call.op->type() == "assign_value" && plan_.values[call.outputs[0][0]].buffer == buffer)
      return addresses_[buffer] = unit_.add_array(name_of(call.outputs[0][0]), listed_value(call), false);
  }
  return addresses_[buffer] = stored_(buffer);
}

std::string Symbols::tensor(int value) {
  if (tensors_.contains(value)) return tensors_.at(value);
  const Plan::Value& entry = plan_.values[value];
  const Type& type = type_of(plan_, value);
  std::string members = fmt::format(".dtype = {}, {}{}", type.dtype == boolean ? "boolean" : to_string(type.dtype),
                                    fed_.contains(entry.buffer) ? ".given = &" : ".data = ", address(entry.buffer));
  if (type.rank() > 0) members += ", .shape = {" + listed(type.shape, [&](Dim dim) { return size_pointer(dim); }) + "}";
  if (!entry.lod.empty())
    members += ", .lod = {" + listed(entry.lod, [&](int index) { return "&" + level(index); }) + "}";
  const std::string name = unit_.names.make("t_", name_of(value));
  unit_.tensors += fmt::format("constexpr Tensor {}{{{}}};\n", name, members);
  return tensors_[value] = "&" + name;
}

}  // namespace lodc::aot
