#include "lodc/framework/schema/expansion.h"

namespace lodc {

Expansion::Expansion(Program& program, const OpDesc& op) : OpVars(program, op), results_(op.schema->outputs().size()) {
  const ProvenanceScope scope(program, derived_from(op));
  op.schema->rules().expand(*this);
  for (size_t index = 0; index < results_.size(); ++index) {
    const SlotSpec& slot = op.schema->outputs()[index];
    const size_t count = results_[index].size();
    require((count > 0 || slot.optional) && (count < 2 || slot.list), "the expansion set {} {} times", slot.name,
            count);
  }
}

std::vector<Var> Expansion::flat_results() const {
  std::vector<Var> all;
  for (const auto& slot : results_) all.insert(all.end(), slot.begin(), slot.end());
  return all;
}

}  // namespace lodc
