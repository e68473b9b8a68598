#include <lodc/operators/builtin_ops.h>

#include <set>
#include <sstream>

#include "support/testing.h"

namespace lodc::test {
namespace {

std::vector<OpSchema> builtin_schemas() {
  std::vector<OpSchema> schemas;
  for (const OpFamily& family : builtin_op_families()) std::ranges::move(family.schemas(), std::back_inserter(schemas));
  return schemas;
}

/// Splits at each `separator` that is outside all brackets.
std::vector<std::string> split_outside_brackets(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts{""};
  for (int depth = 0; !text.empty(); text.remove_prefix(1)) {
    if (depth == 0 && text.starts_with(separator)) {
      parts.emplace_back();
      text.remove_prefix(separator.size() - 1);
      continue;
    }
    depth += static_cast<int>(std::ranges::count(std::string_view("([{"), text.front()) -
                              std::ranges::count(std::string_view(")]}"), text.front()));
    parts.back() += text.front();
  }
  return parts;
}

struct Example {
  Program program;
  TensorMap feeds;
  std::vector<std::string> results;

  explicit Example(const std::string& example) {
    std::vector<std::string> statements = split_outside_brackets(example, "; ");
    const std::vector<std::string> call = split_outside_brackets(statements.back(), " -> ");
    statements.pop_back();
    std::string text;
    for (const std::string& statement : statements) {
      const std::vector<std::string> sides = split_outside_brackets(statement, " = ");
      const LoDTensor& feed = feeds[sides.at(0)] = parse_tensor(sides.at(1));
      text += fmt::format("feed {}: {}\n", sides[0], exact_type(feed, sides[0]));
    }
    results = split_outside_brackets(call.at(1), ", ");
    std::vector<std::string> names;
    while (names.size() < results.size()) names.push_back(fmt::format("result{}", names.size()));
    program = parse_program(fmt::format("{0}{1} = {2}\nreturn {1}", text, fmt::join(names, ", "), call.at(0)));
  }
};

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
