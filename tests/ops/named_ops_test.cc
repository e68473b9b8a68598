// sum, square and square_root_divide, and the backward programs that they give.

#include "support/testing.h"

namespace lodc::test {
namespace {

/// The backward ops of a program text, differentiated with the feed `d` as the gradient of `y`.
std::string backward_dump(Program& program, const std::vector<std::string>& inputs) {
  const Builder b(program);
  const size_t forward = to_string(program).size();
  std::vector<Var> vars;
  std::ranges::transform(inputs, std::back_inserter(vars), [&](const std::string& name) { return b.var(name); });
  gradients({b.var("y")}, vars, {.seeds = {b.var("d")}}, Location::in_file("m", 9));
  return to_string(program).substr(forward);
}

bool shares_first_input(const Plan& plan, const std::string& type) {
  const auto call = std::ranges::find(plan.calls, type, [](const Plan::Call& each) { return each.op->type(); });
  return plan.values[call->inputs[0][0]].buffer == plan.values[call->outputs[0][0]].buffer;
}

TEST_CASE("sum shares its first input's LoD, and its gradient is a scale for each input") {
  Program program = parse_program(
      "feed a: f32[n] over first feed b: f32[n] feed c: f32[n] over other feed d: f32[n] over first\ny = sum(a, b, c)",
      "m");
  CHECK(backward_dump(program, {"a", "b", "c"}) == R"(
y@GRAD: f32[n] over first = assign(X=d)  backward of sum at m:9
a@GRAD: f32[n] over first = scale(X=y@GRAD)  backward of sum at m:2
scale_1: f32[n] over first = scale(X=y@GRAD)  backward of sum at m:2
b@GRAD: f32[n] = view(X=scale_1, shape=[n])  backward of sum at m:2
scale_2: f32[n] over first = scale(X=y@GRAD)  backward of sum at m:2
c@GRAD: f32[n] over other = view(X=scale_2, shape=[n], lod=other)  backward of sum at m:2
)");
  const TensorMap feeds{
      {"a", "[(1, 2), (3)]"_t}, {"b", "[10, 20, 30]"_t}, {"c", "[(100), (200, 300)]"_t}, {"d", "[(4, 5), (6)]"_t}};
  const std::vector<VarRef> fetch{"y", "a@GRAD", "b@GRAD", "c@GRAD"};
  CHECK(run_both_ways(program, feeds, fetch) == TensorMap{{"y", "[(111, 222), (333)]"_t},
                                                          {"a@GRAD", "[(4, 5), (6)]"_t},
                                                          {"b@GRAD", "[4, 5, 6]"_t},
                                                          {"c@GRAD", "[(4), (5, 6)]"_t}});
  CHECK(to_string(*compile(program, {.fetch = fetch})).find("= scale") == std::string::npos);
  CHECK(to_string(*compile(program, {.fetch = fetch, .optimize = false})).find("= scale") != std::string::npos);

  CHECK(parse_program("feed a: f32[n] feed b: f32[n] over s y = sum(a, b)").var(VarId{2}).type.lod.empty());
  CHECK_FAILS(parse_program("feed a: f32[2, 3] feed b: f32[1, 3] y = sum(a, b)"), "f32[2, 3]", "f32[1, 3]");
  CHECK_FAILS(parse_program("feed a: f32[2] feed b: f64[2] y = sum(a, b)"), "f32 and f64");
  CHECK_FAILS(parse_program("y = sum()"), "X is missing");
  CHECK(shares_first_input(
      *compile(parse_program("feed a: f32[2, 2] p = matmul(a, a) y = sum(p, a)"), {.disable = {"fuse_epilogues"}}),
      "sum"));
}

TEST_CASE("square's gradient is a scale by 2 and a product, and leaves the incoming gradient alone") {
  Program program = parse_program("feed x: f32[n] over s feed d: f32[n] over s\ny = square(x)", "m");
  CHECK(backward_dump(program, {"x"}) == R"(
y@GRAD: f32[n] over s = assign(X=d)  backward of square at m:9
scale_0: f32[n] over s = scale(X=x, scale=2)  backward of square at m:2
x@GRAD: f32[n] over s = elementwise_mul(X=y@GRAD, Y=scale_0)  backward of square at m:2
)");
  const TensorMap feeds{{"x", "[(1, 2), (3)]"_t}, {"d", "[(1, 10), (100)]"_t}};
  CHECK(run_both_ways(program, feeds, {"x@GRAD", "y@GRAD"}) ==
        TensorMap{{"x@GRAD", "[(2, 40), (600)]"_t}, {"y@GRAD", "[(1, 10), (100)]"_t}});

  const Program chain = parse_program("feed x: f32[2, 2] p = softmax(x) y = square(p)");
  CHECK(shares_first_input(*compile(chain), "square"));
  CHECK_FALSE(shares_first_input(*compile(chain, {.fetch = {"p", "y"}}), "square"));
}

TEST_CASE("square_root_divide takes three types of Scale, and differentiates X alone") {
  for (const std::string type : {"f32", "i32", "i64"}) {
    Program program = parse_program(
        "feed x: f32[n, 1] over s feed k: " + type + "[m] feed d: f32[n, 1] over s\ny = square_root_divide(x, k)", "m");
    CHECK(backward_dump(program, {"x"}) == R"(
y@GRAD: f32[n, 1] over s = assign(X=d)  backward of square_root_divide at m:9
x@GRAD: f32[n, 1] over s = square_root_divide(X=y@GRAD, Scale=k)  backward of square_root_divide at m:2
)");
    TensorMap feeds{{"x", "[([8], [5])]"_t}, {"k", parse_tensor(type + "[16, 0]")}, {"d", "[([1], [1])]"_t}};
    CHECK(run_both_ways(program, feeds, {"y", "x@GRAD"}) ==
          TensorMap{{"y", "[([2], [5])]"_t}, {"x@GRAD", "[([0.25], [1])]"_t}});
    feeds["k"] = parse_tensor(type + "[16, -4]");
    CHECK_FAILS(run_both_ways(program, feeds, {"y"}), "m:2: square_root_divide", "Scale[1] is -4");
    feeds["k"] = parse_tensor(type + "[16]");
    CHECK_FAILS(run_both_ways(program, feeds, {"y"}), "rows of X and Scale");
  }
  Program program = parse_program("feed x: f32[2] feed k: f32[2] y = square_root_divide(x, k)");
  CHECK_MENTIONS(append_backward(Builder(program).var("y"), {.wrt = {"k"}, .report = {}})[0].missing,
                 "square_root_divide", "Scale");
  CHECK_FAILS(parse_program("feed x: f32[2] feed k: f64[2] y = square_root_divide(x, k)"), "f32, i32 or i64");
  CHECK_FAILS(parse_program("feed x: f32[2] feed k: f32[3] y = square_root_divide(x, k)"), "f32[2]", "f32[3]");
}

}  // namespace
}  // namespace lodc::test
