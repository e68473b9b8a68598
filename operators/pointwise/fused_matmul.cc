#include <unordered_set>

#include "lodc/operators/control/block_support.h"
#include "lodc/operators/dense/product.h"
#include "lodc/operators/pointwise/fused.h"
#include "lodc/operators/pointwise/pointwise.h"
#include "lodc/operators/portable/quantized.h"
#include "lodc/operators/quantized/quantized.h"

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
  const auto reads_product = [&](const OpDesc* op) { return std::ranges::contains(flatten(op->inputs), product); };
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

void lower_epilogue(Lowering& lowering, const ProductParams& product) {
  const Block& body = lowering.block("body");
  Epilogue epilogue{product, {}};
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

/// Where the product goes.
template <class T>
T* home_of(const KernelContext& k) {
  const int home = k.params<Epilogue>().home;
  return home < 0 ? k.scratch<T>() : k.output(0, home).data<T>();
}

/// `multiply(share, finish)` works out a window of `product`, which is given its addend first.
template <class T, class Multiply>
void run_with_epilogue(const KernelContext& k, const Machine<T>& machine, int extra_slot, kernels::Product<T>& product,
                       int64_t more_work, const Multiply& multiply) {
  const auto& epilogue = k.params<Epilogue>();
  if (epilogue.addend >= 0) {
    const Operand addend = k.input(extra_slot, epilogue.addend);
    product.addend = {addend.data<T>(), addend.numel() == product.n ? 0 : product.n};
  }
  if (epilogue.code.code.empty())
    return for_each_share(machine, product, more_work, [&](const kernels::Window& share) { multiply(share, nullptr); });

  kernels::Map map;
  start_map(map, epilogue.code, k);
  int count = 0;
  map.operands[count++] = {product.c, 0};
  for (int index = 0; index < k.input_count(extra_slot); ++index)
    map.operands[count++] = map_operand(k.input(extra_slot, index));
  const int first_result = count;
  for (int index = 0; index < k.output_count(0); ++index) {
    if (!epilogue.keeps_sum || index != epilogue.home) map.operands[count++] = map_operand(k.output(0, index));
  }
  more_work += epilogue.code.work(product.m * product.n);
  for_each_share(machine, product, more_work, [&](const kernels::Window& share) {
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
    multiply(share, &finish);
  });
}

template <class T>
void fused_matmul_kernel(const KernelContext& k, const Machine<T>& machine) {
  kernels::Product<T> product = product_of(k, k.params<Epilogue>().product, home_of<T>(k));
  run_with_epilogue(k, machine, 2, product, 0, [&](const kernels::Window& share, const kernels::Finish<T>* finish) {
    products_of(machine).multiply(product.block(share.row, share.rows, share.column, share.columns), finish);
  });
}

void fused_quantized_matmul_kernel(const KernelContext& k, const Machine<float>& machine) {
  QuantizedProduct p = quantized_product_of(k, machine, home_of<float>(k));
  run_with_epilogue(
      k, machine, 4, p.product, p.more_work(),
      [&](const kernels::Window& share, const kernels::Finish<float>* finish) { p.multiply(share, finish); });
}

void infer_epilogue(InferShapeContext& context, const Type& product) {
  infer_from_block(context, "body", joined<Type>({{product}, context.inputs("Extra")}), "Out");
  const Block& body = context.block("body");
  require_region(context.program(), body);
  require(region_shape(context.program(), body.ops.back()) == product.shape &&
              compute_type(context.program(), body.ops.back()) == product.dtype,
          "its body must keep the shape and type of the product");
  for (const OpDesc& op : body.ops) {
    require((op.type() != "take_rows" && op.type() != "split") || op.input("X").front() != body.arguments.front(),
            "it cannot gather from the product, or split it");
  }
}

OpSchema& add_epilogue(OpSchema& schema, Dim (*operations)(const OpView&), Var (*product)(const OpVars&)) {
  return schema
      .input("Extra", "The body's arguments after the first, which is the product.", {.list = true, .optional = true})
      .output("Out", "The body's results.", {.list = true})
      .required_attr("body", AttrKind::block)
      .never_fails()
      .cost([operations](const OpView& op, Cost& cost) {
        count_body(op, cost);
        cost.operations = cost.operations + operations(op);
      })
      .differentiate_as([product](Expansion& e) { inline_body(e, joined<Var>({{product(e)}, e.inputs("Extra")})); });
}

}  // namespace

OpSchema fused_matmul_op() {
  OpSchema schema("fused_matmul",
                  "A product of matrices, and pointwise ops on each block of it while that is in cache.");
  add_epilogue(add_product_operands(schema), product_operations, plain_product)
      .example(
          "x = [[1, 2]]; y = [[3], [-4]]; fused_matmul(x, y, body={ (p: f32[1, 1]) q = abs(p) return q }) -> [[5]]")
      .attr("packed_columns", -1, "If it is not -1, Y is packed, as for `packed_matmul`.")
      .infer([](InferShapeContext& context) {
        require(context.input("X").rank() == 2, "X must be a matrix");
        infer_epilogue(context, product_type(context));
      })
      .lower([](Lowering& lowering) { lower_epilogue(lowering, product_params(lowering)); });
  return with_float_kernels(schema,
                            [](const KernelContext& k, const auto& machine) { fused_matmul_kernel(k, machine); });
}

OpSchema fused_quantized_matmul_op() {
  OpSchema schema("fused_quantized_matmul", "As `fused_matmul`, for the product that `quantized_matmul` gives.");
  add_epilogue(add_quantized_operands(schema), quantized_operations, plain_quantized_product)
      .example(
          "x = [[0, 255]]; y = i8[[3, -4]]; s = [0.5]; fused_quantized_matmul(x, y, s, body={ (p: f32[1, 1]) q = "
          "abs(p) return q }) -> [[510]]")
      .infer([](InferShapeContext& context) { infer_epilogue(context, quantized_product_type(context)); })
      .lower([](Lowering& lowering) { lower_epilogue(lowering, {}); });
  return with_kernels<float>(
      schema, [](const KernelContext& k, const Machine<float>& machine) { fused_quantized_matmul_kernel(k, machine); });
}

}  // namespace lodc
