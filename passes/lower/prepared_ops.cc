#include <algorithm>

#include "lodc/framework/graph/graph.h"
#include "lodc/passes/lower/lower.h"
#include "lodc/passes/optimize/steady_values.h"

namespace lodc {
namespace {

/// Packing, and small work on parameters, such as a batch norm's factors. A large result would be held for ever.
std::vector<int> worth_preparing(const Program& program) {
  constexpr int64_t largest = 16 << 10;
  std::vector<bool> from_parameter(program.var_count());
  for (const VarId argument : program.block().arguments)
    from_parameter[index_of(argument)] = program.var(argument).persistable();
  const auto is_small = [&](VarId var) {
    const Dim count = program.var(var).type.numel();
    return count.is_constant() && count.value() <= largest;
  };
  std::vector<int> positions;
  for (int position = 0; position < std::ssize(program.ops()); ++position) {
    const OpDesc& op = program.ops()[position];
    const std::vector<VarId> inputs = flatten(op.inputs);
    const bool follows =
        std::ranges::any_of(inputs, [&](VarId input) -> bool { return from_parameter[index_of(input)]; });
    for (const VarId output : flatten(op.outputs)) from_parameter[index_of(output)] = follows;
    if (op.type() == "pack_matrix" || op.type() == "pack_quantized" || op.type() == "dequantize" ||
        (follows && !op.schema->is_alias() && std::ranges::all_of(flatten(op.outputs), is_small)))
      positions.push_back(position);
  }
  return positions;
}

}  // namespace

std::vector<bool> prepared_ops(const Program& program) {
  std::vector<int> wanted = worth_preparing(program);
  if (wanted.empty()) return std::vector<bool>(program.ops().size());
  const Graph graph(program);
  const std::vector<bool> steady = steady_values(program);
  // What a run returns or stores is written by that run.
  std::vector<bool> each_run(graph.size());
  for (int position : graph.roots()) {
    for (; position != Graph::none && program.ops()[position].schema->is_alias();
         position = graph.producer(program.ops()[position].inputs[0][0]))
      each_run[position] = true;
    if (position != Graph::none) each_run[position] = true;
  }
  for (int position = 0; position < graph.size(); ++position) {
    // A small device would rather keep the int8 form alone.
    const OpDesc& op = program.ops()[position];
    if (!steady[index_of(op.outputs[0][0])] || (op.type() == "dequantize" && !op.attr<bool>("once")))
      each_run[position] = true;
    for (const int other : graph.dependencies(position)) each_run[position] = each_run[position] || each_run[other];
  }
  std::erase_if(wanted, [&](int position) -> bool { return each_run[position]; });
  return graph.reachable(wanted);
}

}  // namespace lodc
