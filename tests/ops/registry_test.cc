#include <set>
#include <sstream>

#include "support/op_examples.h"

namespace lodc::test {
namespace {

TEST_CASE("every op has docs, and a gradient or a reason to have none") {
  for (const OpSchema& schema : builtin_schemas()) {
    INFO(schema.type());
    CHECK(schema.docs().summary.ends_with('.'));
    CHECK((schema.rules().gradient || schema.rules().expand || !schema.docs().no_gradient.empty()));
  }
}

TEST_CASE("every op has a case") {
  std::istringstream listed(python_output("ops/write_cases.py --list"));
  const std::set<std::string> covered(std::istream_iterator<std::string>(listed), {});
  for (const OpSchema& schema : builtin_schemas()) {
    INFO(schema.type());
    // Finite differences on the forward op's cases are what test a hand-written gradient.
    CHECK(covered.contains(schema.docs().gradient_of.empty() ? schema.type() : schema.docs().gradient_of));
  }
}

TEST_CASE("every op's example is true, and has a cost") {
  for (const OpSchema& schema : builtin_schemas()) {
    INFO(schema.type() + ": " + schema.docs().example);
    if (schema.docs().example.empty() && !schema.docs().gradient_of.empty()) continue;
    const Example example(schema.docs().example);
    const OpDesc& op = example.program.ops().back();
    CHECK(op.type() == schema.type());
    const TensorMap results = run_both_ways(example.program, example.feeds);
    for (size_t k = 0; k < example.results.size(); ++k) {
      CHECK_CLOSE(results.at(fmt::format("result{}", k)), parse_tensor(example.results[k]));
    }
    const auto runs = [](const std::string& type) { return !OpRegistry::global().at(type).is_alias(); };
    if (std::ranges::any_of(call_types(*compile(example.program, {.optimize = false})),
                            [&](auto& t) { return runs(t) && t != "assign"; })) {
      CHECK(cost_of(example.program, op).bytes != 0);
    }
  }
}

TEST_CASE("costs are those that arithmetic gives") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {3}, 1);
  const Dim rows = x.dim(0);
  const auto last_cost = [&](const Var&) { return cost_of(program, program.ops().back()); };
  const Cost product = last_cost(mul(x, b.parameter({f32, {3, 5}})));
  CHECK(product.operations == rows * 2 * 3 * 5);
  CHECK(product.bytes == (rows * 3 + 15 + rows * 5) * 4);
  CHECK(last_cost(sequence_pool(x, Pool::sum)).operations == rows * 3);
  CHECK(last_cost(reshape(x, {-1})).bytes == 0);
}

}  // namespace
}  // namespace lodc::test
