#include "lodc/operators/structured/beam_decode.h"

#include <numeric>

#include "lodc/operators/control/branch.h"
#include "lodc/operators/op_support.h"
#include "lodc/operators/sequence/levels.h"
#include "lodc/operators/sequence/restructure.h"
#include "lodc/operators/sequence/statistic.h"

namespace lodc {
namespace {

/// Stands for no id and for no row.
constexpr int none = -1;

/// What the loop carries. All but `length` have a row, or a sequence, for each hypothesis, ended or not.
struct Search {
  Var length;
  /// Grouped by source and by hypothesis.
  Var ids;
  /// The id chosen last; `none` at the start, so that a start id cannot pass for the end id.
  Var chosen;
  Var scores;
  std::vector<Var> states;

  static Search of(const std::vector<Var>& carried) {
    return {carried[0], carried[1], carried[2], carried[3], {carried.begin() + 4, carried.end()}};
  }
  std::vector<Var> carried() const {
    std::vector<Var> all{length, ids, chosen, scores};
    all.insert(all.end(), states.begin(), states.end());
    return all;
  }
};

/// The rows of `x` as the items of `lod`, which may have no levels.
Var regroup(const Var& x, const LoD& lod) {
  const Type type = x.type().with_rows(lod.empty() ? x.dim(0) : lod.back().items(), lod);
  return view(x, type.shape, type.lod);
}

LoD nested(LoD outer, const LoD& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

Search start(const std::vector<Var>& states, const BeamOptions& options) {
  const Builder builder(states.front());
  const Dim sources = states.front().dim(0);
  const Level single = even_level(builder, sources, 1);
  Search search{
      fill_constant(builder, {}, i64, 0),
      regroup(fill_constant(builder, {sources}, i64, static_cast<double>(options.start_id)), {single, single}),
      fill_constant(builder, {sources}, i64, none),
      fill_constant(builder, {sources}, states.front().dtype(), 0),
      {}};
  for (const Var& state : states) search.states.push_back(view(state, state.type().with_rows(sources).shape));
  return search;
}

Var is_live(const Var& chosen, const BeamOptions& options) {
  return not_equal(chosen, static_cast<double>(options.end_id));
}

void check_step(const Prefixes& prefixes, const Continuations& next, DType dtype) {
  require(next.scores && next.scores.rank() == 2 && next.scores.dtype() == dtype,
          "the step must give scores of {}[prefixes, vocabulary]", dtype);
  require(next.states.size() == prefixes.states.size(), "the step is given {} states, but gives {}",
          prefixes.states.size(), next.states.size());
}

Search advance(const Search& search, const BeamStep& step, const BeamOptions& options, const LoD& outer) {
  const Builder builder(search.ids);
  const LoD by_source{search.ids.lod().front()};
  const Dim count = by_source.front().items();
  const Var chosen = regroup(search.chosen, by_source);
  const Var scores = view(search.scores, {count, 1});

  // The model runs only on the hypotheses that have not ended.
  const Var numbers = regroup(sequence_owners(builder, {even_level(builder, count, 1)}), by_source);
  const Var kept = sequence_erase(where(is_live(chosen, options), numbers, none), {none});
  const Var live = regroup(kept, nested(outer, kept.lod()));
  Prefixes prefixes{take_rows(sequence_pool(search.ids, Pool::last), live), {}, sequence_gather(search.ids, live, 1)};
  for (const Var& state : search.states) prefixes.states.push_back(take_rows(state, live));
  const Continuations next = step(prefixes);
  check_step(prefixes, next, scores.dtype());

  const Var live_row = regroup(first_occurrence(kept, count), by_source);
  const OpResult best =
      append_op("beam_select",
                {{"scores", take_rows(regroup(next.scores, kept.lod()), live_row) + scores},
                 {"pre_ids", chosen},
                 {"pre_scores", scores}},
                {{"beam_size", options.beam_size}, {"end_id", options.end_id}, {"drop_impossible", true}});
  const Var parents = best["parent_idx"];
  const Var parent_rows = take_rows(live_row, parents);

  // A hypothesis that had ended gains nothing.
  const Var offered = where(parent_rows >= 0, best["selected_ids"], none);
  const Var gained =
      sequence_erase(regroup(offered, nested(parents.lod(), {even_level(builder, parents.dim(0), 1)})), {none});
  Search result{search.length + 1,
                sequence_concat({sequence_gather(search.ids, parents, 1), gained}),
                regroup(best["selected_ids"], {}),
                regroup(best["selected_scores"], {}),
                {}};
  for (const Var& state : next.states)
    result.states.push_back(regroup(take_rows(regroup(state, kept.lod()), parent_rows), {}));
  return result;
}

}  // namespace

Hypotheses beam_decode(const std::vector<Var>& states, const BeamStep& step, const BeamOptions& options,
                       Location where) {
  return with_place(fmt::format("{}: beam_decode", where), [&] {
    const auto has_rows = [](const Var& state) { return state && state.rank() > 0; };
    require(!states.empty() && std::ranges::all_of(states, has_rows) && is_float(states.front().dtype()),
            "it needs states with a row for each source, the first of them floats");
    require(options.start_id >= 0 && options.end_id >= 0, "start_id and end_id must not be negative");
    const LoD outer = states.front().lod();
    const Builder builder(states.front());

    const std::vector<Var> initial = start(states, options).carried();
    WhileOptions loop{std::vector<size_t>(initial.size() - 1)};
    std::iota(loop.varying.begin(), loop.varying.end(), 1);
    const Var limit = extent(builder, options.max_length);
    const auto goes_on = [&](const std::vector<Var>& carried) {
      const Search search = Search::of(carried);
      const Var any_live = reduce_sum(cast(is_live(search.chosen, options), i64)) > 0;
      return logical_and(less_than(search.length, limit), any_live);
    };
    const auto pass = [&](const std::vector<Var>& carried) {
      return advance(Search::of(carried), step, options, outer).carried();
    };
    const Search found = Search::of(while_loop(goes_on, pass, initial, loop, where));

    const Var lengths = sequence_lengths(found.ids);
    const Var ids = sequence_slice(found.ids, full_like(lengths, 1), lengths - 1);
    return Hypotheses{regroup(ids, nested(outer, ids.lod())), regroup(found.scores, nested(outer, lengths.lod()))};
  });
}

}  // namespace lodc
