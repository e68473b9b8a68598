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

}  // namespace

void merge_common_subexpressions(Program& program) {
  std::unordered_map<Computation, std::vector<VarId>, ComputationHash> seen;
  seen.reserve(program.ops().size());
  rewrite(program, [&](Rewriter& r) {
    const OpDesc& op = r.op();
    const auto [earlier, is_first] = seen.try_emplace({op.schema, op.inputs, op.attributes}, flatten(op.outputs));
    if (!is_first) r.replace(vars_of(program, earlier->second));
  });
}

}  // namespace lodc
