#include "support/testing.h"

namespace lodc::test {
namespace {

LoDTensor crf_loss(const LoDTensor& emission, const LoDTensor& transition, const LoDTensor& label) {
  return evaluate("linear_chain_crf", {{"Emission", emission}, {"Transition", transition}, {"Label", label}})[0];
}

TEST_CASE("a CRF rejects labels and tables that do not fit") {
  const LoDTensor emission = "[([0, 0], [0, 0]), ([0, 0])]"_t;
  const LoDTensor transition(f32, {4, 2});
  CHECK_FAILS(crf_loss(emission, transition, "i64[0, 2, 0]"_t), "linear_chain_crf", "Label[1] is 2", "2 tags");
  CHECK_FAILS(crf_loss(emission, transition, "i64[0, 1, -1]"_t), "Label[2] is -1");
  CHECK_FAILS(crf_loss(emission, transition, "i64[(0), (1, 1)]"_t), "grouped alike");
  CHECK_FAILS(crf_loss(emission, LoDTensor(f32, {2, 2}), "i64[0, 1, 0]"_t), "[tags + 2, tags]");
  CHECK_FAILS(crf_loss("[[0, 0]]"_t, transition, "i64[0]"_t), "no LoD");
}

TEST_CASE("a CRF keeps a sequence that is NaN or has no path from spoiling the others") {
  Program program;
  const Builder b(program);
  const Var emission = b.data("emission", f32, {2}, 1);
  const Var transition = crf_transition(emission);
  const Var loss = linear_chain_crf(emission, transition, b.data("label", i64, {}, emission.lod()));
  const Var slope = gradients({loss}, {emission})[0];
  const LoDTensor scores = "[([0, 0], [0, 0]), ([0, 0], [-inf, -inf]), ([nan, 0], [0, 0])]"_t;
  const TensorMap results =
      run_both_ways(program, {{"emission", scores}, {"label", "i64[(0, 1), (0, 1), (0, 1)]"_t}}, {loss, slope});
  CHECK_CLOSE(results.at(loss.name()), "[[1.386294], [inf], [nan]]"_t);
  CHECK_CLOSE(results.at(slope.name()), "[([-0.5, 0.5], [0.5, -0.5]), ([-1, 0], [0, -1]), ([nan, nan], [nan, nan])]"_t);
  const LoDTensor path = evaluate("crf_decoding", {{"Emission", scores}, {"Transition", LoDTensor(f32, {4, 2})}})[0];
  CHECK(std::ranges::all_of(path.values<int64_t>(), [](int64_t tag) { return tag == 0 || tag == 1; }));
}

TEST_CASE("a CRF gives the same for any number of threads, and agrees with -O0 on each instruction set") {
  const int64_t tags = GENERATE(3, 17, 32);
  Program program;
  const Builder b(program);
  const Var emission = b.data("emission", f32, {tags}, 1);
  const Var transition = b.feed("transition", {f32, {tags + 2, tags}});
  const Var loss = b.output(linear_chain_crf(emission, transition, b.data("label", i64, {}, emission.lod())));
  b.output(crf_decoding(emission, transition));
  for (const Var& slope : gradients({loss}, {emission, transition})) b.output(slope);
  std::mt19937 random(1);
  const std::vector<int64_t> lengths{300, 0, 1, 2, 40, 250, 7};
  const TensorMap feeds{{"emission", random_sequences(random, f32, lengths, {tags})},
                        {"transition", random_tensor(random, f32, {tags + 2, tags})},
                        {"label", random_sequences(random, i64, lengths, {}, tags)}};
  Scope scope;
  const auto on_threads = [&](int threads) {
    return Executor(compile(program), scope, {.threads = threads}).run(feeds).by_name();
  };
  CHECK(on_threads(1) == on_threads(3));

  on_each_target([&] { CHECK_NOTHROW(run_both_ways(program, feeds, {}, {}, 2e-4)); });
}

TEST_CASE("transition tables of one name are one parameter") {
  Program program;
  const Var emission = Builder(program).data("emission", f32, {3}, 1);
  const Var shared = crf_transition(emission, {.name = "crf"});
  CHECK(shared.type() == Type{f32, {5, 3}});
  CHECK(crf_transition(emission, {.name = "crf"}).id() == shared.id());
  CHECK(crf_transition(emission).id() != crf_transition(emission).id());
}

TEST_CASE("norm_by_times divides only the gradient of CTC, which is 0 where nothing aligns") {
  Program program;
  const Builder b(program);
  const Var logits = b.data("logits", f32, {2}, 1);
  const Var loss = warpctc(logits, b.data("label", i32, {}, 1), {.norm_by_times = true});
  const Var slope = gradients({loss}, {logits})[0];
  const TensorMap results = run_both_ways(
      program, {{"logits", "[([0, 0], [0, 0]), ([0, 0], [0, 0]), ()]"_t}, {"label", "i32[(), (1, 1), (1)]"_t}},
      {loss, slope});
  CHECK_CLOSE(results.at(loss.name()), "[[1.386294], [inf], [inf]]"_t);
  CHECK_CLOSE(results.at(slope.name()), "[([-0.25, 0.25], [-0.25, 0.25]), ([0, 0], [0, 0]), ()]"_t);
}

TEST_CASE("CTC and edit distance name the input that is wrong") {
  const auto ctc = [](const LoDTensor& label, int64_t blank) {
    return evaluate("warpctc", {{"Logits", "[([0, 0], [0, 0])]"_t}, {"Label", label}}, {{"blank", blank}});
  };
  CHECK_FAILS(ctc("i64[(1, 0)]"_t, 0), "Label[1] is 0", "blank");
  CHECK_FAILS(ctc("i64[(2)]"_t, 0), "Label[0] is 2", "2 classes");
  CHECK_FAILS(ctc("i64[(1)]"_t, 2), "blank and the last class");
  CHECK_FAILS(ctc("i64[(1), (1)]"_t, 0), "the sequences of Logits and Label");
  CHECK_FAILS(
      evaluate("edit_distance", {{"Hyps", "i64[(1), (1)]"_t}, {"Refs", "i64[(1), ()]"_t}}, {{"normalized", true}}),
      "reference 1 is empty");
}

TEST_CASE("chunk counts add up over batches") {
  Program program;
  const Builder b(program);
  const Var label = b.data("label", i64, {}, 1);
  const ChunkScores scores = chunk_eval(b.data("guess", i64, {}, label.lod()), label, 2);
  Scope scope;
  Executor run(compile(program, {.fetch = {scores.inferred, scores.labelled, scores.correct}}), scope);
  ChunkCounts counts;
  CHECK(counts.f1() == 0);
  counts.add(run.run({{"guess", "i64[(0, 1, 4, 2)]"_t}, {"label", "i64[(0, 1, 4, 0)]"_t}}), scores);
  counts.add(run.run({{"guess", "i64[(2, 3), (3, 4, 4)]"_t}, {"label", "i64[(2, 3), (3, 0, 0)]"_t}}), scores);
  CHECK(counts.precision() == 3.0 / 4);
  CHECK(counts.recall() == 3.0 / 6);
  CHECK(counts.f1() == 0.6);
  CHECK_FAILS(run.run({{"guess", "i64[(5)]"_t}, {"label", "i64[(0)]"_t}}), "Inference[0] is 5", "0 to 4");
}

}  // namespace
}  // namespace lodc::test
