#include <unordered_set>

#include "lodc/operators/control/block_support.h"
#include "lodc/operators/dense/product.h"
#include "lodc/operators/op_support.h"
#include "lodc/operators/pointwise/pointwise.h"
#include "lodc/operators/pointwise/region.h"

namespace lodc {
namespace {

Region region_of(const Program& program, const Block& body) {
  Region region{{}, body.arguments, body.results, region_shape(program, body.ops.back())};
  for (const OpDesc& op : body.ops) region.ops.push_back(&op);
  return region;
}

/// The fusion pass makes only valid regions, but the text form can spell others.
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

Dim body_operations(const OpView& op) {
  int64_t each = 0;
  for (const OpDesc& part : op.block("body").ops) each += region_operations(op.program(), part);
  return product(region_shape(op.program(), op.block("body").ops.back())) * each;
}

/// Counts the rows that are picked in place of their tables.
void count_gathered_bytes(const OpView& op, Cost& cost) {
  std::unordered_set<VarId> tables;
  for (const OpDesc& part : op.block("body").ops) {
    if (part.type() != "take_rows") continue;
    cost.bytes = cost.bytes + op.type(part.outputs[0][0]).bytes();
    if (tables.insert(part.input("X")[0]).second) cost.bytes = cost.bytes - op.type(part.input("X")[0]).bytes();
  }
}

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
            count_gathered_bytes(op, cost);
          })
          .differentiate_as([](Expansion& e) { inline_body(e, e.inputs("X")); })
          .lower([](Lowering& lowering) {
            lowering.params = lower_region(lowering, region_of(lowering.program(), lowering.block("body")));
          }));
}

struct Epilogue {
  ProductParams product;
  /// Empty if the addend is all that there is.
  RegionCode code;
  /// The result whose memory holds the product until the body overwrites it, or -1 for scratch.
  int home = -1;
  /// The place in Extra of a row or a matrix that the product's own kernel adds, or -1.
  int addend = -1;
  /// The home keeps the sum with the addend, so the code has one result fewer.
  bool keeps_sum = false;
  /// The map's operands that are laid out as the product is.
  std::vector<int> in_step{};
};

/// If the product is read only to add a row or a matrix, takes that op out of the region and returns it.
const OpDesc* take_addition(const Lowering& lowering, Region& region, Epilogue& epilogue) {
  const VarId product = region.arguments.front();
  const auto reads_product = [&](const OpDesc* op) { return std::ranges::count(flatten(op->inputs), product) > 0; };
  const auto reader = std::ranges::find_if(region.ops, reads_product);
  if (std::ranges::count_if(region.ops, reads_product) != 1) return nullptr;
  const OpDesc& op = **reader;
  const std::vector<VarId> terms = flatten(op.inputs);
  if ((op.type() != "elementwise_add" && op.type() != "sum") || terms.size() != 2) return nullptr;
  const VarId other = terms[terms[0] == product ? 1 : 0];
  const auto place = std::ranges::find(region.arguments.subspan(1), other);
  const Type& type = lowering.type(other);
  if (place == region.arguments.end() || type.rank() == 0 || type.dim(-1) != region.shape[1] ||
      broadcast_offset(op, type, 2) + type.rank() != 2)
    return nullptr;
  epilogue.addend = static_cast<int>(place - region.arguments.begin()) - 1;
  region.ops.erase(reader);
  return &op;
}

void lower_fused_matmul(Lowering& lowering) {
  const Block& body = lowering.block("body");
  Epilogue epilogue{product_params(lowering), {}};
  Region region = region_of(lowering.program(), body);
  std::vector<VarId> arguments = body.arguments;
  std::vector<VarId> results = body.results;
  const bool repeats_result = std::unordered_set(results.begin(), results.end()).size() < results.size();
  if (const OpDesc* addition = repeats_result ? nullptr : take_addition(lowering, region, epilogue)) {
    arguments.front() = addition->outputs.front().front();
    const auto kept = std::ranges::find(results, arguments.front());
    epilogue.keeps_sum = kept != results.end();
    if (epilogue.keeps_sum) {
      epilogue.home = static_cast<int>(kept - results.begin());
      results.erase(kept);
    }
  }
  region.arguments = arguments;
  region.results = results;
  if (!results.empty()) epilogue.code = lower_region(lowering, region, true);
  for (const auto& [input, output] : lowering.overwrites) {
    if (input == 0 && !epilogue.keeps_sum) epilogue.home = static_cast<int>(output);
  }
  for (const auto& [index, var] : {std::pair(size_t{0}, &arguments), std::pair(arguments.size(), &results)}) {
    for (size_t k = 0; k < var->size(); ++k) {
      const Type& type = lowering.type((*var)[k]);
      const bool is_product = index == 0 ? k == 0 : !epilogue.keeps_sum && std::cmp_equal(k, epilogue.home);
      if (!is_product && type.shape == region.shape && type.dtype == epilogue.code.compute)
        epilogue.in_step.push_back(static_cast<int>(index + k));
    }
  }
  if (epilogue.home < 0) lowering.scratch_bytes = lowering.type(body.arguments.front()).bytes();
  lowering.overwrites.clear();
  lowering.params = std::move(epilogue);
}

template <class T>
void fused_matmul_kernel(const KernelContext& k, const Machine<T>& machine) {
  const auto& epilogue = k.params<Epilogue>();
  kernels::Product<T> product =
      product_of(k, epilogue.product, epilogue.home < 0 ? k.scratch<T>() : k.output(0, epilogue.home).data<T>());
  if (epilogue.addend >= 0) {
    const Operand addend = k.input(2, epilogue.addend);
    product.addend = {addend.data<T>(), addend.numel() == product.n ? 0 : product.n};
  }
  if (epilogue.code.code.empty()) return run_product(machine, product);

  kernels::Map map;
  start_map(map, epilogue.code, k);
  int count = 0;
  map.operands[count++] = {product.c, 0};
  for (int index = 0; index < k.input_count(2); ++index) map.operands[count++] = map_operand(k.input(2, index));
  const int first_result = count;
  for (int index = 0; index < k.output_count(0); ++index) {
    if (!epilogue.keeps_sum || index != epilogue.home) map.operands[count++] = map_operand(k.output(0, index));
  }
  for_each_share(machine, product, epilogue.code.work(product.m * product.n), [&](const kernels::Window& share) {
    kernels::MapRunner<T> runner(map, machine.rows.tiles);
    const auto run = [&](int64_t row, int64_t rows, int64_t column, int64_t columns) {
      runner.run({0, share.row + row, rows, share.column + column, columns});
    };
    kernels::Finish<T> finish = kernels::finish_with<T>(run);
    for (const int operand : epilogue.in_step) {
      if (finish.count == finish.most_operands) break;
      finish.operands[finish.count++] =
          static_cast<const T*>(map.operands[operand].data) + share.row * product.n + share.column;
      finish.first_written += operand < first_result ? 1 : 0;
    }
    products_of(machine).multiply(product.block(share.row, share.rows, share.column, share.columns), &finish);
  });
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
      .attr("packed_columns", -1, "If it is not -1, Y is packed, as for `packed_matmul`.")
      .never_fails()
      .infer([](InferShapeContext& context) {
        require(context.input("X").rank() == 2, "X must be a matrix");
        std::vector<Type> arguments = context.inputs("Extra");
        const Type product = *arguments.insert(arguments.begin(), product_type(context));
        infer_from_block(context, "body", arguments, "Out");
        const Block& body = context.block("body");
        require_region(context.program(), body);
        require(region_shape(context.program(), body.ops.back()) == product.shape &&
                    compute_type(context.program(), body.ops.back()) == product.dtype,
                "its body must keep the shape and type of the product");
        for (const OpDesc& op : body.ops) {
          require((op.type() != "take_rows" && op.type() != "split") || op.input("X").front() != body.arguments.front(),
                  "it cannot gather from the product, or split it");
        }
      })
      .cost([](const OpView& op, Cost& cost) {
        cost.operations = product_operations(op) + body_operations(op);
        count_gathered_bytes(op, cost);
      })
      .differentiate_as([](Expansion& e) {
        inline_body(e, joined<Var>({{plain_product(e)}, e.inputs("Extra")}));
      })
      .lower(lower_fused_matmul);
  return with_float_kernels(schema,
                            [](const KernelContext& k, const auto& machine) { fused_matmul_kernel(k, machine); });
}

}  // namespace

std::vector<OpSchema> fused_ops() { return {fused_map_op(), fused_matmul_op()}; }

}  // namespace lodc
