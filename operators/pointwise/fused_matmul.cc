#include <unordered_set>

#include "lodc/operators/control/block_support.h"
#include "lodc/operators/dense/product.h"
#include "lodc/operators/pointwise/fused.h"
#include "lodc/operators/pointwise/pointwise.h"

namespace lodc {
namespace {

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

}  // namespace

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
        count_body(op, cost);
        cost.operations = cost.operations + product_operations(op);
      })
      .differentiate_as([](Expansion& e) {
        inline_body(e, joined<Var>({{plain_product(e)}, e.inputs("Extra")}));
      })
      .lower(lower_fused_matmul);
  return with_float_kernels(schema,
                            [](const KernelContext& k, const auto& machine) { fused_matmul_kernel(k, machine); });
}

}  // namespace lodc
