#include "lodc/operators/pointwise/fused.h"

#include <unordered_set>

#include "lodc/operators/control/block_support.h"
#include "lodc/operators/op_support.h"
#include "lodc/operators/pointwise/pointwise.h"

namespace lodc {

Region region_of(const Program& program, const Block& body) {
  Region region{{}, body.arguments, body.results, region_shape(program, body.ops.back())};
  for (const OpDesc& op : body.ops) region.ops.push_back(&op);
  return region;
}

void require_region(const Program& program, const Block& body) {
  require(!body.ops.empty() && !body.results.empty() && body.ops.back().type() != "split", "its body computes nothing");
  require(body.arguments.size() + body.results.size() <= max_region_weight, "its body has too many operands");
  const auto fits = [&](const OpDesc& op) { return fits_region(program, op) || moves_columns(program, op); };
  for (const OpDesc& op : body.ops) require(fits(op), "{} cannot be fused", op.type());
  const Shape& shape = region_shape(program, body.ops.back());
  const DType compute = compute_type(program, body.ops.back());
  const std::unordered_set<VarId> arguments(body.arguments.begin(), body.arguments.end());
  std::unordered_set<VarId> loaded = arguments;
  std::unordered_set<VarId> concats;
  for (const OpDesc& op : body.ops) {
    const bool splits = op.type() == "split";
    require(splits ? shape.size() == 2
                   : compute_type(program, op) == compute && (is_immediate(op) || region_shape(program, op) == shape),
            "{} has another shape or type than the rest of the body", op.type());
    for (const VarId input : flatten(op.inputs)) {
      const DType dtype = program.var(input).type.dtype;
      const bool is_element =
          !concats.contains(input) && (loaded.contains(input) || dtype == boolean || dtype == compute);
      require(splits || op.type() == "take_rows" ? arguments.contains(input) : is_element,
              "{} must read an argument of the body here", op.type());
    }
    if (splits) loaded.insert(op.outputs.front().begin(), op.outputs.front().end());
    if (op.type() == "concat") concats.insert(op.outputs.front().front());
  }
  for (const VarId result : body.results) {
    require(concats.contains(result) || (!loaded.contains(result) && program.var(result).type.shape == shape),
            "its results must be computed, and of one shape");
  }
}

void count_body(const OpView& op, Cost& cost) {
  int64_t each = 0;
  for (const OpDesc& part : op.block("body").ops) each += region_operations(op.program(), part);
  cost.operations = product(region_shape(op.program(), op.block("body").ops.back())) * each;
  std::unordered_set<VarId> tables;
  for (const OpDesc& part : op.block("body").ops) {
    if (part.type() != "take_rows") continue;
    cost.bytes = cost.bytes + op.type(part.outputs[0][0]).bytes();
    if (tables.insert(part.input("X")[0]).second) cost.bytes = cost.bytes - op.type(part.input("X")[0]).bytes();
  }
}

namespace {

OpSchema fused_map_op() {
  return with_region_kernels(
      OpSchema("fused_map", "Pointwise ops and row gathers over one shape, run in one pass over memory.")
          .example("x = [-1, 2]; fused_map(x, body={ (a: f32[2]) b = relu(a) c = square(b) return c }) -> [0, 4]")
          .input("X", "The body's arguments.", {.list = true, .optional = true})
          .output("Out", "The body's results.", {.list = true})
          .required_attr("body", AttrKind::block)
          .infer([](InferShapeContext& context) {
            infer_from_block(context, "body", context.inputs("X"), "Out");
            require_region(context.program(), context.block("body"));
          })
          .cost(count_body)
          .differentiate_as([](Expansion& e) { inline_body(e, e.inputs("X")); })
          .lower([](Lowering& lowering) {
            lowering.params = lower_region(lowering, region_of(lowering.program(), lowering.block("body")));
          }));
}

}  // namespace

std::vector<OpSchema> fused_ops() { return {fused_map_op(), fused_matmul_op(), fused_quantized_matmul_op()}; }

}  // namespace lodc
