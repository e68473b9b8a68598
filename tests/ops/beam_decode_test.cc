#include "support/testing.h"

namespace lodc::test {
namespace {

constexpr int64_t vocabulary = 4;
constexpr int64_t end_id = 1;

struct Hypothesis {
  double score = 0;
  std::vector<int64_t> ids{};

  bool has_ended() const { return !ids.empty() && ids.back() == end_id; }
};

/// The next scores depend on the last id, on a state that sums a row for each id so far, on the whole prefix, and on
/// the source's own sequence: on each way that a step has of knowing things.
struct TableModel {
  std::mt19937 random{7};
  LoDTensor table = random_tensor(random, f64, {vocabulary, vocabulary});
  LoDTensor memory = random_tensor(random, f64, {vocabulary, vocabulary});

  Hypotheses decode(const Var& source, const BeamOptions& options) const {
    const Builder b(source);
    const auto step = [&](const Prefixes& prefixes) {
      const Var state = prefixes.states[0] * 0.5 + take_rows(constant(b, memory), prefixes.last);
      const Var history = sequence_pool(take_rows(constant(b, memory), prefixes.ids), Pool::average);
      const Var context = sequence_expand_as(sequence_pool(source, Pool::first), prefixes.last);
      return Continuations{take_rows(constant(b, table), prefixes.last) + state + history + context, {state}};
    };
    return beam_decode({sequence_pool(source, Pool::last)}, step, options);
  }

  double next_score(const double* first, const double* last, std::vector<int64_t> prefix, int64_t start,
                    int64_t id) const {
    prefix.insert(prefix.begin(), start);
    double state = last[id];
    double history = 0;
    for (const int64_t seen : prefix) {
      const double row = memory.values<double>()[seen * vocabulary + id];
      state = state * 0.5 + row;
      history += row / static_cast<double>(prefix.size());
    }
    return table.values<double>()[prefix.back() * vocabulary + id] + state + history + first[id];
  }

  /// With a beam that is wide enough, this lists every sequence.
  std::vector<Hypothesis> search(const double* first, const double* last, const BeamOptions& options) const {
    std::vector<Hypothesis> beam(1);
    for (int64_t length = 0; length < options.max_length.value(); ++length) {
      for (const Hypothesis& old : std::exchange(beam, {})) {
        if (old.has_ended()) beam.push_back(old);
        for (int64_t id = 0; id < vocabulary && !old.has_ended(); ++id) {
          const double score = old.score + next_score(first, last, old.ids, options.start_id, id);
          if (std::isfinite(score)) beam.emplace_back(Hypothesis{score, old.ids}).ids.push_back(id);
        }
      }
      std::ranges::sort(beam, std::greater(), &Hypothesis::score);
      beam.resize(std::min<size_t>(beam.size(), options.beam_size));
    }
    return beam;
  }

  void check(const LoDTensor& sources, const BeamOptions& options) const {
    BatchBuilder ids(i64, {}, 2);
    BatchBuilder scores(f64, {}, 1);
    const Offsets& offsets = sources.lod().back();
    for (size_t s = 0; s + 1 < offsets.size(); ++s) {
      const auto row = [&](int64_t k) { return sources.values<double>().data() + k * vocabulary; };
      std::vector<std::vector<int64_t>> own_ids;
      std::vector<double> own_scores;
      for (const Hypothesis& found : search(row(offsets[s]), row(offsets[s + 1] - 1), options)) {
        own_ids.push_back(found.ids);
        own_scores.push_back(found.score);
      }
      ids.append(own_ids);
      scores.append(own_scores);
    }
    const auto inside_sources = [&](const LoDTensor& x) {
      std::vector<Offsets> lod(sources.lod().begin(), sources.lod().end() - 1);
      lod.insert(lod.end(), x.lod().begin(), x.lod().end());
      return x.reshaped(x.dims(), lod);
    };

    Program program;
    const Builder b(program);
    const Hypotheses found =
        decode(b.data("source", f64, {vocabulary}, static_cast<int>(sources.lod().size())), options);
    b.output(found.ids, "ids");
    b.output(found.scores, "scores");
    const TensorMap results = run_both_ways(parse_program(to_string(program)), {{"source", sources}});
    CHECK(results.at("ids") == inside_sources(ids));
    CHECK_CLOSE(results.at("scores"), inside_sources(scores), 1e-12);
  }
};

TEST_CASE("a beam that is wide enough finds every sequence, best first") {
  TableModel model;
  const LoDTensor sources = random_sequences(model.random, f64, {2, 1, 3}, {vocabulary});
  model.check(sources, {.beam_size = 1000, .end_id = end_id, .max_length = 4});
}

TEST_CASE("a narrow beam keeps what a plain search keeps") {
  TableModel model;
  const LoDTensor sources = random_sequences(model.random, f64, {2, 1, 3, 1, 2, 4, 1, 1}, {vocabulary});
  const int64_t beam_size = GENERATE(1, 3);
  const int64_t start_id = GENERATE(0, 1);
  model.check(sources, {.beam_size = beam_size, .start_id = start_id, .end_id = end_id, .max_length = 6});
}

TEST_CASE("beam_decode takes nested sources, no sources, no steps and forbidden ids") {
  TableModel model;
  const BeamOptions options{.beam_size = 5, .end_id = end_id, .max_length = 3};
  model.check(random_tensor(model.random, f64, {4, vocabulary}, {{0, 2, 2, 3}, {0, 1, 3, 4}}), options);
  model.check(random_sequences(model.random, f64, {}, {vocabulary}), options);
  model.check(random_sequences(model.random, f64, {1, 2}, {vocabulary}), {.max_length = 0});
  // One source has no way on, one can only end, and one never can.
  model.check("f64[([-inf, -inf, -inf, -inf]), ([-inf, 0, -inf, -inf]), ([0, -inf, 1, -inf])]"_t, options);
}

TEST_CASE("beam_decode names what is wrong with a step") {
  Program program;
  const Var state = Builder(program).data("state", f32, {3});
  const auto same = [](const Prefixes& p) { return Continuations{p.states[0], p.states}; };
  CHECK_FAILS(beam_decode({}, same, {}), "beam_decode_test.cc", "a row for each source");
  CHECK_FAILS(beam_decode({state}, same, {.beam_size = 0}), "beam_size must be positive");
  CHECK_FAILS(beam_decode({state}, [](const Prefixes& p) { return Continuations{p.states[0], {}}; }, {}),
              "1 states, but gives 0");
  CHECK_FAILS(beam_decode({state}, [](const Prefixes& p) { return Continuations{p.last, p.states}; }, {}),
              "f32[prefixes, vocabulary]");
  CHECK_FAILS(value_of(beam_decode({state}, same, {}).ids, {{"state", "[[0, nan, 0]]"_t}}), "candidate 1 of prefix 0",
              "NaN");
}

}  // namespace
}  // namespace lodc::test
