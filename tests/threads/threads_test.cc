// A program of its own, so that the build under ThreadSanitizer is short.

#include <atomic>
#include <fstream>
#include <set>
#include <thread>

#include "support/testing.h"

namespace lodc::test {
namespace {

void on_threads(int count, const std::function<void()>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  while (std::ssize(threads) < count) threads.emplace_back(body);
}

/// Large enough for helper threads, with weights that are packed and weights that are not.
struct Tagger {
  Program program;
  Var words = Builder(program).data("words", i64, {}, 1);
  Var scores = fc(bidirectional_gru(embedding(words, 50, 32), 48), 5, {.name = "head"});
  std::shared_ptr<const Plan> plan = compile(program, {.fetch = {scores}});
  TensorMap feeds;

  Tagger() {
    std::mt19937 random(1);
    feeds["words"] = random_sequences(random, i64, {9, 0, 14, 3}, {}, 50);
  }

  Scope weights(uint64_t seed) {
    program.seed = seed;
    Scope scope;
    const Executor initializer(compile(program, {.fetch = {scores}}), scope);
    return scope;
  }

  LoDTensor result_with(Scope scope) const { return Executor(plan, scope, {.threads = 2}).run(feeds)[0]; }
};

TEST_CASE("every task runs once, whoever else wants the helpers") {
  std::atomic<int> wrong = 0;
  on_threads(3, [&] {
    for (int round = 0; round < 300; ++round) {
      std::vector<int> visits(1 + round % 9);
      parallel_ranges(round % 5 + 1, std::ssize(visits), [&](int64_t begin, int64_t end) {
        parallel_ranges(2, end - begin, [&](int64_t first, int64_t last) {
          for (int64_t k = first; k < last; ++k) ++visits[begin + k];
        });
      });
      wrong += static_cast<int>(std::ssize(visits) - std::ranges::count(visits, 1));
      if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));  // the helpers fall asleep
    }
  });
  CHECK(wrong == 0);
}

TEST_CASE("the first task's exception is thrown once all have ended") {
  std::atomic<int> ended = 0;
  const auto body = [&](int64_t k, int64_t) {
    ++ended;
    require(k < 3, "task {}", k);
  };
  CHECK_FAILS(parallel_ranges(8, 8, body), "task 3");
  CHECK(ended == 8);
}

TEST_CASE("Executors on several threads initialise and share one Scope") {
  const Tagger tagger;
  const LoDTensor wanted = tagger.result_with({});
  Scope scope;
  std::atomic<int> agreed = 0;
  on_threads(3, [&] {
    Executor executor(tagger.plan, scope, {.threads = 2});
    for (int k = 0; k < 5; ++k) agreed += executor.run(tagger.feeds)[0] == wanted ? 1 : 0;
  });
  CHECK(agreed == 15);
}

TEST_CASE("weights are replaced while Executors serve, and each run sees one whole version") {
  Tagger tagger;
  const TemporaryFolder folder;
  std::vector<LoDTensor> versions;
  for (const int version : {0, 1}) {
    const Scope weights = tagger.weights(version + 1);
    save_inference_model(folder / std::to_string(version), tagger.program, weights, {tagger.scores});
    versions.push_back(tagger.result_with(weights));
  }
  REQUIRE_FALSE(versions[0] == versions[1]);
  std::string damaged = read_file(folder / "1");
  damaged.back() ^= 1;
  std::ofstream(folder / "damaged", std::ios::binary) << damaged;

  Scope scope = tagger.weights(1);
  std::atomic<int> mixed = 0;
  std::atomic<int> runs = 0;
  const auto serve = [&](const std::stop_token& stop) {
    for (Executor executor(tagger.plan, scope, {.threads = 2}); !stop.stop_requested(); ++runs)
      mixed += std::ranges::count(versions, executor.run(tagger.feeds)[0]) == 1 ? 0 : 1;
  };
  {
    const std::array servers{std::jthread(serve), std::jthread(serve)};
    Executor own(tagger.plan, scope, {.threads = 2});
    for (int swap = 1; swap <= 8; ++swap) {
      const LoadOptions options{.map = swap % 3 == 0};
      CHECK(load_parameters(folder / std::to_string(swap % 2), tagger.program, scope, options).complete());
      CHECK(own.run(tagger.feeds)[0] == versions[swap % 2]);
      CHECK_FAILS(load_parameters(folder / "damaged", tagger.program, scope), "checksum");
      CHECK(own.run(tagger.feeds)[0] == versions[swap % 2]);
      for (const int before = runs; runs < before + 2;) std::this_thread::yield();
    }
  }
  CHECK(mixed == 0);
}

TEST_CASE("a Scope is trained while it serves") {
  Program program = parse_program(R"(
    feed x: f32[1, 2] param w: f32[2, 2] param b: f32[2]
    p = matmul(x, w) y = elementwise_sub(p, b) w = scale(w, bias=1) b = scale(b, bias=2))");
  Scope scope;
  scope.set("w", LoDTensor(f32, {2, 2}));
  scope.set("b", LoDTensor(f32, {2}));
  const TensorMap feeds{{"x", "[[1, 1]]"_t}};
  const LoDTensor zeros(f32, {1, 2});
  const std::array plans{compile(program, {.fetch = {"y"}}), compile(program, {.fetch = {"y"}, .inference = true})};
  std::atomic<int> next = 0;
  std::atomic<int> torn = 0;
  on_threads(4, [&] {
    Executor executor(plans[next++ % 2], scope);
    for (int k = 0; k < 200; ++k) torn += executor.run(feeds)[0] == zeros ? 0 : 1;
  });
  CHECK(torn == 0);
  CHECK(scope.get("b") == "[800, 800]"_t);
}

TEST_CASE("runs on several threads never draw the same random numbers") {
  const auto plan = compile(parse_program("x = uniform_random(shape=[1], dtype=f64)"));
  Scope scope;
  std::vector<double> draws(300);
  std::atomic<int> next = 0;
  on_threads(3, [&] {
    Executor executor(plan, scope);
    for (int k = 0; k < 100; ++k) draws[next++] = executor.run()[0].item();
  });
  CHECK(std::set(draws.begin(), draws.end()).size() == 300);
  CHECK(scope.step == 300);
}

}  // namespace
}  // namespace lodc::test
