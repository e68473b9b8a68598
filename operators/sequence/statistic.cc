#include "lodc/operators/sequence/statistic.h"

#include "lodc/operators/portable/statistic.h"
#include "lodc/operators/sequence/levels.h"
#include "lodc/operators/sequence/support.h"

namespace lodc {
namespace {

OpSchema cumsum_op() {
  return with_number_kernels(
             OpSchema("sequence_cumsum", "Running totals down the rows of each innermost sequence.")
                 .example("x = [(1, 2, 3), (4)]; sequence_cumsum(x) -> [(1, 3, 6), (4)]")
                 .input("X", "", numbers)
                 .output("Out")
                 .attr("exclusive", false, "Leave each row out of its own total.")
                 .attr("reverse", false, "Start from the end.")
                 .in_place("X", "Out")
                 .never_fails()
                 .infer([](InferShapeContext& context) {
                   context.input("X").level();
                   same_type(context);
                 })
                 .gradient([](GradOpMaker& g) {
                   g.set_input_grad(
                       "X", sequence_cumsum(g.output_grad("Out"), g.attr<bool>("exclusive"), !g.attr<bool>("reverse")));
                 })
                 .lower([](Lowering& lowering) {
                   lowering.params =
                       SequenceCumsumParams{lowering.attr<bool>("exclusive"), lowering.attr<bool>("reverse")};
                 }),
             [](const KernelContext& k, const auto& machine) { sequence_cumsum_kernel(k, machine); })
      .trait(portable<SequenceCumsumParams>("statistic.h", "sequence_cumsum_kernel(k, machine)"));
}

void expand_sequence_variance(Expansion& e) {
  const Var x = e.input("X");
  // Variance ignores a shift. Taking off the first row is exact, and leaves the mean small enough to round well.
  const Var shifted = x - sequence_expand_as(sequence_pool(stop_gradient(x), Pool::first), x);
  const Var deviation = shifted - sequence_expand_as(sequence_pool(shifted, Pool::average), x);
  e.set_output("Out", sequence_pool(square(deviation), Pool::average));
}

OpSchema variance_op() {
  return OpSchema("sequence_variance", "The mean square deviation of each column of each innermost sequence.")
      .example("x = [(10001, 10003), (5, 5), ()]; sequence_variance(x) -> [1, 0, 0]")
      .input("X", "", floats)
      .output("Out", "Never negative, and 0 for an empty sequence. Has X's LoD without its innermost level.")
      .expand(expand_sequence_variance);
}

/// The first three of Pool.
constexpr std::array weighted_pool_types{"AVERAGE", "SUM", "SQRT"};

Var weighted_sum(const Var& x, const Var& weight) {
  return append_op("sequence_weighted_pool", {{"X", x}, {"Weight", weight}}, {{"pooltype", "SUM"}});
}

void infer_weighted_pool(InferShapeContext& context) {
  const Type& x = context.input("X");
  const Type& weight = context.input("Weight");
  require_column(weight, "Weight");
  context.require_same_dtype(x, weight);
  context.require_equal(x.dim(0), weight.dim(0), "the rows of X and Weight");
  if (!weight.lod.empty()) context.require_same_lod(x.lod, weight.lod, "X and Weight");
  const Dim sequences = x.level().groups();
  context.set_output("Out", x.with_rows(sequences, levels_around(x)));
}

void expand_weighted_mean(Expansion& e) {
  const Var x = e.input("X");
  const Var total = weighted_sum(x, e.input("Weight"));
  const Var weight = view(e.input("Weight"), {x.dim(0)}, x.lod());
  const bool root = e.choice<Pool>("pooltype") == Pool::sqrt;
  const Var mass = sequence_pool(root ? square(weight) : weight, Pool::sum);
  const Var divisor = where(equal(mass, 0), 1, mass);
  e.set_output("Out", elementwise_div(total, root ? sqrt(divisor) : divisor, 0));
}

void weighted_sum_gradient(GradOpMaker& g) {
  const Var x = g.input("X");
  const Var weight = g.input("Weight");
  const Var d = take_rows(g.output_grad("Out"), sequence_owners(g.builder(), x.lod()));
  g.set_input_grad("X", elementwise_mul(d, view(weight, {x.dim(0)}, x.lod()), 0));
  const Var products = view(d * x, {x.dim(0), x.type().numel(1, x.rank())});
  g.set_input_grad("Weight", view_as(reduce_sum(products, {1}), weight.type()));
}

OpSchema weighted_pool_op() {
  return with_float_kernels(
             OpSchema("sequence_weighted_pool", "For each innermost sequence, the sum of its rows times their weights.")
                 .example("x = [(1, 5), ()]; w = [3, 1]; sequence_weighted_pool(x, w, pooltype=AVERAGE) -> [2, 0]")
                 .input("X", "", floats)
                 .input("Weight", "[rows] or [rows, 1].", floats)
                 .output("Out", "Has X's LoD without its innermost level.")
                 .choice("pooltype", {weighted_pool_types.begin(), weighted_pool_types.end()},
                         "AVERAGE divides by the sum of the weights, and SQRT by the root of the sum of their squares, "
                         "unless "
                         "that is 0.")
                 .never_fails()
                 .infer(infer_weighted_pool)
                 .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("X").numel() * 2; })
                 .gradient(weighted_sum_gradient)
                 .expand(expand_weighted_mean,
                         [](const OpView& op) { return op.choice<Pool>("pooltype") != Pool::sum; }),
             [](const KernelContext& k, const auto& machine) { weighted_sum_kernel(k, machine); })
      .trait(portable("statistic.h", "weighted_sum_kernel(k, machine)"));
}

LoD levels_down_to(const Arg& x, int level) {
  return with_place(x.where, [&] { return LoD(x.lod().begin(), x.lod().begin() + level_index(x.type(), level) + 1); });
}

}  // namespace

std::vector<OpSchema> statistic_ops() { return {cumsum_op(), variance_op(), weighted_pool_op()}; }

Var sequence_lengths(const Arg& x, int level) {
  const LoD lod = levels_down_to(x, level);
  return sequence_lengths(Builder(x), lod, x.where);
}

Var sequence_positions(const Arg& x, int level) {
  const LoD lod = levels_down_to(x, level);
  return Builder(x).append_op("sequence_positions", {}, {{"lod", lod}}, {}, x.where);
}

Var sequence_cumsum(const Arg& x, bool exclusive, bool reverse) {
  return unary("sequence_cumsum", x, {{"exclusive", exclusive}, {"reverse", reverse}});
}

Var sequence_variance(const Arg& x) { return unary("sequence_variance", x); }

Var sequence_weighted_pool(const Arg& x, const Var& weight, Pool pool) {
  const auto kind = static_cast<size_t>(pool);
  require(kind < weighted_pool_types.size(), "{}: weighted pooling is by sum, average or sqrt", x.where);
  return append_op("sequence_weighted_pool", {{"X", x}, {"Weight", weight}}, {{"pooltype", weighted_pool_types[kind]}},
                   x.where);
}

Var pool_at_level(const Arg& x, int level, Pool pool, double pad_value) {
  const ProvenanceScope scope(x);
  return sequence_pool(merge_levels(x, level), pool, pad_value);
}

}  // namespace lodc
