#include "lodc/operators/pointwise/pointwise.h"

#include "lodc/operators/pointwise/region.h"

namespace lodc {

OpSchema pointwise(OpSchema schema, std::function<Term(const FormulaContext&)> formula) {
  schema.trait(Pointwise{std::move(formula)}).lower([](Lowering& lowering) {
    const OpDesc& op = lowering.op();
    const std::vector<VarId> inputs = flatten(op.inputs);
    lowering.params = lower_region(lowering, {{&op}, inputs, op.outputs.front(), region_shape(lowering.program(), op)});
  });
  return with_region_kernels(std::move(schema));
}

int broadcast_offset(const OpDesc& op, const Type& input, int rank) {
  const int64_t axis = op.schema->has_attribute("axis") ? op.attr<int64_t>("axis") : -1;
  if (input.rank() == rank || axis == -1) return rank - input.rank();
  // Trailing 1s may hang over the end, as in Paddle.
  int used = input.rank();
  while (used > 0 && input.dim(used - 1) == 1) --used;
  require(axis >= 0 && axis <= rank - used, "{} does not fit into rank {} at axis {}", input, rank, axis);
  return static_cast<int>(axis);
}

Type broadcast_type(InferShapeContext& context, DType dtype) {
  const std::vector<Type> inputs = context.types(flatten(context.op().inputs));
  int rank = 0;
  for (const Type& input : inputs) rank = std::max(rank, input.rank());
  Type result{dtype, Shape(rank, 1)};
  for (const Type& input : inputs) {
    const int offset = broadcast_offset(context.op(), input, rank);
    for (int axis = 0; axis < input.rank(); ++axis) {
      const Dim dim = input.shape[axis];
      if (dim == 1) continue;
      Dim& joined = result.shape[offset + axis];
      if (joined == 1) joined = dim;
      if (joined != dim) context.require_equal(joined, dim, fmt::format("the sizes along axis {}", offset + axis));
    }
  }
  for (const Type& input : inputs) {
    if (input.lod.empty() || broadcast_offset(context.op(), input, rank) != 0) continue;
    if (input.dim(0) == 1 && result.dim(0) != 1) continue;
    if (result.lod.empty()) result = result.with_rows(input.dim(0), input.lod);
    context.require_same_lod(result.lod, input.lod, "the inputs");
  }
  return result;
}

DType compute_type(const Program& program, const OpDesc& op) {
  DType dtype = program.var(op.outputs.front().front()).type.dtype;
  if (!op.inputs.empty()) {
    const DType first = program.var(op.inputs.front().front()).type.dtype;
    if (dtype == boolean || (is_integer(dtype) && is_float(first))) dtype = first;
  }
  return dtype == boolean ? i32 : dtype;
}

}  // namespace lodc
