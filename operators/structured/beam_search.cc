#include "lodc/operators/structured/beam_search.h"

#include <numeric>

#include "lodc/operators/kernels/beam.h"
#include "lodc/operators/kernels/log_domain.h"
#include "lodc/operators/op_support.h"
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

/// The inputs of `beam_select`.
template <class T>
class Candidates {
 public:
  explicit Candidates(const KernelContext& k)
      : sources_(k.input(0).offsets()),
        width_(k.input(0).dim(1)),
        scores_(k.input(0).data<T>()),
        pre_ids_(k.input(1).data<int64_t>()),
        pre_scores_(k.input(2).data<T>()),
        ids_(k.input_count(3) > 0 ? k.input(3).data<int64_t>() : nullptr),
        end_id_(k.attr<int64_t>("end_id")),
        drop_impossible_(k.attr<bool>("drop_impossible")) {}

  /// How many `source` has, or `most` if that is fewer.
  int64_t count(int64_t source, int64_t most) const {
    int64_t found = 0;
    for (int64_t prefix = sources_[source]; prefix < sources_[source + 1]; ++prefix) {
      const std::span<const T> row = scores_of(prefix);
      for (size_t c = 0; c < row.size() && found < most; ++c) found += is_allowed(row[c]) ? 1 : 0;
    }
    return found;
  }

  void offer(int64_t source, kernels::Beam<T> beam) const {
    for (int64_t prefix = sources_[source]; prefix < sources_[source + 1]; ++prefix) {
      const std::span<const T> row = scores_of(prefix);
      for (int64_t c = 0; c < std::ssize(row); ++c) {
        if (!beam.may_take(row[c]) || !is_allowed(row[c])) continue;
        require(!std::isnan(row[c]), "candidate {} of prefix {} has the score NaN", c, prefix);
        beam.take(row[c], id_of(prefix, c), prefix);
      }
    }
  }

 private:
  bool has_ended(int64_t prefix) const { return pre_ids_[prefix] == end_id_; }
  bool is_allowed(T score) const { return !drop_impossible_ || score != kernels::impossible<T>; }
  std::span<const T> scores_of(int64_t prefix) const {
    return has_ended(prefix) ? std::span(pre_scores_ + prefix, 1) : std::span(scores_ + prefix * width_, width_);
  }
  int64_t id_of(int64_t prefix, int64_t column) const {
    if (has_ended(prefix)) return end_id_;
    return ids_ == nullptr ? column : ids_[prefix * width_ + column];
  }

  std::span<const int64_t> sources_;
  int64_t width_;
  const T* scores_;
  const int64_t* pre_ids_;
  const T* pre_scores_;
  const int64_t* ids_;
  int64_t end_id_;
  bool drop_impossible_;
};

template <class T>
void measure_selection(const KernelContext& k) {
  const Candidates<T> candidates(k);
  const int64_t beam_size = k.attr<int64_t>("beam_size");
  const auto kept = k.new_offsets();
  for (int64_t s = 0; s + 1 < std::ssize(kept); ++s) kept[s + 1] = kept[s] + candidates.count(s, beam_size);
}

template <class T>
void select_kernel(const KernelContext& k, const Machine<T>& machine) {
  const Candidates<T> candidates(k);
  const auto kept = k.output(0).offsets();
  int64_t* ids = k.output(0).data<int64_t>();
  T* scores = k.output(1).data<T>();
  int64_t* parents = k.output(2).data<int64_t>();
  for_each_sequence(machine, k.input(0).offsets(), k.input(0).numel() * 4, [&](int64_t s) {
    const int64_t first = kept[s];
    if (first < kept[s + 1]) candidates.offer(s, {scores + first, ids + first, parents + first, kept[s + 1] - first});
  });
}

OpSchema select_op() {
  OpSchema schema("beam_select", "Each source's best candidates, best first: what beam search runs on.");
  return with_float_kernels(
      add_beam_attributes(schema)
          .example("s = [([-5, -2], [0, 0])]; i = i64[1, 0]; p = [-1, -3]; beam_select(s, i, p, beam_size=2, end_id=0) "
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
          .measure([](const KernelContext& k) {
            k.input(0).dtype() == f32 ? measure_selection<float>(k) : measure_selection<double>(k);
          }),
      [](const KernelContext& k, const auto& machine) { select_kernel(k, machine); });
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
      .measure([](const KernelContext& k) {
        const auto offsets = k.new_offsets();
        for (const int64_t group : k.input(0).values<int64_t>()) {
          if (kernels::in_range(group, std::ssize(offsets) - 1)) ++offsets[group + 1];
        }
        std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
      })
      .kernel(i64, [](const KernelContext& k) {
        const auto index = k.input(0).values<int64_t>();
        const auto offsets = k.output(0).offsets();
        int64_t* out = k.output(0).data<int64_t>();
        auto* next = k.scratch<int64_t>();
        std::copy(offsets.begin(), offsets.end() - 1, next);
        for (int64_t place = 0; place < std::ssize(index); ++place) {
          if (kernels::in_range(index[place], std::ssize(offsets) - 1)) out[next[index[place]]++] = place;
        }
      });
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

/// The hypotheses that the steps of a search hold, as rows of those steps.
class Backtrace {
 public:
  void run(const KernelContext& k) {
    const Operand ids = k.input(0);
    const auto steps = ids.offsets(0);
    const int64_t sources = steps.size() > 1 ? steps[1] : 0;
    for (int64_t step = 0; step < std::ssize(steps); ++step)
      require(steps[step] == step * sources, "its steps have different numbers of sources");
    by_source.assign(1, 0);
    by_hypothesis.assign(1, 0);
    rows.clear();
    for (int64_t source = 0; source < sources; ++source) {
      const auto first_row = [&](int64_t step, int64_t past) {
        return ids.offsets(2)[ids.offsets(1)[steps[step] + source + past]];
      };
      int64_t step = std::ssize(steps) - 2;
      while (step > 0 && first_row(step, 0) == first_row(step, 1)) --step;
      ends_.resize(first_row(step, 1) - first_row(step, 0));
      std::iota(ends_.begin(), ends_.end(), first_row(step, 0));
      visit_dtype(k.input(1).dtype(), [&]<class T>(T) {
        const T* scores = k.input(1).data<T>();
        const auto rank = [&](int64_t row) {
          return std::tuple(std::isnan(scores[row]), std::isnan(scores[row]) ? 0 : -scores[row], row);
        };
        std::ranges::sort(ends_, {}, rank);
      });
      for (const int64_t row : ends_) follow(ids, step, row, k.attr<int64_t>("end_id"));
      by_source.push_back(std::ssize(by_hypothesis) - 1);
    }
  }

  Offsets by_source;
  Offsets by_hypothesis;
  Ints rows;

 private:
  void follow(const Operand& ids, int64_t last_step, int64_t row, int64_t end_id) {
    const auto by_prefix = ids.offsets(2);
    const auto first_prefix = [&](int64_t step) { return ids.offsets(1)[ids.offsets(0)[step]]; };
    for (int64_t step = last_step;; --step) {
      if (step == last_step || ids.data<int64_t>()[row] != end_id) rows.push_back(row);
      if (step == 0) break;
      const int64_t prefix = std::ranges::upper_bound(by_prefix, row) - by_prefix.begin() - 1 - first_prefix(step);
      row = by_prefix[first_prefix(step - 1)] + prefix;
      require(row < by_prefix[first_prefix(step)], "step {} has more prefixes than the step before has rows", step);
    }
    std::reverse(rows.begin() + by_hypothesis.back(), rows.end());
    by_hypothesis.push_back(std::ssize(rows));
  }

  Ints ends_;
};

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
      .measure([](const KernelContext& k) {
        auto& trace = k.workspace<Backtrace>();
        trace.run(k);
        k.set_new_offsets(0, trace.by_source);
        k.set_new_offsets(1, trace.by_hypothesis);
      })
      .kernel(i64, [](const KernelContext& k) {
        for (const int slot : {0, 1}) {
          visit_dtype(k.input(slot).dtype(), [&]<class T>(T) {
            const T* from = k.input(slot).data<T>();
            std::ranges::transform(k.workspace<Backtrace>().rows, k.output(slot).data<T>(),
                                   [&](int64_t row) { return from[row]; });
          });
        }
      });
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
