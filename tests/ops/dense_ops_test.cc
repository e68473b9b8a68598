// What the NumPy cases cannot show: layers, state, symbolic sizes, kinks and errors.

#include "support/testing.h"

namespace lodc::test {
namespace {

LoDTensor gradient_of(const Var& out, const Var& x, const TensorMap& feeds) {
  return value_of(gradients({out}, {x}).front(), feeds);
}

TEST_CASE("slices have short symbolic sizes, and refuse what makes no sense") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {3}, 1);
  const Dim rows = x.dim(0);
  CHECK(slice(x, 0, 1).type() == Type{f32, {max(rows - 1, 0), 3}});
  CHECK(slice(x, 0, 0, -1).type() == slice(x, 0, 1).type());
  CHECK(slice(x, 0, to_end, to_start, -1).type() == Type{f32, {rows, 3}});
  CHECK(pad(slice(x, 1, 1), {0, 0, 1, 0}).type() == x.type());
  const TensorMap feeds{{"x", "[([1, 2, 3]), ([4, 5, 6])]"_t}};
  CHECK_CLOSE(value_of(slice(x, {{.axis = 0, .start = -1}, {.axis = 1, .step = 2}}), feeds), "[[4, 6]]"_t);

  CHECK_FAILS(slice(x, 1, 0, 3, 0), "dense_ops_test.cc", "a step cannot be 0");
  CHECK_FAILS(slice(x, {{.axis = 1}, {.axis = -1}}), "an axis twice");
  CHECK_FAILS(pad(x, {0, 0, -1, 0}), "a padding cannot be -1");
  CHECK_FAILS(pad(x, {1, 1}), "two entries for each axis");
  CHECK_FAILS(value_of(pad(x, {rows - 3, 3, 0, 0}), feeds), "a padding cannot be negative");
  CHECK_FAILS(unstack(x), "num must say");
  CHECK_FAILS(squeeze(x, {1}), "axis 1");
  CHECK_FAILS(value_of(squeeze(x, {0}), feeds), "axis 0", "x.rows = 2");
  CHECK_FAILS(tile(x, {-1}), "cannot repeat -1 times");
}

TEST_CASE("the functions that rearrange a tensor") {
  Program program;
  const Var x = Builder(program).data("x", f32, {3});
  const TensorMap feeds{{"x", "[[3, 1, 2]]"_t}};
  CHECK_CLOSE(value_of(flatten(stack({x, -x}, 1)), feeds), "[[3, 1, 2, -3, -1, -2]]"_t);
  CHECK_CLOSE(value_of(tile(unstack(x, 1).back(), {2}), feeds), "[2, 2]"_t);
  CHECK_CLOSE(value_of(top_k(x, 2).values, feeds), "[[3, 2]]"_t);
  CHECK_CLOSE(value_of(argsort(x).indices, feeds), "i64[[1, 2, 0]]"_t);
  CHECK_CLOSE(value_of(one_hot(arg_min(x), 3), feeds), "[[0, 1, 0]]"_t);
  CHECK_CLOSE(value_of(one_hot(arg_max(x, 1, true), 3, boolean), feeds), "bool[[1, 0, 0]]"_t);
  CHECK_CLOSE(value_of(cumsum(x, 1, true), feeds), "[[0, 3, 4]]"_t);
  CHECK_FAILS(top_k(x, 4), "at most 3, not 4");
  CHECK_FAILS(value_of(top_k(x, 2, 0).values, feeds), "top_k", "at most x.rows");
  CHECK_FAILS(value_of(arg_max(x, 0), {{"x", LoDTensor(f32, {0, 3})}}), "arg_max", "cannot be empty");
}

TEST_CASE("an index out of range fails the run, and does not reach into the next row") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {2});
  const Var ids = b.data("ids", i64, {1});
  const TensorMap feeds{{"x", "[[1, 2], [3, 4]]"_t}, {"ids", "i64[[2], [0]]"_t}};
  for (const Var& out : {gather(x, ids), gather(x, ids, 1), take_along_axis(x, ids), scatter(x, ids, x),
                         one_hot(ids, 2), accuracy(x, ids).ratio}) {
    CHECK_FAILS(value_of(out, feeds), "dense_ops_test.cc", "the id 2 at position 0 is out of range");
  }
}

TEST_CASE("losses are right at their edges") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {1});
  const Var label = b.data("label", i64);
  const Var loss = sigmoid_cross_entropy_with_logits(x, label);
  CHECK_CLOSE(gradient_of(loss, x, {{"x", "[[0], [0], [500], [-500], [3]]"_t}, {"label", "i64[0, 1, 0, 1, -100]"_t}}),
              "[[0.5], [-0.5], [1], [-1], [0]]"_t);
  const TensorMap confident{{"x", "[[20]]"_t}, {"label", "i64[1]"_t}};
  CHECK_CLOSE(value_of(loss * std::exp(20), confident), "[[1]]"_t);
  CHECK_CLOSE(gradient_of(loss * std::exp(20), x, confident), "[[-1]]"_t);

  const Var wide = b.data("wide", f32, {2});
  CHECK(square_error_cost(x, label).type() == x.type());
  CHECK_FAILS(square_error_cost(wide, x), "the prediction and Y");
  CHECK_FAILS(value_of(loss, {{"x", "[[1], [2]]"_t}, {"label", "i64[1]"_t}}), "the prediction and Label");
  CHECK_FAILS(huber_loss(x, x, 0), "delta must be positive");
  CHECK_FAILS(label_smooth(wide, 2), "epsilon");
  CHECK_FAILS(prelu(wide, b.parameter({f32, {3}})), "Alpha must have 2 elements, not 3");
  const Var similarity = cos_sim(wide, constant(b, "[[0, 1]]"_t));
  CHECK_CLOSE(gradient_of(similarity, wide, {{"wide", "[[0, 0], [2, 0]]"_t}}), "[[0, 0], [0, 0.5]]"_t);
}

TEST_CASE("the functions for losses and activations") {
  Program program;
  const Builder b(program);
  const Var x = constant(b, "[[-3, 4]]"_t);
  const Var y = constant(b, "[[0, 1]]"_t);
  const std::vector<std::pair<Var, LoDTensor>> results{
      {hinge_loss(x * 0.25, y), "[[0.25, 0]]"_t},
      {margin_rank_loss(y, x, y, 1), "[[1, 4]]"_t},
      {huber_loss(x, y, 2), "[[4, 4]]"_t},
      {smooth_l1_loss(x, y), "[[5]]"_t},
      {log_loss(label_smooth(y, 0.2), y, 0), "[[0.1053605, 0.1053605]]"_t},
      {kldiv_loss(x, y), "[-2]"_t},
      {sigmoid_cross_entropy_with_logits(y * 0, y, {.weight = x, .normalize = true}), "[[-1.039721, 1.386294]]"_t},
      {l2_normalize(x), "[[-0.6, 0.8]]"_t},
      {relu6(x, 2), "[[0, 2]]"_t},
      {softsign(x), "[[-0.75, 0.8]]"_t},
      {logsigmoid(x), "[[-3.048587, -0.01815]]"_t},
      {hard_sigmoid(x, 0.1), "[[0.2, 0.9]]"_t},
      {hard_swish(x), "[[0, 4]]"_t},
      {prelu(-x, y + 1), "[[3, -8]]"_t},
  };
  for (const auto& [out, wanted] : results) CHECK_CLOSE(value_of(out), wanted);
}

TEST_CASE("a layer_norm layer starts as plain standardisation, and takes one call each way") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {2}, 1);
  const Var y = layer_norm(x, {.name = "norm"});
  CHECK_CLOSE(value_of(y, {{"x", "[([10, 30]), ([7, 7])]"_t}}), "[([-1, 1]), ([0, 0])]"_t);
  const auto d = gradients({square(y)}, {x, b.var("norm.w"), b.var("norm.b")});
  const auto calls = call_types(*compile(program, {.fetch = {d[0], d[1], d[2]}}));
  CHECK(std::ranges::count(calls, "layer_norm") == 1);
  CHECK(std::ranges::count(calls, "layer_norm_grad") == 1);
  CHECK(std::ranges::count(calls, "reduce_sum") == 0);
  CHECK_FAILS(layer_norm(x, b.parameter({f32, {3}}), {}), "Scale", "3 and 2");
  CHECK_FAILS(layer_norm(x, {.begin_norm_axis = 2}), "dense_ops_test.cc", "axis");
}

TEST_CASE("batch_norm keeps running statistics in training and uses them in inference") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {1});
  const Var y = batch_norm(x, {.name = "bn", .momentum = 0.5}).named("y");
  CHECK(Sgd({.learning_rate = 0.0}).minimize(mean(y)).size() == 2);
  Scope scope;
  Executor train(compile(program, {.fetch = {y}, .optimize = GENERATE(true, false)}), scope);
  CHECK_CLOSE(train.run({{"x", "[[-1], [13]]"_t}})[0], "[[-1], [1]]"_t);
  train.run({{"x", LoDTensor(f32, {0, 1})}});
  for (const auto& plan : {compile(program, {.fetch = {y}, .inference = true}),
                           compile(parse_program(to_string(for_inference(program, {y}))))}) {
    CHECK_CLOSE(Executor(plan, scope).run({{"x", "[[13]]"_t}})[0], "[[2]]"_t);
    CHECK_CLOSE(scope.get("bn.mean"), "[3]"_t);
    CHECK_CLOSE(scope.get("bn.variance"), "[25]"_t);
  }
  CHECK_FAILS(b.block({x.type()}, [](const auto& in) { return std::vector{batch_norm(in[0])}; }), "inside a sub-block");
}

TEST_CASE("each use of a shared batch_norm updates its statistics") {
  Program program;
  const Var x = Builder(program).data("x", f32, {1});
  const BatchNormOptions shared{.name = "bn", .momentum = 0.5};
  const Var first = batch_norm(x, shared);
  const Var both = first + batch_norm(x * 10, shared);
  Scope scope;
  Executor(compile(program, {.fetch = {both}}), scope).run({{"x", "[[3], [5]]"_t}});
  CHECK_CLOSE(scope.get("bn.mean"), "[21]"_t);
}

TEST_CASE("one plan takes images of any size through to sequences") {
  Program program;
  const Shape any{Dim::symbol("n"), 1, Dim::symbol("h"), Dim::symbol("w")};
  const Var x = Builder(program).feed("x", {f64, any});
  const Var features = conv2d(x, 2, {3, 3}, {.paddings = {1, 1}}, {.name = "conv", .activation = "tanh"});
  CHECK(features.shape() == Shape{any[0], 2, any[2], any[3]});
  const Var smaller = avg_pool2d(max_pool2d(features, {2, 2}, {.ceil_mode = true}), {2, 2}, {.paddings = {1, 1}});
  const Var steps = im2sequence(smaller, {1, 2}).named("steps");
  const Var loss = mean(square(sequence_pool(steps, Pool::sum))) + mean(max_pool2d(features));
  Builder(program).output(loss);

  Scope scope;
  Executor run(compile(program, {.fetch = {steps}}), scope);
  std::mt19937 random(1);
  const auto images = [&](const Dims& dims) { return TensorMap{{"x", random_tensor(random, f64, dims)}}; };
  CHECK(run.run(images({2, 1, 3, 7}))[0].lengths() == std::vector<std::vector<int64_t>>{{4, 4}});
  CHECK(run.run(images({1, 1, 8, 4}))[0].lengths() == std::vector<std::vector<int64_t>>{{3}});
  CHECK_FAILS(run.run(images({1, 1, 0, 4})), "conv2d", "the window's height");
  const auto checked = check_gradients(program, images({2, 1, 3, 7}), {.wrt = {"x", "conv.w", "conv.b"}});
  INFO(checked.failure);
  CHECK(checked.failure.empty());
}

TEST_CASE("image ops refuse windows that make no sense") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {1, 2, 2});
  CHECK_FAILS(conv2d(x, 4, {3, 1}), "the window's height must be at most 2, not 3");
  CHECK_FAILS(conv2d(x, 4, {1}), "two numbers");
  CHECK_FAILS(conv2d(x, 4, {1, 1}, {.groups = 2}), "equal groups");
  CHECK_FAILS(conv2d(flatten(x), 4, {1, 1}), "[batch, channels, height, width]");
  CHECK_FAILS(max_pool2d(x, {2, 2}, {.strides = {0, 1}}), "strides");
  CHECK_FAILS(max_pool2d(x, {2, 2}, {.paddings = {2, 0}}), "a padding must be at most 1, not 2");
  const Var cropped = im2sequence(x, {1, 1}, {.real_sizes = constant(b, "[[3, 1]]"_t)});
  CHECK_FAILS(value_of(cropped, {{"x", LoDTensor(f32, {1, 1, 2, 2})}}), "im2sequence", "3 by 1", "2 by 2");
}

TEST_CASE("of equal maxima in a window, only the first gets the gradient") {
  Program program;
  const Var x = Builder(program).data("x", f32, {1, 2, 2});
  for (const Var& pooled : {max_pool2d(x, {2, 2}), max_pool2d(x)})
    CHECK_CLOSE(gradient_of(pooled, x, {{"x", "[[[[1, 5], [5, 5]]]]"_t}}), "[[[[0, 1], [0, 0]]]]"_t);
}

TEST_CASE("accuracy counts the rows whose label is among the best") {
  Program program;
  const Builder b(program);
  const Var scores = constant(b, "[[3, 2, 1], [3, 2, 1], [3, 2, 1], [3, 2, 1]]"_t);
  const Var label = constant(b, "i64[0, 1, 2, -100]"_t);
  CHECK_CLOSE(value_of(accuracy(scores, label).correct), "i64[1]"_t);
  CHECK_CLOSE(value_of(accuracy(scores, label, 2).ratio), "[0.666667]"_t);
  CHECK_CLOSE(value_of(accuracy(scores, label, 2).total), "i64[3]"_t);
}

TEST_CASE("AUC adds up over the batches of an inference plan") {
  Program program;
  const Builder b(program);
  const Var counts = auc_counts(b.data("p", f32, {1}), b.data("label", i64));
  Scope scope;
  Executor evaluate(compile(program, {.fetch = {counts}, .inference = true}), scope);
  const auto batch = [&](const LoDTensor& p, const LoDTensor& label) {
    return evaluate.run({{"p", p}, {"label", label}})[0];
  };
  Auc auc;
  auc.add(batch("[[0], [0.4]]"_t, "i64[0, 0]"_t));
  CHECK(std::isnan(auc.value()));
  auc.add(batch("[[0.35], [1], [0.4]]"_t, "i64[1, 1, 1]"_t));
  CHECK(auc.value() == 4.5 / 6);
  CHECK_FAILS(auc.add(LoDTensor(i64, {2, 3})), "4096 buckets");
  CHECK_FAILS(auc.add("[1]"_t), "auc_counts");
  auc.reset();
  auc.add(batch("[[0.2], [0.1]]"_t, "i64[0, 1]"_t));
  CHECK(auc.value() == 0);
  CHECK_FAILS(batch("[[0.5], [1.5]]"_t, "i64[0, 1]"_t), "1.5 in row 1 is not a probability");
  CHECK_FAILS(batch("[[nan]]"_t, "i64[0]"_t), "not a probability");
  CHECK_FAILS(batch("[[0.5]]"_t, "i64[2]"_t), "neither 0 nor 1");
}

}  // namespace
}  // namespace lodc::test
