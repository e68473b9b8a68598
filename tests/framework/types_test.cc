#include "support/testing.h"

namespace lodc::test {
namespace {

TEST_CASE("equal size expressions are the same Dim") {
  const Dim n = Dim::symbol("n");
  const Dim m = Dim::symbol("m");
  CHECK((n + m) * (n - m) == n * n - m * m);
  CHECK((n * 4 + 6) / 2 == n * 2 + 3);
  CHECK(n * m * 6 / (m * 3) == n * 2);
  CHECK(max(n + 1, n) == n + 1);
  CHECK(min(n, m) == min(m, n));
  CHECK(to_string((n * 3 + 1) / 2 - m) == "floordiv(n * 3 + 1, 2) - m");
  CHECK(provably_different(n + 1, n));
  CHECK(provably_different(n + m + 2, 1));
  CHECK_FALSE(provably_different(n * 2, m + 1));
  CHECK_FAILS(n * (int64_t{1} << 62) * 4, "overflows");
}

TEST_CASE("a size expression keeps its value through normalisation") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const auto n = static_cast<int64_t>(random() % 9);
    const auto m = static_cast<int64_t>(random() % 9);
    std::vector<std::pair<Dim, int64_t>> terms{{Dim::symbol("n"), n}, {Dim::symbol("m"), m}, {3, 3}, {-2, -2}};
    for (int step = 0; step < 5; ++step) {
      const auto [a, x] = terms[random() % terms.size()];
      const auto [b, y] = terms[random() % terms.size()];
      const auto divisor = static_cast<int64_t>(1 + random() % 4);
      const std::vector<std::pair<Dim, int64_t>> choices{{a + b, x + y},
                                                         {a - b, x - y},
                                                         {a * b, x * y},
                                                         {min(a, b), std::min(x, y)},
                                                         {max(a, b), std::max(x, y)},
                                                         {a / divisor, std::llround(std::floor(1.0L * x / divisor))}};
      terms.push_back(choices[random() % choices.size()]);
    }
    INFO(to_string(terms.back().first));
    CHECK(terms.back().first.evaluate([&](Dim symbol) { return symbol.name() == "n" ? n : m; }) == terms.back().second);
  }
}

TEST_CASE("a tensor refuses bad offsets and names the fault") {
  const auto with = [](std::initializer_list<Offsets> lod) { return LoDTensor(f32, {3}, lod); };
  CHECK(with({{0, 1, 3}, {0, 0, 2, 3}}).lengths() == std::vector<std::vector<int64_t>>{{1, 2}, {0, 2, 1}});
  CHECK_FAILS(with({{2, 1}}), "level 0", "start at 0", "lengths");
  CHECK_FAILS(with({{0, 2, 1, 3}}), "entry 2 is 1 after 2");
  CHECK_FAILS(with({{0, 2}}), "end at 2", "3 items");
  CHECK_FAILS(with({{0, 3}, {0, 1, 3}}), "level 0", "2 items");
  CHECK_FAILS(with({Offsets()}), "empty");
  CHECK_FAILS(from_lengths({{1, -1}}), "length -1");
  CHECK_FAILS(LoDTensor::from<float>({1, 2}, {3}), "2 values");
  CHECK_FAILS(LoDTensor(f32, {int64_t{1} << 45}), "limit");
}

TEST_CASE("an owning tensor is a value, and a view is the caller's memory") {
  LoDTensor first = "[(1, 2), (3)]"_t;
  const LoDTensor copy = first;
  first.mutable_values<float>()[0] = 9;
  CHECK(copy == "[(1, 2), (3)]"_t);
  CHECK(first == "[(9, 2), (3)]"_t);

  std::array<int32_t, 2> memory{1, 2};
  LoDTensor::view(memory.data(), {2}).mutable_values<int32_t>()[1] = 5;
  CHECK(memory[1] == 5);
  LoDTensor read_only = LoDTensor::view(std::as_const(memory).data(), {2});
  read_only.mutable_values<int32_t>()[0] = 7;
  CHECK(memory[0] == 1);
  CHECK(read_only == "i32[7, 5]"_t);
  CHECK_FAILS(copy.values<double>(), "f32", "f64");
  CHECK_FAILS("[1.5]"_t.converted(i64), "1.5");
}

TEST_CASE("tensor literals round-trip") {
  for (const char* text :
       {"[]", "2.5", "i64 -3", "bool[1, 0]", "f64[[1, 2], [3, 4]]", "i32[((1), ()), (), ((2, 3))]"}) {
    CHECK(to_string(parse_tensor(text)) == text);
  }
  CHECK_FAILS("[[1], [2, 3]]"_t, "one shape");
}

TEST_CASE("a batch builder works out offsets, and survives a bad example") {
  using Ids = std::vector<int>;
  BatchBuilder documents(i64, {}, 2);
  documents.append(std::vector<Ids>{{1, 2}, {}}).append(std::vector<Ids>{});
  CHECK_FAILS(documents.append(Ids{4}), "nested 2 deep");
  CHECK_FAILS(documents.append(std::vector<std::vector<double>>{{7}, {8, 0.5}}), "0.5");
  CHECK(documents.append(std::vector<Ids>{{3}}).size() == 3);
  const LoDTensor kept = documents.tensor();
  documents.clear();
  CHECK(documents.tensor().dims() == Dims{0});
  CHECK(kept == "i64[((1, 2), ()), (), ((3))]"_t);

  BatchBuilder points(f32, {2}, 1);
  points.append({1, 2, 3, 4}).append(std::vector<std::array<float, 2>>{{5, 6}});
  CHECK_FAILS(points.append({1, 2, 3}), "example 2", "3 values");
  CHECK(points.tensor() == "[([1, 2], [3, 4]), ([5, 6])]"_t);
  CHECK_FAILS(BatchBuilder(f32, {2}).append(1), "one row");
}

}  // namespace
}  // namespace lodc::test
