#include "lodc/operators/pointwise/region.h"

#include <unordered_map>

#include "lodc/operators/op_support.h"
#include "lodc/operators/pointwise/assembler.h"
#include "lodc/operators/pointwise/pointwise.h"

namespace lodc {
namespace {

using kernels::Instruction;
using Step = Instruction::Step;

static_assert(kernels::max_map_rank == max_rank);

/// Turns a region's ops into one Formula.
class FormulaBuilder {
 public:
  FormulaBuilder(const Program& program, const Region& region, DType compute)
      : program_(program), region_(region), rank_(static_cast<int>(region.shape.size())), compute_(compute) {
    for (const OpDesc* op : region.ops) {
      if (op->type() == "split") {
        add_parts(*op);
      } else if (op->type() == "concat") {
        concats_.emplace(op->outputs.front().front(), op);
      } else {
        terms_.emplace(op->outputs.front().front(), term_of(*op));
      }
    }
  }

  /// What writes the region's results.
  std::vector<Store> stores() {
    std::vector<Store> all;
    for (size_t index = 0; index < region_.results.size(); ++index) {
      const VarId result = region_.results[index];
      Instruction store = access(Step::store, result, region_.arguments.size() + index);
      if (!concats_.contains(result)) {
        all.push_back({terms_.at(result).index(), store});
        continue;
      }
      store.pitch = width_of(result);
      for (const VarId part : concats_.at(result)->inputs.front()) {
        all.push_back({input(part, 0).index(), store});
        store.column += width_of(part);
      }
    }
    return all;
  }

  bool has_column_ranges() const { return !parts_.empty() || !concats_.empty(); }

  Formula formula;

 private:
  int16_t position(VarId argument) const {
    return static_cast<int16_t>(std::ranges::find(region_.arguments, argument) - region_.arguments.begin());
  }

  Instruction access(Step step, VarId var, size_t operand) const {
    const DType dtype = program_.var(var).type.dtype;
    return {.step = step,
            .converts = dtype != compute_,
            .type = static_cast<kernels::ElementType>(dtype),
            .operand = static_cast<int16_t>(operand)};
  }

  int32_t width_of(VarId matrix) const { return static_cast<int32_t>(program_.var(matrix).type.dim(1).value()); }

  void add_parts(const OpDesc& split) {
    const VarId whole = split.inputs.front().front();
    Instruction load = access(Step::load, whole, position(whole));
    load.pitch = width_of(whole);
    for (const VarId part : split.outputs.front()) {
      parts_.emplace(part, load);
      load.column += width_of(part);
    }
  }

  /// The variable's first axis lines up with axis `offset` of the region.
  Term input(VarId var, int offset) {
    if (const auto made = terms_.find(var); made != terms_.end()) return made->second;
    const Type& type = program_.var(var).type;
    Instruction load = parts_.contains(var) ? parts_.at(var) : access(Step::load, var, position(var));
    load.varies = 0;
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (type.shape[axis] != 1) load.varies |= 1U << (offset + axis);
    }
    const size_t key = index_of(var) << 8 | load.varies;
    if (!loads_.contains(key)) loads_.emplace(key, Term(formula, {load}));
    return loads_.at(key);
  }

  Term term_of(const OpDesc& op) {
    const auto* trait = op.schema->find_trait<Pointwise>();
    if (trait == nullptr) {
      Instruction gather = access(Step::gather, op.input("X").front(), position(op.input("X").front()));
      gather.index = position(op.input("Index").front());
      gather.constant = op.attr<double>("fill");
      return {formula, {gather}};
    }
    std::vector<Term> inputs;
    for (const VarId var : flatten(op.inputs))
      inputs.push_back(input(var, broadcast_offset(op, program_.var(var).type, rank_)));
    return trait->formula({OpView(program_, op), formula, inputs});
  }

  const Program& program_;
  const Region& region_;
  int rank_;
  DType compute_;
  std::unordered_map<VarId, Term> terms_;
  std::unordered_map<size_t, Term> loads_;
  std::unordered_map<VarId, Instruction> parts_;
  std::unordered_map<VarId, const OpDesc*> concats_;
};

/// Merges neighbouring axes that every operand treats alike, so that rows are as long as they can be, and renumbers
/// the loads' axes to match. The result has at least two axes.
Shape collapse(const Shape& shape, Formula& formula, bool keep_matrix) {
  std::vector<uint8_t*> masks;
  for (Formula::Node& node : formula.nodes) {
    keep_matrix = keep_matrix || node.instruction.step == Step::gather;
    if (node.instruction.step == Step::load) masks.push_back(&node.instruction.varies);
  }
  Shape dims;
  std::vector<int> sources;  // for each new axis, an old one whose bits it takes
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1 && !keep_matrix) continue;
    const auto alike = [&](const uint8_t* mask) { return (*mask >> axis & 1) == (*mask >> sources.back() & 1); };
    if (!keep_matrix && !dims.empty() && std::ranges::all_of(masks, alike)) {
      dims.back() = dims.back() * shape[axis];
    } else {
      dims.push_back(shape[axis]);
      sources.push_back(axis);
    }
  }
  while (dims.size() < 2) {
    dims.insert(dims.begin(), 1);
    sources.insert(sources.begin(), 0);
  }
  for (uint8_t* mask : masks) {
    unsigned varies = 0;
    for (size_t axis = 0; axis < dims.size(); ++axis)
      varies |= (dims[axis] == 1 || (*mask >> sources[axis] & 1) != 0) << axis;
    *mask = static_cast<uint8_t>(varies | 0xffU << dims.size());
  }
  return dims;
}

Formula formula_alone(const Program& program, const OpDesc& op) {
  const std::vector<VarId> inputs = flatten(op.inputs);
  const Region region{{&op}, inputs, op.outputs.front(), region_shape(program, op)};
  return FormulaBuilder(program, region, compute_type(program, op)).formula;
}

template <class T>
void run_region(const KernelContext& context, const RegionCode& code, const kernels::Map& map, Device device) {
  const Machine<T> machine = machine_for<T>(context, device);
  const int64_t rows = map.rows();
  const int64_t all_rows = map.planes() * rows;
  const int64_t work = code.work(all_rows * map.columns());
  if (all_rows == 0 || map.columns() == 0) return;
  // Threads share out whole rows, unless there are too few of those to go round.
  const bool by_column = all_rows < 4 * static_cast<int64_t>(machine.threads);
  const int64_t vectors = (map.columns() + kernels::max_lanes - 1) / kernels::max_lanes;
  machine.parallel_for(by_column ? vectors : all_rows, work, [&](int64_t begin, int64_t end) {
    const kernels::FlushSubnormals flush(code.flush_subnormals);
    kernels::MapRunner<T> runner(map, machine.rows.tiles);
    const int64_t column = by_column ? begin * kernels::max_lanes : 0;
    const int64_t columns = (by_column ? std::min(end * kernels::max_lanes, map.columns()) : map.columns()) - column;
    if (all_rows == rows)
      return runner.run({0, by_column ? 0 : begin, by_column ? rows : end - begin, column, columns});
    for (int64_t row = by_column ? 0 : begin, last = by_column ? all_rows : end; row < last;) {
      const int64_t count = std::min(last - row, rows - row % rows);
      runner.run({row / rows, row % rows, count, column, columns});
      row += count;
    }
  });
}

template <Device Target>
void region_kernel(const KernelContext& context) {
  const auto& code = context.params<RegionCode>();
  kernels::Map map;
  start_map(map, code, context);
  int count = 0;
  context.for_each_operand([&](const auto& operand) { map.operands[count++] = map_operand(operand); });
  visit_dtype(code.compute, [&]<class T>(T) {
    if constexpr (sizeof(T) > 1) run_region<T>(context, code, map, Target);
  });
}

}  // namespace

bool fits_region(const Program& program, const OpDesc& op) {
  if (op.type() == "take_rows") {
    const Type& table = program.var(op.input("X").front()).type;
    return table.rank() == 2 && is_float(table.dtype) && program.var(op.input("Index").front()).type.rank() == 1;
  }
  return op.schema->find_trait<Pointwise>() != nullptr && !op.schema->expands(OpView(program, op)) &&
         any_type.contains(compute_type(program, op));
}

bool moves_columns(const Program& program, const OpDesc& op) {
  const bool splits = op.type() == "split";
  if (!splits && op.type() != "concat") return false;
  constexpr size_t most_parts = 16;
  const std::vector<VarId>& parts = (splits ? op.outputs : op.inputs).front();
  const Type& whole = program.var((splits ? op.inputs : op.outputs).front().front()).type;
  const auto fits = [&](VarId part) {
    const Shape& shape = program.var(part).type.shape;
    return shape[1].is_constant() && shape[1] != 0 && (splits || shape == program.var(parts.front()).type.shape);
  };
  return whole.rank() == 2 && is_float(whole.dtype) && whole.axis(op.attr<int64_t>("axis")) == 1 &&
         whole.dim(1).is_constant() && whole.dim(1).value() <= std::numeric_limits<int32_t>::max() &&
         parts.size() <= most_parts && std::ranges::all_of(parts, fits);
}

const Shape& region_shape(const Program& program, const OpDesc& op) {
  return program.var((op.type() == "concat" ? op.inputs : op.outputs).front().front()).type.shape;
}

bool is_immediate(const OpDesc& op) { return op.inputs.empty() && op.schema->find_trait<Pointwise>() != nullptr; }

int region_weight(const Program& program, const OpDesc& op) {
  if (op.type() == "concat") return 2 * static_cast<int>(op.inputs.front().size()) + 1;
  return static_cast<int>(formula_alone(program, op).nodes.size() + flatten(op.inputs).size()) + 1;
}

int region_operations(const Program& program, const OpDesc& op) {
  if (moves_columns(program, op)) return 0;
  const auto computes = [](const Formula::Node& node) { return node.instruction.step == Step::compute; };
  return static_cast<int>(std::ranges::count_if(formula_alone(program, op).nodes, computes));
}

RegionCode lower_region(Lowering& lowering, const Region& region, bool keep_matrix) {
  const Program& program = lowering.program();
  const OpDesc& last = *region.ops.back();
  const DType compute = compute_type(program, last);
  FormulaBuilder builder(program, region, compute);
  const std::vector<Store> stores = builder.stores();
  lowering.sizes = collapse(region.shape, builder.formula, keep_matrix || builder.has_column_ranges());
  const bool tuned = lowering.device != Device::reference;
  uint8_t axes = 0;
  for (size_t axis = 0; axis < lowering.sizes.size(); ++axis) axes |= (lowering.sizes[axis] != 1) << axis;
  const Assembly assembly = assemble(std::move(builder.formula), stores, axes, tuned);

  lowering.overwrites.clear();
  for (const auto& [input, output] : assembly.overwrites) {
    for (size_t k = 0; k < region.arguments.size(); ++k) {
      if (region.arguments[k] == region.arguments[input])
        lowering.overwrites.push_back({k, output - region.arguments.size()});
    }
  }
  const int64_t scalar_penalty = compute == f32 ? 1 : 8;
  return {assembly.code,
          assembly.registers,
          assembly.uniforms,
          std::ranges::contains(assembly.code, Step::gather, &Instruction::step),
          static_cast<int>(lowering.sizes.size()),
          compute,
          assembly.work * scalar_penalty + std::ssize(region.arguments) + std::ssize(region.results),
          tuned && last.provenance.role == Role::update,
          tuned ? kernels::vector_conversion() : kernels::convert_run};
}

OpSchema with_region_kernels(OpSchema schema) {
  schema.never_fails().kernel(any_type, region_kernel<Device::reference>);
  schema.kernel(any_type, region_kernel<Device::cpu>, Device::cpu);
  return schema;
}

void start_map(kernels::Map& map, const RegionCode& code, const KernelContext& context) {
  map.code = code.code.data();
  map.code_size = static_cast<int>(code.code.size());
  map.registers = code.registers;
  map.uniforms = code.uniforms;
  map.gathers = code.gathers;
  map.convert = code.convert;
  map.rank = code.rank;
  for (int axis = 0; axis < code.rank; ++axis) map.dims[axis] = context.size(axis);
}

}  // namespace lodc
