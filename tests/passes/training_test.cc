#include <cmath>
#include <numbers>

#include "support/testing.h"

namespace lodc::test {
namespace {

using Train = std::function<void(const Var& loss)>;

/// A parameter `w` whose gradient is the feed `g`.
struct Slope {
  Program program;
  Var loss;
  Scope scope;

  explicit Slope(const LoDTensor& start) {
    const Type type = exact_type(start, "w");
    loss = reduce_sum(Builder(program).parameter(type, {.name = "w"}) * Builder(program).feed("g", type));
    scope.set("w", start);
  }

  LoDTensor after(const std::vector<LoDTensor>& gradients) {
    Executor step(compile(program, {.fetch = {loss}, .verify = true}), scope);
    for (const LoDTensor& gradient : gradients) step.run({{"g", gradient}});
    return scope.get("w");
  }
};

double two_steps(const Optimizer& optimizer) {
  Slope slope("f64[1]"_t);
  optimizer.minimize(slope.loss);
  return slope.after({"f64[3]"_t, "f64[-4]"_t}).item();
}

#define CHECK_NEAR(actual, wanted) CHECK(std::abs((actual) - (wanted)) < 1e-12)

TEST_CASE("each optimiser takes the steps that arithmetic gives") {
  CHECK_NEAR(two_steps(Sgd({.learning_rate = 0.5})), 1 - 1.5 + 2);
  CHECK_NEAR(two_steps(Sgd({.learning_rate = 0.5, .weight_decay = 1})), -1 - 0.5 * (-4 - 1));
  CHECK_NEAR(two_steps(Sgd({.learning_rate = 1, .clip_norm = 3.5})), 1 - 3 + 3.5);
  CHECK_NEAR(two_steps(Momentum({.learning_rate = 1, .momentum = 0.5})), 1 - 3 + 2.5);
  CHECK_NEAR(two_steps(Momentum({.learning_rate = 1, .momentum = 0.5, .nesterov = true})), 1 - 4.5 + 5.25);
  CHECK_NEAR(two_steps(Adagrad({.learning_rate = 1, .epsilon = 1})), 1 - 3.0 / 4 + 4.0 / 6);
  CHECK_NEAR(two_steps(Adagrad({.learning_rate = 1, .epsilon = 0, .initial_accumulator = 16})),
             1 - 3.0 / 5 + 4 / std::sqrt(41));
  CHECK_NEAR(two_steps(RmsProp({.learning_rate = 1, .decay = 0.75, .epsilon = 0, .momentum = 0.5})),
             1 - 2 - 1 + 4 / std::sqrt(27.0 / 16 + 4));
  CHECK_NEAR(two_steps(RmsProp({.learning_rate = 1, .decay = 0.5, .epsilon = 0, .centered = true})),
             1 - 2 + 4 / std::sqrt(10.25 - 1.25 * 1.25));
  const double second = (1.25 / 0.75) / std::sqrt(10.25 / 0.75);
  CHECK_NEAR(two_steps(Adam({.learning_rate = 0.5, .beta1 = 0.5, .beta2 = 0.5, .epsilon = 0})), 0.5 + 0.5 * second);
  CHECK_NEAR(two_steps(AdamW({.learning_rate = 0.5, .beta1 = 0.5, .beta2 = 0.5, .epsilon = 0, .weight_decay = 0.5})),
             0.25 * 0.75 + 0.5 * second);
}

TEST_CASE("bad optimiser options are refused") {
  const auto train = [](const Optimizer& optimizer) { optimizer.minimize(Slope("[1]"_t).loss); };
  CHECK_FAILS(train(Sgd({.learning_rate = -1})), "training_test.cc", "learning rate");
  CHECK_FAILS(train(Sgd({.weight_decay = -1})), "weight decay");
  CHECK_FAILS(train(Adam({.clip_norm = 0})), "clipped");
  CHECK_FAILS(train(Momentum({.momentum = 1})), "mu must be");
  CHECK_FAILS(train(RmsProp({.epsilon = -1})), "epsilon");
  CHECK_FAILS(Adagrad({.initial_accumulator = -1}), "initial_accumulator");
}

TEST_CASE("clipping survives gradients whose squares overflow") {
  for (const auto& [start, gradient] :
       {std::pair("[0, 0]"_t, "[3e30, -4e30]"_t), std::pair("f64[0, 0]"_t, "f64[3e200, -4e200]"_t)}) {
    Slope slope(start);
    Sgd({.learning_rate = 1, .clip_norm = 5}).minimize(slope.loss);
    CHECK_CLOSE(slope.after({gradient}), "[-3, 4]"_t);
  }
  Slope slope("[0, 0]"_t);
  Sgd({.learning_rate = 1e-38}).minimize(slope.loss);
  CHECK_NOTHROW(slope.after({"[3e38, 3e38]"_t}));
}

TEST_CASE("the norm of a lookup's gradient is that of its merged rows") {
  Program program;
  const Builder b(program);
  const Var table = b.parameter({f32, {4, 1}}, {.name = "table", .initializer = init::constant(0)});
  const Var loss = reduce_sum(lookup_table(table, b.data("ids", i64)));
  const auto gradients = Sgd({.learning_rate = 1, .clip_norm = 1}).minimize(loss);
  const Var norm = global_norm({gradients[0].grad}).named("norm");
  const TensorMap results = run_both_ways(program, {{"ids", "i64[2, 2, 0]"_t}}, {norm, "table"});
  CHECK_NEAR(results.at("norm").item(), std::sqrt(5));
  CHECK_CLOSE(results.at("table"), "[[-0.4472136], [0], [-0.8944272], [0]]"_t);
}

TEST_CASE("lazy Adam leaves rows with no gradient alone, in tables only") {
  for (const bool optimize : {false, true}) {
    Program program;
    const Builder b(program);
    const Var table = b.parameter({f32, {3, 2}}, {.name = "table", .initializer = init::constant(0)});
    const Var dense = b.parameter({f32, {}}, {.name = "dense", .initializer = init::constant(0)});
    const Var loss = reduce_sum(lookup_table(table, b.data("ids", i64))) + dense * b.feed("g", {f32});
    Adam({.learning_rate = 1, .beta1 = 0.5, .beta2 = 0.5, .lazy = true}).minimize(loss);
    Scope scope;
    Executor step(compile(program, {.fetch = {loss}, .optimize = optimize}), scope);
    step.run({{"ids", "i64[0, 0]"_t}, {"g", "1"_t}});
    step.run({{"ids", "i64[1]"_t}, {"g", "0"_t}});
    // The bias correction counts steps, not visits to the row.
    CHECK_CLOSE(scope.get("table"), "[[-1, -1], [-0.8164966, -0.8164966], [0, 0]]"_t);
    CHECK_CLOSE(scope.get("table.moment1"), "[[1, 1], [0.5, 0.5], [0, 0]]"_t);
    CHECK_CLOSE(scope.get("dense"), "-1.5773503"_t);
  }
}

/// Features that share a table, each pooled and scaled by the feed `gain`, under a dense layer.
struct SharedTable {
  static constexpr int features = 12;
  static constexpr int64_t used_rows = 9;
  Program program;
  Var loss;

  SharedTable(int64_t height, const Train& train) {
    const Builder b(program);
    std::vector<Var> pooled;
    for (int k = 0; k < features; ++k) {
      const Var ids = b.data(fmt::format("ids{}", k), i64, {}, 1);
      pooled.push_back(sequence_pool(embedding(ids, height, 4, {.name = "table", .padding_idx = 0}), Pool::sqrt));
    }
    loss = mean(square(fc(concat(pooled, 1) * b.feed("gain", {f32}), 2, {.name = "head"}) - 1));
    train(loss);
  }

  static TensorMap batch(unsigned seed) {
    std::mt19937 random(seed);
    TensorMap feeds{{"gain", "1"_t}};
    for (int k = 0; k < features; ++k) {
      feeds[fmt::format("ids{}", k)] = random_sequences(random, i64, {k % 3, 0, k % 2}, {}, used_rows - seed % 2 * 4);
    }
    return feeds;
  }

  Executor executor(Scope& scope, bool optimize = true) const {
    return {compile(program, {.fetch = {loss}, .optimize = optimize, .verify = true}), scope};
  }
};

template <class Kind>
Train with(const Kind& optimizer) {
  return [optimizer](const Var& loss) { optimizer.minimize(loss); };
}

struct Recipe {
  const char* name;
  Train train;
  bool sparse = true;
};

std::vector<Recipe> recipes() {
  return {{"sgd", with(Sgd())},
          {"clipped sgd", with(Sgd({.clip_norm = 0.1}))},
          {"adagrad", with(Adagrad())},
          {"clipped adagrad", with(Adagrad({.clip_norm = 0.1}))},
          {"lazy adam", with(Adam({.learning_rate = 0.1, .lazy = true, .weight_decay = 0.1}))},
          {"clipped lazy adamw", with(AdamW({.learning_rate = 0.1, .lazy = true, .clip_norm = 0.1}))},
          {"two optimisers",
           [](const Var& loss) {
             const std::vector<Gradient> clipped = clip_by_global_norm(append_backward(loss), 0.1);
             Adagrad().apply({clipped[0]});
             Adam().apply({clipped[1], clipped[2]});
           }},
          {"adam", with(Adam({.learning_rate = 0.1, .clip_norm = 0.1})), false},
          {"nesterov", with(Momentum({.nesterov = true})), false}};
}

TEST_CASE("a shared table trains as at -O0, and sparse optimisers never pass over it") {
  constexpr int64_t height = 211;
  for (const Recipe& recipe : recipes()) {
    INFO(recipe.name);
    const SharedTable model(height, recipe.train);
    Scope fast;
    Scope plain;
    Executor optimised = model.executor(fast);
    Executor reference = model.executor(plain, false);
    for (unsigned seed = 0; seed < 3; ++seed) {
      optimised.run(SharedTable::batch(seed));
      reference.run(SharedTable::batch(seed));
    }
    for (const auto& [name, value] : plain.tensors()) CHECK_CLOSE(fast.get(name), value);
    if (!recipe.sparse) continue;

    // Whatever has the table's height lives in the Scope, and is written only row by row.
    const auto plan = compile(model.program, {.fetch = {model.loss}});
    for (const Plan::Call& call : plan->calls) {
      for (const int index : call.outputs.front()) {
        const Plan::Value& value = plan->values[index];
        if (value.shape.empty() || plan->sizes[value.shape[0]].dim != height) continue;
        CHECK((call.op->type() == "put_rows" || call.op->type() == "scatter_rows"));
        CHECK_FALSE(plan->buffers[value.buffer].in_arena);
      }
    }
  }
}

TEST_CASE("a step whose gradient is not finite writes nothing, and can be skipped") {
  const bool optimize = GENERATE(false, true);
  for (const Recipe& recipe : recipes()) {
    INFO(recipe.name);
    const SharedTable model(SharedTable::used_rows, recipe.train);
    Scope scope;
    Executor step = model.executor(scope, optimize);
    step.run(SharedTable::batch(0));
    const Scope before = scope;
    TensorMap bad = SharedTable::batch(1);
    bad["gain"] = "inf"_t;
    try {
      step.run(bad);
      FAIL("the step went through");
    } catch (const NonFiniteGradient& error) {
      CHECK(error.parameter() == "table.w");
      CHECK_MENTIONS(error.what(), "training_test.cc", "the gradient of table.w");
    }
    CHECK(scope.tensors() == before.tensors());
    step.run(SharedTable::batch(2));
    const Scope after = std::exchange(scope, before);
    step.run(SharedTable::batch(2));
    CHECK(scope.tensors() == after.tensors());
    CHECK_FALSE(scope.tensors() == before.tensors());
  }
}

TEST_CASE("the check blames the right parameter, ignores rows that reach none, and can be switched off") {
  const bool optimize = GENERATE(false, true);
  const auto outcome = [&](const Optimizer& optimizer, const LoDTensor& weights, const LoDTensor& slope) {
    Program program;
    const Builder b(program);
    const Var rows = embedding(b.data("ids", i64), 3, 1, {.name = "table", .padding_idx = 0});
    const Var dense = b.parameter({f64, {}}, {.name = "dense", .initializer = init::constant(1)});
    const Var loss = reduce_sum(rows * b.data("weights", f32, {1})) + cast(dense * b.feed("slope", {f64}), f32);
    optimizer.minimize(loss);
    Scope scope;
    Executor step(compile(program, {.fetch = {loss}, .optimize = optimize}), scope);
    return error_of([&] { step.run({{"ids", "i64[0, 2]"_t}, {"weights", weights}, {"slope", slope}}); });
  };
  for (const auto clip : {std::optional<double>(), std::optional(1.0)}) {
    CHECK_MENTIONS(outcome(Sgd({.clip_norm = clip}), "[[1], [1]]"_t, "f64 nan"_t), "dense holds NaN");
    CHECK_MENTIONS(outcome(Sgd({.clip_norm = clip}), "[[1], [inf]]"_t, "f64 1"_t), "table.w holds an infinity");
    CHECK(outcome(Sgd({.clip_norm = clip}), "[[nan], [1]]"_t, "f64 1"_t) == "no error");
    CHECK(outcome(Sgd({.clip_norm = clip, .require_finite = false}), "[[1], [nan]]"_t, "f64 1"_t) == "no error");
  }
}

TEST_CASE("the check keeps a pooled lookup's gradient out of memory") {
  const SharedTable model(50, with(Sgd()));
  CHECK(std::ranges::count(call_types(*compile(model.program, {.fetch = {model.loss}})), "take_rows") == 0);
}

TEST_CASE("schedules follow their formulas") {
  Program program;
  const Builder b(program);
  const Var step = step_count(b);
  using Formula = double (*)(double);
  const std::vector<std::pair<Var, Formula>> schedules{
      {step_count(b), [](double n) { return n; }},
      {exponential_decay(step, 2, 0.5, 3), [](double n) { return 2 * std::pow(0.5, n / 3); }},
      {exponential_decay(step, 2, 0.5, 3, true), [](double n) { return 2.0 / (1 << static_cast<int>(n) / 3); }},
      {piecewise_decay(step, {2, 5}, {3, 2, 1}), [](double n) { return 3.0 - (n >= 2 ? 1 : 0) - (n >= 5 ? 1 : 0); }},
      {polynomial_decay(step, 5, 4, 1), [](double n) { return std::max(5 - n, 1.0); }},
      {polynomial_decay(step, 16, 4, 0, 2), [](double n) { return n < 4 ? (4 - n) * (4 - n) : 0; }},
      {cosine_decay(step, 3, 4, 1), [](double n) { return n < 4 ? 2 + std::cos(n * std::numbers::pi / 4) : 1; }},
      {noam_decay(step, 16, 4), [](double n) { return n < 4 ? (n + 1) / 32 : 0.25 / std::sqrt(n + 1); }},
      {warm_up(step, 4, 8), [](double n) { return std::min(2 * n + 2, 8.0); }},
      {warm_up(step, 2, polynomial_decay(step, 8, 8)), [](double n) { return n == 0 ? 4 : 8 - n; }}};
  for (const auto& schedule : schedules) b.output(schedule.first);
  Scope scope;
  Executor executor(compile(program), scope);
  for (int n = 0; n < 8; ++n) {
    const Results rates = executor.run();
    for (size_t k = 0; k < schedules.size(); ++k) {
      INFO("schedule " << k << " at step " << n);
      CHECK_NEAR(rates[k].item(), schedules[k].second(n));
    }
  }
  CHECK_FAILS(piecewise_decay(step, {2, 2}, {3, 2, 1}), "must rise");
  CHECK_FAILS(piecewise_decay(step, {2}, {3}), "need 2 rates");
  CHECK_FAILS(cosine_decay(step, 1, 0), "training_test.cc", "steps must be above 0");
}

TEST_CASE("frozen parameters stay as they are, and others take their own factor of the rate") {
  Program program;
  const Builder b(program);
  const Initializer one = init::constant(1);
  const Var loss = b.parameter({f32}, {.name = "born", .initializer = one, .trainable = false}) +
                   b.parameter({f32}, {.name = "later", .initializer = one}) +
                   b.parameter({f32}, {.name = "eager", .initializer = one, .learning_rate = 4});
  freeze(b.var("later"));
  CHECK_FAILS(freeze(loss), "only a parameter");
  Sgd({.learning_rate = 0.5, .weight_decay = 1}).minimize(loss);
  Scope scope;
  Executor(compile(program, {.fetch = {loss}}), scope).run();
  CHECK(scope.tensors() == TensorMap{{"born", "1"_t}, {"later", "1"_t}, {"eager", "-3"_t}});
}

TEST_CASE("hashing spreads regular ids evenly, and seeds are unrelated") {
  constexpr int64_t side = 8;
  constexpr int64_t each = 100;
  Program program;
  const Var ids = Builder(program).data("ids", i64);
  const Var pair = hash(ids, side, 0) * side + hash(ids, side, 1);
  for (const int shift : {0, 3, 32, 50}) {
    std::vector<int64_t> values(side * side * each);
    for (int64_t k = 0; k < std::ssize(values); ++k) values[k] = k << shift;
    std::vector<double> counts(side * side);
    for (const int64_t cell : value_of(pair, {{"ids", LoDTensor::from(values)}}).to_vector<int64_t>())
      ++counts.at(cell);
    double chi_square = 0;
    for (const double count : counts) chi_square += (count - each) * (count - each) / each;
    CHECK(chi_square < 104);  // the 99.9th percentile for 63 degrees of freedom
  }
  CHECK_FAILS(hash(ids, 0), "at least one bucket");
}

}  // namespace
}  // namespace lodc::test
