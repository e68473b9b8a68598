#include <unordered_map>

#include "lodc/framework/graph/rewriter.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

/// Random ops need no special case: two draws differ in their `site` attribute.
struct Computation {
  const OpSchema* schema;
  Slots inputs;
  std::vector<Attribute> attributes;

  bool operator==(const Computation&) const = default;
};

struct ComputationHash {
  size_t operator()(const Computation& computation) const {
    size_t hash = std::hash<const OpSchema*>()(computation.schema);
    for (const auto& slot : computation.inputs) {
      for (const VarId input : slot) hash = hash * 1'000'003 + index_of(input);
    }
    for (const Attribute& attribute : computation.attributes) hash = hash * 1'000'003 + attribute.hash();
    return hash;
  }
};

/// All that a block computes, with its variables numbered in order. Two expansions of one op have blocks alike in this.
std::string structure_of(const Program& program, BlockId id) {
  const Block& block = program.block(id);
  std::unordered_map<VarId, size_t> numbers;
  std::string text;
  const auto add = [&](const std::vector<VarId>& vars) {
    for (const VarId var : vars) text += fmt::format("{},", numbers.try_emplace(var, numbers.size()).first->second);
    text += ';';
  };
  for (const VarId argument : block.arguments) text += to_string(program.var(argument).type);
  add(block.arguments);
  for (const OpDesc& op : block.ops) {
    text += op.type();
    for (const auto& slot : op.inputs) add(slot);
    add(flatten(op.outputs));
    for (const Attribute& attribute : op.attributes) {
      const auto* inner = attribute.get_if<BlockId>();
      text += fmt::format("({})", inner != nullptr ? structure_of(program, *inner) : to_string(attribute));
    }
  }
  add(block.results);
  return text;
}

}  // namespace

void merge_common_subexpressions(Program& program) {
  std::unordered_map<Computation, std::vector<VarId>, ComputationHash> seen;
  seen.reserve(program.ops().size());
  rewrite(program, [&](Rewriter& r) {
    const OpDesc& op = r.op();
    Computation computation{op.schema, op.inputs, op.attributes};
    for (Attribute& attribute : computation.attributes) {
      if (const auto* block = attribute.get_if<BlockId>()) attribute = structure_of(program, *block);
    }
    const auto [earlier, is_first] = seen.try_emplace(std::move(computation), flatten(op.outputs));
    if (!is_first) r.replace(vars_of(program, earlier->second));
  });
}

}  // namespace lodc
