#include <lodc/operators/kernels/convolution.h>
#include <lodc/operators/kernels/quantized.h>
#include <lodc/operators/kernels/vector_kernels.h>
#include <lodc/operators/kernels/vector_product.h>

#include <numbers>

#include "support/testing.h"

namespace lodc::test {
namespace {

using kernels::Fold;

std::vector<float> hard_values() {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  std::vector<float> values{std::numeric_limits<float>::quiet_NaN()};
  for (const float size : {0.0F, 1e-40F, 1e-30F, 1e-8F, 1.0F, 87.0F, 88.7F, 88.8F, 103.0F, 200.0F, 3e38F, infinity}) {
    values.insert(values.end(), {size, -size});
  }
  for (int k = -600; k < 600; ++k) values.push_back(static_cast<float>(k) * 0.0173F);
  // Whole vectors with nothing infinite in them: zeros and whole numbers for powers, and angles whose sine is near 0.
  for (int k = 0; k < 200; ++k) values.push_back(static_cast<float>(k % 9 - 4) * (k % 2 == 0 ? 1.0F : -11.0F));
  for (int k = 0; k < 200; ++k) values.push_back(static_cast<float>(k * k * std::numbers::pi / 2));
  return values;
}

TEST_CASE("each vector opcode agrees with <cmath>, out of range too") {
  const std::vector<float> a = hard_values();
  const auto count = static_cast<int64_t>(a.size());
  on_each_target([&] {
    for (const int shift : {0, 1, 6, 23}) {
      std::vector<float> b = a;
      std::rotate(b.begin(), b.begin() + shift, b.end());
      const std::vector<double> wide_a(a.begin(), a.end());
      const std::vector<double> wide_b(b.begin(), b.end());
      for (int opcode = 0; opcode < kernels::opcode_count; ++opcode) {
        std::vector<float> got(count);
        std::vector<double> wanted(count);
        kernels::vector_rows().tiles[opcode](
            {got.data(), 0, {a.data(), 0, -1}, {b.data(), 0, -1}, {b.data(), 0, -1}, 1, count});
        kernels::scalar_tiles<double>[opcode](
            {wanted.data(), 0, {wide_a.data(), 0, -1}, {wide_b.data(), 0, -1}, {wide_b.data(), 0, -1}, 1, count});
        // Without a fused instruction, a * b + c rounds the product first.
        const bool cancels = opcode == static_cast<int>(kernels::Opcode::mul_add);
        std::string wrong;
        for (int k = 0; k < count; ++k) {
          const auto exact = static_cast<float>(
              std::abs(wanted[k]) > std::numeric_limits<float>::max() ? wanted[k] * HUGE_VAL : wanted[k]);
          const bool close = std::isfinite(exact) &&
                             std::abs(got[k] - wanted[k]) <=
                                 1e-6 * std::abs(wanted[k]) + (cancels ? 1e-7 * std::abs(wide_b[k]) : 0) + 1.2e-38;
          if (got[k] != exact && !(std::isnan(got[k]) && std::isnan(exact)) && !close)
            wrong = fmt::format("({}, {}) gives {}, not {}", a[k], b[k], got[k], wanted[k]);
        }
        INFO(fmt::format("opcode {}", opcode));
        CHECK_THAT(wrong, Catch::Matchers::Equals(""));
      }
    }
  });
}

TEST_CASE("row kernels agree with plain loops at every width") {
  std::mt19937 random(2);
  const auto& plain = kernels::reference_rows<float>;
  on_each_target([&] {
    for (const int64_t width : {1, 2, 3, 4, 5, 6, 15, 16, 17, 33, 50, 66, 128, 131, 181}) {
      LoDTensor x = random_tensor(random, f32, {5, width});
      if (width == 17) x.mutable_values<float>()[33] = std::numeric_limits<float>::quiet_NaN();
      const kernels::Rows<float> rows{x.values<float>().data(), 5, width, width};
      const auto results = [&](const kernels::RowKernels<float>& k) {
        std::vector<float> out(6 * width + 3, 1);
        std::vector<int64_t> best(width);
        for (const Fold fold : {Fold::sum, Fold::max, Fold::min}) {
          k.fold_rows(fold, rows, 2, &out[static_cast<int>(fold) * width]);
          out[6 * width + static_cast<int>(fold)] = k.fold(fold, rows.data, 5 * width);
        }
        k.fold_rows(Fold::sum, {out.data(), 1, width, width}, 3, out.data());  // in place
        k.softmax(rows.data, width, false, &out[3 * width]);
        k.softmax(rows.data, width, true, &out[4 * width]);
        k.add_scaled(rows.data, 3, width, &out[5 * width]);
        k.argmax_rows(rows, 7, best.data());
        out.insert(out.end(), best.begin(), best.end());
        return LoDTensor::from(out);
      };
      CHECK_CLOSE(results(kernels::vector_rows()), results(plain));
    }
  });
}

/// `text` reads the feeds x and y, and gives the same optimised on each instruction set as at -O0.
void check_on_each_target(const std::string& text, const LoDTensor& x, const LoDTensor& y = {}) {
  INFO(fmt::format("{} of {}", text, describe(x)));
  const Program program =
      parse_program(fmt::format("feed x: {}\nfeed y: {}\nout = {}", exact_type(x, "x"), exact_type(y, "y"), text));
  on_each_target([&] { run_both_ways(program, {{"x", x}, {"y", y}}); });
}

TEST_CASE("vector copies agree with plain loops at every width") {
  std::mt19937 random(3);
  for (const int64_t width : {1, 3, 5, 16, 17, 33, 70, 1100}) {
    const LoDTensor x = random_tensor(random, f32, {2, 83, width});
    for (const char* axes : {"0, 2, 1", "1, 0, 2", "1, 2, 0", "2, 1, 0"})
      check_on_each_target(fmt::format("transpose(x, axis=[{}])", axes), x);
    for (const int step : {1, 2, 3})
      check_on_each_target(fmt::format("slice(x, axes=[2], starts=[1], ends=[9999], strides=[{}])", step), x);
    check_on_each_target("pad(x, paddings=[0, 0, 1, 0, 2, 1], pad_value=7)", x);
  }
}

TEST_CASE("vector softmax and weighted sums agree with plain loops on any mix of lengths") {
  std::mt19937 random(4);
  std::vector<int64_t> lengths(150, 2);
  lengths.insert(lengths.end(), {0, 1024, 1025, 0, 1, 16, 17, 700, 700, 33, 0});
  for (const int64_t width : {1, 8, 19, 70}) {
    LoDTensor x = random_sequences(random, f32, lengths, {width});
    check_on_each_target("sequence_weighted_pool(x, y, pooltype=SUM)", x, random_tensor(random, f32, {x.dims()[0]}));
    x.mutable_values<float>()[3] = std::numeric_limits<float>::quiet_NaN();
    x.mutable_values<float>()[400] = -std::numeric_limits<float>::infinity();
    x.mutable_values<float>()[2000] = 1e30F;
    for (const char* text : {"sequence_softmax(x)", "softmax(x)", "log_softmax(x)", "log_softmax(x, axis=0)"})
      check_on_each_target(text, x);
  }
}

TEST_CASE("vector convolution agrees with plain loops") {
  std::mt19937 random(5);
  const LoDTensor filters = random_tensor(random, f32, {13, 2, 3, 3});
  for (const int64_t width : {24, 33, 64}) {
    const LoDTensor x = random_tensor(random, f32, {2, 2, 35, width});
    check_on_each_target("conv2d(x, y, paddings=[1, 1])", x, filters);
    check_on_each_target("conv2d(x, y, paddings=[1, 1], strides=[2, 2])", x, filters);
    LoDTensor maps = random_tensor(random, f32, {2, 13, 33, width - 1});
    for (float& value : maps.mutable_values<float>()) value /= 64;  // so that the sums are near 1
    check_on_each_target(fmt::format("correlate(x, y, kernels=[2, 2], places=[33, {}])", width - 1), x, maps);
  }
}

TEST_CASE("vector convolution agrees with plain loops on maps and banks of any size") {
  std::mt19937 random(6);
  const auto check = [&](const char* text, const Dims& images, const Dims& filters) {
    LoDTensor weights = random_tensor(random, f32, filters);
    for (float& value : weights.mutable_values<float>()) value /= 16;  // so that the sums are near 1
    check_on_each_target(text, random_tensor(random, f32, images), weights);
  };
  for (const int64_t width : {1, 5, 16, 17, 35, 70}) {
    check("conv2d(x, y)", {1, 3, 1, width}, {width % 16 + 1, 3, 1, 1});
    check("conv2d(x, y, paddings=[1, 2], dilations=[1, 2])", {2, 2, 3, width}, {8, 2, 3, 3});
    for (const char* text :
         {"conv2d(x, y, groups=5, paddings=[2, 2])", "conv2d(x, y, groups=5, paddings=[2, 3], strides=[2, 1])",
          "conv2d(x, y, groups=5, paddings=[4, 2], strides=[1, 2], dilations=[2, 1])",
          "conv2d(x, y, groups=5, paddings=[2, 2], strides=[3, 3])"})
      check(text, {2, 5, 6, width}, {5, 1, 5, 5});
  }
  // Several runs of taps, packed strips, and threads that share filters, vectors, rows and channels.
  check("conv2d(x, y)", {1, 260, 3, 7}, {67, 260, 1, 1});
  check("conv2d(x, y)", {1, 24, 21, 25}, {50, 24, 1, 1});
  check("conv2d(x, y, paddings=[1, 1], groups=2)", {3, 32, 9, 9}, {20, 16, 3, 3});
  check("conv2d(x, y, paddings=[2, 2], groups=9)", {1, 9, 41, 30}, {9, 1, 5, 5});
  check("conv2d(x, y, paddings=[2, 2], groups=70)", {1, 70, 3, 50}, {70, 1, 5, 5});
}

TEST_CASE("maps that are stored past the caches are the same, aligned or not") {
  std::mt19937 random(8);
  const LoDTensor x = random_tensor(random, f32, {2, 112});
  const LoDTensor filters = random_tensor(random, f32, {7, 2});
  const std::array<int64_t, 2> taps{0, 112};
  const int64_t places = GENERATE(96, 90);
  const int64_t start = GENERATE(0, 3);
  const auto results = [&](const kernels::ConvolutionKernels<float>& loops) {
    LoDTensor maps = LoDTensor::from(std::vector<float>(size_t{7} * 112));
    loops.convolve({x.values<float>().data(), taps.data(), 2, places}, {7, 2, 112, true},
                   filters.values<float>().data(), {}, maps.mutable_values<float>().data() + start);
    return maps;
  };
  on_each_target([&] {
    CHECK_CLOSE(results(kernels::vector_convolution()), results(kernels::convolution_kernels<float>(false)));
  });
}

TEST_CASE("vector pooling agrees with plain loops, and keeps NaN") {
  std::mt19937 random(7);
  for (const int64_t width : {3, 17, 32, 67}) {
    LoDTensor x = random_tensor(random, f32, {2, 3, 7, width});
    x.mutable_values<float>()[40] = std::numeric_limits<float>::quiet_NaN();
    for (const char* type : {"max", "avg"}) {
      for (const int stride : {1, 2, 3})
        check_on_each_target(
            fmt::format("pool2d(x, pooling_type={0}, ksize=[3, 3], paddings=[1, 1], strides=[{1}, {1}])", type, stride),
            x);
    }
  }
}

TEST_CASE("long sums do not drift") {
  constexpr int64_t rows = 300'000;
  const LoDTensor x = LoDTensor::from(std::vector<float>(2 * rows, 0.1F), {rows, 2}, {{0, rows}});
  CHECK_CLOSE(evaluate("mean", {{"X", x}})[0], "[0.1]"_t, 1e-6);
  CHECK_CLOSE(evaluate("sequence_pool", {{"X", x}})[0], "[[0.1, 0.1]]"_t, 1e-6);
}

double mean_of(const LoDTensor& tensor, double power) {
  double total = 0;
  for (const double value : tensor.to_vector()) total += std::pow(value, power);
  return total / static_cast<double>(tensor.numel());
}

TEST_CASE("an initialiser refuses a shape that no tensor can have") {
  for (const char* op : {"xavier_uniform", "uniform_random", "gaussian_random", "fill_constant"})
    CHECK_FAILS(parse_program(fmt::format("y = {}(shape=[9223372036854775807, 5])", op)), "overflows");
}

TEST_CASE("initialisers have their distributions, and depend on the seed and name alone") {
  const auto first_values = [](uint64_t seed, bool with_others) {
    Program program;
    program.seed = seed;
    const auto add = [&](const char* name, const Initializer& how) {
      Builder(program).parameter({f32, {100, 200}}, {name, how});
    };
    if (with_others) add("normal", init::normal(1, 2));
    if (with_others) add("xavier", init::xavier());
    add("uniform", init::uniform(1, 3));
    Scope scope;
    initialize(program, scope);
    return scope;
  };
  const Scope scope = first_values(1, true);
  // Each bound is four standard errors.
  CHECK(std::abs(mean_of(scope.get("uniform"), 1) - 2) < 0.017);
  CHECK(std::abs(mean_of(scope.get("uniform"), 2) - 13.0 / 3) < 0.066);
  CHECK(std::abs(mean_of(scope.get("normal"), 1) - 1) < 0.057);
  CHECK(std::abs(mean_of(scope.get("normal"), 2) - 5) < 0.2);
  CHECK(std::abs(mean_of(scope.get("xavier"), 2) - 2.0 / 300) < 1.7e-4);
  CHECK(first_values(1, false).get("uniform") == scope.get("uniform"));
  CHECK_FALSE(first_values(2, false).get("uniform") == scope.get("uniform"));
}

TEST_CASE("dropout differs by site and step, not by threads, and its gradient has the same mask") {
  Program program;
  const Var x = Builder(program).data("x", f32);
  const Var y = dropout(x, 0.25);
  const std::vector<VarRef> fetch{y, dropout(x, 0.25), gradients({y}, {x})[0]};
  const TensorMap feeds{{"x", LoDTensor::from(std::vector<float>(20'000, 1))}};
  Scope scope;
  Scope other;
  Executor executor(compile(program, {.fetch = fetch}), scope, {.threads = 2});
  const Results first = executor.run(feeds);
  CHECK(std::abs(mean_of(first[0], 1) - 1) < 0.017);
  CHECK(std::abs(mean_of(first[0], 2) - 4.0 / 3) < 0.022);
  CHECK((first[2] == first[0] && first[1] != first[0] && executor.run(feeds)[0] != first[0]));
  CHECK((Executor(compile(program, {.fetch = fetch}), other, {.threads = 1}).run(feeds)[0] == first[0]));
  CHECK((Executor(compile(program, {.fetch = {y}, .inference = true}), scope).run(feeds)[0] == feeds.at("x")));
}

/// Small whole numbers, whose products and sums are exact in any order.
std::vector<float> whole_numbers(std::mt19937& random, int64_t count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 7) - 3;
  return values;
}

TEST_CASE("vector products are exact on whole numbers, in every layout and past every block size") {
  using kernels::Layout;
  std::mt19937 random(1);
  struct Size {
    int64_t m, n, k, padding;
  };
  std::vector<Size> sizes{{290, 5, 256, 0}, {7, 3, 1100, 0}, {50, 70, 20, 1030}, {7, 5, 130, 1030},
                          {0, 3, 2, 0},     {2, 3, 0, 0},    {2, 9, 131, 1},     {21, 1, 40, 0}};
  for (int64_t m = 1; m <= 14; ++m) sizes.push_back({m, m * 11 - 6, m + 2, m % 3});
  for (const Size size : sizes) {
    const auto [m, n, k, padding] = size;
    const std::vector<float> a = whole_numbers(random, m * k + std::max(m, k) * padding);
    const std::vector<float> b = whole_numbers(random, n * k + std::max(n, k) * padding);
    const std::vector<float> addend = whole_numbers(random, m * n);
    for (const int layouts : {0, 1, 2, 3}) {
      const auto [a_layout, layout] = std::pair(static_cast<Layout>(layouts / 2), static_cast<Layout>(layouts % 2));
      const kernels::Matrix<float> left{a.data(), (a_layout == Layout::plain ? k : m) + padding, a_layout};
      const kernels::Matrix<float> right{b.data(), (layout == Layout::plain ? n : k) + padding, layout};
      const kernels::Matrix<float> added{addend.data(), m % 2 == 0 ? n : 0};
      std::vector<float> wanted(m * n);
      for (int64_t place = 0; place < m * n; ++place) {
        wanted[place] = -added.at(place / n, place % n);
        for (int64_t j = 0; j < k; ++j) wanted[place] -= 2 * left.at(place / n, j) * right.at(j, place % n);
      }
      on_each_target([&] {
        const kernels::ProductKernels<float>& products = kernels::vector_products();
        std::vector<float> panels(kernels::panels_for(size.n) * kernels::panel_width * size.k);
        products.pack(right, size.k, size.n, panels.data());
        for (const auto& operand : {right, {panels.data(), size.k * kernels::panel_width, Layout::packed}}) {
          CAPTURE(size.m, size.n, size.k, operand.layout);
          std::vector<float> c(wanted.size());
          // A block that was finished twice, too early or never would have the wrong sign.
          const auto negate = [&](int64_t row, int64_t rows, int64_t column, int64_t columns) {
            for (int64_t j = 0; j < rows * columns; ++j) c[(row + j / columns) * size.n + column + j % columns] *= -1;
          };
          const kernels::Finish<float> finish = kernels::finish_with<float>(negate);
          products.multiply({left, operand, c.data(), size.n, size.m, size.n, size.k, 2, added, size.m % 3 == 0},
                            &finish);
          CHECK(c == wanted);
        }
      });
    }
  }
}

/// Calls `check` with the product of `rows` rows of x and the transpose of `weights`, from every form of the kernel.
void for_each_int8_product(const std::vector<float>& x, int64_t rows, const std::vector<int8_t>& weights,
                           const std::function<void(const std::vector<float>&)>& check) {
  const int64_t depth = std::ssize(x) / rows;
  const int64_t channels = std::ssize(weights) / depth;
  std::vector<int8_t> packed(kernels::panels_for(channels) * kernels::panel_bytes(depth));
  kernels::pack_quantized(weights.data(), channels, depth, packed.data());
  const std::vector<float> scales(channels, 1);
  const auto run = [&](const kernels::QuantizedKernels& loops) {
    std::vector<float> out(rows * channels, -1);
    loops.multiply({{x.data(), depth}, {}, out.data(), channels, rows, channels, depth},
                   {packed.data(), scales.data(), nullptr, depth, true}, nullptr);
    check(out);
    if (depth % kernels::quad != 0 || depth > kernels::deepest_filter) return;
    INFO("as a convolution, with a place for each row");
    std::vector<float> pixels(x.size()), maps(out.size(), -1);
    std::vector<int64_t> taps(depth);
    for (int64_t k = 0; k < rows * depth; ++k) pixels[(taps[k % depth] = k % depth * rows) + k / depth] = x[k];
    loops.convolve({pixels.data(), taps.data(), depth, rows}, {channels, depth, rows}, weights.data(), nullptr, {},
                   maps.data());
    for (int64_t k = 0; k < rows * channels; ++k) out[k] = maps[k % channels * rows + k / channels];
    check(out);
  };
  run(kernels::reference_quantized);
  on_each_target([&] {
    for (const bool vnni : {false, true}) {
      CAPTURE(vnni);
      run(kernels::vector_quantized(vnni));
    }
  });
}

TEST_CASE("int8 products are exact on every instruction set, where pairs of them overflow 16 bits too") {
  // Whole numbers that span 255 are their own codes, so integer arithmetic gives the answer.
  std::mt19937 random(1);
  const auto check = [&](int64_t rows, int64_t channels, int64_t depth, bool extreme) {
    CAPTURE(rows, channels, depth, extreme);
    std::vector<float> x(rows * depth);
    std::vector<int8_t> weights(channels * depth);
    for (int64_t k = 0; k < std::ssize(x); ++k) {
      const int64_t code = k % depth == 0 ? 0 : k % depth == 1 || extreme ? 255 : static_cast<int64_t>(random() % 256);
      x[k] = static_cast<float>(code - k / depth * 51 % 256);
    }
    for (int64_t k = 0; k < std::ssize(weights); ++k)
      weights[k] = static_cast<int8_t>(extreme ? 127 + k / depth % 2 : static_cast<int64_t>(random() % 256));
    std::vector<float> wanted;
    for (int64_t k = 0; k < rows * channels; ++k) {
      int64_t sum = 0;
      for (int64_t t = 0; t < depth; ++t)
        sum += static_cast<int64_t>(x[k / channels * depth + t]) * weights[k % channels * depth + t];
      wanted.push_back(static_cast<float>(sum));
    }
    // A step that is a difference of two quotients can miss 1 by a rounding.
    for_each_int8_product(x, rows, weights,
                          [&](const auto& out) { CHECK_CLOSE(LoDTensor::from(out), LoDTensor::from(wanted), 3e-7); });
  };
  for (int64_t rows = 1; rows <= 7; ++rows) check(rows, 64 + 3 * rows, 2 + 5 * rows, false);
  for (const int64_t rows : {20, 40, 53}) check(rows, 17, 8, false);
  check(2, 1030, 4, false);
  check(17, 1, kernels::deepest_filter, true);
  check(6, 64, 32, true);
  check(3, 2, kernels::deepest_quantized, true);
}

TEST_CASE("an int8 product keeps a row that is not finite to itself, and takes any finite one") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  std::vector<float> x{1,      nan, 0, 0, -infinity, 1,        0, 0, 0, 0, 0, 0,
                       1e-42F, 0,   0, 0, -1.0e38F,  3.25e38F, 0, 0, 0, 0, 0, 255};
  for (const float sign : {1.0F, -1.0F}) {
    for_each_int8_product(x, 6, {1, 1, 1, 1}, [&](const std::vector<float>& out) {
      CHECK_CLOSE(LoDTensor::from(out),
                  LoDTensor::from(std::vector<float>{nan, nan, 0, 0, sign * 2.25e38F, sign * 255}));
    });
    std::ranges::transform(x, x.begin(), std::negate());
  }
}

}  // namespace
}  // namespace lodc::test
