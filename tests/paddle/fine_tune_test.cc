// Training a loaded model again. cases/fine_tuning.py recorded Paddle's steps.

#include "support/testing.h"

namespace lodc::test {
namespace {

struct PaddleTraining {
  PaddleTraining() {
    python_output(fmt::format("paddle/unpack.py '{}/tests/paddle/recordings/fine_tuning.tar.xz' '{}'", LODC_SOURCE_DIR,
                              folder.path().string()));
  }

  Path file(const std::string& name) const { return folder / recording / "1.8" / name; }
  TensorMap read(const char* stem, int step) const { return read_npz(file(fmt::format("{}{}.npz", stem, step))); }

  static constexpr int last_step = 4;
  TemporaryFolder folder;
  std::string recording;
};

TEST_CASE_METHOD(PaddleTraining, "a CNN that Paddle saved for inference trains as in Paddle", "[paddle]") {
  recording = "shared_batch_norm";
  Model model = load_model(file("model"));
  switch_to_training(model.program);
  const Builder b(model.program);
  const Var loss = mean(softmax_with_cross_entropy(b.var("scores.tmp_1"), b.data("label", i64, {1})));
  Momentum({.learning_rate = 0.05, .momentum = 0.9}).minimize(loss);
  Executor executor(compile(model.program, {.fetch = {loss}}), model.scope);
  for (int step = 0; step <= last_step; ++step)
    CHECK_CLOSE(executor.run(read("feed", step))[0], read("out", step).at("loss"), 1e-4);

  Scope paddles;
  const LoadReport report = load_parameters(file("persistables"), model.program, paddles);
  CHECK(report.complete());
  CHECK(std::ranges::count(report.loaded, "variance") == 1);
  for (const std::string& name : report.loaded) {
    INFO(name);
    CHECK_CLOSE(model.scope.get(name), paddles.get(name), 1e-4);
  }
}

TEST_CASE_METHOD(PaddleTraining, "a save_persistables folder loads by name into the builder's layers", "[paddle]") {
  recording = "named_as_in_lodc";
  Program program;
  const Var rows = embedding(Builder(program).data("words", i64, {1}, 1), 9, 4, {.name = "table"});
  const Var scores = fc(sequence_pool(lstm(rows, 3, {.name = "lstm"}).hidden, Pool::last), 3, {.name = "out"});
  Scope scope;
  const LoadReport report = load_parameters(file("persistables"), program, scope);
  CHECK(report.complete());
  CHECK(std::ranges::count(report.unused, "lstm.b_moment1_0") == 1);
  const TensorMap feeds{{"words", read("feed", last_step).at("words")}};
  CHECK_CLOSE(run_both_ways(program, feeds, {scores}, scope).at(scores.name()), read("out", last_step).at("scores"));
}

TEST_CASE("a saved inference model, returned to training, takes the steps of the program that it came from") {
  Program original;
  const Builder b(original);
  const Var x = b.data("x", f32, {3}, 1);
  const Var twice = batch_norm(tanh(batch_norm(x, {.name = "shared"})), {.name = "shared"});
  const auto cell = [](const ScanStep& step) { return CellResult{{dropout(step.inputs[0], 0.5) + step.states[0]}}; };
  b.output(scan({dropout(twice, 0.3)}, {zero_state(x, {3})}, cell).outputs[0], "y");
  Scope scope;
  initialize(original, scope);
  const TemporaryFolder folder;
  save_inference_model(folder / "model.lodm", original, scope, {"y"});
  Model model = load_model(folder / "model.lodm");
  switch_to_training(model.program);
  switch_to_training(model.program);
  model.program = parse_program(to_string(model.program));

  std::mt19937 random(1);
  const TensorMap feeds{{"x", random_sequences(random, f32, {4, 3}, {3})}};
  CHECK(Executor(compile(model.program), model.scope).run(feeds)[0] ==
        Executor(compile(original), scope).run(feeds)[0]);
  CHECK(scope.get("shared.mean") != "[0, 0, 0]"_t);
  CHECK(model.scope.tensors() == scope.tensors());

  append_backward(mean(twice));
  CHECK_FAILS(switch_to_training(original), "before adding gradients");
}

TEST_CASE("statistics that are frozen or in a sub-block stay so in training") {
  Program program = parse_program(R"(
    feed x: f32[x.rows, 1]
    param one: f32[1] = fill_constant(value=1)
    frozen mean: f32[1] = fill_constant(value=2)
    y, a, b = batch_norm(x, one, one, mean, one, epsilon=0, is_test=true, use_global_stats=true)
    z = call(x, one, mean, body={(x: f32[x.rows, 1], one: f32[1], mean: f32[1])
      y, a, b = batch_norm(x, one, one, mean, one, epsilon=0, is_test=true)
      return y})
    return y, z)");
  switch_to_training(program);
  CHECK(program.updates.empty());
  for (const auto& [name, value] : run_both_ways(program, {{"x", "[[3], [7]]"_t}})) CHECK_CLOSE(value, "[[2], [6]]"_t);
}

}  // namespace
}  // namespace lodc::test
