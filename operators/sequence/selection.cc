#include "lodc/operators/sequence/selection.h"

#include "lodc/operators/portable/selection.h"
#include "lodc/operators/sequence/support.h"

namespace lodc {
namespace {

void infer_spans(InferShapeContext& context) {
  const Level level = level_of(context);
  const bool picks = context.has_input("Index");
  const Dim count = picks ? context.input("Index").numel() : level.groups();
  for (const char* slot : {"Offset", "Length"}) {
    if (!context.has_input(slot)) continue;
    context.require_equal(context.input(slot).numel(), count, fmt::format("the entries of {} and the sequences", slot));
  }
  const Level spans =
      context.fresh_level(context.attr<std::string>("stem"), count, picks ? count * level.items() : level.items());
  context.set_output("Out", {i64, {spans.items()}, {spans}});
}

OpSchema spans_op() {
  constexpr SlotOptions optional{.types = {i64}, .optional = true};
  return OpSchema("sequence_spans", "The numbers of a run of items from each of some sequences, as new sequences.")
      .example("x = [(1, 2), (3)]; i = i64[1, 0]; sequence_spans(i, lod=x.0) -> i64[(2), (0, 1)]")
      .input("Index", "The sequence of each run. By default, each in turn.", optional)
      .input("Offset", "Where each run starts in its sequence. By default, 0.", optional)
      .input("Length", "By default, to the end. The run fails if a span leaves its sequence.", optional)
      .output("Out")
      .required_attr("lod", AttrKind::lod, "It works within the innermost of these levels.")
      .attr("stem", "spans", "With the site, it names the new level.")
      .site()
      .no_gradient("Its result is an index.")
      .never_fails()
      .infer(infer_spans)
      .lower([](Lowering& lowering) { lowering.levels = {level_of(lowering)}; })
      .measure(measure_spans)
      .kernel(i64, spans_kernel)
      .trait(portable("selection.h", "spans_kernel(k)", "measure_spans(k)")
                 .with(&Exportable::longest,
                       [](const OpView& op, const Exportable::Longest& longest) { return longest(level_of(op)); }));
}

OpSchema sequence_slice_op() {
  return OpSchema("sequence_slice", "From innermost sequence i, Length[i] rows that start Offset[i] into it.")
      .example("x = [(1, 2, 3), (4)]; o = i64[1, 0]; n = i64[2, 0]; sequence_slice(x, o, n) -> [(2, 3), ()]")
      .input("X")
      .input("Offset", "[sequences] or [sequences, 1].", integers)
      .input("Length", "Likewise. The run fails if a slice leaves its sequence.", integers)
      .output("Out", "Its innermost level is new. The others are X's.")
      .site()
      .expand([](Expansion& e) {
        const Var x = e.input("X");
        const Spans spans{.offset = column(e, "Offset"), .length = column(e, "Length")};
        e.set_output("Out",
                     take_rows(x, sequence_spans(e, x.type().level(), spans, levels_around(x.type()), "sliced")));
      });
}

void expand_sequence_gather(Expansion& e) {
  const Var x = e.input("X");
  // The items of the sequences picked at one level are the sequences to pick at the next.
  Var picked = column(e, "Index");
  for (int level = level_index(x.type(), e.attr<int64_t>("level")); level < std::ssize(x.lod()); ++level) {
    picked = sequence_spans(e, x.lod()[level], {.index = picked}, picked.lod(), fmt::format("picked{}", level));
  }
  e.set_output("Out", take_rows(x, picked));
}

OpSchema sequence_gather_op() {
  return OpSchema("sequence_gather", "Picks whole sequences by number, in any order and any number of times.")
      .example("x = [(1, 2), (), (3)]; i = i64[2, 0, 2]; sequence_gather(x, i) -> [(3), (1, 2), (3)]")
      .input("X")
      .input("Index", "[n] or [n, 1], counted over the whole batch. The run fails if one is out of range.", integers)
      .output("Out", "Has the LoD of Index, and inside it a new level for each of X's from `level` on.")
      .attr("level", 0, "The level whose sequences are picked.")
      .site()
      .expand(expand_sequence_gather);
}

void infer_top_rows(InferShapeContext& context) {
  const Type& x = context.input("X");
  const Level level = x.level();
  const int64_t k = context.attr<int64_t>("k");
  require(k > 0, "k must be positive, not {}", k);
  const Level kept = context.derived_level(fmt::format("first{}", k), {level}, level.groups(), level.items());
  context.set_output("Out", regrouped(x.with_dtype(i64), levels_around(x), kept));
}

OpSchema& top_attributes(OpSchema& schema) {
  return schema.required_attr("k", AttrKind::integer, "A shorter sequence gives all that it has.")
      .attr("largest", true, "Otherwise the least. NaN is above every number, and the first of equals comes first.");
}

OpSchema top_rows_op() {
  OpSchema schema("sequence_top_rows", "The Indices of `sequence_topk`.");
  return with_number_kernels(top_attributes(schema)
                                 .example("x = [(1, 5, 3), (2)]; sequence_top_rows(x, k=2) -> i64[(1, 2), (3)]")
                                 .input("X", "", numbers)
                                 .output("Out")
                                 .no_gradient("Its result is an index.")
                                 .never_fails()
                                 .infer(infer_top_rows)
                                 .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("X").numel(); })
                                 .lower([](Lowering& lowering) {
                                   lowering.params = lowering.attr<bool>("largest");
                                   lowering.scratch_bytes = lowering.output("Out").dim(0) * size_of(i64);
                                 })
                                 .measure(measure_top_rows),
                             [](const KernelContext& k, const auto& machine) { top_rows_kernel(k, machine); })
      .trait(portable<bool>("selection.h", "top_rows_kernel(k, machine)", "measure_top_rows(k)")
                 .with(&Exportable::longest,
                       [](const OpView& op, const Exportable::Longest&) { return Dim(op.attr<int64_t>("k")); }));
}

OpSchema sequence_topk_op() {
  OpSchema schema("sequence_topk", "The k greatest values of each innermost sequence in order, for each column apart.");
  return top_attributes(schema)
      .example("x = [(1, 5, 3), (2)]; sequence_topk(x, k=2) -> [(5, 3), (2)], i64[(1, 2), (3)]")
      .input("X", "", numbers)
      .output("Out", "Its innermost level is new. The others are X's.")
      .output("Indices", "The row of X that each value is from, for `take_rows`.")
      .expand([](Expansion& e) {
        const Var rows = unary("sequence_top_rows", e.input("X"),
                               {{"k", e.attr<int64_t>("k")}, {"largest", e.attr<bool>("largest")}});
        e.set_output("Out", take_elements(e.input("X"), rows));
        e.set_output("Indices", rows);
      });
}

}  // namespace

std::vector<OpSchema> selection_ops() {
  return {sequence_slice_op(), sequence_gather_op(), sequence_topk_op(), spans_op(), top_rows_op()};
}

Var sequence_spans(const Expansion& e, Level level, const Spans& spans, const LoD& outer, const std::string& stem) {
  const auto wide = [](const Var& x) { return x && x.dtype() != i64 ? cast(x, i64) : x; };
  const Var items = e.builder().append_op(
      "sequence_spans", {{"Index", wide(spans.index)}, {"Offset", wide(spans.offset)}, {"Length", wide(spans.length)}},
      {{"lod", level}, {"stem", stem}, {"site", e.attr<int64_t>("site")}});
  return view_as(items, regrouped(items.type(), outer, items.type().level()));
}

Var sequence_slice(const Arg& x, const Var& offset, const Var& length) {
  return append_op("sequence_slice", {{"X", x}, {"Offset", offset}, {"Length", length}}, {}, x.where);
}

Var sequence_gather(const Arg& x, const Var& index, int level) {
  return append_op("sequence_gather", {{"X", x}, {"Index", index}}, {{"level", level}}, x.where);
}

TopRows sequence_topk(const Arg& x, int64_t k, bool largest) {
  const OpResult top = unary("sequence_topk", x, {{"k", k}, {"largest", largest}});
  return {top["Out"], top["Indices"]};
}

}  // namespace lodc
