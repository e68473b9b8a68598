#pragma once

// A region is a run of pointwise ops over one shape, which becomes one register program.

#include <span>
#include <vector>

#include "lodc/framework/runtime/kernel_context.h"
#include "lodc/framework/schema/lowering.h"
#include "lodc/operators/kernels/map.h"

namespace lodc {

struct Region {
  std::vector<const OpDesc*> ops;
  /// The kernel's operands are these two lists, one after the other.
  std::span<const VarId> arguments;
  std::span<const VarId> results;
  Shape shape;
};

struct RegionCode {
  std::vector<kernels::Instruction> code;
  int registers = 0;
  int uniforms = 0;
  bool gathers = false;
  /// Of the space that it runs over. The dimensions are the call's first sizes.
  int rank = 0;
  DType compute = f32;
  /// Of an element, with an addition or an operand as 1.
  int64_t cost = 0;
  bool flush_subnormals = false;
  kernels::Conversion convert = kernels::convert_run;

  /// In the units of `parallel_for`.
  int64_t work(int64_t elements) const { return elements * cost / 4; }
};

/// True for an op that a region can hold: a pointwise one, or a gather of whole rows of a matrix.
bool fits_region(const Program& program, const OpDesc& op);
/// True for a `split` or `concat` of a matrix's columns at fixed places. A region reads or writes those columns where
/// they are: it can hold a split of one of its arguments, and a concat that is one of its results.
bool moves_columns(const Program& program, const OpDesc& op);
/// The shape that a region with this op runs over. The op is no split.
const Shape& region_shape(const Program& program, const OpDesc& op);
/// True for a constant, which a region holds whatever its shape.
bool is_immediate(const OpDesc& op);
/// At most how many registers, and how many operands, the op adds to a region.
int region_weight(const Program& program, const OpDesc& op);
inline constexpr int max_region_weight = kernels::max_map_registers;
/// The operations for each element.
int region_operations(const Program& program, const OpDesc& op);

/// Assembles the program, and sets the call's sizes and overwrites. `keep_matrix` keeps rank-2 results from being
/// flattened, for a kernel that runs the program on blocks of rows and columns.
RegionCode lower_region(Lowering& lowering, const Region& region, bool keep_matrix = false);

/// Adds the kernels that run a call's RegionCode on all its inputs and results.
OpSchema with_region_kernels(OpSchema schema);

/// Points `map` at `code` and the call's sizes. Its operands remain to be added.
void start_map(kernels::Map& map, const RegionCode& code, const KernelContext& context);

template <bool Writable>
kernels::MapOperand map_operand(const BasicOperand<Writable>& operand) {
  return {const_cast<std::byte*>(operand.template data<std::byte>()), operand.rank() > 0 ? operand.dim(0) : 1};
}

}  // namespace lodc
