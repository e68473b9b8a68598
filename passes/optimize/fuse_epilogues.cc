#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/pointwise/pointwise.h"
#include "lodc/operators/pointwise/region.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

/// True if the map reads its `index`-th input element by element, in the input's own type.
bool reads_in_step(const Rewriter& r, const Var& input, size_t index) {
  const auto runs_over_it = [&](const OpDesc& op) {
    return input.shape() == region_shape(r.program(), op) && compute_type(r.program(), op) == input.dtype();
  };
  if (!r.is("fused_map")) return runs_over_it(r.op());
  const Block& body = r.view().block("body");
  const auto picks_from_it = [&](const OpDesc& op) {
    return (op.type() == "take_rows" || op.type() == "split") && op.input("X")[0] == body.arguments[index];
  };
  return runs_over_it(body.ops.back()) && std::ranges::none_of(body.ops, picks_from_it);
}

/// The current op as a block whose first argument stands for its `index`-th input.
BuiltBlock epilogue_of(const Rewriter& r, std::vector<Var> inputs, size_t index) {
  if (r.is("fused_map") && index == 0) return {r.attr<BlockId>("body"), {inputs.begin() + 1, inputs.end()}};
  const Builder builder = r.builder();
  return builder.block({inputs[index].type()}, [&](const std::vector<Var>& arguments) {
    inputs[index] = arguments.front();
    return r.is("fused_map") ? builder.inline_block(r.attr<BlockId>("body"), inputs)
                             : builder.clone_op(r.op(), inputs).all();
  });
}

void absorb_product(Rewriter& r) {
  // An update is left alone, because a fused product cannot write in place.
  if (r.op().provenance.role == Role::update) return;
  if (!r.is("fused_map") && (r.is("take_rows") || !fits_region(r.program(), r.op()))) return;
  const std::vector<Var> inputs = vars_of(r.program(), flatten(r.op().inputs));
  for (size_t index = 0; index < inputs.size(); ++index) {
    const auto product = r.producer(inputs[index]);
    if (!product || (product->op().type() != "matmul" && product->op().type() != "packed_matmul")) continue;
    if (inputs[index].rank() != 2 || r.uses(inputs[index]) != 1 || !reads_in_step(r, inputs[index], index)) continue;
    const BuiltBlock body = epilogue_of(r, inputs, index);
    Attributes attributes{{"body", body.id}};
    for (const AttributeSpec& spec : product->op().schema->attributes())
      attributes.push_back({spec.name, product->op().attribute(spec.name)});
    const Inputs operands{{"X", product->input("X")}, {"Y", product->input("Y")}, {"Extra", body.captures}};
    return r.replace(r.builder().append_op("fused_matmul", operands, attributes).all());
  }
}

}  // namespace

void fuse_epilogues(Program& program) {
  if (rewrite(program, absorb_product)) remove_dead_code(program);
}

}  // namespace lodc
