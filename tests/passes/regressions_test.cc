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

}  // namespace
}  // namespace lodc::test
