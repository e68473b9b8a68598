#include "lodc/operators/structured/ctc.h"

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/ctc.h"

namespace lodc {
namespace {

/// A column with one row for each pair of innermost sequences, under the outer levels of the first.
Type one_for_each_pair(InferShapeContext& context, const char* first, const char* second, DType dtype) {
  for (const char* slot : {first, second}) require(!context.input(slot).lod.empty(), "{} has no LoD", slot);
  const Type& type = context.input(first);
  context.require_equal(type.level().groups(), context.input(second).level().groups(),
                        fmt::format("the sequences of {} and {}", first, second));
  return {dtype, {type.level().groups(), 1}, outer_levels(type.lod)};
}

OpSchema ctc_schema(const char* type, const char* summary) {
  return OpSchema(type, summary)
      .input("Logits", "[frames, classes], before softmax, with a LoD of any depth.", floats)
      .input("Label", "As many sequences of classes. The run fails for one that is the blank or out of range.",
             integers)
      .attr("blank", 0)
      .attr("norm_by_times", false, "Divide each sequence's gradient, but not its loss, by its number of frames.")
      .cost([](const OpView& op, Cost& cost) {
        const Type& logits = op.input("Logits");
        const Dim mean_states = op.input("Label").dim(0) * 2 / logits.level().groups() + 1;
        cost.operations = logits.numel() + logits.dim(0) * mean_states * 3;
      });
}

Type checked_loss_type(InferShapeContext& context) {
  const Type& logits = context.input("Logits");
  const int64_t blank = context.attr<int64_t>("blank");
  require(logits.rank() == 2, "Logits must be [frames, classes]");
  require_column(context.input("Label"), "Label");
  require(blank >= 0, "blank must not be negative");
  context.require_at_most(blank, logits.dim(1) - 1, "blank and the last class");
  return one_for_each_pair(context, "Logits", "Label", logits.dtype);
}

Dim total_states(const OpView& op) { return op.input("Label").dim(0) * 2 + op.input("Label").level().groups(); }

OpSchema ctc_loss_op() {
  return with_float_kernels(
             ctc_schema("warpctc",
                        "The CTC loss: the negative log-likelihood of each sequence of labels, over all alignments.")
                 .example(
                     "x = [([0, 0], [0, 0]), ([0, 0])]; y = i64[(1), ()]; warpctc(x, y) -> [[0.287682], [0.693147]]")
                 .output("Loss",
                         "[sequences, 1], with the outer levels. It is 0 for no frames and no labels. Labels that "
                         "cannot be "
                         "aligned, as with too few frames, give inf and a gradient of 0.")
                 .attr("zero_infinity", false, "Give 0 in place of inf.")
                 .infer([](InferShapeContext& context) { context.set_output("Loss", checked_loss_type(context)); })
                 .gradient([](GradOpMaker& g) {
                   g.set_input_grad("Logits", append_op("warpctc_grad",
                                                        {{"Logits", g.input("Logits")},
                                                         {"Label", g.input("Label")},
                                                         {"LossGrad", g.output_grad("Loss")}},
                                                        {{"blank", g.attr<int64_t>("blank")},
                                                         {"norm_by_times", g.attr<bool>("norm_by_times")}}));
                 })
                 .first_order_only()
                 .lower([](Lowering& lowering) {
                   const Type& logits = lowering.input("Logits");
                   lowering.sizes = {total_states(lowering)};
                   lowering.scratch_bytes =
                       total_states(lowering) * sizeof(double) + logits.with_rows(logits.level().groups()).bytes();
                 }),
             [](const KernelContext& k, const auto& machine) { ctc_loss_kernel(k, machine); })
      .trait(portable("ctc.h", "ctc_loss_kernel(k, machine)"));
}

void infer_gradient(InferShapeContext& context) {
  const Type loss = checked_loss_type(context);
  const Type& logits = context.input("Logits");
  InferShapeContext::require_same_dtype(loss, context.input("LossGrad"));
  context.require_same_shape(loss.shape, context.input("LossGrad").shape, "the loss and its gradient");
  context.set_output("LogitsGrad", logits);
  // Scratch memory could only be bounded by all frames times all labels, which is quadratic in the batch size.
  const Level cells = context.derived_level("lattice", {logits.level(), context.input("Label").level()}, loss.dim(0),
                                            logits.dim(0) * (context.input("Label").dim(0) * 2 + 1));
  context.set_output("Occupancy", {f64, {cells.items()}, {cells}});
}

OpSchema ctc_gradient_op() {
  return with_float_kernels(
             ctc_schema("warpctc_grad", "The gradient of `warpctc`.")
                 .input("LossGrad", "", floats)
                 .output("LogitsGrad")
                 .output("Occupancy", "Working memory: for each sequence, a number for each frame and state.")
                 .final_gradient("warpctc")
                 .infer(infer_gradient)
                 .lower([](Lowering& lowering) { lowering.scratch_bytes = total_states(lowering) * sizeof(double); })
                 .measure(measure_lattice),
             [](const KernelContext& k, const auto& machine) { ctc_gradient_kernel(k, machine); })
      .trait(portable("ctc.h", "ctc_gradient_kernel(k, machine)", "measure_lattice(k)")
                 .with(&Exportable::longest, [](const OpView& op, const Exportable::Longest& longest) {
                   return longest(op.input("Logits").level()) * (longest(op.input("Label").level()) * 2 + 1);
                 }));
}

void expand_align(Expansion& e) {
  Var ids = e.input("Input");
  require_column(ids.type(), "Input");
  const int64_t blank = e.attr<int64_t>("blank");
  require(blank == static_cast<int32_t>(blank), "blank is too large");
  if (e.attr<bool>("merge_repeated")) {
    const Var before = take_rows(ids, sequence_windows(e.builder(), ids.lod(), -1, 1), static_cast<double>(blank));
    ids = where(equal(ids, view(before, ids.shape(), ids.lod())), static_cast<double>(blank), ids);
  }
  e.set_output("Output", unary("sequence_erase", ids, {{"tokens", Ints{blank}}, {"site", e.attr<int64_t>("site")}}));
}

OpSchema align_op() {
  return OpSchema("ctc_align", "Merges each run of one id within a sequence, and then drops the blanks.")
      .example("x = i64[(1, 1, 0, 1, 2), (0)]; ctc_align(x) -> i64[(1, 1, 2), ()]")
      .input("Input", "[rows] or [rows, 1], with a LoD of any depth.", integers)
      .output("Output", "Its innermost level is new. If nothing is kept, it has no rows.")
      .attr("blank", 0)
      .attr("merge_repeated", true)
      .site()
      .no_gradient("It works on integers.")
      .expand(expand_align);
}

OpSchema edit_distance_op() {
  return with_kernels<int32_t, int64_t>(
             OpSchema("edit_distance",
                      "The fewest insertions, deletions and substitutions between each pair of sequences.")
                 .example("h = i64[(1, 2, 3), ()]; r = i64[(1, 3), (4, 5)]; edit_distance(h, r) -> [[1], [2]], i64[2]")
                 .input("Hyps", "[rows] or [rows, 1], with a LoD of any depth.", integers)
                 .input("Refs", "As many innermost sequences.", integers)
                 .output("Out", "f32[sequences, 1], with the outer levels of Hyps.")
                 .output("SequenceNum", "The number of sequences.")
                 .attr("normalized", false, "Divide by the length of the reference. The run fails if one is empty.")
                 .no_gradient("It works on integers.")
                 .infer([](InferShapeContext& context) {
                   require_column(context.input("Hyps"), "Hyps");
                   require_column(context.input("Refs"), "Refs");
                   InferShapeContext::require_same_dtype(context.input("Hyps"), context.input("Refs"));
                   context.set_output("Out", one_for_each_pair(context, "Hyps", "Refs", f32));
                   context.set_output("SequenceNum", {i64, {1}});
                 })
                 .cost([](const OpView& op, Cost& cost) {
                   cost.operations = op.input("Hyps").dim(0) * op.input("Refs").dim(0) / op.output("Out").dim(0);
                 })
                 .lower([](Lowering& lowering) {
                   lowering.scratch_bytes = lowering.input("Refs").dim(0) * sizeof(int64_t);
                 }),
             [](const KernelContext& k, const auto& machine) { edit_distance_kernel(k, machine); })
      .trait(portable("ctc.h", "edit_distance_kernel(k, machine)"));
}

}  // namespace

std::vector<OpSchema> ctc_ops() { return {ctc_loss_op(), ctc_gradient_op(), align_op(), edit_distance_op()}; }

Var warpctc(const Arg& logits, const Var& label, const CtcOptions& options) {
  return append_op(
      "warpctc", {{"Logits", logits}, {"Label", label}},
      {{"blank", options.blank}, {"norm_by_times", options.norm_by_times}, {"zero_infinity", options.zero_infinity}},
      logits.where);
}

Var ctc_align(const Arg& ids, int64_t blank, bool merge_repeated) {
  return append_op("ctc_align", {{"Input", ids}}, {{"blank", blank}, {"merge_repeated", merge_repeated}}, ids.where);
}

Var edit_distance(const Arg& hypotheses, const Var& references, bool normalized) {
  return append_op("edit_distance", {{"Hyps", hypotheses}, {"Refs", references}}, {{"normalized", normalized}},
                   hypotheses.where);
}

}  // namespace lodc
