// Small forms of what tests/random_programs has found.

#include "support/testing.h"

namespace lodc::test {
namespace {

TEST_CASE("the least integer survives the text form as a size") {
  Program program;
  const Builder b(program);
  b.output(slice(b.data("x", f32), 0, -1, to_start, -1), "y");
  CHECK_CLOSE(run_both_ways(parse_program(to_string(program)), {{"x", "[1, 2]"_t}}).at("y"), "[2, 1]"_t);
}

TEST_CASE("two blocks of a text may give one name to different levels") {
  Program program;
  const Builder b(program);
  const auto halved = [](const Var& x) {
    return while_loop([](const std::vector<Var>& carried) { return reduce_sum(carried[0]) > 4; },
                      [](const std::vector<Var>& carried) { return std::vector{carried[0] * 0.5}; }, {x})[0];
  };
  b.output(halved(sequence_pool(halved(b.data("x", f32, {}, 2)), Pool::sum) * 4), "y");
  CHECK_CLOSE(run_both_ways(parse_program(to_string(program)), {{"x", "[((2, 2), (4))]"_t}}).at("y"), "[(2, 2)]"_t);
}

TEST_CASE("the gradient of a loop that makes a level survives the text form") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {}, 1);
  const auto doubled = [](const std::vector<Var>& carried) {
    return std::vector{sequence_concat({carried[0], carried[0]})};
  };
  const Var y =
      while_loop([](const std::vector<Var>& carried) { return reduce_sum(carried[0]) < 10; }, doubled, {x})[0];
  b.output(gradients({y}, {x})[0], "dx");
  CHECK_CLOSE(run_both_ways(parse_program(to_string(program)), {{"x", "[(1), (2)]"_t}}).at("dx"), "[(4), (4)]"_t);
}

TEST_CASE("a branch may work out again an extent that its inputs have") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {}, 1);
  const Var padded = sequence_pad(x).out;
  const Var y = cond(
      reduce_sum(x) > 0, [&] { return std::vector{sequence_pad(square(x)).out}; },
      [&] { return std::vector{padded}; })[0];
  CHECK_CLOSE(value_of(y, {{"x", "[(1), (2, 3)]"_t}}), "[[1, 0], [4, 9]]"_t);
}

TEST_CASE("an op stays in a scan whose body makes its extent") {
  Program program;
  const Var x = Builder(program).data("x", f32, {}, 1);
  const auto cell = [&](const ScanStep& step) {
    const Padded padded = sequence_pad(x);
    return CellResult{{step.states[0] + reduce_sum(sequence_mask(padded.length, padded.out.dim(1), f32))}};
  };
  CHECK_CLOSE(value_of(scan({x}, {zero_state(x, {})}, cell).final_states[0], {{"x", "[(1), (2, 3)]"_t}}), "[3, 6]"_t);
}

}  // namespace
}  // namespace lodc::test
