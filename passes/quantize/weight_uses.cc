#include "lodc/passes/quantize/weight_uses.h"

#include "lodc/framework/graph/mentions.h"
#include "lodc/framework/schema/expansion.h"
#include "lodc/operators/kernels/quantized.h"
#include "lodc/operators/quantized/quantized.h"
#include "lodc/passes/optimize/nested_rewrite.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

bool convolves(const OpDesc& op) { return op.type() == "conv2d" || op.type() == "convolve"; }

/// Rounding the pixels pays only if enough filters read them, which rules out a depthwise convolution. A first layer
/// on three colours is left out too, and is where rounding does most harm.
bool convolves_in_integers(const OpDesc& op, const Type& filter) {
  constexpr int64_t fewest_filters = 32;
  constexpr int64_t fewest_weights = 32;
  const int64_t depth = filter.numel(1, filter.rank()).value();
  return filter.dim(0).value() >= fewest_filters * op.attr<int64_t>("groups") && depth >= fewest_weights &&
         fits_quantized_filter(depth);
}

}  // namespace

WeightUses::WeightUses(Program& program, const std::vector<std::string>& keep)
    : program_(program), keep_(keep.begin(), keep.end()) {
  // Each round sees the ops that the last one's expansions added.
  for (bool changed = true; std::exchange(changed, false);) {
    find_fixed_values();
    rewrite_nested(program, [&](const OpDesc& op, const std::vector<Var>& inputs) {
      std::vector<Var> results = open_up(op, inputs);
      changed = changed || !results.empty();
      return results;
    });
  }
  split_window_products(program);
  // Ops that share a parameter have each cut it up for themselves.
  merge_common_subexpressions(program);
  remove_dead_code(program);
  find_fixed_values();
}

bool WeightUses::is_fixed(const OpDesc& op, const std::vector<Var>& inputs) const {
  if (op.schema->is_random() || op.schema->has_bodies() || !op.new_levels.empty() ||
      !std::ranges::all_of(inputs, [&](const Var& input) { return sources_.contains(input.id()); }))
    return false;
  Mentions mentioned;
  mentioned.add(program_, op);
  return mentioned.symbols.empty() && mentioned.levels.empty();
}

void WeightUses::note(const std::vector<Var>& inputs, const std::vector<Var>& results) {
  std::set<VarId> all;
  for (const Var& input : inputs) all.insert(sources_.at(input.id()).begin(), sources_.at(input.id()).end());
  for (const Var& result : results) sources_[result.id()] = all;
}

void WeightUses::find_fixed_values() {
  sources_.clear();
  for (const VarId argument : program_.block().arguments) {
    const VarDesc& var = program_.var(argument);
    if (var.persistable() && !keep_.contains(var.name)) sources_[argument] = {argument};
  }
  for (const OpDesc& op : program_.ops()) {
    const std::vector<Var> inputs = vars_of(program_, flatten(op.inputs));
    if (is_fixed(op, inputs)) note(inputs, vars_of(program_, flatten(op.outputs)));
  }
}

bool WeightUses::is_weight(const Var& var) const {
  const auto found = sources_.find(var.id());
  if (found == sources_.end() || var.dtype() != f32 || var.rank() < 2) return false;
  // A tiled parameter, or a product of thin ones, is better left as it is stored.
  int64_t stored = 0;
  for (const VarId source : found->second) {
    if (program_.var(source).type.dtype == i8) return false;
    stored += program_.var(source).type.numel().value();
  }
  return var.type().numel() != 0 && var.type().numel().value() <= 2 * stored;
}

std::vector<Var> WeightUses::open_up(const OpDesc& op, const std::vector<Var>& inputs) {
  if (is_fixed(op, inputs)) {
    if (program_.cursor.block == BlockId::root || inputs.empty()) return {};
    std::vector<Var> results =
        in_block(program_, BlockId::root, [&] { return Builder(program_).clone_op(op, inputs).all(); });
    note(inputs, results);
    return results;
  }
  const auto is_given_weights = [&](const Var& input) { return is_weight(input); };
  // Dropout has become an `assign` by now, and either would hide a lookup from `split_window_products`.
  if (op.type() == "assign") return inputs;
  const bool hides = op.type() == "call" || op.type() == "dropout";
  const bool wanted = convolves(op) ? is_weight(inputs[1]) && convolves_in_integers(op, inputs[1].type())
                                    : hides || std::ranges::any_of(inputs, is_given_weights);
  if (!wanted) return {};
  OpDesc bound = op;
  for (size_t next = 0; auto& slot : bound.inputs) {
    for (VarId& input : slot) input = inputs[next++].id();
  }
  return op.schema->expands(OpView(program_, bound)) ? Expansion(program_, bound).flat_results() : std::vector<Var>();
}

std::optional<WeightUse> WeightUses::of(const OpDesc& op, const std::vector<Var>& inputs) const {
  using Kind = WeightUse::Kind;
  if (is_fixed(op, inputs)) return std::nullopt;
  std::optional<WeightUse> use;
  if (convolves(op) && is_weight(inputs[1])) {
    use = {convolves_in_integers(op, inputs[1].type()) ? Kind::convolution : Kind::storage, 1};
  } else if (op.type() == "take_rows") {
    use = {op.attr<double>("fill") == 0 ? Kind::lookup : Kind::storage, 0};
  } else if (op.type() == "matmul" && is_weight(inputs[1]) && inputs[1].rank() == 2) {
    const bool transposed = !op.attr<bool>("transpose_Y");
    // For one channel, rounding the other operand costs more than the product, and a balance more than the weights.
    const bool in_integers = !op.attr<bool>("transpose_X") && inputs[1].dim(transposed ? 1 : 0) != 1 &&
                             inputs[1].dim(transposed ? 0 : 1).value() <= kernels::deepest_quantized;
    use = {in_integers ? Kind::product : Kind::storage, 1, transposed};
  } else if (op.type() == "matmul") {
    use = {Kind::storage, is_weight(inputs[1]) ? 1U : 0U};
  }
  if (!use || !is_weight(inputs[use->input])) return std::nullopt;
  const Type& type = inputs[use->input].type();
  const int64_t each = type.numel().value() / type.dim(use->transposed ? 1 : 0).value();
  return each >= size_of(f32) ? use : std::nullopt;
}

}  // namespace lodc
