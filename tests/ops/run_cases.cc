// Runs the cases of tests/ops/cases/FAMILY.py, where LODC_CASES is "FAMILY" or "FAMILY WORD". See harness.py.

#include "support/testing.h"

namespace lodc::test {
namespace {

constexpr double f64_tolerance = 1e-10;
constexpr double f32_tolerance = 2e-4;

class Case : OpCase {
 public:
  explicit Case(const OpCase& given) : OpCase(given), schema_(OpRegistry::global().at(op)) {}

  void check() const {
    const Program precise = program(f64);
    const std::string text = to_string(precise);
    CHECK(to_string(parse_program(text)) == text);

    const TensorMap results = run_both_ways(precise, feeds(f64), {}, {}, f64_tolerance);
    const TensorMap fast = run_both_ways(program(f32), feeds(f32), {}, {}, f32_tolerance);
    for (const auto& [name, wanted] : this->wanted) {
      INFO(name);
      CHECK_CLOSE(results.at(name), wanted, wanted.dtype() == f32 ? f32_tolerance : f64_tolerance);
      CHECK_CLOSE(fast.at(name), wanted, f32_tolerance);
      check_inferred_type(precise, precise.var(precise.lookup(name)).type, wanted);
    }
    if (wrt.empty() || !schema_.docs().no_gradient.empty()) return;

    run_both_ways(with_gradients(f64), feeds(f64), {}, {}, f64_tolerance);
    run_both_ways(with_gradients(f32), feeds(f32), {}, {}, f32_tolerance);
    if (batch == "large") return;
    CHECK_THAT(check_gradients(precise, feeds(f64), {.wrt = wrt, .most_elements = 32}).failure,
               Catch::Matchers::Equals(""));
    INFO("second derivatives");
    const auto second_order = [&] {
      return check_gradients(with_gradients(f64), feeds(f64), {.wrt = wrt, .most_elements = 12});
    };
    if (schema_.docs().first_order_only) {
      CHECK_FAILS(second_order(), "first-order");
    } else {
      CHECK_THAT(second_order().failure, Catch::Matchers::Equals(""));
    }
  }

 private:
  /// Its outputs are the gradients of a loss that is not linear, so that second derivatives are not all zero.
  Program with_gradients(DType dtype) const {
    Program result = program(dtype);
    const Builder builder(result);
    std::vector<Var> losses;
    std::vector<Var> variables;
    for (const Output& output : std::exchange(result.outputs, {})) {
      if (is_float(result.var(output.var).type.dtype))
        losses.push_back(softplus(clip(Var(result, output.var), -1000, 1000)));
    }
    variables.reserve(wrt.size());
    for (const std::string& name : wrt) variables.push_back(builder.var(name));
    for (const Var& gradient : gradients(losses, variables)) builder.output(gradient);
    return result;
  }

  /// What the feeds settle of the type must be true of the expected tensor.
  void check_inferred_type(const Program& program, const Type& type, const LoDTensor& wanted) const {
    std::unordered_map<Dim, int64_t> extents;
    std::unordered_map<Level, Offsets> levels;
    const auto bind = [&](const Type& of, const LoDTensor& tensor) {
      REQUIRE(of.shape.size() == tensor.dims().size());
      REQUIRE(of.lod.size() == tensor.lod().size());
      for (size_t k = 0; k < of.lod.size(); ++k) {
        CHECK(levels.emplace(of.lod[k], tensor.lod()[k]).first->second == tensor.lod()[k]);
        extents.emplace(of.lod[k].groups(), std::ssize(tensor.lod()[k]) - 1);
        extents.emplace(of.lod[k].items(), tensor.lod()[k].back());
      }
      for (size_t axis = 0; axis < of.shape.size(); ++axis) extents.emplace(of.shape[axis], tensor.dims()[axis]);
    };
    for (const auto& [name, feed] : inputs) bind(program.var(program.lookup(name)).type, feed);
    bind(type, wanted);
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      const auto known = [&](Dim symbol) { return extents.contains(symbol); };
      if (!std::ranges::all_of(type.shape[axis].symbols(), known)) continue;
      CHECK(type.shape[axis].evaluate([&](Dim symbol) { return extents.at(symbol); }) == wanted.dims()[axis]);
    }
  }

  const OpSchema& schema_;
};

TEST_CASE("op cases") {
  for (const OpCase& each : op_cases(environment("LODC_CASES"))) {
    INFO(fmt::format("on the batch \"{}\":\n{}", each.batch, each.text));
    CHECK_NOTHROW(Case(each).check());
  }
}

}  // namespace
}  // namespace lodc::test
