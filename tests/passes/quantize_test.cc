#include <lodc/framework/ir/inference.h>

#include "support/testing.h"

namespace lodc::test {
namespace {

/// The root of the mean square of the difference, as a share of that of `wanted`.
double relative_error(const LoDTensor& found, const LoDTensor& wanted) {
  REQUIRE(found.dims() == wanted.dims());
  const std::vector<double> a = found.to_vector();
  const std::vector<double> b = wanted.to_vector();
  double lost = 0, power = 0;
  for (size_t k = 0; k < a.size(); ++k) {
    lost += (a[k] - b[k]) * (a[k] - b[k]);
    power += b[k] * b[k];
  }
  return std::sqrt(lost / power);
}

class Quantizing {
 public:
  Program program;
  Builder b{program};
  Scope scope;
  std::mt19937 random{1};
  TensorMap feeds;

  Var words(int64_t width) {
    feeds["words"] = random_sequences(random, i64, {5, 0, 9, 1}, {}, 30);
    return embedding(b.data("words", i64, {}, 1), 30, width,
                     {.name = "table", .weight = {.initializer = init::normal(0, 1)}, .padding_idx = 3});
  }
  Var rows(int64_t width) {
    feeds["x"] = random_tensor(random, f32, {20, width});
    return b.data("x", f32, {width});
  }
  Var matrix(const std::string& name, const Shape& shape) const {
    return b.parameter({f32, shape}, {.name = name, .initializer = init::normal(0, 0.3)});
  }

  Quantized quantized(const Var& output, const std::vector<std::string>& keep = {}) {
    b.output(output, "out");
    initialize(program, scope);
    return quantize(program, scope, {feeds}, {.keep = keep});
  }

  LoDTensor exact() { return Executor(compile(program, {.inference = true}), scope).run(feeds)["out"]; }

  /// Saves and loads the model, runs it both ways, and checks it and its report against the f32 program.
  void check(const Quantized& small) {
    const TemporaryFolder folder;
    save_inference_model(folder / "small.lodm", small.program, small.scope, {});
    const Model loaded = load_model(folder / "small.lodm", {.map = true});
    CHECK(to_string(loaded.program) == to_string(small.program));
    // A last bit that differs before a product can move a code by one step, which is 1/255 of its row's range.
    const LoDTensor found = run_both_ways(loaded.program, feeds, {}, loaded.scope, 1e-2).at("out");
    const double error = relative_error(found, exact());
    CHECK(error > 0);
    CHECK(error < 0.03);
    CHECK(std::abs(small.report.outputs.at(0).error.value() / error - 1) < 0.1);
    for (const auto& [name, value] : loaded.scope.tensors()) {
      INFO(name);
      CHECK((value.dims().size() == 1 || value.dtype() == i8));
    }
  }
};

std::vector<std::string> uses_in(const Quantized& small) {
  std::vector<std::string> uses;
  std::ranges::transform(small.report.weights, std::back_inserter(uses), &QuantizedWeight::use);
  return uses;
}

using Names = std::vector<std::string>;

TEST_CASE_METHOD(Quantizing, "each channel gets a scale of its own, and the report has the errors") {
  scope.set("w", "[[127, -3.4, 0.6, 0], [0.5, -1.27, 0.01, 0], [0, 0, 0, 0]]"_t);
  feeds["ids"] = "i64[0, 2]"_t;
  const Quantized small = quantized(lookup_table(matrix("w", {3, 4}), b.data("ids", i64)));
  CHECK(small.scope.get("w.int8") == "i8[[127, -3, 1, 0], [50, -127, 1, 0], [0, 0, 0, 0]]"_t);
  CHECK_CLOSE(small.scope.get("w.scale"), "[1, 0.01, 0]"_t, 1e-8);
  CHECK_MENTIONS(to_string(small.report), "w.int8    0.45%  lookup", "out       0.45%    100.00%   1.00000  0.4",
                 "24 bytes, from 48: 2.00 times");
}

TEST_CASE_METHOD(Quantizing, "embeddings, sequence convolutions, recurrent layers and fc are all quantised") {
  const Var window = sequence_conv(words(24), 20, 3, {.activation = "tanh"});
  const Var states = lstm(bidirectional_gru(dropout(window, 0.5), 12), 10, {.peepholes = true}).hidden;
  const Quantized small = quantized(fc(states, 7));
  check(small);
  CHECK(std::ranges::count(uses_in(small), "lookup") == 1);
  CHECK(std::ranges::count(uses_in(small), "product") == 1 + 2 * 3 + 2 + 1);

  // Weights are packed once, not in each run or step.
  const auto plan = compile(small.program);
  const Names calls = call_types(*plan);
  CHECK(std::count(calls.begin(), calls.begin() + plan->stages.front().first_call, "pack_quantized") == 10);
  CHECK(std::ranges::count(calls, "pack_quantized") == 10);
  CHECK(std::ranges::count(calls, "fused_quantized_matmul") > 0);
}

TEST_CASE_METHOD(Quantizing, "int8 products of a lookup see each distinct id once") {
  const std::string model = GENERATE("fc", "window", "kept table");
  CAPTURE(model);
  const Var x = words(64);
  feeds["words"] = "i64[(1, 3, 1, 5), (), (5), (5, 3, 1, 1)]"_t;
  const LayerOptions layer{.bias = ParamAttr{.initializer = init::normal(0, 1)}};
  const Quantized small = quantized(model == "window" ? sequence_conv(dropout(x, 0.5), 64, 3, layer) : fc(x, 64, layer),
                                    model == "kept table" ? Names{"table.w"} : Names{});
  // The same rows are rounded either way, so this needs no allowance for a code that moves.
  CHECK(relative_error(run_both_ways(small.program, feeds, {}, small.scope).at("out"), exact()) < 0.03);
  run_both_ways(small.program, {{"words", "i64[(), ()]"_t}}, {}, small.scope);
  CHECK(product_operations(small.program, feeds, {}, small.scope) == 2 * 3 * 64 * 64 * (model == "window" ? 3 : 1));
}

TEST_CASE_METHOD(Quantizing, "a pool of int8 rows reads them from the table") {
  // Less than most vectors, whole ones, and several tiles that end in a part of one.
  const int64_t width = GENERATE(5, 16, 187);
  const Pool pool = GENERATE(Pool::sum, Pool::average, Pool::sqrt, Pool::max);
  CAPTURE(width, pool);
  const Quantized small = quantized(sequence_pool(words(width), pool, -1));
  on_each_target([&] { run_both_ways(small.program, feeds, {}, small.scope); });
  check(small);
  CHECK(std::ranges::contains(call_types(*compile(small.program)), "take_quantized_rows") == (pool == Pool::max));
}

TEST_CASE_METHOD(Quantizing, "weights are quantised inside cells, loops and branches") {
  const Var x = words(16);
  const auto cell = [](const ScanStep& step) {
    return CellResult{{gru_step(step.inputs[0], gru_step(step.inputs[0], step.states[0], "cell"), "cell")}};
  };
  const Var last = scan({x}, {zero_state(x, {16})}, cell).final_states[0];
  const auto body = [&](const std::vector<Var>& in) {
    const auto layer = [&](const char* name) {
      return [&, name] { return std::vector{fc(in[1], 16, {.name = name})}; };
    };
    return std::vector{in[0] + 1, cond(in[0] > 0, layer("later"), layer("first"))[0]};
  };
  const Var count = fill_constant(b, {}, i64, 0);
  const Quantized small = quantized(while_loop([](const auto& in) { return in[0] < 2; }, body, {count, last})[1]);
  check(small);
  CHECK(small.report.weights.size() == 1 + 3 + 2);
  const auto plan = compile(small.program);
  const Names calls = call_types(*plan);
  CHECK(std::count(calls.begin(), calls.begin() + plan->stages.front().first_call, "pack_quantized") == 5);
  // The projection of the input needs no state.
  CHECK(std::ranges::count(calls, "quantized_matmul") + std::ranges::count(calls, "fused_quantized_matmul") == 1);
}

TEST_CASE_METHOD(Quantizing, "filters, weights on the left of a product, and a single channel are stored in int8") {
  feeds["images"] = random_tensor(random, f32, {2, 3, 9, 9});
  const Var maps = conv2d(relu(conv2d(b.data("images", f32, {3, 9, 9}), 8, {3, 3})), 8, {3, 3}, {.groups = 8});
  const Var features = matmul(matrix("left", {6, 200}), reshape(maps, {0, 200}), false, true);
  const Quantized small = quantized(fc(transpose(features, {1, 0}), 1));
  check(small);
  CHECK(uses_in(small) == Names(4, "storage"));
}

TEST_CASE_METHOD(Quantizing, "wide convolutions run in integers, with what follows them fused") {
  feeds["images"] = random_tensor(random, f32, {2, 8, 7, 9});
  // One loud channel calls for a balance.
  for (float& pixel : feeds["images"].mutable_values<float>().first(7 * 9)) pixel *= 30;
  const Var images = b.data("images", f32, {8, Dim::symbol("height"), Dim::symbol("width")});
  const Var wide = relu(batch_norm(conv2d(images, 64, {3, 3}, {.strides = {2, 1}, .paddings = {1, 1}, .groups = 2})));
  Quantized small = quantized(hard_swish(conv2d(wide, 64, {1, 1}) + wide));
  check(small);
  CHECK(uses_in(small) == Names(2, "convolution"));
  CHECK(small.report.weights.front().balanced);
  const auto plan = compile(small.program);
  const Names calls = call_types(*plan);
  CHECK(Names(calls.begin() + plan->stages.front().first_call, calls.end()) == Names(2, "quantized_convolve"));

  const auto slope = [&](Program of, Scope values) {
    const Var gradient = gradients({Builder(of).var("out")}, {Builder(of).var("images")}).front();
    return Executor(compile(of, {.fetch = {gradient}}), values).run(feeds)[0];
  };
  // Rounding moves a few pixels across the bend of the relu.
  CHECK(relative_error(slope(small.program, small.scope), slope(for_inference(program), scope)) < 0.15);
}

TEST_CASE_METHOD(Quantizing, "a table that is also the output layer is stored once") {
  const Var x = words(32);
  const Quantized small = quantized(matmul(tanh(x), b.var("table.w"), false, true, 0.25));
  check(small);
  CHECK(small.report.bytes_before == 30 * 32 * 4);
  CHECK(small.report.bytes_after == 30 * (32 + 4));
}

TEST_CASE_METHOD(Quantizing, "calibration balances columns of unlike sizes, and one that it found quiet does no harm") {
  const Var x = rows(16);
  const Var y = matmul(x, matrix("w", {16, 8}));
  initialize(program, scope);
  LoDTensor weights = scope.get("w");
  for (float& weight : weights.mutable_values<float>().first(8)) weight /= 1000;
  scope.set("w", weights);
  const std::span<float> inputs = feeds["x"].mutable_values<float>();
  for (size_t k = 0; k < inputs.size(); k += 16) inputs[k] *= 1000;
  const LoDTensor awake = feeds["x"].clone();
  for (size_t k = 5; k < inputs.size(); k += 16) inputs[k] *= 1e-6F;
  Quantized small = quantized(y);
  CHECK(small.report.weights.at(0).balanced);
  check(small);
  feeds["x"] = awake;
  CHECK(relative_error(Executor(compile(small.program), small.scope).run(feeds)[0], exact()) < 0.03);
}

TEST_CASE_METHOD(Quantizing, "an int8 product has the cost of its bytes, and passes a gradient to its input") {
  const Var x = rows(16);
  Quantized small = quantized(square(matmul(x, matrix("w", {16, 8}))));
  const Cost cost = cost_of(small.program, small.program.ops().front());
  const int64_t balance = small.report.weights.at(0).balanced ? 16 * 4 : 0;
  CHECK(cost.operations == x.dim(0) * 16 * 8 * 2);
  CHECK(cost.bytes == x.dim(0) * (16 + 8) * 4 + 16 * 8 + 8 * 4 + balance);
  const auto slope = [&](Program& of, const Scope& values) {
    const Var gradient = gradients({Builder(of).var("out")}, {Builder(of).var("x")}).front();
    return run_both_ways(of, feeds, {gradient}, values).begin()->second;
  };
  CHECK(relative_error(slope(small.program, small.scope), slope(program, scope)) < 0.03);
}

TEST_CASE_METHOD(Quantizing, "quantising leaves out training, keeps what it is told to, and changes nothing given") {
  const Var scores = fc(fc(rows(8), 8, {.name = "first"}), 4, {.name = "second"}).named("scores");
  Adam().minimize(mean(softmax_with_cross_entropy(scores, b.data("label", i64))));
  feeds["label"] = random_tensor(random, i64, {20});
  initialize(program, scope);
  const std::string text = to_string(program);
  const Scope before = scope;
  CHECK_FAILS(quantize(program, scope, {feeds}), "name the outputs");
  const Quantized small = quantize(program, scope, {feeds}, {.fetch = {scores}, .keep = {"second.w"}});
  CHECK(to_string(program) == text);
  CHECK(scope.tensors() == before.tensors());
  CHECK(small.program.updates.empty());
  CHECK(small.scope.get("second.w") == scope.get("second.w"));
  CHECK(small.scope.find("first.w") == nullptr);
  CHECK(small.report.outputs.at(0).name == "scores");
}

TEST_CASE_METHOD(Quantizing, "quantising says what it cannot do") {
  const Quantized small = quantized(matmul(rows(8), matrix("w", {8, 8})));
  CHECK_FAILS(quantize(small.program, small.scope, {feeds}), "nothing to quantise");
  CHECK_FAILS(quantize(program, scope, {}), "at least one calibration batch");
  CHECK_FAILS(quantize(program, scope, {feeds, {}}), "calibration batch 1", "x");
  CHECK_FAILS(quantize(program, scope, {{{"x", LoDTensor(f32, {0, 8})}}}), "only empty outputs");
  CHECK_FAILS(quantize(program, Scope(), {feeds}), "no value for w");
  CHECK_FAILS(quantize(program, scope, {feeds}, {.keep = {"x"}}), "cannot keep x");
  LoDTensor broken = scope.get("w");
  broken.mutable_values<float>()[9] = std::numeric_limits<float>::infinity();
  scope.set("w", broken);
  CHECK_FAILS(quantize(program, scope, {feeds}), "the weight w", "inf");
}

TEST_CASE("int8 is only for weights") {
  const auto parsed = [](const std::string& line) {
    return parse_program("feed x: f32[x.rows, 4]\nfeed w: i8[3, 4]\nfeed s: f32[3]\n" + line);
  };
  CHECK_FAILS(parsed("y = relu(w)"), "relu", "not i8");
  CHECK_FAILS(parsed("y = cast(x, out_dtype=i8)"), "out_dtype", "only for quantised weights");
  CHECK_FAILS(parsed("y = dequantize(w, x)"), "Scale must have a constant shape");
  CHECK_FAILS(parsed("feed t: f32[4]\ny = quantized_matmul(x, w, t)"), "Y must be [4, 4]");
  CHECK_FAILS(parsed("y = quantized_matmul(x, w, s, s)"), "Balance must have a number for each column");
  CHECK_FAILS(parsed("feed v: i8[1, 65537]\ny = pack_quantized(v)"), "at most 65536");
  CHECK(run_both_ways(parse_program("feed w: i8[2]\nreturn w"), {{"w", "i8[-128, 127]"_t}}).at("w") ==
        "i8[-128, 127]"_t);
}

}  // namespace
}  // namespace lodc::test
