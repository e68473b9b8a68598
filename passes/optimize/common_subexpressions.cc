#include <memory_resource>
#include <unordered_map>

#include "lodc/framework/graph/rewriter.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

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

/// Random ops need no special case: two draws differ in their `site` attribute.
bool same_computation(const Program& program, const OpDesc& a, const OpDesc& b) {
  const auto same = [&](const Attribute& x, const Attribute& y) {
    const auto* block = x.get_if<BlockId>();
    return x == y || (block != nullptr && structure_of(program, *block) == structure_of(program, *y.get_if<BlockId>()));
  };
  return a.schema == b.schema && a.inputs == b.inputs && std::ranges::equal(a.attributes, b.attributes, same);
}

size_t computation_hash(const OpDesc& op) {
  size_t hash = std::hash<const OpSchema*>()(op.schema);
  for (const auto& slot : op.inputs) {
    for (const VarId input : slot) hash = hash * 1'000'003 + index_of(input);
  }
  for (const Attribute& attribute : op.attributes) {
    if (attribute.kind() != Attribute::Kind::block) hash = hash * 1'000'003 + attribute.hash();
  }
  return hash;
}

}  // namespace

void merge_common_subexpressions(Program& program) {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_multimap<size_t, size_t> positions(program.ops().size(), &memory);
  rewrite(program, [&](Rewriter& r) {
    const size_t hash = computation_hash(r.op());
    for (auto [entry, end] = positions.equal_range(hash); entry != end; ++entry) {
      const OpDesc& earlier = program.ops()[entry->second];
      if (same_computation(program, earlier, r.op())) return r.replace(vars_of(program, flatten(earlier.outputs)));
    }
    positions.emplace(hash, program.ops().size());  // where the op is about to go
  });
}

}  // namespace lodc
