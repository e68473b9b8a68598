#include "support/testing.h"

namespace lodc::test {
namespace {

using Vars = std::vector<Var>;

CellResult running_sum(const ScanStep& step) { return {{step.states[0] + step.inputs[0]}}; }

TEST_CASE("a scan visits real rows only, either way") {
  static int64_t rows_seen = 0;
  if (OpRegistry::global().find("count_rows") == nullptr) {
    register_op(OpSchema("count_rows")
                    .input("X")
                    .output("Out")
                    .infer([](InferShapeContext& context) { context.set_output("Out", context.input("X")); })
                    .kernel(f32, [](const KernelContext& k) {
                      rows_seen += k.input(0).dim(0);
                      std::ranges::copy(k.input(0).values<float>(), k.output(0).data<float>());
                    }));
  }
  Program program;
  const Var x = Builder(program).data("x", f32, {}, 1);
  const auto counted = [](const ScanStep& step) {
    return CellResult{{append_op("count_rows", {{"X", step.states[0] + step.inputs[0]}})}};
  };
  const Var last = scan({x}, {zero_state(x, {})}, counted).final_states[0];
  const TensorMap feeds{{"x", "[(1, 2, 3), (4)]"_t}};
  Scope scope;
  CHECK(Executor(compile(program, {.fetch = {last}}), scope).run(feeds)[0] == "[6, 4]"_t);
  CHECK(rows_seen == 4);
  CHECK(value_of(scan({x}, {zero_state(x, {})}, running_sum, {.reverse = true}).outputs[0], feeds) ==
        "[(6, 5, 3), (4)]"_t);
}

TEST_CASE("a scan nests in another, over documents of sentences") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f64, {}, 2);
  const Var decay = b.parameter({f64, {}}, {.name = "decay", .initializer = init::constant(0.5)});
  // Each sentence starts from where the last one ended.
  const auto sentence = [&](const ScanStep& outer) {
    const auto word = [&](const ScanStep& inner) { return CellResult{{inner.states[0] * decay + inner.inputs[0]}}; };
    const ScanResult words = scan({outer.inputs[0]}, {outer.states[0]}, word);
    return CellResult{{words.final_states[0]}, {words.outputs[0], words.final_states[0]}};
  };
  const ScanResult result = scan({x}, {zero_state(x, {}, 0)}, sentence, {.level = 0});
  b.output(square(result.outputs[0]), "squares");
  b.output(result.outputs[1], "ends");
  const TensorMap feeds{{"x", "f64[((4, 2), (), (1)), (), ((8))]"_t}};
  CHECK(run_both_ways(program, feeds) ==
        TensorMap{{"squares", "f64[((16, 16), (), (9)), (), ((64))]"_t}, {"ends", "f64[(4, 4, 3), (), (8)]"_t}});
  CHECK_THAT(check_gradients(program, feeds).failure, Catch::Matchers::Equals(""));
  CHECK(to_string(parse_program(to_string(program))) == to_string(program));
}

TEST_CASE("a cell may attend over a context, look words up, and drop out") {
  Program program;
  const Builder b(program);
  const Var words = b.data("words", i64, {}, 1);
  const Var source = b.data("source", f64, {3}, 1);
  const auto cell = [&](const ScanStep& step) {
    const Var& memory = step.context[0];
    const Var scores = reduce_sum(sequence_expand_as(step.states[0], memory) * memory, {1}, true);
    const Var read = sequence_pool(memory * sequence_softmax(scores), Pool::sum);
    const Var word = dropout(embedding(step.inputs[0], 5, 2, {.dtype = f64}), 0.3);
    return CellResult{{gru_step(concat({word, read}, 1), step.states[0])}};
  };
  const Var hidden =
      b.output(scan({words}, {sequence_pool(source, Pool::average)}, cell, {.context = {source}}).outputs[0]);
  std::mt19937 random(3);
  const TensorMap feeds{{"words", "i64[(1, 4), (), (0, 1, 2), (3)]"_t},
                        {"source", random_sequences(random, f64, {2, 1, 3, 0}, {3})}};
  CHECK_THAT(check_gradients(program, feeds).failure, Catch::Matchers::Equals(""));
  Adam().minimize(mean(square(hidden)));
  run_both_ways(program, feeds, {}, {}, 1e-9);
}

TEST_CASE("a step function under a layer's name computes what the layer does") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {3}, 1);
  const Var zeros = zero_state(x, {4});
  const Var own_gru = scan({x}, {zeros}, [](const ScanStep& s) {
                        return CellResult{{gru_step(s.inputs[0], s.states[0], "g")}};
                      }).outputs[0];
  const auto lstm_cell = [](const ScanStep& s) {
    const LstmState next = lstm_step(s.inputs[0], {s.states[0], s.states[1]}, "l");
    return CellResult{{next.hidden, next.cell}};
  };
  const Var own_lstm = scan({x}, {zeros, zeros}, lstm_cell).outputs[1];
  std::mt19937 random(4);
  const TensorMap feeds{{"x", random_sequences(random, f32, {3, 0, 5}, {3})}};
  CHECK_CLOSE(value_of(own_gru, feeds), value_of(gru(x, 4, {.name = "g"}), feeds));
  CHECK_CLOSE(value_of(own_lstm, feeds), value_of(lstm(x, 4, {.name = "l"}).cell, feeds));

  // Only the products with the state are left in a step, forward or backward, and no weight gradient is summed there.
  Sgd().minimize(mean(own_gru), {.report = {}});
  const auto plan = compile(program, {.fetch = {own_gru}});
  for (const Plan::Call& call : plan->calls) {
    if (call.bodies.empty()) continue;
    CHECK(call.op->output("Total").empty());
    const std::vector<std::string> types = call_types(*call.bodies[0].plan);
    CHECK(std::ranges::count_if(types, [](const std::string& type) { return type.ends_with("matmul"); }) == 2);
  }
}

TEST_CASE("the two directions of a layer run side by side, forward and backward") {
  Program program;
  const Var x = Builder(program).data("x", f32, {3}, 1);
  const Var loss = mean(square(bidirectional_lstm(bidirectional_gru(x, 4), 2)));
  Sgd().minimize(loss);
  CHECK(std::ranges::count_if(compile(program, {.fetch = {loss}})->calls, &Plan::Call::beside_next) == 4);
  std::mt19937 random(6);
  run_both_ways(program, {{"x", random_sequences(random, f32, {3, 0, 50, 7}, {3})}}, {loss});
}

TEST_CASE("a gru step after an fc adds the fc's bias once") {
  Program program;
  const Builder b(program);
  const ParamAttr bias{.initializer = init::values("[0, 0, 1]"_t)};
  const Var projected =
      fc(b.data("x", f32, {1}, 1), 3, {.weight = {.initializer = init::values("[0, 0, 1]"_t)}, .bias = bias});
  const Var hidden =
      append_op("gru", {{"Input", projected}, {"Weight", fill_constant(b, {1, 3}, f32, 0)}}, {{"activation", "relu"}});
  CHECK(value_of(hidden, {{"x", "[([3])]"_t}}) == "[([2])]"_t);
}

TEST_CASE("mistakes in a scan are caught as it is built") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {2}, 1);
  const auto widens = [](const ScanStep& s) { return CellResult{{concat({s.states[0], s.inputs[0]}, 1)}}; };
  CHECK_FAILS(scan({x}, {zero_state(x, {2})}, widens), "control_flow_test.cc", "state 0", ", 2]", ", 4]");
  CHECK_FAILS(scan({b.data("flat", f32, {2})}, {x}, running_sum), "no LoD level");
  const Var other = b.data("other", f32, {2}, 1);
  const Var out = scan({x, other}, {zero_state(x, {2})}, running_sum).outputs[0];
  CHECK_FAILS(value_of(out, {{"x", "[([1, 1]), ()]"_t}, {"other", "[(), ([1, 1])]"_t}}), "grouped alike");
}

TEST_CASE("cond runs and differentiates only the branch that is taken") {
  Program program;
  const Builder b(program);
  const Var c = b.feed("c", {boolean, {}});
  const Var x = b.data("x", f32, {}, 1);
  const Var y = cond(c, [&] { return Vars{x * 3}; }, [&] { return Vars{stop_gradient(x)}; })[0];
  const Var dx = gradients({y}, {x})[0];
  CHECK(value_of(dx, {{"c", "bool 1"_t}, {"x", "[(5)]"_t}}) == "[(3)]"_t);
  CHECK(value_of(dx, {{"c", "bool 0"_t}, {"x", "[(5)]"_t}}) == "[(0)]"_t);

  const Var guarded = cond(c, [&] { return Vars{square_root_divide(x, x)}; }, [&] { return Vars{zeros_like(x)}; })[0];
  CHECK(value_of(guarded, {{"c", "bool 0"_t}, {"x", "[(-4)]"_t}}) == "[(0)]"_t);
  CHECK_FAILS(value_of(guarded, {{"c", "bool 1"_t}, {"x", "[(-4)]"_t}}), "negative");
  CHECK_FAILS(cond(c, [&] { return Vars{x}; }, [&] { return Vars{cast(x, f64)}; }), "f32[x.rows]", "f64[x.rows]");
}

TEST_CASE("a loop's gradient goes through every pass") {
  Program program;
  const Builder b(program);
  const Var x = b.feed("x", {f32, {}});
  const Var i = b.feed("i", {f32, {}});
  const Var product = while_loop([](const Vars& v) { return v[2] < 3; },
                                 [](const Vars& v) { return Vars{v[0] * v[1], v[1] + 1, v[2] + 1}; },
                                 {x, i, fill_constant(b, {}, i64, 0)})[0];
  const Vars d = gradients({product}, {x, i});
  CHECK(run_both_ways(program, {{"x", "2"_t}, {"i", "1"_t}}, {product.named("y"), d[0], d[1]}) ==
        TensorMap{{"y", "12"_t}, {"x@GRAD", "6"_t}, {"i@GRAD", "22"_t}});

  const Var power =
      while_loop([](const Vars& v) { return v[0] < 20; }, [](const Vars& v) { return Vars{square(v[0])}; }, {x})[0];
  const Var slope = gradients({power}, {x})[0];
  CHECK(value_of(power, {{"x", "3"_t}}) == "81"_t);
  CHECK(value_of(slope, {{"x", "3"_t}}) == "108"_t);
  CHECK(value_of(slope, {{"x", "30"_t}}) == "1"_t);
  CHECK_FAILS(gradients({slope}, {x}), "while is first-order");
}

TEST_CASE("a loop's values may grow") {
  Program program;
  const Builder b(program);
  const auto is_short = [&](const Vars& v) { return extent(b, v[0].dim(0)) < 5; };
  const auto grow = [](const Vars& v) { return Vars{concat({v[0], v[0] * 2})}; };
  const Var seed = b.feed("x", {f32, {1}});
  CHECK_FAILS(while_loop(is_short, grow, {seed}), "f32[1]", "f32[2]", "varying");
  const Var grown = while_loop(is_short, grow, {seed}, {.varying = {0}})[0];
  CHECK(value_of(grown, {{"x", "[1]"_t}}) == "[1, 2, 2, 4, 2, 4, 4, 8]"_t);
  CHECK(value_of(gradients({grown}, {seed})[0], {{"x", "[1]"_t}}) == "[27]"_t);
  Scope scope;
  CHECK_FAILS(Executor(compile(program, {.fetch = {grown}}), scope).arena_bytes({{"x", "[1]"_t}}), "while",
              "nothing bounds");
}

TEST_CASE("attention written from products within sequences equals the fused op") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {1}, 1);
  CHECK(value_of(sequence_dot(x, x), {{"x", "[([1], [2]), ([3])]"_t}}) == "[((1, 2), (2, 4)), ((9))]"_t);

  const Var q = b.data("q", f32, {4}, 1);
  const Var k = b.data("k", f32, {4}, 1);
  std::mt19937 random(5);
  const TensorMap feeds{{"q", random_sequences(random, f32, {3, 0, 2}, {4})},
                        {"k", random_sequences(random, f32, {2, 4, 0}, {4})}};
  CHECK_CLOSE(value_of(sequence_matmul(sequence_softmax(sequence_dot(q, k) / 2), k), feeds),
              value_of(attention(q, k, k), feeds));

  Scope scope;
  Executor executor(compile(program, {.fetch = {gradients({attention(q, q, q)}, {q})[0]}}), scope);
  const auto bytes = [&](int64_t length) {
    return executor.arena_bytes({{"q", random_sequences(random, f32, {length}, {4})}});
  };
  CHECK(bytes(10'000) <= 10 * bytes(1000));
}

}  // namespace
}  // namespace lodc::test
