// Runs the cases of tests/ops/cases/FAMILY.py, where LODC_CASES is "FAMILY" or "FAMILY WORD". See harness.py.

#include <nlohmann/json.hpp>

#include "support/testing.h"

namespace lodc::test {
namespace {

constexpr double f64_tolerance = 1e-10;
constexpr double f32_tolerance = 2e-4;

class Case {
 public:
  Case(const nlohmann::json& header, const TensorMap& arrays)
      : schema_(OpRegistry::global().at(header["op"].get<std::string>())),
        text_(header["text"]),
        wrt_(header["wrt"]),
        large_(header["batch"] == "large") {
    for (const auto& [name, array] : arrays) (name.starts_with("out") ? wanted_ : feeds_)[name] = array;
  }

  void check() const {
    const Program precise = program(f64);
    const std::string text = to_string(precise);
    CHECK(to_string(parse_program(text)) == text);

    const TensorMap results = run_both_ways(precise, feeds(f64), {}, {}, f64_tolerance);
    const TensorMap fast = run_both_ways(program(f32), feeds(f32), {}, {}, f32_tolerance);
    for (const auto& [name, wanted] : wanted_) {
      INFO(name);
      CHECK_CLOSE(results.at(name), wanted, wanted.dtype() == f32 ? f32_tolerance : f64_tolerance);
      CHECK_CLOSE(fast.at(name), wanted, f32_tolerance);
      check_inferred_type(precise, precise.var(precise.lookup(name)).type, wanted);
    }
    if (wrt_.empty() || !schema_.docs().no_gradient.empty()) return;

    run_both_ways(with_gradients(f64), feeds(f64), {}, {}, f64_tolerance);
    run_both_ways(with_gradients(f32), feeds(f32), {}, {}, f32_tolerance);
    if (large_) return;
    CHECK_THAT(check_gradients(precise, feeds(f64), {.wrt = wrt_, .most_elements = 32}).failure,
               Catch::Matchers::Equals(""));
    INFO("second derivatives");
    const auto second_order = [&] {
      return check_gradients(with_gradients(f64), feeds(f64), {.wrt = wrt_, .most_elements = 12});
    };
    if (schema_.docs().first_order_only) {
      CHECK_FAILS(second_order(), "first-order");
    } else {
      CHECK_THAT(second_order().failure, Catch::Matchers::Equals(""));
    }
  }

 private:
  Program program(DType dtype) const {
    std::string text = text_;
    for (size_t at = 0; (at = text.find("FLOAT")) != std::string::npos;) text.replace(at, 5, to_string(dtype));
    return parse_program(text);
  }

  TensorMap feeds(DType dtype) const {
    TensorMap converted = feeds_;
    for (auto& [name, feed] : converted) feed = feed.dtype() == f64 ? feed.converted(dtype) : feed;
    return converted;
  }

  /// Its outputs are the gradients of a loss that is not linear, so that second derivatives are not all zero.
  Program with_gradients(DType dtype) const {
    Program result = program(dtype);
    const Builder builder(result);
    std::vector<Var> losses;
    std::vector<Var> inputs;
    for (const Output& output : std::exchange(result.outputs, {})) {
      if (is_float(result.var(output.var).type.dtype))
        losses.push_back(softplus(clip(Var(result, output.var), -1000, 1000)));
    }
    for (const std::string& name : wrt_) inputs.push_back(builder.var(name));
    for (const Var& gradient : gradients(losses, inputs)) builder.output(gradient);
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
    for (const auto& [name, feed] : feeds_) bind(program.var(program.lookup(name)).type, feed);
    bind(type, wanted);
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      const auto known = [&](Dim symbol) { return extents.contains(symbol); };
      if (!std::ranges::all_of(type.shape[axis].symbols(), known)) continue;
      CHECK(type.shape[axis].evaluate([&](Dim symbol) { return extents.at(symbol); }) == wanted.dims()[axis]);
    }
  }

  const OpSchema& schema_;
  std::string text_;
  std::vector<std::string> wrt_;
  bool large_;
  TensorMap feeds_;
  TensorMap wanted_;
};

TEST_CASE("op cases") {
  const char* selection = std::getenv("LODC_CASES");  // NOLINT(concurrency-mt-unsafe)
  REQUIRE(selection != nullptr);
  const std::string stream = python_output(std::string("ops/write_cases.py ") + selection);
  REQUIRE(!stream.empty());
  for (std::string_view rest = stream; !rest.empty();) {
    const size_t line = rest.find('\n') + 1;
    const auto header = nlohmann::json::parse(rest.substr(0, line));
    const size_t bytes = header["bytes"];
    INFO(
        fmt::format("on the batch \"{}\":\n{}", header["batch"].get<std::string>(), header["text"].get<std::string>()));
    CHECK_NOTHROW(Case(header, parse_npz(rest.substr(line, bytes))).check());
    rest.remove_prefix(line + bytes);
  }
}

}  // namespace
}  // namespace lodc::test
