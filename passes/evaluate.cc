#include "lodc/passes/evaluate.h"

#include "lodc/framework/runtime/executor.h"
#include "lodc/passes/compile.h"

namespace lodc {

SingleOp::SingleOp(std::string_view type, const TensorInputs& inputs, const Attributes& attributes, Location where) {
  const Builder builder(program);
  Inputs vars;
  for (const auto& [slot, tensors] : inputs) {
    std::vector<Var>& items = vars.emplace_back(slot, std::vector<Var>{}).items;
    for (const LoDTensor& tensor : tensors) {
      const std::string name = tensors.size() == 1 ? slot : fmt::format("{}_{}", slot, items.size());
      items.push_back(builder.feed(name, exact_type(tensor, name), where));
      feeds[name] = tensor;
    }
  }
  for (const Var& result : builder.append_op(type, vars, attributes, {}, where).all()) builder.output(result);
}

std::vector<LoDTensor> evaluate(std::string_view type, const TensorInputs& inputs, const Attributes& attributes,
                                Location where) {
  const SingleOp op(type, inputs, attributes, where);
  Scope scope;
  const Results results = Executor(compile(op.program, {.disable = {"fold_constants"}}), scope).run(op.feeds);
  return {results.tensors().begin(), results.tensors().end()};
}

void evaluate_into(LoDTensor& output, std::string_view type, const TensorInputs& inputs, const Attributes& attributes,
                   Location where) {
  require(!output.is_read_only(), "{}: the output of {} is a read-only view", where, type);
  const LoDTensor result = evaluate(type, inputs, attributes, where).front();
  if (result.dtype() != output.dtype() || result.dims() != output.dims()) {
    fail("{}: {} gives {}, but the output is {}", where, type, describe(result), describe(output));
  }
  output.set_lod({result.lod().begin(), result.lod().end()});
  std::copy_n(result.data(), result.bytes(), output.mutable_data());
}

void initialize(const Program& program, Scope& scope) {
  Program declarations;
  declarations.seed = program.seed;
  for (const VarId id : program.block().arguments) {
    const VarDesc& var = program.var(id);
    if (var.persistable()) declarations.outputs.push_back({var.name, declarations.declare(var)});
  }
  const Executor initializing(compile(declarations, {.optimize = false}), scope);
}

}  // namespace lodc
