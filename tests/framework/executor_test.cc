#include <sys/mman.h>

#include <atomic>

#include "support/testing.h"

namespace lodc::test {
namespace {

int calls_counted = 0;

/// Out = X * Gain. It throws, from inside a parallel region, for a negative element.
void register_test_ops() {
  if (OpRegistry::global().find("picky_gain") != nullptr) return;
  register_op(OpSchema("picky_gain")
                  .input("X")
                  .input("Gain")
                  .output("Out")
                  .infer([](InferShapeContext& context) {
                    require(context.input("Gain").numel() == 1, "Gain must be one number");
                    context.set_output("Out", {context.input("X").dtype, context.input("X").shape});
                    context.share_lod("X", "Out");
                  })
                  .gradient([](GradOpMaker& g) {
                    g.set_input_grad("X", g.output_grad("Out") * g.input("Gain"));
                    g.set_input_grad("Gain", reduce_sum(g.output_grad("Out") * g.input("X")));
                  })
                  .kernels<float, double>([]<class T>(const KernelContext& k) {
                    ++calls_counted;
                    const auto x = k.input("X").values<T>();
                    const auto out = k.output("Out").values<T>();
                    k.parallel_for(std::ssize(x), 1'000'000, [&](int64_t begin, int64_t end) {
                      for (int64_t at = begin; at < end; ++at) {
                        if (x[at] < 0) throw std::domain_error("too negative");
                        out[at] = x[at] * k.input("Gain").values<T>()[0];
                      }
                    });
                  }));
}

struct Trainer {
  Program program;
  Var loss;

  Trainer() {
    register_test_ops();
    const Builder b(program);
    const Var words = b.data("words", i64, {}, 1);
    const Var gain = b.parameter({f32, {1}}, {.name = "gain", .initializer = init::constant(1)});
    const Var weights = append_op("picky_gain", {{"X", b.data("weights", f32, {1}, 1)}, {"Gain", gain}});
    const Var text = sequence_pool(dropout(embedding(words, 5, 4), 0.2) * weights, Pool::sum);
    loss = mean(softmax_with_cross_entropy(fc(text, 2), b.data("label", i64)));
    Adam().minimize(loss);
  }

  /// A good batch, but for one feed.
  static TensorMap batch(const std::string& name = "label", const LoDTensor& value = "i64[0, 1]"_t) {
    return {
        {name, value}, {"words", "i64[(1, 2), (4)]"_t}, {"weights", "[([1], [2]), ([3])]"_t}, {"label", "i64[0, 1]"_t}};
  }
};

TEST_CASE("a run that fails says why, changes nothing, and leaves the Executor sound") {
  const Trainer model;
  const auto plan = compile(model.program, {.fetch = {model.loss}, .optimize = GENERATE(true, false)});
  Scope scope;
  Scope undisturbed;
  Executor executor(plan, scope, {.threads = 2});
  Executor control(plan, undisturbed, {.threads = 2});
  const auto rejects = [&](const TensorMap& feeds, std::initializer_list<std::string> parts) {
    CHECK_THAT(missing_from(error_of([&] { executor.run(feeds); }), parts), Catch::Matchers::Equals(""));
    CHECK(scope.tensors() == undisturbed.tensors());
    CHECK(executor.run(Trainer::batch())[0] == control.run(Trainer::batch())[0]);
    CHECK(scope.tensors() == undisturbed.tensors());
  };
  rejects(Trainer::batch("words", "i64[(1, 5), (4)]"_t),
          {"executor_test.cc:", "lookup_table", "id 5 at position 1", "words"});
  rejects(Trainer::batch("words", "i64[(1, 2), (-1)]"_t), {"id -1 at position 2"});
  rejects(Trainer::batch("label", "i64[0, 2]"_t), {"softmax_with_cross_entropy", "id 2"});
  rejects(Trainer::batch("label", "i64[0]"_t), {"words.0.count = 2", "label.rows = 1"});
  rejects(Trainer::batch("label", "[0, 1]"_t), {"feed label", "i64[label.rows]", "f32[2]"});
  rejects(Trainer::batch("words", "i64[1, 2, 4]"_t), {"feed words", "over words.0"});
  rejects(Trainer::batch("weights", "[([1, 1]), ([3, 3])]"_t), {"feed weights", "f32[2, 2]"});
  rejects(Trainer::batch("weights", "[([1]), ([2], [3])]"_t), {"grouped alike", "words.0", "weights.0"});
  rejects(Trainer::batch("weights", "[([1], [2]), ([-3])]"_t), {"picky_gain", "too negative"});
  rejects(Trainer::batch("labels", "i64[0, 1]"_t), {"no feed labels"});
  rejects({{"words", "i64[(1)]"_t}}, {"weights", "missing"});
}

TEST_CASE("an update written before a failing op waits for it") {
  register_test_ops();
  const Program program = parse_program(R"(
    feed x: f32[n]
    param w: f32[1] = fill_constant(value=1)
    w = scale(w, bias=1)
    y = picky_gain(x, w)
    return y)");
  Scope scope;
  Executor executor(compile(program), scope);
  CHECK_FAILS(executor.run({{"x", "[-1]"_t}}), "too negative");
  CHECK(scope.get("w") == "[1]"_t);
  CHECK(executor.run({{"x", "[3]"_t}})[0] == "[6]"_t);
  CHECK(scope.get("w") == "[2]"_t);
}

TEST_CASE("updates may swap parameters, and old and new versions can be fetched") {
  const Program program = parse_program(R"(
    param a: f32[1] = fill_constant(value=1)
    param b: f32[1] = fill_constant(value=2)
    param c: f32[1] = fill_constant(value=5)
    a = assign(b)
    b = assign(a#0)
    c = square(c)
    return a, b, c, c#0)");
  CHECK(run_both_ways(program, {}) == TensorMap{{"a", "[2]"_t}, {"b", "[1]"_t}, {"c", "[25]"_t}, {"c#0", "[5]"_t}});
}

TEST_CASE("results stay valid after later runs, unless they are views") {
  Scope scope;
  Executor executor(compile(parse_program("feed x: f32[n] over s y = square(x)")), scope);
  std::vector<Results> kept;
  std::vector<LoDTensor> tensors;
  const auto filled = [](int count, int value) {
    return LoDTensor::from(std::vector<float>(count, value), {count}, {{0, count}});
  };
  for (int k = 0; k < 10; ++k) {
    kept.push_back(executor.run({{"x", filled(10 - k, k)}}));
    tensors.push_back(executor.run({{"x", filled(10 - k, k)}})["y"]);
  }
  for (int k = 0; k < 10; ++k) {
    CHECK(kept[k][0] == filled(10 - k, k * k));
    CHECK(tensors[k] == kept[k][0]);
  }
  const LoDTensor view = executor.run_views({{"x", "[(3)]"_t}})[0];
  CHECK(view.is_view());
  CHECK(view == "[(9)]"_t);
  CHECK_FAILS(executor.run({{"x", view}}), "arena");
}

TEST_CASE("parameters can be named, shared, read and assigned") {
  Program program;
  const Builder b(program);
  const LayerOptions shared{.name = "layer", .weight = {.initializer = init::constant(2), .learning_rate = 0.5}};
  const Var x = b.data("x", f32, {1});
  const Var loss = reduce_sum(fc(fc(x, 1, shared), 1, shared));
  Sgd({.learning_rate = 0.1}).minimize(loss);
  CHECK(program.arguments(VarKind::parameter).size() == 2);

  Scope scope;
  scope.set("layer.b", "[1]"_t);
  Executor step(compile(program, {.fetch = {loss}}), scope);
  const LoDTensor snapshot = scope.get("layer.w");
  CHECK(step.run({{"x", "[[3]]"_t}})[loss].item() == 15);  // w (w x + b) + b
  CHECK_CLOSE(scope.get("layer.w"), "[[1.35]]"_t);         // 2 - 0.1 * 0.5 * (2 w x + b)
  CHECK_CLOSE(scope.get("layer.b"), "[0.7]"_t);            // 1 - 0.1 * (w + 1)
  CHECK(snapshot == "[[2]]"_t);

  scope.set("layer.w", "[[0]]"_t);
  CHECK_CLOSE(step.run({{"x", "[[3]]"_t}})[loss], "[0.7]"_t);
  CHECK_FAILS(scope.set("layer.w", "[1, 2]"_t), "f32[1, 1]", "f32[2]");
  scope = Scope();
  CHECK_FAILS(step.run({{"x", "[[3]]"_t}}), "layer.w", "no value");
}

TEST_CASE("a custom op reads read-only memory, and writes the caller's buffer") {
  register_test_ops();
  constexpr size_t page = 4096;
  auto* rom = static_cast<float*>(mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::ranges::copy(std::array{1.0F, 2.0F, 3.0F, 10.0F, -1.0F}, rom);
  REQUIRE(mprotect(rom, page, PROT_READ) == 0);
  const auto in_rom = [&](int first, int count) {
    return LoDTensor::view<const float>(rom + first, {count}, {{0, count}});
  };

  std::array<float, 3> buffer{};
  LoDTensor out = LoDTensor::view(buffer.data(), {3});
  evaluate_into(out, "picky_gain", {{"X", in_rom(0, 3)}, {"Gain", in_rom(3, 1)}});
  CHECK(buffer == std::array{10.0F, 20.0F, 30.0F});
  CHECK(out.lod().size() == 1);
  CHECK_FAILS(evaluate_into(out, "picky_gain", {{"X", in_rom(2, 3)}, {"Gain", in_rom(3, 1)}}), "too negative");
  CHECK_FAILS(evaluate_into(out, "square", {{"X", in_rom(0, 2)}}), "f32[2]", "f32[3]");
  CHECK(buffer == std::array{10.0F, 20.0F, 30.0F});
  CHECK(evaluate("square", {{"X", in_rom(0, 3)}})[0] == "[(1, 4, 9)]"_t);  // though square may run in place
  CHECK_FAILS(evaluate("picky_gain", {{"X", "i32[1]"_t}, {"Gain", "i32[1]"_t}}), "no kernel for i32");
  CHECK(check_gradients("picky_gain", {{"X", "f64[(1, 2), (3)]"_t}, {"Gain", "f64[2]"_t}}));
  munmap(rom, page);
}

TEST_CASE("the caller's arena is used, and one too small is refused before anything runs") {
  register_test_ops();
  // 1024 bytes are live first, and then 512 and 256 together. An empty tensor puts the ops in order.
  const auto reuse = compile(parse_program(R"(
    feed x: f32[256, 1] feed gain: f32[1] feed none: f32[0, 256] feed tall: f32[128, 0] feed wide: f32[64, 128]
    a = picky_gain(x, gain)
    nothing = matmul(none, a)
    b = matmul(tall, nothing)
    c = matmul(wide, b))"));
  const TensorMap feeds{{"x", {f32, {256, 1}}},
                        {"gain", "[1]"_t},
                        {"none", {f32, {0, 256}}},
                        {"tall", {f32, {128, 0}}},
                        {"wide", {f32, {64, 128}}}};
  alignas(64) std::array<std::byte, 1024> memory{};
  const std::span<std::byte> arena(memory);
  Scope scope;
  Executor fits(reuse, scope, {.arena = arena});
  CHECK(fits.arena_bytes(feeds) == 1024);
  const std::byte* result = fits.run_views(feeds)[0].data();
  CHECK((result >= memory.data() && result < memory.data() + memory.size()));
  CHECK(fits.run(feeds)[0] == LoDTensor(f32, {64, 1}));
  calls_counted = 0;
  CHECK_FAILS(Executor(reuse, scope, {.arena = arena.first(1023)}).run(feeds), "1023 bytes", "needs 1024");

  // Sizes that depend on data count at their bounds.
  const auto staged = compile(parse_program(R"(
    feed x: f32[n] over s feed gain: f32[1]
    a = picky_gain(x, gain) ids = cast(a, out_dtype=i64) kept = sequence_erase(ids, tokens=[0]) both = concat(kept, kept))"));
  const TensorMap ragged{{"x", "[(1, 0), (2)]"_t}, {"gain", "[1]"_t}};
  const size_t needed = Executor(staged, scope).arena_bytes(ragged);
  CHECK_FAILS(Executor(staged, scope, {.arena = arena.first(needed - 1)}).run(ragged), "arena");
  CHECK(calls_counted == 0);
  CHECK(Executor(staged, scope, {.arena = arena.first(needed)}).run(ragged)[0] == "i64[(1), (2), (1), (2)]"_t);
}

TEST_CASE("the thread count belongs to the Executor") {
  static std::atomic<int> parts;
  register_op(OpSchema("count_parts")
                  .input("X")
                  .output("Out")
                  .infer([](InferShapeContext& context) { context.set_output("Out", {f32, {0}}); })
                  .kernel(f32, [](const KernelContext& k) {
                    k.parallel_for(100, 1'000'000'000, [](int64_t, int64_t) { ++parts; });
                  }));
  const auto plan = compile(parse_program("feed x: f32[99, 99] y = matmul(x, x) z = count_parts(y)"));
  for (const int threads : {1, 3}) {
    Scope scope;
    parts = 0;
    Executor(plan, scope, {.threads = threads}).run({{"x", LoDTensor(f32, {99, 99})}});
    CHECK(parts == threads);
  }
}

TEST_CASE("a profile has the cost and source of each call") {
  Profile profile;
  Scope scope;
  const Program program =
      parse_program("feed x: f32[n, 3]\ny = matmul(x, x, transpose_X=true)\nz = softmax(y)", "a \"b\"");
  Executor executor(compile(program), scope, {.profile = &profile});
  for (const int64_t rows : {10, 30}) executor.run({{"x", LoDTensor(f32, {rows, 3})}});
  REQUIRE(profile.events.size() == 4);
  CHECK(profile.events[2].operations == 2 * 30 * 3 * 3);
  CHECK(profile.events[2].bytes == (2 * 30 * 3 + 9) * 4);
  CHECK_MENTIONS(to_string(profile), " 360 ", "a \"b\":2: matmul", "mean of 2 runs");
  CHECK_MENTIONS(to_chrome_trace(profile), R"("name":"softmax")", R"("source":"a \"b\":3: softmax")");
}

TEST_CASE("check_finite names the first op to make a NaN or an infinity") {
  Program program = parse_program("feed x: f32[n]\ny = sqrt(x)\nz = exp(y)", "model.lodc");
  const Var dx = gradients({Builder(program).var("z")}, {Builder(program).var("x")})[0];
  Scope scope;
  Executor executor(compile(program, {.fetch = {dx}, .check_finite = true}), scope);
  CHECK_FAILS(executor.run({{"x", "[1, -1]"_t}}), "model.lodc:2: sqrt", "made NaN at element 1 of y");
  CHECK_FAILS(executor.run({{"x", "[1e6]"_t}}), "model.lodc:3: exp", "an infinity");
  CHECK_FAILS(executor.run({{"x", "[0]"_t}}), "model.lodc:2", "backward of sqrt");
  CHECK_FAILS(executor.run({{"x", "[nan]"_t}}), "was given NaN at element 0 of x");
  CHECK_CLOSE(executor.run({{"x", "[1]"_t}})[0], "[1.359141]"_t);
}

TEST_CASE("a cancelled run fails, even in a loop without end, and changes nothing") {
  Program program = parse_program("feed n: f32[1]\nparam total: f32[1] = fill_constant(value=10)");
  const Builder b(program);
  const Var sum = while_loop([&](const auto& carried) { return carried[0] < b.var("n"); },
                             [](const auto& carried) { return std::vector{carried[0] + 1}; }, {b.var("total")})[0];
  assign(sum).named("total");
  Scope scope;
  int asked = 0;
  Executor executor(compile(program, {.fetch = {sum}}), scope, {.cancelled = [&] { return ++asked == 100; }});
  CHECK_FAILS(executor.run({{"n", "[inf]"_t}}), "the run was cancelled");
  CHECK(scope.get("total").item() == 10);
  CHECK(executor.run({{"n", "[12]"_t}})[0].item() == 12);
}

}  // namespace
}  // namespace lodc::test
