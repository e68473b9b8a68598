#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/selection.h"

namespace lodc {
namespace {

constexpr SlotOptions lod_only{.differentiable = false};

Var repeat_rows(Expansion& e, const LoD& lod) {
  e.require_equal(e.input("X").dim(0), lod.back().groups(), "the rows of X and the sequences of Y");
  return take_rows(e.input("X"), sequence_owners(e.builder(), lod));
}

void expand_sequence_expand(Expansion& e) {
  const Var x = e.input("X");
  const Type& y = e.input("Y").type();
  const int64_t wanted = e.attr<int64_t>("ref_level");
  require(wanted >= -1 && wanted < std::ssize(y.lod), "Y has no LoD level {}", wanted);
  const Level counts = wanted == -1 ? y.level() : y.lod[wanted];
  require(x.lod().size() <= 1, "X may have one LoD level at most");
  if (x.lod().empty()) {
    const Var rows = repeat_rows(e, {counts});
    return e.set_output("Out", view(rows, rows.shape()));
  }
  e.set_output("Out",
               take_rows(x, e.builder().append_op("sequence_repeats", {}, {{"lod", x.lod()}, {"counts", counts}})));
}

OpSchema sequence_expand_op() {
  return OpSchema("sequence_expand", "Repeats item i of X as often as sequence i of a level of Y is long.")
      .example("x = [(1, 2), (3)]; y = [(0, 0), (0)]; sequence_expand(x, y) -> [(1, 2), (1, 2), (3)]")
      .input("X", "Its items are its sequences, or its rows if it has no LoD.")
      .input("Y", "Only its LoD is used.", lod_only)
      .output("Out",
              "Each copy of a sequence is a sequence. Copies of rows have no LoD; for one, see `sequence_expand_as`.")
      .attr("ref_level", -1, "The level of Y; -1 is the innermost.")
      .expand(expand_sequence_expand);
}

OpSchema sequence_expand_as_op() {
  return OpSchema("sequence_expand_as", "Repeats row i of X for each row of the i-th innermost sequence of Y.")
      .example("x = [1, 2]; y = [(0, 0), (0)]; sequence_expand_as(x, y) -> [(1, 1), (2)]")
      .input("X")
      .input("Y", "Only its LoD is used.", lod_only)
      .output("Out", "Has Y's LoD.")
      .expand([](Expansion& e) {
        e.input("Y").type().level();
        e.set_output("Out", repeat_rows(e, e.input("Y").lod()));
      });
}

void expand_sequence_conv(Expansion& e) {
  const Var x = e.input("X");
  const Var filter = e.input("Filter");
  const int64_t length = e.attr<int64_t>("contextLength");
  const int64_t start = e.attr<int64_t>("contextStart");
  const bool padded = e.has_input("PaddingData");
  require(x.rank() == 2 && filter.rank() == 2, "X and Filter must be matrices");
  require(e.attr<int64_t>("contextStride") == 1, "contextStride must be 1");
  require(padded == e.attr<bool>("paddingTrainable"), "PaddingData and paddingTrainable go together");
  const Var windows = sequence_windows(e.builder(), x.lod(), start, length, padded);
  e.require_equal(x.dim(1) * length, filter.dim(0), "contextLength times the width of X, and the rows of Filter");
  Var rows = x;
  if (padded) {
    const Shape shape{std::max<int64_t>(0, -start) + std::max<int64_t>(0, start + length - 1), x.dim(1)};
    e.require_same_shape(e.input("PaddingData").shape(), shape, "PaddingData and the rows that the window overhangs");
    rows = concat({view(x, x.shape()), e.input("PaddingData")});
  }
  e.set_output("Out", matmul(view(take_rows(rows, windows), {x.dim(0), x.dim(1) * length}, x.lod()), filter));
}

OpSchema sequence_conv_op() {
  return OpSchema("sequence_conv", "Joins a window of rows around each row, and multiplies it by Filter.")
      .example(
          "x = [([1], [2]), ([3])]; f = [[1], [10], [100]]; sequence_conv(x, f, contextLength=3, contextStart=-1) -> "
          "[([210], [21]), ([30])]")
      .input("X", "[rows, D], with a LoD of any depth. A window reads zeros outside its innermost sequence.", floats)
      .input("Filter", "[contextLength * D, M].", floats)
      .input("PaddingData", "Rows to read in place of zeros: those before a sequence, then those after it.",
             {.types = float_types, .optional = true})
      .output("Out", "[rows, M], with X's LoD.")
      .required_attr("contextLength", AttrKind::integer)
      .attr("contextStart", 0, "Where the window starts, relative to its row.")
      .attr("contextStride", 1, "Must be 1.")
      .attr("paddingTrainable", false, "Whether there is PaddingData.")
      .expand(expand_sequence_conv);
}

OpSchema sequence_erase_op() {
  return OpSchema("sequence_erase", "Drops each id that is among `tokens`.")
      .example("x = i64[(1, 2, 1), (2), (3)]; sequence_erase(x, tokens=[2]) -> i64[(1, 1), (), (3)]")
      .input("X", "[rows] or [rows, 1], with a LoD of any depth.", integers)
      .output("Out", "Its innermost level is new, and depends on the data. The others are X's.")
      .required_attr("tokens", AttrKind::integers)
      .site()
      .no_gradient("It works on integers.")
      .never_fails()
      .infer([](InferShapeContext& context) {
        const Type& x = context.input("X");
        require_column(x, "X");
        const Level kept = context.fresh_level("kept", x.level().groups(), x.dim(0));
        LoD lod = x.lod;
        lod.back() = kept;
        context.set_output("Out", x.with_rows(kept.items(), lod));
      })
      .lower([](Lowering& lowering) {
        Ints tokens = lowering.attr<Ints>("tokens");
        std::ranges::sort(tokens);
        lowering.params = tokens;
      })
      .measure(measure_erase)
      .kernels<int32_t, int64_t>([]<class T>(const KernelContext& k) { erase_kernel<T>(k); })
      .trait(portable<Ints>("selection.h", "erase_kernel<T>(k)", "measure_erase(k)")
                 .with(&Exportable::longest, [](const OpView& op, const Exportable::Longest& longest) {
                   return longest(op.input("X").level());
                 }));
}

}  // namespace

std::vector<OpSchema> sequence_ops() {
  return {sequence_expand_op(), sequence_expand_as_op(), sequence_conv_op(), sequence_erase_op()};
}

Var sequence_expand(const Arg& x, const Var& y, int ref_level) {
  return binary("sequence_expand", x, y, {{"ref_level", ref_level}});
}

Var sequence_expand_as(const Arg& x, const Var& y) { return binary("sequence_expand_as", x, y); }

Var sequence_conv(const Arg& x, const Var& filter, int64_t length, int64_t start, const Var& padding) {
  return append_op(
      "sequence_conv", {{"X", x}, {"Filter", filter}, {"PaddingData", padding}},
      {{"contextLength", length}, {"contextStart", start}, {"paddingTrainable", static_cast<bool>(padding)}}, x.where);
}

Var sequence_erase(const Arg& x, const std::vector<int64_t>& tokens) {
  return unary("sequence_erase", x, {{"tokens", tokens}});
}

}  // namespace lodc
