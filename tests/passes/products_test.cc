// The passes that move, shrink and pack matrix products.

#include "support/testing.h"

namespace lodc::test {
namespace {

int64_t calls_of(const Plan& plan, const std::string& type) { return std::ranges::count(call_types(plan), type); }

TEST_CASE("products of a lookup, and their gradients, see each distinct id once") {
  const std::string model = GENERATE("fc", "two layers", "window", "lstm");
  CAPTURE(model);
  Program program;
  const Var words = Builder(program).data("words", i64, {}, 1);
  const Var x = embedding(words, 9, 64, {.padding_idx = 2});
  const LayerOptions layer{.activation = "tanh", .bias = ParamAttr{.initializer = init::normal(0, 1)}};
  Var y;
  if (model == "fc") y = fc(x, 64, layer);
  if (model == "two layers") y = x + fc(x, 64, layer) * fc(x, 64);
  if (model == "window") y = sequence_conv(x, 32, 3, layer);
  if (model == "lstm") y = lstm(x, 16).hidden;
  const Var loss = reduce_sum(square(sequence_pool(y, Pool::sqrt)));
  Sgd({.learning_rate = 0.01}).minimize(loss);

  const TensorMap feeds{{"words", "i64[(1, 2, 1, 5), (), (5), (5, 2, 1, 1)]"_t}};
  run_both_ways(program, feeds, {loss, y});
  run_both_ways(program, {{"words", "i64[(), ()]"_t}}, {loss, y});
  CHECK_FAILS(run_both_ways(program, {{"words", "i64[(1, 9)]"_t}}, {loss}), "id 9 at position 1");
  // Three ids in nine rows. Only the gradient of the recurrent weights needs every row.
  const int64_t each_row = model == "lstm" ? 2 * 9 * 16 * 64 : 0;
  CHECK(3 * (product_operations(program, feeds, {.fetch = {loss}}) - each_row) ==
        product_operations(program, feeds, {.fetch = {loss}, .disable = {"distinct_ids"}}) - each_row);
}

TEST_CASE("the gradient of a max pool multiplies only what the pool picked") {
  const std::string activation = GENERATE("", "tanh", "sigmoid", "relu");
  CAPTURE(activation);
  Program program;
  const Var x = Builder(program).data("x", f32, {4}, 2);
  const Var y = fc(x, 6, {.activation = activation, .bias = ParamAttr{.initializer = init::normal(0, 1)}});
  const Var pooled = sequence_pool(y, Pool::max, -7);
  const Var loss = reduce_sum(square(pooled - 1));
  const Var dx = gradients({loss}, {x})[0];
  Sgd({.learning_rate = 0.1}).minimize(loss);
  std::mt19937 random(1);
  const TensorMap feeds{{"x", random_tensor(random, f32, {20, 4}, from_lengths({{2, 1}, {13, 0, 7}}))}};
  run_both_ways(program, feeds, {pooled, dx});
  CHECK(product_operations(program, feeds, {.fetch = {dx}}) == 2 * 4 * 6 * (20 + 3 + 3));

  const Program serving = for_inference(program, {pooled});
  run_both_ways(serving, feeds);
  CHECK(call_types(*compile(serving)).front() == "pack_matrix");
  CHECK(call_types(*compile(serving))[1] == "packed_matmul");  // with no epilogue
}

/// The calls of every run, without those that prepare values.
std::vector<std::string> steady_calls(const Plan& plan) {
  const std::vector<std::string> all = call_types(plan);
  return {all.begin() + plan.stages.front().first_call, all.end()};
}

/// Images, and parameters for the ops that follow a convolution of them.
struct Convolved {
  Program program;
  Scope scope;
  TensorMap feeds;

  explicit Convolved(const std::string& ops)
      : program(parse_program(R"(
          feed x: f32[n, 4, h, 4]
          param w: f32[4, 4, 3, 3]
          param deep: f32[4, 1, 3, 3]
          param a: f32[4]
          param b: f32[4]
          param one: f32[1]
          positive = exp(a)
          y = conv2d(x, w, paddings=[1, 1])
      )" + ops)) {
    std::mt19937 random(1);
    feeds["x"] = random_tensor(random, f32, {4, 4, 5, 4});
    draw_parameters(random);
  }

  void draw_parameters(std::mt19937& random) {
    for (const VarId id : program.arguments(VarKind::parameter)) {
      Dims dims;
      for (const Dim dim : program.var(id).type.shape) dims.push_back(dim.value());
      scope.set(program.var(id).name, random_tensor(random, f32, dims));
    }
  }
};

TEST_CASE("a convolution takes in the scales, shifts, sum and activation that follow it") {
  const std::string ops =
      GENERATE("z, m, v = batch_norm(y, a, b, b, positive, is_test=true) out = hard_swish(z)",
               "z = elementwise_add(y, b, axis=1) out = prelu(z, a, mode=channel)", "out = prelu(y, one)",
               "out = leaky_relu(y, alpha=0.3)", "z = elementwise_sub(y, b, axis=1) out = hard_sigmoid(z)",
               "z = scale(y, scale=-2, bias=1, bias_after_scale=false) s = elementwise_add(x, z) out = relu(s)",
               "d = conv2d(x, deep, groups=4, paddings=[1, 1]) z = elementwise_mul(d, a, axis=1) s = sum([z, x]) out = "
               "relu6(s)");
  CAPTURE(ops);
  Convolved c(ops);
  run_both_ways(c.program, c.feeds, {"out"}, c.scope);
  CHECK(std::ranges::count(steady_calls(*compile(c.program, {.fetch = {"out"}})), "fused_convolve") == 1);
  for (const std::string& type : steady_calls(*compile(c.program, {.fetch = {"out"}})))
    CHECK((type == "fused_convolve" || type == "fill_constant"));
}

TEST_CASE("a convolution leaves alone the ops that it cannot apply in their order") {
  // The batch, the channels and the width are all 4.
  const std::string ops =
      GENERATE("out = elementwise_add(y, b)", "out = elementwise_mul(y, b, axis=0)", "out = elementwise_sub(x, y)",
               "z = relu(y) out = elementwise_add(z, b, axis=1)",
               "z = elementwise_add(y, x) out = elementwise_mul(z, a, axis=1)",
               "z = relu(y) out = elementwise_add(z, y)", "out = elementwise_add(y, y)",
               "out = hard_swish(y, scale=-6)", "z = reshape(y, shape=[-1, 4, 4]) out = elementwise_add(z, b, axis=1)");
  CAPTURE(ops);
  const Convolved c(ops);
  run_both_ways(c.program, c.feeds, {"out"}, c.scope);
}

TEST_CASE("a fused convolution follows its weights as they change, and trains") {
  Convolved c("z, m, v = batch_norm(y, a, b, b, positive, is_test=true) s = elementwise_add(z, x) out = hard_swish(s)");
  Executor serving(compile(c.program, {.fetch = {"out"}}), c.scope);
  const LoDTensor before = serving.run(c.feeds)[0];
  std::mt19937 random(2);
  c.draw_parameters(random);
  const LoDTensor after = serving.run(c.feeds)[0];
  CHECK(!difference(after, before).empty());
  CHECK_CLOSE(after, run_both_ways(c.program, c.feeds, {"out"}, c.scope).at("out"));

  const Var loss = mean(square(Builder(c.program).var("out")));
  Sgd({.learning_rate = 0.01}).minimize(loss);
  run_both_ways(c.program, c.feeds, {loss}, c.scope);
}

TEST_CASE("pointwise ops on a view of a product are its epilogue") {
  const auto [ops, fuses] = GENERATE(table<std::string, bool>({
      {"y = matmul(x, w) z = elementwise_add(y, b) s = elementwise_mul(z, x) out = tanh(s)", true},
      {"f = reshape(x, shape=[-1, 4, 1, 1]) k = reshape(w, shape=[4, 4, 1, 1]) y = conv2d(f, k) "
       "z = elementwise_add(y, b, axis=1) out = hard_swish(z)",
       true},
      {"y = matmul(x, w) out = elementwise_add(y, b, axis=1)", false},
  }));
  CAPTURE(ops);
  const Program program = parse_program("feed x: f32[n, 4, 4] feed w: f32[4, 4] feed b: f32[4] " + ops);
  std::mt19937 random(1);
  run_both_ways(program,
                {{"x", random_tensor(random, f32, {3, 4, 4})},
                 {"w", random_tensor(random, f32, {4, 4})},
                 {"b", random_tensor(random, f32, {4})}},
                {"out"});
  CHECK((call_types(*compile(program, {.fetch = {"out"}})) == std::vector<std::string>{"fused_matmul"}) == fuses);
}

TEST_CASE("a loop does once what is the same in every pass, and packs its weights") {
  Program program;
  const Builder b(program);
  const Var keys = b.feed("keys", {f32, {2, 3, 4}});
  const Var ids = b.feed("ids", {i64, {2}});
  const Var passes = b.feed("passes", {i64, {1}});
  const Var table = b.parameter({f32, {5, 4}}, {.initializer = init::normal(0, 1)});
  const Var w = b.parameter({f32, {4, 4}}, {.initializer = init::normal(0, 1)});
  const std::vector<Var> last =
      while_loop([](const std::vector<Var>& in) { return in[0] > 0; },
                 [&](const std::vector<Var>& in) {
                   const Var fixed = reduce_sum(tanh(matmul(in[2], w)), {1}) + gather(table, ids);
                   return std::vector{in[0] - 1, tanh(fixed + matmul(in[1], w)), assign(in[2])};
                 },
                 {passes, fill_constant(b, {2, 4}, f32, 1), keys});
  std::mt19937 random(1);
  TensorMap feeds{{"keys", random_tensor(random, f32, {2, 3, 4})}, {"ids", "i64[4, 0]"_t}, {"passes", "i64[3]"_t}};
  run_both_ways(program, feeds, {last[1], last[2]});
  // A bad id is an error only if a pass looks it up.
  feeds["ids"] = "i64[9, 0]"_t;
  CHECK_FAILS(run_both_ways(program, feeds, {last[1]}), "9");
  feeds["passes"] = "i64[0]"_t;
  run_both_ways(program, feeds, {last[1]});

  const auto plan = compile(program, {.fetch = {last[1]}});
  const auto loop = std::ranges::find(plan->calls, "while", [](const Plan::Call& call) { return call.op->type(); });
  REQUIRE(loop != plan->calls.end());
  const Plan& body = *loop->bodies.front().plan;
  CHECK(calls_of(body, "reduce_sum") == 0);
  CHECK(calls_of(body, "fused_matmul") == 1);
  CHECK_MENTIONS(to_string(body.program), "packed_columns");
}

TEST_CASE("the gradient of a scan repeats none of its products") {
  const bool is_lstm = GENERATE(true, false);
  Program program;
  const Var x = Builder(program).data("x", f32, {4}, 1);
  const Var loss = mean(square(is_lstm ? lstm(x, 8).hidden : gru(x, 8)));
  Sgd({.learning_rate = 0.1}).minimize(loss);
  std::mt19937 random(1);
  const TensorMap feeds{{"x", random_sequences(random, f32, {3, 0, 7}, {4})}};
  run_both_ways(program, feeds, {loss});
  // The projection, its weights' gradient, and that of the recurrent weights.
  CHECK(product_operations(program, feeds, {.fetch = {loss}}) == 2 * 10 * (is_lstm ? 32 : 24) * (4 + 4 + 8));
}

TEST_CASE("a step reads and writes its gates' columns where they lie") {
  Program program;
  const Var loss = mean(lstm(Builder(program).data("x", f32, {4}, 1), 8).hidden);
  Sgd().minimize(loss);
  const auto plan = compile(program, {.fetch = {loss}});
  CHECK(calls_of(*plan, "scan") == 2);
  for (const Plan::Call& call : plan->calls) {
    for (const Plan::Body& body : call.bodies)
      CHECK(calls_of(*body.plan, "split") + calls_of(*body.plan, "concat") == 0);
  }
}

TEST_CASE("a user's cell with a layer norm keeps only the state's products in its steps, on any number of threads") {
  Program program;
  const Var x = Builder(program).data("x", f32, {8}, 1);
  const auto cell = [&](const ScanStep& step) {
    return CellResult{{tanh(layer_norm(fc(step.inputs[0], 64) + fc(step.states[0], 64, {.bias = std::nullopt})))}};
  };
  const Var loss = mean(square(scan({x}, {zero_state(x, {64})}, cell).outputs[0] - 1));
  const Var dx = gradients({loss}, {x})[0];
  Sgd({.learning_rate = 1}).minimize(loss);
  const auto plan = compile(program, {.fetch = {dx}});
  for (const Plan::Call& call : plan->calls) {
    for (const Plan::Body& body : call.bodies)
      CHECK(calls_of(*body.plan, "packed_matmul") + calls_of(*body.plan, "fused_matmul") == 1);
  }
  std::mt19937 random(1);
  const TensorMap feeds{{"x", random_sequences(random, f32, {30, 0, 70, 9, 40, 50, 60, 20}, {8})}};
  Scope plain;
  const LoDTensor wanted = Executor(compile(program, {.fetch = {dx}, .optimize = false}), plain).run(feeds)[0];
  for (const int threads : {1, 5}) {
    Scope scope;
    CHECK_CLOSE(Executor(plan, scope, {.threads = threads}).run(feeds)[0], wanted);
    for (const auto& [name, value] : plain.tensors()) CHECK_CLOSE(scope.get(name), value);
  }
}

TEST_CASE("a step can multiply by a constant of its own") {
  Program program;
  const Var x = Builder(program).data("x", f32, {2}, 1);
  const auto cell = [&](const ScanStep& step) {
    return CellResult{{matmul(step.states[0] + step.inputs[0], fill_constant(Builder(program), {2, 2}, f32, 1))}};
  };
  CHECK(value_of(scan({x}, {zero_state(x, {2})}, cell).outputs[0], {{"x", "[([1, 2], [0, 1])]"_t}}) ==
        "[([3, 3], [7, 7])]"_t);
}

TEST_CASE("packed weights never go stale") {
  const Program program = parse_program(R"(
    feed x: f32[n, 2] param w: f32[1, 2]
    twice = scale(w, scale=2) y = matmul(x, twice, transpose_Y=true) w = scale(w, bias=1))");
  const TensorMap feeds{{"x", "[[1, 10]]"_t}};
  Scope scope;
  scope.set("w", "[[1, 2]]"_t);
  const auto plan = compile(program, {.fetch = {"y"}, .inference = true});
  CHECK(plan->stages.front().first_call == 2);
  Executor serving(plan, scope);
  Executor training(compile(program, {.fetch = {"y"}}), scope);
  const auto served = [&] { return serving.run(feeds)[0].item(); };
  CHECK(served() == 42);
  CHECK(training.run(feeds)[0].item() == 42);
  CHECK(served() == 64);
  const Scope snapshot = scope;
  scope.set("w", "[[0, 1]]"_t);
  CHECK(Executor(plan, scope).run(feeds)[0].item() == 20);
  CHECK(served() == 20);
  scope = snapshot;
  CHECK(served() == 64);

  std::array<float, 2> own{3, 0};
  scope.set("w", LoDTensor::view(own.data(), {1, 2}));
  CHECK(served() == 6);
  own[0] = 4;
  CHECK(served() == 8);
  scope.erase("w");
  CHECK_FAILS(served(), "w has no value");
}

TEST_CASE("a fetched value is worked out in each run, even if it follows from weights alone") {
  const Program program =
      parse_program("feed x: f32[n, 1] param w: f32[1, 1] twice = scale(w, scale=2) y = matmul(x, twice)");
  Scope scope;
  scope.set("w", "[[3]]"_t);
  Executor executor(compile(program, {.fetch = {"twice", "y"}}), scope);
  const Results first = executor.run({{"x", "[[1]]"_t}});
  const Results second = executor.run({{"x", "[[2]]"_t}});
  CHECK(first[0] == "[[6]]"_t);
  CHECK(second[0] == "[[6]]"_t);
  CHECK(second[1] == "[[12]]"_t);
}

}  // namespace
}  // namespace lodc::test
