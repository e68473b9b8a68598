// Three products that are each other's gradients: P = X Yᵀ, P Y and Pᵀ X, each within sequences.

#include "lodc/operators/sequence/pairs.h"

#include "lodc/operators/dense/product.h"
#include "lodc/operators/sequence/attention.h"

namespace lodc {
namespace {

Var weighted_rows(const Var& weights, const Var& y, const LoD& lod, bool transpose) {
  return append_op("sequence_matmul", {{"P", weights}, {"Y", y}}, {{"lod", lod}, {"transpose", transpose}});
}

Dim offset_bytes(Level level) { return (level.groups() + 1) * size_of(i64); }

void infer_dot(InferShapeContext& context) {
  const Type& x = context.input("X");
  const Type& y = context.input("Y");
  require(x.rank() == 2 && y.rank() == 2, "X and Y must be matrices");
  context.require_same_dtype(x, y);
  context.require_equal(x.dim(1), y.dim(1), "the columns of X and Y");
  context.require_equal(x.level().groups(), y.level().groups(), "the numbers of sequences of X and Y");
  LoD lod = x.lod;
  lod.push_back(
      context.derived_level("pairs", {x.level(), y.level()}, x.level().items(), x.level().items() * y.level().items()));
  context.set_output("Out", {x.dtype, {lod.back().items()}, lod});
}

void infer_matmul(InferShapeContext& context) {
  const Type& y = context.input("Y");
  require_column(context.input("P"), "P");
  require(y.rank() == 2, "Y must be a matrix");
  context.require_same_dtype(context.input("P"), y);
  context.require_equal(level_of(context).groups(), y.level().groups(), "the numbers of sequences of P and Y");
  context.set_output("Out", y.with_rows(level_of(context).items(), context.attr<LoD>("lod")));
}

}  // namespace

OpSchema sequence_dot_op() {
  return with_float_kernels(
             OpSchema("sequence_dot", "X Yᵀ within each innermost sequence, with no padding.")
                 .example("x = [([1], [2]), ([3])]; sequence_dot(x, x) -> [((1, 2), (2, 4)), ((9))]")
                 .input("X", "[rows, D].", floats)
                 .input("Y", "[rows, D], with as many innermost sequences.", floats)
                 .output(
                     "Out",
                     "A vector with X's LoD and one more level: for each row of X, its products with the rows of Y.")
                 .infer(infer_dot)
                 .cost([](const OpView& op, Cost& cost) {
                   cost.operations = op.output("Out").numel() * op.input("X").dim(1) * 2;
                 })
                 .gradient([](GradOpMaker& g) {
                   g.set_input_grad("X", weighted_rows(g.output_grad("Out"), g.input("Y"), g.input("X").lod(), false));
                   g.set_input_grad("Y", weighted_rows(g.output_grad("Out"), g.input("X"), g.input("Y").lod(), true));
                 })
                 .lower([](Lowering& lowering) { lowering.scratch_bytes = offset_bytes(lowering.input("X").level()); })
                 .measure(measure_sequence_dot),
             [](const KernelContext& k, const auto& machine) { sequence_dot_kernel(k, machine); })
      .trait(portable("pairs.h", "sequence_dot_kernel(k, machine)", "measure_sequence_dot(k)")
                 .with(&Exportable::longest, [](const OpView& op, const Exportable::Longest& longest) {
                   return longest(op.input("Y").level());
                 }));
}

OpSchema sequence_matmul_op() {
  return with_float_kernels(
             OpSchema(
                 "sequence_matmul",
                 "P Y within each innermost sequence, where P holds a matrix for each, as `sequence_dot` gives them.")
                 .example(
                     "p = [((1, 10)), ((2), (3))]; y = [([1], [2]), ([5])]; sequence_matmul(p, y, lod=p.0) -> [([21]), "
                     "([10], [15])]")
                 .input("P", "The matrices, one after another.", floats)
                 .input("Y", "[rows, D].", floats)
                 .output("Out", "[rows, D].")
                 .required_attr("lod", AttrKind::lod, "The LoD of Out.")
                 .attr("transpose", false, "Each matrix has a row for each row of Y, and a column for each of Out.")
                 .infer(infer_matmul)
                 .cost([](const OpView& op, Cost& cost) {
                   cost.operations = op.input("P").numel() * op.input("Y").dim(1) * 2;
                 })
                 .gradient([](GradOpMaker& g) {
                   const bool transpose = g.attr<bool>("transpose");
                   const Var d = g.output_grad("Out");
                   const Var y = g.input("Y");
                   if (g.wants("P"))
                     g.set_input_grad("P",
                                      view(transpose ? sequence_dot(y, d) : sequence_dot(d, y), g.input("P").shape()));
                   g.set_input_grad("Y", weighted_rows(g.input("P"), d, y.lod(), !transpose));
                 })
                 .lower([](Lowering& lowering) {
                   lowering.params = lowering.attr<bool>("transpose");
                   lowering.scratch_bytes = offset_bytes(level_of(lowering));
                 }),
             [](const KernelContext& k, const auto& machine) { sequence_matmul_kernel(k, machine); })
      .trait(portable<bool>("pairs.h", "sequence_matmul_kernel(k, machine)"));
}

Var sequence_dot(const Arg& x, const Var& y) { return binary("sequence_dot", x, y); }

Var sequence_matmul(const Arg& weights, const Var& y) {
  const ProvenanceScope scope(weights);
  require(weights.lod().size() >= 2, "{}: sequence_matmul needs weights shaped as sequence_dot gives them, not {}",
          weights.where, weights.type());
  return weighted_rows(weights, y, outer_levels(weights.lod()), false);
}

}  // namespace lodc
