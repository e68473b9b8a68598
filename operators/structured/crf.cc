#include "lodc/operators/structured/crf.h"

#include "lodc/operators/kernels/crf.h"
#include "lodc/operators/nn/layer_support.h"
#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/crf.h"

namespace lodc {
namespace {

OpSchema crf_schema(const char* type, const char* summary) {
  return OpSchema(type, summary)
      .input("Emission", "[rows, K]: a score for each tag, with a LoD of any depth.", floats)
      .input("Transition",
             "[K + 2, K]: start scores, end scores, then at [2 + i, j] the score of tag i followed by tag j. "
             "-inf forbids.",
             floats);
}

/// Emission's LoD, or Label's if only that has one.
const LoD& lod_of(const OpView& op) {
  return op.input(op.input("Emission").lod.empty() && op.has_input("Label") ? "Label" : "Emission").lod;
}

void check_inputs(InferShapeContext& context) {
  const Type& emission = context.input("Emission");
  require(emission.rank() == 2, "Emission must be [rows, tags]");
  require(!lod_of(context).empty(), "needs sequences, but Emission has no LoD");
  const Dim tags = emission.dim(1);
  context.require_at_most(1, tags, "1 and the number of tags");
  InferShapeContext::require_same_dtype(emission, context.input("Transition"));
  context.require_same_shape(context.input("Transition").shape, {tags + 2, tags}, "Transition and [tags + 2, tags]");
  if (!context.has_input("Label")) return;
  const Type& label = context.input("Label");
  require_column(label, "Label");
  context.require_equal(emission.dim(0), label.dim(0), "the rows of Emission and Label");
  if (!label.lod.empty()) context.require_same_lod(lod_of(context), label.lod, "Emission and Label");
}

Type loss_type(const OpView& op) {
  return {op.input("Emission").dtype, {lod_of(op).back().groups(), 1}, outer_levels(lod_of(op))};
}

/// The cost of `passes` products of each row with the transitions.
auto passes_over_pairs(int passes) {
  return [passes](const OpView& op, Cost& cost) {
    cost.operations = op.input("Emission").numel() * op.input("Emission").dim(1) * 2 * passes;
  };
}

template <template <class> class Programme>
void lower_crf(Lowering& lowering) {
  const Type& emission = lowering.input("Emission");
  lowering.levels = {lod_of(lowering).back()};
  const auto bytes = emission.dtype == f32 ? Programme<float>::template scratch_bytes<Dim>
                                           : Programme<double>::template scratch_bytes<Dim>;
  lowering.scratch_bytes = bytes(emission.dim(0), emission.dim(1));
}

void loss_gradient(GradOpMaker& g) {
  const OpResult gradients =
      append_op("linear_chain_crf_grad", {{"Emission", g.input("Emission")},
                                          {"Transition", g.input("Transition")},
                                          {"Label", g.input("Label")},
                                          {"LogLikelihoodGrad", g.output_grad("LogLikelihood")}});
  g.set_input_grad("Emission", gradients["EmissionGrad"]);
  g.set_input_grad("Transition", gradients["TransitionGrad"]);
}

OpSchema loss_op() {
  return with_float_kernels(
             crf_schema("linear_chain_crf",
                        "The negative log-likelihood of each innermost sequence of tags under a CRF.")
                 .example("e = [([0, 0], [0, 0]), ()]; t = [[0, 0], [0, 0], [0, 0], [0, 0]]; y = i64[0, 1]; "
                          "linear_chain_crf(e, t, y) -> [[1.386294], [0]]")
                 .input("Label", "A tag for each row. The run fails if one is out of range.", indices)
                 .output("LogLikelihood",
                         "[sequences, 1], with the outer levels: the loss to minimise, despite its name. It is 0 for "
                         "an empty "
                         "sequence, and inf for labels that are forbidden.")
                 .infer([](InferShapeContext& context) {
                   check_inputs(context);
                   context.set_output("LogLikelihood", loss_type(context));
                 })
                 .cost(passes_over_pairs(1))
                 .gradient(loss_gradient)
                 .first_order_only()
                 .lower(lower_crf<kernels::CrfBatch>),
             [](const KernelContext& k, const auto& machine) { crf_loss_kernel(k, machine); })
      .trait(portable("crf.h", "crf_loss_kernel(k, machine)"));
}

OpSchema gradient_op() {
  return with_float_kernels(crf_schema("linear_chain_crf_grad", "The gradients of `linear_chain_crf`.")
                                .input("Label", "", indices)
                                .input("LogLikelihoodGrad", "", floats)
                                .output("EmissionGrad")
                                .output("TransitionGrad")
                                .final_gradient("linear_chain_crf")
                                .infer([](InferShapeContext& context) {
                                  check_inputs(context);
                                  const Type& upstream = context.input("LogLikelihoodGrad");
                                  InferShapeContext::require_same_dtype(upstream, loss_type(context));
                                  context.require_same_shape(upstream.shape, loss_type(context).shape,
                                                             "the loss and its gradient");
                                  context.set_output("EmissionGrad", context.input("Emission"));
                                  context.set_output("TransitionGrad", context.input("Transition"));
                                })
                                .cost(passes_over_pairs(3))
                                .lower(lower_crf<kernels::CrfBatch>),
                            [](const KernelContext& k, const auto& machine) { crf_gradient_kernel(k, machine); })
      .trait(portable("crf.h", "crf_gradient_kernel(k, machine)"));
}

OpSchema decoding_op() {
  return with_float_kernels(
             crf_schema("crf_decoding",
                        "The best path of tags through each innermost sequence. Ties go to the lowest tag.")
                 .example("e = [([0, 1], [2, 0]), ([2, 0])]; t = [[0, 0], [0, 0], [-9, 0], [-9, 3]]; "
                          "crf_decoding(e, t) -> i64[([1], [1]), ([0])]")
                 .input("Label", "With it, the result is 1 where the path has this tag, and 0 elsewhere.",
                        {.types = {i64}, .optional = true})
                 .output("ViterbiPath", "[rows, 1], with Emission's LoD.")
                 .no_gradient("Its result is a choice of tags.")
                 .never_fails()
                 .infer([](InferShapeContext& context) {
                   check_inputs(context);
                   context.set_output("ViterbiPath", {i64, {context.input("Emission").dim(0), 1}, lod_of(context)});
                 })
                 .cost(passes_over_pairs(1))
                 .lower(lower_crf<kernels::Viterbi>),
             [](const KernelContext& k, const auto& machine) { crf_decoding_kernel(k, machine); })
      .trait(portable("crf.h", "crf_decoding_kernel(k, machine)"));
}

}  // namespace

std::vector<OpSchema> crf_ops() { return {loss_op(), gradient_op(), decoding_op()}; }

Var crf_transition(const Arg& emission, const ParamAttr& attr) {
  require(emission.rank() == 2 && is_float(emission.dtype()), "{}: a CRF needs scores, [rows, tags], but is given {}",
          emission.where, static_cast<const Var&>(emission));
  const Dim tags = emission.dim(1);
  return Layer(emission, "crf", "").parameter("w", {emission.dtype(), {tags + 2, tags}}, attr, init::constant(0));
}

Var linear_chain_crf(const Arg& emission, const Var& transition, const Var& label) {
  return append_op("linear_chain_crf", {{"Emission", emission}, {"Transition", transition}, {"Label", label}}, {},
                   emission.where);
}

Var crf_decoding(const Arg& emission, const Var& transition) {
  return append_op("crf_decoding", {{"Emission", emission}, {"Transition", transition}}, {}, emission.where);
}

}  // namespace lodc
