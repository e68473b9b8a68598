#include "support/testing.h"

namespace lodc::test {
namespace {

TEST_CASE("gradients sum fan-in, skip unused results, and leave out what is not asked for") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {2}, 1);
  const Var other = b.data("other", f32, {1}, 1);
  const Var left = split(x, 2, 1)[0];
  const Var dx = gradients({left * left + left * exp(other)}, {x})[0];
  CHECK(dx.name() == "x@GRAD");
  CHECK(dx.type() == x.type());
  CHECK(value_of(dx, {{"x", "[([3, 9])]"_t}, {"other", "[([0])]"_t}}) == "[([7, 0])]"_t);
  CHECK_FALSE(program.find("other@GRAD"));
  CHECK(to_string(program).find("backward of exp") == std::string::npos);
}

TEST_CASE("gradients of gradients, to any order") {
  Program program;
  const Var x = Builder(program).data("x", f32);
  Var y = pow(x, 4);
  for (const char* wanted : {"[32]", "[48]", "[48]", "[24]", "[0]"}) {
    y = gradients({y}, {x})[0];
    CHECK_CLOSE(value_of(y, {{"x", "[2]"_t}}), parse_tensor(wanted));
  }
}

TEST_CASE("the gradient of a rewritten feed is that of its first version") {
  Program program = parse_program("feed y: f32[n] y = relu(y) y = scale(y, scale=3)");
  append_backward(Builder(program).var("y"), {.wrt = {"y"}});
  const TensorMap results = run_both_ways(program, {{"y", "[-1, 2]"_t}}, {"y@GRAD", "y#1@GRAD"});
  CHECK(results == TensorMap{{"y@GRAD", "[0, 3]"_t}, {"y#1@GRAD", "[3, 3]"_t}});
}

TEST_CASE("a parameter with no gradient is reported, with the op that blocks it") {
  Program program = parse_program(R"(param used: f32[1] param stopped: f32[1] param rounded: f32[1]
    param listed: f32[1] param idle: f32[1] frozen fixed: f32[1]
    a = exp(stopped) a = stop_gradient(a) a = exp(a)
    b = cast(rounded, out_dtype=i64) b = cast(b, out_dtype=f32)
    c = square(listed)
    loss = sum(used, a, b, c, fixed))",
                                  "m");
  std::vector<std::string> reports;
  const auto collect = [&](const std::string& message) { reports.push_back(message); };
  const std::vector<Gradient> result = Sgd().minimize(Builder(program).var("loss"), {.stop = {"c"}, .report = collect});
  CHECK(result.size() == 5);
  REQUIRE(reports.size() == 4);
  CHECK_MENTIONS(reports[0], "stopped gets no gradient", "m:3: stop_gradient");
  CHECK_MENTIONS(reports[1], "rounded", "m:4: cast", "not a float");
  CHECK_MENTIONS(reports[2], "listed", "m:5: square", "stop list");
  CHECK_MENTIONS(reports[3], "idle", "does not depend");
  REQUIRE(program.updates.size() == 1);
  CHECK(program.var(program.updates[0].target).name == "used");
}

OpSchema doubling(const std::string& type) {
  return OpSchema(type)
      .input("X")
      .output("Out")
      .infer([](InferShapeContext& context) { context.set_output("Out", context.input("X")); })
      .kernels<float, double>([]<class T>(const KernelContext& k) {
        std::ranges::transform(k.input(0).values<T>(), k.output(0).data<T>(), [](T x) { return 2 * x; });
      });
}

TEST_CASE("a missing or wrong grad-op maker is found") {
  register_op(doubling("no_maker"));
  register_op(
      doubling("wrong_factor").gradient([](GradOpMaker& g) { g.set_input_grad("X", g.output_grad("Out") * 3); }));
  register_op(doubling("wrong_shape").gradient([](GradOpMaker& g) {
    g.set_input_grad("X", reduce_sum(g.output_grad("Out")));
  }));
  CHECK_FAILS(register_op(doubling("no_maker")), "already registered");
  CHECK_FAILS(register_op(OpSchema("empty").output("Out")), "shape rule");

  for (const char* type : {"no_maker", "wrong_shape"}) {
    Program program = parse_program(fmt::format("param w: f32[2]\na = {}(w)\nb = exp(a)", type), "m");
    const std::string before = to_string(program);
    CHECK_FAILS(append_backward(Builder(program).var("b")), std::string("m:2: ") + type, "cannot differentiate");
    CHECK(to_string(program) == before);
  }
  for (const LoDTensor& x : {"[1, 2]"_t, "f64[1, 2]"_t}) {
    CHECK_MENTIONS(check_gradients("wrong_factor", {{"X", x}}).failure, "gradient of X", "finite differences");
    CHECK(check_gradients("tanh", {{"X", x}}));
  }
}

TEST_CASE("the backward dump is stable, and each op names its source") {
  const auto build = [] {
    Program program;
    const Builder b(program);
    const Var x = sequence_conv(embedding(sequence_erase(b.data("words", i64, {}, 1), {0}), 9, 4), 4, 3);
    append_backward(mean(sequence_pool(x * sequence_softmax(fc(x, 1)), Pool::sqrt)));
    return program;
  };
  const Program program = build();
  CHECK(to_string(build()) == to_string(program));
  const std::vector<std::string> forward = op_types(program, Role::forward);
  CHECK(op_types(program, Role::backward).size() > forward.size());
  for (const OpDesc& op : program.ops()) {
    if (op.provenance.role != Role::backward) continue;
    CHECK(std::ranges::count(forward, op.provenance.origin) > 0);
    CHECK_MENTIONS(to_string(op.provenance.where), "backward_test.cc:");
  }
}

}  // namespace
}  // namespace lodc::test
