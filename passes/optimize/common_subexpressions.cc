#include <memory_resource>
#include <unordered_map>

#include "lodc/framework/graph/rewriter.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

/// Random ops need no special case: two draws differ in their `site` attribute.
bool same_computation(const OpDesc& a, const OpDesc& b) {
  return a.schema == b.schema && a.inputs == b.inputs && a.attributes == b.attributes;
}

size_t computation_hash(const OpDesc& op) {
  size_t hash = std::hash<const OpSchema*>()(op.schema);
  for (const auto& slot : op.inputs) {
    for (const VarId input : slot) hash = hash * 1'000'003 + index_of(input);
  }
  for (const Attribute& attribute : op.attributes) hash = hash * 1'000'003 + attribute.hash();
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
      if (same_computation(earlier, r.op())) return r.replace(vars_of(program, flatten(earlier.outputs)));
    }
    positions.emplace(hash, program.ops().size());  // where the op is about to go
  });
}

}  // namespace lodc
