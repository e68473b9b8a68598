#include "lodc/operators/sequence/padding.h"

#include "lodc/operators/portable/padding.h"
#include "lodc/operators/sequence/support.h"

namespace lodc {
namespace {

// A size that a batch settles is the item count of a level of one sequence, which no tensor carries.

void infer_slots(InferShapeContext& context) {
  const Level level = level_of(context);
  Dim length = context.attr<Dim>("padded_length");
  if (length == -1) length = context.derived_level("longest", {level}, 1, level.items()).items();
  context.set_output("Out", {i64, {level.groups(), length}, outer_levels(context.attr<LoD>("lod"))});
}

OpSchema slots_op() {
  return OpSchema("sequence_slots", "For each sequence, the numbers of its items, padded with -1.")
      .example("x = [(1, 2), (), (3)]; sequence_slots(lod=x.0) -> i64[[0, 1], [-1, -1], [2, -1]]")
      .output("Out")
      .required_attr("lod", AttrKind::lod, "It works within the innermost of these levels.")
      .attr("padded_length", Dim(-1), "As for `sequence_pad`.")
      .no_gradient("It has no input.")
      .infer(infer_slots)
      .lower([](Lowering& lowering) { lowering.levels = {level_of(lowering)}; })
      .measure(measure_slots)
      .kernel(i64, slots_kernel)
      .trait(portable("padding.h", "slots_kernel(k)", "measure_slots(k)")
                 .with(&Exportable::longest,
                       [](const OpView& op, const Exportable::Longest& longest) { return longest(level_of(op)); }));
}

void expand_sequence_pad(Expansion& e) {
  const Var x = e.input("X");
  const Var slots =
      e.builder().append_op("sequence_slots", {}, {{"lod", x.lod()}, {"padded_length", e.attr<Dim>("padded_length")}});
  Var out = take_rows(x, slots, e.attr<double>("pad_value"));
  if (const Var pad = e.input("PadValue")) {
    const Shape row = pad.type().numel() == 1 ? Shape{} : Shape(x.shape().begin() + 1, x.shape().end());
    if (pad.type().numel() != 1) e.require_same_shape(pad.shape(), row, "PadValue and a row of X");
    Shape steps = slots.shape();
    steps.resize(out.rank(), 1);
    out = view_as(where(view(slots >= 0, steps), out, view(pad, row)), out.type());
  }
  e.set_output("Out", out);
  e.set_output("Length", sequence_lengths(e.builder(), x.lod()));
}

OpSchema sequence_pad_op() {
  return OpSchema("sequence_pad", "Pads each innermost sequence at its end, to make one row of it.")
      .example("x = [(1), (2, 3)]; sequence_pad(x, pad_value=9) -> [[1, 9], [2, 3]], i64[1, 2]")
      .input("X")
      .input("PadValue", "One number, or a row of X, in place of `pad_value`.", {.optional = true})
      .output("Out", "[sequences, padded_length, ...], with X's LoD without its innermost level.")
      .output("Length", "[sequences], with the LoD of Out.")
      .attr("padded_length", Dim(-1), "-1 is the longest in the batch. The run fails if a sequence does not fit.")
      .attr("pad_value", 0.0)
      .expand(expand_sequence_pad);
}

void expand_sequence_unpad(Expansion& e) {
  const Var x = e.input("X");
  require(x.rank() >= 2, "X must be [sequences, steps, ...]");
  const Level steps = even_level(e.builder(), x.dim(0), x.dim(1));
  Shape rows(x.shape().begin() + 1, x.shape().end());
  rows.front() = steps.items();
  if (x.rank() == 2) rows.emplace_back(1);
  const Var kept = sequence_spans(e, steps, {.length = column(e, "Length")}, x.lod(), "unpadded");
  e.set_output("Out", take_rows(view(x, rows), kept));
}

OpSchema sequence_unpad_op() {
  return OpSchema("sequence_unpad", "Makes a sequence of the first Length[i] steps of row i.")
      .example("x = [[4, 9], [5, 6]]; n = i64[1, 2]; sequence_unpad(x, n) -> [([4]), ([5], [6])]")
      .input("X", "[sequences, steps, ...].")
      .input("Length", "The run fails unless each is from 0 to the number of steps.", integers)
      .output("Out", "[rows, ...], or [rows, 1] if X is a matrix. It has X's LoD and a new innermost level.")
      .site()
      .expand(expand_sequence_unpad);
}

void infer_sequence_mask(InferShapeContext& context) {
  Dim length = context.attr<Dim>("maxlen");
  require(length != 0, "maxlen must be positive, or -1");
  const bool given = context.has_input("MaxLenTensor");
  require(!given || context.input("MaxLenTensor").numel() == 1, "MaxLenTensor must be one number");
  if (given || length == -1) length = context.fresh_level("maxlen", 1, longest_mask).items();
  Type out{context.attr<DType>("out_dtype"), context.input("X").shape};
  out.shape.push_back(length);
  context.set_output("Y", out);
}

OpSchema sequence_mask_op() {
  return OpSchema("sequence_mask", "Y[..., j] is 1 where j < X[...], and otherwise 0.")
      .example("n = i64[2, 0, 1]; sequence_mask(n) -> i64[[1, 1], [0, 0], [1, 0]]")
      .input("X", "Lengths, in any shape.", integers)
      .input("MaxLenTensor", "One number, in place of `maxlen`.", {.types = integer_types, .optional = true})
      .output("Y", "The shape of X and then `maxlen`, with no LoD.")
      .attr("maxlen", Dim(-1), "-1 is the greatest of X, which a fixed arena cannot allow for.")
      .attr("out_dtype", i64)
      .site()
      .no_gradient("It works on integers.")
      .never_fails()
      .infer(infer_sequence_mask)
      .measure(measure_sequence_mask)
      .kernels<int32_t, int64_t>([]<class T>(const KernelContext& k) { sequence_mask_kernel<T>(k); })
      .trait(portable("padding.h", "sequence_mask_kernel<T>(k)", "measure_sequence_mask(k)"));
}

}  // namespace

std::vector<OpSchema> padding_ops() {
  std::vector<OpSchema> ops{sequence_pad_op(), sequence_unpad_op(), sequence_mask_op(), slots_op()};
  std::ranges::move(level_ops(), std::back_inserter(ops));
  return ops;
}

Padded sequence_pad(const Arg& x, double pad_value, Dim padded_length) {
  const OpResult padded = unary("sequence_pad", x, {{"padded_length", padded_length}, {"pad_value", pad_value}});
  return {padded["Out"], padded["Length"]};
}

Padded sequence_pad(const Arg& x, const Var& pad_value, Dim padded_length) {
  const OpResult padded =
      append_op("sequence_pad", {{"X", x}, {"PadValue", pad_value}}, {{"padded_length", padded_length}}, x.where);
  return {padded["Out"], padded["Length"]};
}

Var sequence_unpad(const Arg& x, const Var& length) {
  return append_op("sequence_unpad", {{"X", x}, {"Length", length}}, {}, x.where);
}

Var sequence_mask(const Arg& length, Dim maxlen, DType dtype) {
  return unary("sequence_mask", length, {{"maxlen", maxlen}, {"out_dtype", dtype}});
}

}  // namespace lodc
