#include <unordered_map>

#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/passes/evaluate.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

/// Larger results would bloat the program for little gain.
constexpr int64_t largest_folded = 4096;

bool is_small(const Type& type) {
  return type.lod.empty() && std::ranges::all_of(type.shape, &Dim::is_constant) &&
         type.numel().value() <= largest_folded;
}

Attributes attributes_of(const OpDesc& op) {
  Attributes attributes;
  for (size_t k = 0; k < op.attributes.size(); ++k)
    attributes.push_back({op.schema->attributes()[k].name, op.attributes[k]});
  return attributes;
}

bool is_constant(const Rewriter& r, const Var& var) {
  return is_small(var.type()) && (r.producer(var, "fill_constant") || r.producer(var, "assign_value"));
}

bool can_fold(const Rewriter& r) {
  const OpDesc& op = r.op();
  if (op.schema->is_random() || r.is("fill_constant") || r.is("assign_value")) return false;
  const auto needs_batch = [](const Attribute& attribute) {
    const auto* dim = attribute.get_if<Dim>();
    const auto* lod = attribute.get_if<LoD>();
    return (dim != nullptr && !dim->is_constant()) || (lod != nullptr && !lod->empty()) ||
           attribute.kind() == Attribute::Kind::block;
  };
  for (const auto& slot : op.inputs) {
    if (!std::ranges::all_of(slot, [&](VarId input) { return is_constant(r, {r.program(), input}); })) return false;
  }
  return std::ranges::none_of(op.attributes, needs_batch) &&
         std::ranges::all_of(flatten(op.outputs), [&](VarId output) { return is_small(r.program().var(output).type); });
}

/// As a `fill_constant` where possible, since fusion and other rules can see through that.
Var as_constant(const Builder& builder, const LoDTensor& value) {
  const auto bytes = static_cast<size_t>(size_of(value.dtype()));
  const bool uniform =
      value.numel() > 0 && std::equal(value.data() + bytes, value.data() + value.bytes(), value.data());
  const double first = uniform ? value.to_vector().front() : 0;
  if (!uniform || (value.dtype() == i64 && std::abs(first) >= 0x1p53)) return constant(builder, value);
  return fill_constant(builder, Shape(value.dims().begin(), value.dims().end()), value.dtype(), first);
}

}  // namespace

void fold_constants(Program& program) {
  std::unordered_map<VarId, LoDTensor> known;
  rewrite(program, [&](Rewriter& r) {
    if (!can_fold(r)) return;
    TensorInputs inputs;
    for (const SlotSpec& slot : r.op().schema->inputs()) {
      std::vector<LoDTensor>& tensors = inputs.emplace_back(slot.name, std::vector<LoDTensor>{}).items;
      for (const Var& input : r.inputs(slot.name)) {
        const OpDesc& source = r.producer(input)->op();
        if (!known.contains(input.id())) known[input.id()] = evaluate(source.type(), {}, attributes_of(source)).front();
        tensors.push_back(known.at(input.id()));
      }
    }
    std::vector<LoDTensor> values;
    try {
      values = evaluate(r.op().type(), inputs, attributes_of(r.op()));
    } catch (const Error&) {
      return;  // the op stays, and fails at run time as it does at -O0
    }
    std::vector<Var> constants;
    for (const LoDTensor& value : values) known[constants.emplace_back(as_constant(r.builder(), value)).id()] = value;
    r.replace(constants);
  });
}

}  // namespace lodc
