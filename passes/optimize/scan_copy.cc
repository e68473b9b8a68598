#include "lodc/passes/optimize/scan_copy.h"

#include <unordered_map>

namespace lodc {

std::vector<Var> ScanCopy::replace() {
  const ScanParts<Var> old = scan_slots(r.program(), r.op().outputs);
  const std::vector<Var> whole = std::exchange(spec.inputs.whole, {});  // the body captures those that it reads
  spec.arguments.whole.clear();
  ScanParts<Var> made = append_scan(spec, [&](ScanParts<Var> in) {
    in.whole = whole;
    if (adapt_arguments) adapt_arguments(in);
    std::unordered_map<VarId, Var> copies;
    const auto copy = [&](const OpDesc& op, const std::vector<Var>& inputs) {
      std::vector<Var> results = copier ? copier(op, inputs) : r.builder().clone_op(op, inputs).all();
      for (size_t k = 0; const VarId output : flatten(op.outputs)) copies[output] = results[k++];
      return results;
    };
    ScanParts<Var> results = old.deal(r.builder().inline_block(r.attr<BlockId>("body"), in.all(), copy));
    for (const VarId inner : more_results) results.steps.push_back(copies.at(inner));
    return results;
  });
  Dealer<Var> steps(made.steps);
  made.steps = steps.take(old.steps.size());
  r.replace(made.all());
  return steps.rest();
}

}  // namespace lodc
