#include <unordered_set>

#include "lodc/operators/control/block_support.h"
#include "lodc/operators/dense/product.h"
#include "lodc/operators/op_support.h"
#include "lodc/operators/pointwise/pointwise.h"
#include "lodc/operators/pointwise/region.h"

namespace lodc {
namespace {

Region region_of(const Block& body) {
  Region region{{}, body.arguments, body.results};
  for (const OpDesc& op : body.ops) region.ops.push_back(&op);
  return region;
}

/// The fusion pass makes only valid regions, but the text form can spell others.
void require_region(const Program& program, const Block& body) {
  require(!body.ops.empty() && !body.results.empty(), "its body is empty");
  const Shape& shape = program.var(body.results.front()).type.shape;
  const std::unordered_set<VarId> arguments(body.arguments.begin(), body.arguments.end());
  auto weight = static_cast<int>(body.arguments.size() + body.results.size());
  require(weight <= max_region_weight, "its body has too many operands");
  for (const OpDesc& op : body.ops) {
    require(fits_region(program, op), "{} cannot be fused", op.type());
    require(compute_type(program, op) == compute_type(program, body.ops.back()) &&
                (is_immediate(op) || program.var(op.outputs[0][0]).type.shape == shape),
            "{} has another shape or type than the rest of the body", op.type());
    for (const VarId input : flatten(op.inputs)) {
      const DType dtype = program.var(input).type.dtype;
      require(arguments.contains(input) ||
                  (op.type() != "take_rows" && (dtype == boolean || dtype == compute_type(program, op))),
              "{} must read an argument of the body here", op.type());
    }
  }
  for (const VarId result : body.results) {
    require(!arguments.contains(result) && program.var(result).type.shape == shape,
            "its results must be computed, and of one shape");
  }
}

Dim body_operations(const OpView& op) {
  int64_t each = 0;
  for (const OpDesc& part : op.block("body").ops) each += region_operations(op.program(), part);
  return op.output("Out").numel() * each;
}

/// The expansion serves only to differentiate a fused op.
bool never(const OpView&) { return false; }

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
          .cost([](const OpView& op, Cost& cost) {
            cost.operations = body_operations(op);
            for (const OpDesc& part : op.block("body").ops) {
              if (part.type() != "take_rows") continue;
              cost.bytes = cost.bytes - op.type(part.input("X")[0]).bytes() + op.type(part.outputs[0][0]).bytes();
            }
          })
          .expand([](Expansion& e) { inline_body(e, e.inputs("X")); }, never)
          .lower(
              [](Lowering& lowering) { lowering.params = lower_region(lowering, region_of(lowering.block("body"))); }));
}

struct Epilogue {
  ProductParams product;
  RegionCode code;
  /// The result whose memory holds the product until the body overwrites it, or -1 for scratch.
  int home = -1;
};

void lower_fused_matmul(Lowering& lowering) {
  Epilogue epilogue{product_params(lowering), lower_region(lowering, region_of(lowering.block("body")), true)};
  for (const auto& [input, output] : lowering.overwrites) {
    if (input == 0) epilogue.home = static_cast<int>(output);
  }
  if (epilogue.home < 0) lowering.scratch_bytes = lowering.type(lowering.block("body").arguments.front()).bytes();
  lowering.overwrites.clear();
  lowering.params = std::move(epilogue);
}

OpSchema fused_matmul_op() {
  OpSchema schema("fused_matmul",
                  "A product of matrices, and pointwise ops on each block of it while that is in cache.");
  add_product_operands(schema)
      .example(
          "x = [[1, 2]]; y = [[3], [-4]]; fused_matmul(x, y, body={ (p: f32[1, 1]) q = abs(p) return q }) -> [[5]]")
      .input("Extra", "The body's arguments after the first, which is the product.", {.list = true, .optional = true})
      .output("Out", "The body's results.", {.list = true})
      .required_attr("body", AttrKind::block)
      .never_fails()
      .infer([](InferShapeContext& context) {
        require(context.input("X").rank() == 2 && context.input("Y").rank() == 2, "X and Y must be matrices");
        std::vector<Type> arguments = context.inputs("Extra");
        const Type product = *arguments.insert(arguments.begin(), product_type(context));
        infer_from_block(context, "body", arguments, "Out");
        const Block& body = context.block("body");
        require_region(context.program(), body);
        require(context.type(body.results.front()).shape == product.shape &&
                    compute_type(context.program(), body.ops.back()) == product.dtype,
                "its body must keep the shape and type of the product");
        for (const OpDesc& op : body.ops) {
          require(op.type() != "take_rows" || op.input("X").front() != body.arguments.front(),
                  "it cannot gather from the product");
        }
      })
      .cost([](const OpView& op, Cost& cost) { cost.operations = product_operations(op) + body_operations(op); })
      .expand(
          [](Expansion& e) {
            std::vector<Var> arguments = e.inputs("Extra");
            arguments.insert(arguments.begin(), matmul(e.input("X"), e.input("Y"), e.attr<bool>("transpose_X"),
                                                       e.attr<bool>("transpose_Y"), e.attr<double>("alpha")));
            inline_body(e, arguments);
          },
          never)
      .lower(lower_fused_matmul);
  return with_float_kernels(schema, []<class T>(const KernelContext& k, const Machine<T>& machine) {
    const auto& epilogue = k.params<Epilogue>();
    T* product = epilogue.home < 0 ? k.scratch<T>() : k.output(0, epilogue.home).data<T>();
    kernels::Map map;
    start_map(map, epilogue.code, k);
    int count = 0;
    map.operands[count++] = {product, 0};
    for (int index = 0; index < k.input_count(2); ++index) map.operands[count++] = map_operand(k.input(2, index));
    for (int index = 0; index < k.output_count(0); ++index) map.operands[count++] = map_operand(k.output(0, index));
    run_product(machine, product_of(k, epilogue.product, product), epilogue.code.work,
                [&](const kernels::Window& block) { kernels::MapRunner<T>(map, machine.rows.tiles).run(block); });
  });
}

}  // namespace

std::vector<OpSchema> fused_ops() { return {fused_map_op(), fused_matmul_op()}; }

}  // namespace lodc
