#include "lodc/operators/control/block_support.h"

#include "lodc/framework/graph/mentions.h"
#include "lodc/operators/kernels/vector_kernels.h"

namespace lodc {

std::string block_prefix(const Program& program, const std::string& stem) {
  Mentions visible;
  for (BlockId block = program.cursor.block;; block = program.block(block).parent) {
    for (const VarId argument : program.block(block).arguments) visible.add(program.var(argument).type);
    if (block == BlockId::root) break;
  }
  for (int number = 0;; ++number) {
    std::string prefix = fmt::format("{}{}", stem, number);
    if (std::ranges::none_of(visible.symbols, [&](Dim symbol) { return symbol.name().starts_with(prefix); }))
      return prefix;
  }
}

Cost block_cost(const OpView& op, std::string_view attribute, const std::function<Dim(Dim)>& replacement) {
  Cost cost;
  for (const OpDesc& part : op.block(attribute).ops) cost += cost_of(op.program(), part);
  return {cost.operations.substitute(replacement), cost.bytes.substitute(replacement)};
}

void require_no_own_levels(const OpView& op, std::string_view attribute, const std::vector<Type>& results) {
  Mentions outer;
  Mentions mentioned;
  for (const Type& input : op.types(flatten(op.op().inputs))) outer.add(input);
  for (const Type& result : results) mentioned.add(result);
  for (const OpDesc& part : op.block(attribute).ops) {
    for (const NewLevel& made : part.new_levels) {
      const Dim items = made.level.items();
      const bool escapes = mentioned.levels.contains(made.level) ||
                           (items != made.bound && mentioned.symbols.contains(items) && !outer.symbols.contains(items));
      require(!escapes || outer.levels.contains(made.level),
              "a result of its {} depends on the level {}, which exists only inside it", attribute, made.level);
    }
  }
}

void add_floats(DType dtype, const std::byte* from, int64_t bytes, std::byte* to) {
  const int64_t count = bytes / size_of(dtype);
  if (dtype == f32)
    return kernels::vector_rows().add_scaled(reinterpret_cast<const float*>(from), 1, count,
                                             reinterpret_cast<float*>(to));
  kernels::reference::add_scaled(reinterpret_cast<const double*>(from), 1.0, count, reinterpret_cast<double*>(to));
}

}  // namespace lodc
