#include "lodc/framework/ir/inference.h"

#include "lodc/framework/base/names.h"
#include "lodc/framework/schema/expansion.h"
#include "lodc/framework/schema/infer_shape_context.h"

namespace lodc {
namespace {

void check_inputs(const Program& program, const OpDesc& op) {
  for (size_t index = 0; index < op.inputs.size(); ++index) {
    const SlotSpec& slot = op.schema->inputs()[index];
    const size_t count = op.inputs[index].size();
    require(count > 0 || slot.optional, "the input {} is missing", slot.name);
    require(count <= 1 || slot.list, "the input {} takes one variable, not {}", slot.name, count);
    for (const VarId input : op.inputs[index]) {
      const DType dtype = program.var(input).type.dtype;
      require(slot.types.contains(dtype), "{} must be {}, not {}", slot.name, slot.types, dtype);
    }
  }
}

/// A composite op's expansion, alone in a program of its own.
struct Trial {
  Program program;
  std::vector<std::vector<Var>> results;
  std::vector<Check> checks;

  Trial(const Program& source, const OpDesc& original) {
    OpDesc op{.schema = original.schema, .inputs = original.inputs, .attributes = original.attributes};
    for (auto& slot : op.inputs) {
      for (VarId& input : slot) {
        input = program.declare({program.unique_name("in"), source.var(input).type, VarKind::argument});
      }
    }
    const Expansion expansion(program, op);
    results = expansion.results();
    checks = expansion.checks();
  }
};

Inference infer_by_expansion(const Program& program, const OpDesc& op) {
  const Trial trial(program, op);
  Inference inference;
  inference.checks = trial.checks;
  for (const auto& slot : trial.results) {
    auto& types = inference.outputs.emplace_back();
    for (const Var& result : slot) types.push_back(result.type());
  }
  for (const OpDesc& part : trial.program.ops()) {
    inference.checks.insert(inference.checks.end(), part.checks.begin(), part.checks.end());
    inference.new_levels.insert(inference.new_levels.end(), part.new_levels.begin(), part.new_levels.end());
  }
  return inference;
}

bool typed_by_expansion(const Program& program, const OpDesc& op) {
  return op.schema->expands(OpView(program, op)) && (!op.schema->rules().infer || op.schema->rules().expand_when);
}

std::string explanation(const Program& program, const OpDesc& op, const std::string& reason) {
  constexpr size_t most_listed = 8;
  std::string text = fmt::format("{}: {}", title(op), reason);
  for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
    const auto& inputs = op.inputs[slot];
    for (size_t k = 0; k < std::min(inputs.size(), most_listed); ++k) {
      const VarDesc& var = program.var(inputs[k]);
      text += fmt::format("\n  {}{} = {}: {}", op.schema->inputs()[slot].name,
                          inputs.size() > 1 ? fmt::format("[{}]", k) : "", spell(var.name), var.type);
    }
  }
  return text;
}

}  // namespace

Inference infer(const Program& program, const OpDesc& op) {
  check_inputs(program, op);
  if (typed_by_expansion(program, op)) return infer_by_expansion(program, op);
  InferShapeContext context(program, op);
  op.schema->rules().infer(context);
  Inference inference = std::move(context).finish();
  if (!op.schema->expands(OpView(program, op))) {
    const DType dtype = op.inputs.empty() || op.inputs[0].empty() ? inference.outputs[0].at(0).dtype
                                                                  : program.var(op.inputs[0][0]).type.dtype;
    require(op.schema->find_kernel(Device::reference, dtype) != nullptr, "there is no kernel for {}", dtype);
  }
  return inference;
}

Cost cost_of(const Program& program, const OpDesc& op) {
  const OpView view(program, op);
  Cost cost;
  if (typed_by_expansion(program, op)) {
    const Trial trial(program, op);
    for (const OpDesc& part : trial.program.ops()) cost += cost_of(trial.program, part);
    return cost;
  }
  for (const VarId input : flatten(op.inputs)) cost += {0, program.var(input).type.bytes()};
  for (const VarId output : flatten(op.outputs)) {
    cost += {program.var(output).type.numel(), program.var(output).type.bytes()};
  }
  if (op.schema->rules().cost) op.schema->rules().cost(view, cost);
  return cost;
}

OpError::OpError(const Program& program, const OpDesc& op, const std::string& reason)
    : Error(explanation(program, op, reason)), reason_(reason) {}

}  // namespace lodc
