#include <nlohmann/json.hpp>

#include "support/testing.h"

namespace lodc::test {

namespace {

nlohmann::json data_of(const std::string& page) {
  const std::string start = "type=\"application/json\">";
  const size_t begin = page.find(start) + start.size();
  return nlohmann::json::parse(page.substr(begin, page.find("</script>", begin) - begin));
}

}  // namespace

TEST_CASE("a report trains a copy of the weights, and lays out the arena as a run does", "[report]") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {2}, /*lod_level=*/1);
  const Var hidden = dropout(fc(x, 2, {.name = "first"}), 0.5);
  const Var loss = mean(square(fc(sequence_pool(hidden, Pool::sum), 3)));
  b.output(loss);
  Adam({.learning_rate = 0.5}).minimize(loss);

  std::vector<float> weights{1, 2, 3, 4};
  Scope scope;
  scope.set("first.w", LoDTensor::view(weights.data(), {2, 2}));
  std::mt19937 random(1);
  const TensorMap feeds{{"x", random_sequences(random, f32, {40, 0, 9}, {2})}};
  const nlohmann::json data = data_of(to_report(program, scope, {.feeds = feeds}));
  CHECK(data.at("runs") > 0);
  CHECK(weights == std::vector<float>{1, 2, 3, 4});
  CHECK(scope.tensors().size() == 1);
  CHECK(scope.step == 0);

  size_t top = 0;
  for (const auto& buffer : data.at("buffers"))
    top = std::max(top, buffer.at("start").get<size_t>() + buffer.at("bytes").get<size_t>());
  CHECK(top == Executor(compile(program), scope).arena_bytes(feeds));
}

}  // namespace lodc::test
