#include "lodc/operators/structured/beam_search.h"

#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/beam_search.h"
#include "lodc/operators/sequence/levels.h"

namespace lodc {
namespace {

constexpr SlotOptions optional_ids{.types = {i64}, .optional = true};
constexpr const char* no_slope = "It searches; score the result again to train on it.";

OpSchema& add_beam_attributes(OpSchema& schema) {
  return schema.required_attr("beam_size", AttrKind::integer)
      .required_attr("end_id", AttrKind::integer, "A prefix that ends in it offers only it again, at the same score.")
      .site()
      .no_gradient(no_slope);
}

void check_candidates(Requirements& needs, const OpView& op) {
  const Type& scores = op.input("scores");
  require(scores.rank() == 2, "scores must be [prefixes, candidates]");
  require(!scores.lod.empty(), "scores needs a LoD that groups the prefixes by source");
  const int64_t beam_size = op.attr<int64_t>("beam_size");
  require(beam_size > 0 && beam_size <= std::numeric_limits<int32_t>::max(),
          "beam_size must be positive and below 2^31, not {}", beam_size);
  for (const char* slot : {"pre_ids", "pre_scores"}) {
    require_column(op.input(slot), slot);
    needs.require_equal(scores.dim(0), op.input(slot).dim(0), fmt::format("the rows of scores and {}", slot));
  }
  Requirements::require_same_dtype(scores, op.input("pre_scores"));
  if (op.has_input("ids")) needs.require_same_shape(scores.shape, op.input("ids").shape, "scores and ids");
}

void infer_select(InferShapeContext& context) {
  check_candidates(context, context);
  const Type& scores = context.input("scores");
  const Dim sources = scores.level().groups();
  const Dim most = min(sources * context.attr<int64_t>("beam_size"), scores.dim(0) * max(scores.dim(1), 1));
  const Level kept = context.fresh_level("beam", sources, most);
  LoD lod = scores.lod;
  lod.back() = kept;
  context.set_output("selected_ids", {i64, {kept.items()}, lod});
  context.set_output("selected_scores", {scores.dtype, {kept.items()}, lod});
  context.set_output("parent_idx", {i64, {kept.items()}, lod});
}

OpSchema select_op() {
  OpSchema schema("beam_select", "Each source's best candidates, best first: what beam search runs on.");
  return with_float_kernels(
             add_beam_attributes(schema)
                 .example("s = [([-5, -2], [0, 0])]; i = i64[1, 0]; p = [-1, -3]; beam_select(s, i, p, beam_size=2, "
                          "end_id=0) "
                          "-> i64[(1, 0)], [(-2, -3)], i64[(0, 1)]")
                 .input("scores", "[prefixes, candidates], accumulated. Each innermost sequence is a source.", floats)
                 .input("pre_ids", "", indices)
                 .input("pre_scores", "", floats)
                 .input("ids", "", optional_ids)
                 .output("selected_ids", "Its innermost level is new.")
                 .output("selected_scores")
                 .output("parent_idx")
                 .attr("drop_impossible", false, "Never keep a candidate whose score is -inf.")
                 .infer(infer_select)
                 .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("scores").numel(); })
                 .measure(measure_beam_select),
             [](const KernelContext& k, const auto& machine) { beam_select_kernel(k, machine); })
      .trait(portable("beam_search.h", "beam_select_kernel(k, machine)", "measure_beam_select(k)"));
}

OpSchema group_op() {
  return OpSchema("group_by_index", "For each number below `height`, the places in Index that hold it, as a sequence.")
      .example("i = i64[2, 0, -1, 2]; group_by_index(i, height=3) -> i64[(1), (), (0, 3)]")
      .input("Index", "Other numbers are left out.", indices)
      .output("Out")
      .required_attr("height", AttrKind::dim)
      .site()
      .no_gradient("It works on integers.")
      .never_fails()
      .infer([](InferShapeContext& context) {
        const Dim height = context.attr<Dim>("height");
        check_limits({i64, {height}});
        const Level groups = context.fresh_level("grouped", height, context.input("Index").numel());
        context.set_output("Out", {i64, {groups.items()}, {groups}});
      })
      .lower([](Lowering& lowering) { lowering.scratch_bytes = lowering.attr<Dim>("height") * sizeof(int64_t); })
      .measure(measure_groups)
      .kernel(i64, group_kernel)
      .trait(portable("beam_search.h", "group_kernel(k)", "measure_groups(k)"));
}

void expand_beam_search(Expansion& e) {
  check_candidates(e, e.view());
  const Dim prefixes = e.input("scores").dim(0);
  const Var pre_ids = view(e.input("pre_ids"), {prefixes});
  const Var pre_scores = view(e.input("pre_scores"), {prefixes, 1});
  const int64_t end_id = e.attr<int64_t>("end_id");
  const int64_t site = e.attr<int64_t>("site");
  Var scores = unary("merge_levels", e.input("scores"), {{"first", e.attr<int64_t>("level")}});
  if (!e.attr<bool>("is_accumulated")) scores = log(scores) + pre_scores;

  const OpResult best = append_op(
      "beam_select", {{"scores", scores}, {"pre_ids", pre_ids}, {"pre_scores", pre_scores}, {"ids", e.input("ids")}},
      {{"beam_size", e.attr<int64_t>("beam_size")}, {"end_id", end_id}, {"site", site}});
  const Var parents = best["parent_idx"];
  const Var unended = cast(not_equal(take_rows(pre_ids, parents), static_cast<double>(end_id)), i64);
  const Var goes_on = sequence_expand_as(sequence_pool(unended, Pool::sum), parents) > 0;
  const Var order =
      append_op("group_by_index", {{"Index", where(goes_on, parents, -1)}}, {{"height", prefixes}, {"site", site}});

  LoD lod = scores.lod();
  lod.push_back(order.type().level());
  for (const char* slot : {"selected_ids", "selected_scores"}) {
    e.set_output(slot, view(take_rows(best[slot], order), {order.dim(0), 1}, lod));
  }
  e.set_output("parent_idx", view(cast(take_rows(parents, order), i32), order.shape()));
}

OpSchema beam_search_op() {
  OpSchema schema("beam_search",
                  "One step of beam search: each source keeps its best candidates. On a tie the later prefix wins.");
  return add_beam_attributes(schema)
      .example(
          "i = i64[1, 1]; p = [0, 0]; c = i64[[7, 8], [7, 9]]; s = [([-2, -5], [-4, -1])]; "
          "beam_search(i, p, c, s, beam_size=2, end_id=0) -> i64[(([7]), ([9]))], [(([-2]), ([-1]))], i32[0, 1]")
      .input("pre_ids", "The last id of each prefix.", indices)
      .input("pre_scores", "The score of each prefix.", floats)
      .input("ids", "The id of each candidate. By default, its column.", optional_ids)
      .input("scores", "[prefixes, candidates], with a LoD. The run fails if one is NaN.", floats)
      .output("selected_ids",
              "[n, 1], grouped by source and then by prefix, best first within a prefix. A source has no rows if all "
              "that it keeps had already ended.")
      .output("selected_scores", "Likewise.")
      .output("parent_idx", "i32[n]: the row of each one's prefix.")
      .attr("level", 0, "The level of `scores` whose sequences are the sources. Any around it are kept.")
      .attr("is_accumulated", true, "Otherwise a candidate scores its prefix's score plus the log of its own.")
      .expand(expand_beam_search);
}

OpSchema decode_op() {
  return OpSchema("beam_search_decode",
                  "Follows the results of `beam_search` back, to each source's hypotheses, best first.")
      .example(
          "i = i64[(((0))), (((7, 8))), (((), (1)))]; s = [(((0))), (((-1, -2))), (((), (-3)))]; "
          "beam_search_decode(i, s, end_id=1) -> i64[((0, 8, 1))], [((0, -2, -3))]")
      .input("Ids", "The ids of each step in turn, from the start ids on: grouped by step, source and prefix.", indices)
      .input("Scores", "One for each id.", floats)
      .output("SentenceIds", "A vector grouped by source and hypothesis. Of repeated end ids, only the last is kept.")
      .output("SentenceScores", "The score that came with each.")
      .required_attr("end_id", AttrKind::integer)
      .site()
      .no_gradient(no_slope)
      .infer([](InferShapeContext& context) {
        const Type& ids = context.input("Ids");
        require(ids.lod.size() == 3, "Ids must be grouped by step, source and prefix");
        for (const char* slot : {"Ids", "Scores"}) require_column(context.input(slot), slot);
        context.require_equal(ids.dim(0), context.input("Scores").dim(0), "the rows of Ids and Scores");
        const Level steps = ids.lod.front();
        const Level hypotheses = context.fresh_level("hypotheses", steps.items() / steps.groups(), ids.dim(0));
        const Level words = context.fresh_level("words", hypotheses.items(), ids.dim(0) * steps.groups());
        context.set_output("SentenceIds", {i64, {words.items()}, {hypotheses, words}});
        context.set_output("SentenceScores", {context.input("Scores").dtype, {words.items()}, {hypotheses, words}});
      })
      .measure(measure_backtrace)
      .kernel(i64, backtrace_kernel)
      .trait(portable("beam_search.h", "backtrace_kernel(k)", "measure_backtrace(k)")
                 .with(&Exportable::work_lists, [](const OpView& op) {
                   const Type& ids = op.input("Ids");
                   return std::pair(
                       4, max(ids.dim(0) * ids.lod.front().groups(), ids.lod.front().items()) + ids.dim(0) + 1);
                 }));
}

}  // namespace

std::vector<OpSchema> beam_search_ops() { return {beam_search_op(), decode_op(), select_op(), group_op()}; }

Selection beam_search(const Arg& pre_ids, const Var& pre_scores, const Var& scores, int64_t beam_size, int64_t end_id,
                      const BeamSearchOptions& options) {
  const ProvenanceScope scope(pre_ids);
  const OpResult out = append_op(
      "beam_search", {{"pre_ids", pre_ids}, {"pre_scores", pre_scores}, {"ids", options.ids}, {"scores", scores}},
      {{"beam_size", beam_size},
       {"end_id", end_id},
       {"level", options.level},
       {"is_accumulated", options.is_accumulated}});
  return {out["selected_ids"], out["selected_scores"], cast(out["parent_idx"], i64)};
}

}  // namespace lodc
