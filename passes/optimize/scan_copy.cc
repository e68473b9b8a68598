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

void replace_loop(Rewriter& r, const BlockBody& body) {
  const std::vector<Var> initial = r.inputs("Init");
  const std::vector<Var> whole = r.inputs("Whole");
  const std::vector<Type> carried = Dealer(r.view().types(r.view().block("body").arguments)).take(initial.size());
  const BuiltBlock block =
      r.builder().block(carried, [&](const std::vector<Var>& in) { return body(joined({in, whole})); });
  const Inputs inputs{{"Cond", r.input("Cond")}, {"Init", initial}, {"Whole", block.captures}};
  r.replace(r.builder().append_op("while", inputs, {{"body", block.id}, {"site", r.attr<int64_t>("site")}}).all());
}

}  // namespace lodc
