#include "lodc/passes/lower/lower.h"

#include <unordered_map>

#include "lodc/framework/ir/inference.h"
#include "lodc/framework/schema/lowering.h"
#include "lodc/passes/lower/size_table.h"

namespace lodc {
namespace {

template <class T>
int append(std::vector<T>& table, T entry) {
  table.push_back(std::move(entry));
  return static_cast<int>(table.size()) - 1;
}

class PlanBuilder {
 public:
  PlanBuilder(Plan& plan, const LowerOptions& options)
      : plan_(plan),
        program_(plan.program),
        options_(options),
        device_(options.device),
        sizes_(plan, options.nested),
        values_(program_.var_count(), Plan::none) {}

  void build() {
    plan_.stages.emplace_back();
    plan_.poison = device_ == Device::reference;
    add_feeds();
    add_parameters();
    const std::vector<bool> prepared =
        options_.prepares ? prepared_ops(program_) : std::vector<bool>(program_.ops().size());
    add_ops(prepared, true);
    plan_.stages.front().first_call = static_cast<int>(plan_.calls.size());
    add_ops(prepared, false);
    plan_.stages.back().end_call = static_cast<int>(plan_.calls.size());

    for (const Check& check : program_.assumptions) sizes_.add_check(check);
    for (const OpDesc& op : program_.ops()) {
      for (const Check& check : op.checks) sizes_.add_check(check);
    }
    for (const auto& [name, var] : program_.outputs) {
      plan_.buffers[plan_.values[value(var)].buffer].fetch = append(plan_.fetches, {name, var, value(var)});
    }
    for (const auto& [target, next] : program_.updates) plan_.parameters[parameters_.at(target)].update = value(next);
    stack_buffers(plan_);
  }

 private:
  int stage() const { return static_cast<int>(plan_.stages.size()) - 1; }
  int value(VarId var) const { return values_[index_of(var)]; }

  int add_buffer(Dim bytes, bool in_arena) {
    if (std::ranges::any_of(bytes.symbols(), [&](Dim symbol) { return bounds_.contains(symbol); }))
      bytes = bytes.substitute([&](Dim symbol) { return bounds_.contains(symbol) ? bounds_.at(symbol) : symbol; });
    const int buffer = append(plan_.buffers, {sizes_.dimension(bytes), in_arena && !preparing_, layout_stage_});
    if (in_arena) (preparing_ ? plan_.prepared : plan_.stages[layout_stage_].buffers).push_back(buffer);
    return buffer;
  }

  /// With no `buffer`, the value gets a new one.
  int add_value(VarId var, int buffer = Plan::none) {
    const VarDesc& desc = program_.var(var);
    const Dim numel = desc.type.numel();
    Plan::Value entry{var, desc.type.dtype, {}, sizes_.size(numel), {}, buffer};
    for (const Dim dim : desc.type.shape) entry.shape.push_back(sizes_.dimension(dim));
    for (const Level level : desc.type.lod) entry.lod.push_back(sizes_.level(level));
    if (buffer == Plan::none) entry.buffer = add_buffer(numel * size_of(entry.dtype), desc.kind == VarKind::result);
    return values_[index_of(var)] = append(plan_.values, std::move(entry));
  }

  void add_feeds() {
    // One feed's shape may be an expression in an extent of a later one, so the extents come first.
    const std::vector<VarId> feeds = program_.arguments(VarKind::feed);
    for (const VarId var : feeds) {
      const Type& type = program_.var(var).type;
      Plan::Feed& feed = plan_.feeds.emplace_back(Plan::Feed{program_.var(var).name, Plan::none});
      for (const Level level : type.lod) feed.sets_groups.push_back(sizes_.bind(level.groups(), 0));
      for (const Dim dim : type.shape) feed.sets_dim.push_back(sizes_.bind(dim, 0));
    }
    for (size_t k = 0; k < feeds.size(); ++k) {
      for (const Level level : program_.var(feeds[k]).type.lod)
        plan_.feeds[k].sets_level.push_back(sizes_.bind(level, 0));
      plan_.feeds[k].value = add_value(feeds[k]);
    }
  }

  void add_parameters() {
    for (const VarId var : program_.block().arguments) {
      if (program_.var(var).persistable())
        parameters_[var] = append(plan_.parameters, {program_.var(var).name, add_value(var)});
    }
  }

  Lowering lowering_of(const OpDesc& op) const {
    Lowering lowering(program_, op, device_);
    const auto position = [](const Slots& slots, size_t slot) {
      return flatten({slots.begin(), slots.begin() + slot}).size();
    };
    for (const auto& [input, output] : op.schema->in_place()) {
      if (op.inputs[input].empty() || op.outputs[output].empty()) continue;
      lowering.overwrites.push_back({position(op.inputs, input), position(op.outputs, output)});
    }
    if (op.schema->rules().lower) op.schema->rules().lower(lowering);
    return lowering;
  }

  Kernel kernel_of(const OpDesc& op) const {
    const DType dtype =
        program_.var((op.inputs.empty() || op.inputs[0].empty() ? op.outputs : op.inputs)[0][0]).type.dtype;
    const Kernel own = op.schema->find_kernel(device_, dtype);
    return own != nullptr ? own : op.schema->find_kernel(Device::reference, dtype);
  }

  Plan::Body body(BlockId block) {
    Plan::Body result{options_.compile_body(extract_block(program_, block))};
    const Plan& inner = *result.plan;
    plan_.is_random = plan_.is_random || inner.is_random;
    for (const VarId argument : program_.block(block).arguments) {
      const auto feed = std::ranges::find(inner.feeds, program_.var(argument).name, &Plan::Feed::name);
      result.feeds.push_back(feed == inner.feeds.end() ? Plan::none : static_cast<int>(feed - inner.feeds.begin()));
    }
    for (const int size : inner.imported_sizes) result.sizes.emplace_back(sizes_.size(inner.sizes[size].dim), size);
    for (const int level : inner.imported_levels)
      result.levels.emplace_back(sizes_.level(inner.levels[level].level), level);
    return result;
  }

  void pair_with_previous(Plan::Call& call, Dim threads_used) {
    call.threads_used = sizes_.size(threads_used);
    const int index = static_cast<int>(plan_.calls.size()) - 1;
    if (index < plan_.stages.back().first_call || (index > 0 && plan_.calls[index - 1].beside_next)) return;
    Plan::Call& previous = plan_.calls[index];
    const auto is_its_result = [&](VarId input) {
      const auto same_memory = [&](VarId result) {
        return plan_.values[value(result)].buffer == plan_.values[value(input)].buffer;
      };
      return std::ranges::any_of(flatten(previous.op->outputs), same_memory);
    };
    previous.beside_next =
        previous.threads_used != Plan::none && std::ranges::none_of(flatten(call.op->inputs), is_its_result);
  }

  /// Ends the stage with a call that gives the op's new levels their offsets.
  void measure(const OpDesc& op, Plan::Call call) {
    call.kernel = op.schema->rules().measure;
    const int next = stage() + 1;
    plan_.stages.emplace_back();
    for (const NewLevel& made : op.new_levels) {
      made.takes_bound ? void(bounds_.emplace(made.level.items(), made.bound)) : void(layout_stage_ = next);
      const int bound = sizes_.size(made.bound);
      const bool sets_items = sizes_.bind(made.level.items(), next);
      const bool sets_offsets = sizes_.bind(made.level, next);
      const bool has_groups = sizes_.stage_of(sizes_.size(made.level.groups())) < next;
      call.measures.push_back({sizes_.level(made.level), bound, sets_offsets, sets_items, made.from_data, has_groups});
    }
    plan_.stages[next].first_call = plan_.stages[next - 1].end_call = append(plan_.calls, std::move(call)) + 1;
  }

  void add_ops(const std::vector<bool>& prepared, bool preparing) {
    preparing_ = preparing;
    for (size_t position = 0; position < prepared.size(); ++position) {
      if (prepared[position] != preparing) continue;
      const OpDesc& op = program_.ops()[position];
      explain_failure(program_, op, [&] { add_op(op); });
      if (!preparing) continue;
      for (const VarId input : flatten(op.inputs)) {
        if (parameters_.contains(input)) plan_.parameters[parameters_.at(input)].is_prepared = true;
      }
    }
  }

  void add_op(const OpDesc& op) {
    if (op.schema->is_alias() && device_ != Device::reference) {
      add_value(op.outputs[0][0], plan_.values[value(op.inputs[0][0])].buffer);
      return;
    }
    plan_.is_random = plan_.is_random || op.schema->is_random();
    Lowering lowering = lowering_of(op);
    Plan::Call call{.kernel = kernel_of(op), .op = &op, .params = std::move(lowering.params)};
    for (const auto& slot : op.inputs) {
      std::ranges::transform(slot, std::back_inserter(call.inputs.emplace_back()),
                             [&](VarId var) { return value(var); });
    }
    for (const Dim dim : lowering.sizes) call.sizes.push_back(sizes_.size(dim));
    for (const Level level : lowering.levels) call.levels.push_back(sizes_.level(level));
    for (const Attribute& attribute : op.attributes) {
      if (op.schema->has_bodies() && attribute.get_if<BlockId>() != nullptr)
        call.bodies.push_back(body(*attribute.get_if<BlockId>()));
    }
    if (!op.new_levels.empty()) measure(op, call);
    if (lowering.threads_used) pair_with_previous(call, *lowering.threads_used);

    for (const auto& slot : op.outputs) {
      std::ranges::transform(slot, std::back_inserter(call.outputs.emplace_back()),
                             [&](VarId var) { return add_value(var); });
    }
    if (lowering.scratch_bytes != 0) call.scratch = add_buffer(lowering.scratch_bytes, true);
    const std::vector<VarId> inputs = flatten(op.inputs);
    const std::vector<VarId> outputs = flatten(op.outputs);
    for (const auto& [input, output] : lowering.overwrites) {
      call.overwrites.emplace_back(value(inputs.at(input)), value(outputs.at(output)));
    }
    // A value that fills two inputs can be overwritten only if both allow it.
    const auto allowed = call.overwrites;
    std::erase_if(call.overwrites, [&](const std::pair<int, int>& pair) {
      return std::ranges::count(allowed, pair) < std::ranges::count(inputs, plan_.values[pair.first].var);
    });
    plan_.calls.push_back(std::move(call));
  }

  Plan& plan_;
  const Program& program_;
  const LowerOptions& options_;
  Device device_;
  SizeTable sizes_;
  std::vector<int> values_;
  std::unordered_map<VarId, int> parameters_;
  /// For the items of each level that takes its bound.
  std::unordered_map<Dim, Dim> bounds_;
  /// The last stage that the sizes of buffers have to wait for.
  int layout_stage_ = 0;
  bool preparing_ = false;
};

}  // namespace

void lower(Plan& plan, const LowerOptions& options) { PlanBuilder(plan, options).build(); }

void stack_buffers(Plan& plan) {
  std::vector<int> below;
  for (const Plan::Stage& stage : plan.stages) {
    for (const int buffer : stage.buffers) plan.buffers[buffer].below = std::exchange(below, {buffer});
  }
}

std::vector<Lifetime> lifetimes(const Plan& plan) {
  const auto end = static_cast<int>(plan.calls.size());
  std::vector<Lifetime> result(plan.buffers.size(), {end, Plan::none});
  const auto touch = [&](int buffer, int call) {
    const int first = call > 0 && plan.calls[call - 1].beside_next ? call - 1 : call;
    const int last = call < end && plan.calls[call].beside_next ? call + 1 : call;
    result[buffer] = {std::min(result[buffer].first, first), std::max(result[buffer].last, last)};
  };
  for (int index = 0; index < end; ++index) {
    const Plan::Call& call = plan.calls[index];
    for (const auto* slots : {&call.inputs, &call.outputs}) {
      for (const auto& slot : *slots) {
        for (const int value : slot) touch(plan.values[value].buffer, index);
      }
    }
    if (call.scratch != Plan::none) touch(call.scratch, index);
  }
  for (const Plan::Fetch& fetch : plan.fetches) touch(plan.values[fetch.value].buffer, end);
  for (const Plan::Parameter& parameter : plan.parameters) {
    if (parameter.update != Plan::none) touch(plan.values[parameter.update].buffer, end);
  }
  return result;
}

}  // namespace lodc
