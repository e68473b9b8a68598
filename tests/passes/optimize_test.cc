#include "support/testing.h"

namespace lodc::test {
namespace {

using Types = std::vector<std::string>;

/// The calls that are left when every optional pass but this one and dead code is switched off.
Types after(const std::string& pass, const std::string& text) {
  Types disable = pass_names();
  std::erase_if(disable, [&](const std::string& name) {
    return name == pass || std::ranges::contains(pass_names({.optimize = false}), name);
  });
  std::erase(disable, "dead_code");
  return call_types(*compile(parse_program(text), {.disable = disable, .verify = true}));
}

TEST_CASE("pruning keeps only the feeds, parameters and ops that a fetch needs") {
  const Program program = parse_program(R"(
    feed x: f32[n] over s feed label: f32[n] feed unread: f32[m] over t param w: f32[1]
    y = square(x) loss = elementwise_sub(y, label) scaled = elementwise_mul(loss, w) lengths = sequence_lengths(lod=t))");
  Scope scope;
  Executor executor(compile(program, {.fetch = {"y"}}), scope);
  CHECK(call_types(executor.plan()) == Types{"square"});
  CHECK(executor.run({{"x", "[(3)]"_t}})[0] == "[(9)]"_t);
  CHECK(executor.run({{"x", "[(3)]"_t}, {"label", "[1]"_t}})[0] == "[(9)]"_t);
  CHECK(run_both_ways(program, {{"unread", "[(1, 2), ()]"_t}}, {"lengths"}).at("lengths") == "i64[2, 0]"_t);
}

TEST_CASE("each pass does its own job") {
  const std::string x = "feed x: f32[n, 4] param w: f32[4, 4] ";
  CHECK(after("common_subexpressions", x + "a = exp(x) b = exp(x) c = sum(a, b)") == Types{"exp", "sum"});
  CHECK(after("common_subexpressions", "a = uniform_random(shape=[2]) b = uniform_random(shape=[2]) c = sum(a, b)")
            .size() == 3);
  CHECK(after("simplify", x + "a = scale(x, scale=2) b = scale(a, scale=0.5) c = assign(b) d = exp(c)") ==
        Types{"exp"});
  CHECK(after("simplify", x + "t = transpose(w, axis=[1, 0]) y = matmul(x, t)") == Types{"matmul"});
  CHECK(
      after(
          "fold_constants",
          x + "a = assign_value(shape=[4], values=[1, 2, 3, 4]) b = exp(a) c = softmax(b) y = elementwise_add(x, c)") ==
      Types{"assign_value", "elementwise_add"});
  CHECK(after("fuse_pointwise", x + "a = exp(x) b = tanh(a) c = elementwise_mul(a, b) y = scale(c, bias=1)") ==
        Types{"fused_map"});
  CHECK(after("fuse_epilogues", x + "a = matmul(x, w) y = relu(a)") == Types{"fused_matmul"});
  CHECK(after("fuse_lookups",
              "feed i: i64[n] over s param w: f32[9, 4] e = lookup_table_v2(w, i) y = sequence_pool(e)") ==
        Types{"checked_index", "segment_reduce"});
  // Fusing a with c would put the softmax inside a cycle.
  CHECK(after("fuse_pointwise", x + "a = exp(x) b = softmax(a) c = elementwise_mul(a, b) y = tanh(c)") ==
        Types{"exp", "softmax", "fused_map"});
}

TEST_CASE("a pass never changes which batches are accepted") {
  const Program program = parse_program(R"(
    feed x: f32[n] feed y: f32[m]
    zeros = fill_constant(shape=[m]) a = elementwise_add(x, zeros)
    table = fill_constant(shape=[2, 1]) id = fill_constant(shape=[1], dtype=i64, value=2) b = lookup_table_v2(table, id))");
  CHECK_FAILS(run_both_ways(program, {{"x", "[1]"_t}, {"y", "[1, 2]"_t}}, {"a"}), "n = 1", "m = 2");
  CHECK_FAILS(run_both_ways(program, {}, {"b"}), "id 2");
}

TEST_CASE("a long pointwise chain is cut to fit the registers") {
  Program program;
  const Var x = Builder(program).data("x", f32, {3});
  std::vector<Var> terms{x};
  for (int k = 0; k < 300; ++k) terms.push_back(sin(terms.back() * 0.5 + k % 3));
  Var total = x;
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) total = total * 0.5 + *term;
  run_both_ways(program, {{"x", "[[1, 2, 3]]"_t}}, {total});
  CHECK(compile(program, {.fetch = {total}})->calls.size() < 40);
}

TEST_CASE("a shared embedding's gradient never takes a table's worth of memory") {
  constexpr int64_t rows = 3000;
  constexpr int64_t width = 32;
  const bool adam = GENERATE(false, true);
  Program program;
  const Builder b(program);
  const auto feature = [&](const char* name) {
    return sequence_pool(embedding(b.data(name, i64, {}, 1), rows, width, {.name = "table", .padding_idx = 0}),
                         Pool::average);
  };
  const Var loss = mean(square(feature("a") + feature("b") + 1));
  adam ? Adam({.learning_rate = 0.1}).minimize(loss) : Sgd({.learning_rate = 0.1}).minimize(loss);
  const TensorMap feeds{{"a", "i64[(5, 5, 0), (2999)]"_t}, {"b", "i64[(), (5, 7)]"_t}};
  run_both_ways(program, feeds, {loss});

  Scope scope;
  Executor step(compile(program, {.fetch = {loss}}), scope);
  CHECK(step.arena_bytes(feeds) < rows * width * sizeof(float) / 4);
  for (const Plan::Parameter& each : step.plan().parameters) {
    INFO(each.name + " is updated in place");
    CHECK(step.plan().values[each.update].buffer == step.plan().values[each.value].buffer);
  }
}

TEST_CASE("a fetched lookup does not keep its table from being updated in place") {
  Program program = parse_program(
      "feed i: i64[n] feed j: i64[m] param w: f32[9, 2] a = lookup_table_v2(w, i) b = lookup_table_v2(w, j)");
  Sgd().minimize(mean(square(Builder(program).var("a"))));
  const auto plan = compile(program, {.fetch = {"b"}});
  const Plan::Parameter& table = plan->parameters.front();
  CHECK(plan->values[table.update].buffer == plan->values[table.value].buffer);
}

TEST_CASE("a scatter that is scaled and subtracted goes straight into its table") {
  const Program program = parse_program(R"(
    feed rows: f32[n, 1] feed index: i64[n] feed table: f32[3, 1]
    sparse = scatter_rows(rows, index, height=3) doubled = scale(sparse, scale=2) y = elementwise_sub(table, doubled))");
  const TensorMap feeds{{"rows", "[[1], [2], [4]]"_t}, {"index", "i64[2, 0, 2]"_t}, {"table", "[[10], [20], [30]]"_t}};
  CHECK(run_both_ways(program, feeds).at("y") == "[[6], [20], [20]]"_t);
  CHECK(call_types(*compile(program)).back() == "scatter_rows");
}

TEST_CASE("a user can dump the program, switch a pass off, and add one") {
  const Program program = parse_program("feed x: f32[n] a = relu(x) b = relu(a) y = exp(b)");
  const auto drop_second_relu = [](Rewriter& r) {
    if (r.is("relu") && r.producer(r.input("X"), "relu")) r.replace(r.input("X"));
  };
  std::map<std::string, std::string> dumps;
  const auto plan =
      compile(program, {.passes = {{"relu_twice", [&](Program& p) { rewrite(p, drop_second_relu); }}},
                        .disable = {"fuse_pointwise"},
                        .dump = [&](const std::string& pass, const std::string& text) { dumps[pass] = text; }});
  CHECK(call_types(*plan) == Types{"relu", "exp"});
  CHECK_MENTIONS(dumps.at("prune"), "exp(X=b)");
  CHECK_MENTIONS(dumps.at("relu_twice"), "exp(X=a)");
  CHECK_MENTIONS(dumps.at("plan_memory"), "buffers");
  CHECK_FALSE(dumps.contains("fuse_pointwise"));

  CHECK_FAILS(compile(program, {.disable = {"fusion"}}), "no pass fusion", "fuse_pointwise");
  CHECK_FAILS(compile(program, {.disable = {"lower"}}), "cannot be switched off");
  CHECK_FAILS(compile(program, {.passes = {{"vandal", [](Program& p) { p.block().ops.pop_front(); }}}}), "pass vandal",
              "not defined");
  const auto retype = [](Rewriter& r) { r.replace(cast(r.input("X"), f64)); };
  CHECK_FAILS(compile(program, {.passes = {{"retype", [&](Program& p) { rewrite(p, retype); }}}}), "pass retype",
              "f64[n]");
}

TEST_CASE("a chain needs no more arena than its widest step") {
  Program program;
  const Builder b(program);
  const Var w = b.parameter({f32, {16, 16}}, {.initializer = init::xavier()});
  Var x = b.data("x", f32, {16});
  for (int k = 0; k < 20; ++k) x = softmax(matmul(x, w));
  Scope scope;
  Executor planned(compile(program), scope);
  Executor stacked(compile(program, {.disable = {"in_place", "plan_memory"}}), scope);
  for (const int64_t rows : {0, 1, 1000}) {
    const TensorMap feeds{{"x", {f32, {rows, 16}}}};
    CHECK(planned.arena_bytes(feeds) == 2 * feeds.at("x").bytes());
    CHECK(stacked.arena_bytes(feeds) == 40 * feeds.at("x").bytes());
  }
}

}  // namespace
}  // namespace lodc::test
