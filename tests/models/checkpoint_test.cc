#include "support/testing.h"

namespace lodc::test {
namespace {

Program classifier(bool sparse) {
  Program program;
  program.seed = 7;
  const Builder b(program);
  const Var text =
      sequence_pool(dropout(embedding(b.data("words", i64, {}, 1), 20, 8, {.name = "table"}), 0.3), Pool::sqrt);
  const Var scores = fc(dropout(text, 0.3), 3, {.name = "head"}).named("scores");
  const Var loss = b.output(mean(softmax_with_cross_entropy(scores, b.data("label", i64))), "loss");
  const Var step = step_count(b);
  const Var rate = warm_up(step, 3, cosine_decay(step, 0.1, 10));
  if (sparse) {
    AdamW({.learning_rate = rate, .lazy = true, .clip_norm = 0.5}).minimize(loss);
  } else {
    RmsProp({.learning_rate = rate, .momentum = 0.5, .centered = true}).minimize(loss);
  }
  return program;
}

TensorMap batch(int number) {
  std::mt19937 random(number);
  return {{"words", random_sequences(random, i64, {3, 0, number % 4}, {}, 20)},
          {"label", random_tensor(random, i64, {3}, {}, 3)}};
}

void train(const Program& program, Scope& scope, int first, int end) {
  Executor step(compile(program), scope);
  for (int number = first; number < end; ++number) step.run(batch(number));
}

LoDTensor scores_of(const Program& program, Scope& scope) {
  return Executor(compile(program, {.fetch = {"scores"}, .inference = true}), scope).run(batch(1))[0];
}

TEST_CASE("training resumed from a checkpoint gives the same bits as training straight through") {
  const bool sparse = GENERATE(false, true);
  const bool map = GENERATE(false, true);
  const TemporaryFolder folder;
  const Program program = classifier(sparse);
  Scope straight;
  train(program, straight, 0, 8);
  Scope stopped;
  train(program, stopped, 0, 4);
  save_checkpoint(folder / "half.lodm", program, stopped);
  REQUIRE_FALSE(stopped.get("table.w") == straight.get("table.w"));

  Model loaded = load_model(folder / "half.lodm", {.map = map});
  train(loaded.program, loaded.scope, 4, 8);
  CHECK(loaded.scope.tensors() == straight.tensors());

  const Program rebuilt = classifier(sparse);
  Scope scope;
  REQUIRE(load_parameters(folder / "half.lodm", rebuilt, scope, {.map = map}).complete());
  train(rebuilt, scope, 4, 8);
  CHECK(scope.tensors() == straight.tensors());
  CHECK(load_model(folder / "half.lodm").scope.tensors() == stopped.tensors());
}

TEST_CASE("an inference program shares the weights, and does not disturb training") {
  const Program program = classifier(true);
  Scope alone;
  train(program, alone, 0, 3);

  Scope scope;
  Executor step(compile(program), scope);
  Executor predict(compile(for_inference(program, {"scores"})), scope);
  const auto scores = [&] { return predict.run({{"words", batch(1).at("words")}})[0]; };
  for (int number = 0; number < 3; ++number) {
    const LoDTensor before = scores();
    CHECK(scores() == before);
    step.run(batch(number));
    CHECK_FALSE(scores() == before);
  }
  CHECK(scope.tensors() == alone.tensors());
  CHECK(scores() == scores_of(program, alone));
}

TEST_CASE("a mapped model serves from its file, which it keeps alive and never writes") {
  const TemporaryFolder folder;
  const Path path = folder / "served.lodm";
  const Program program = classifier(true);
  Scope scope;
  train(program, scope, 0, 2);
  save_inference_model(path, program, scope, {"scores"});

  LoDTensor kept;
  {
    Model served = load_model(path, {.map = true});
    CHECK(Executor(compile(served.program), served.scope).run({{"words", batch(1).at("words")}})[0] ==
          scores_of(program, scope));
    kept = served.scope.get("table.w");
  }
  CHECK(kept.is_read_only());
  LoDTensor written = kept;
  written.mutable_values<float>()[0] += 1;
  CHECK_FALSE(written == kept);

  std::string bytes = read_file(path);
  bytes.back() ^= 1;
  write_file(path, bytes);
  CHECK(kept == scope.get("table.w"));
  CHECK_FAILS(load_model(path, {.map = true}), "checksum");
  CHECK_NOTHROW(load_model(path, {.map = true, .checksum = false}));
  bytes.pop_back();
  write_file(path, bytes);
  CHECK_FAILS(load_model(path, {.map = true, .checksum = false}), "cut short");
}

}  // namespace
}  // namespace lodc::test
