#include <unordered_set>

#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/basic_ops.h"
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
    const std::string type = product ? product->op().type() : "";
    if (type != "matmul" && type != "packed_matmul" && type != "quantized_matmul") continue;
    if (inputs[index].rank() != 2 || r.uses(inputs[index]) != 1 || !reads_in_step(r, inputs[index], index)) continue;
    const BuiltBlock body = epilogue_of(r, inputs, index);
    Attributes attributes = product->op().named_attributes();
    attributes.push_back({"body", body.id});
    Inputs operands{{"Extra", body.captures}};
    for (const SlotSpec& slot : product->op().schema->inputs())
      operands.emplace_back(slot.name, product->inputs(slot.name));
    const char* fused = type == "quantized_matmul" ? "fused_quantized_matmul" : "fused_matmul";
    return r.replace(r.builder().append_op(fused, operands, attributes).all());
  }
}

/// `operand` as the current op would read it if its result were this matrix. Empty if no view can be that.
Var as_matrix(const Rewriter& r, const Var& operand, const Type& matrix) {
  const Type& result = r.output("Out").type();
  if (operand.shape() == result.shape) return view(operand, matrix.shape);
  if (operand.type().numel() == 1) return view(operand, {1, 1});
  const Dim columns = matrix.dim(1);
  const auto axis = static_cast<int>(std::ranges::find(operand.shape(), columns) - operand.shape().begin());
  if (axis == operand.rank() || operand.type().numel() != columns) return {};
  const int next = broadcast_offset(r.op(), operand.type(), result.rank()) + axis + 1;
  return result.numel(next, result.rank()) == 1 ? view(operand, {1, columns}) : Var();
}

/// `matrices` has the products, and what earlier ops have made of them.
void flatten_reader(Rewriter& r, std::unordered_set<VarId>& matrices) {
  if ((r.is("matmul") || r.is("quantized_matmul")) && r.output("Out").rank() == 2)
    matrices.insert(r.output("Out").id());
  if (r.op().schema->find_trait<Pointwise>() == nullptr || r.is("broadcast_to")) return;
  const Type result = r.output("Out").type();
  std::vector<Var> inputs = vars_of(r.program(), flatten(r.op().inputs));
  const auto viewed = [&](const Var& input) {
    const auto source = r.producer(input, "view");
    return source && input.shape() == result.shape && matrices.contains(source->input("X").id()) ? source->input("X")
                                                                                                 : Var();
  };
  const auto first = std::ranges::find_if(inputs, [&](const Var& input) { return static_cast<bool>(viewed(input)); });
  if (first == inputs.end() || result.rank() == 2) return;
  const Type matrix = viewed(*first).type();
  if (!matrix.lod.empty()) return;
  for (Var& input : inputs) {
    input = viewed(input) && viewed(input).type() == matrix ? viewed(input) : as_matrix(r, input, matrix);
    if (!input) return;
  }
  const Var flat = r.builder().clone_op(r.op(), inputs);
  matrices.insert(flat.id());
  r.replace(view(flat, result.shape, result.lod));
}

}  // namespace

void flatten_epilogues(Program& program) {
  std::unordered_set<VarId> matrices;
  if (!rewrite(program, [&](Rewriter& r) { flatten_reader(r, matrices); })) return;
  simplify(program);
  remove_dead_code(program);
}

void fuse_epilogues(Program& program) {
  if (rewrite(program, absorb_product)) remove_dead_code(program);
}

}  // namespace lodc
