// Small inputs of the kinds that frameworks for ragged data have got wrong. A loss is the sum of the output.

#include "support/testing.h"

namespace lodc::test {
namespace {

/// A program whose feeds are declared by giving their values.
class Model {
 public:
  Var feed(const std::string& name, const LoDTensor& value) {
    feeds[name] = value;
    const Shape row(value.dims().begin() + 1, value.dims().end());
    return b.data(name, value.dtype(), row, static_cast<int>(value.lod().size()));
  }
  LoDTensor value(const Var& var) const { return value_of(var, feeds); }
  LoDTensor gradient(const Var& of, const Var& wrt) const { return value(gradients({of}, {wrt}).front()); }

  Program program;
  Builder b{program};
  TensorMap feeds;
};

// The LoD known at build time is the LoD at run time.

TEST_CASE_METHOD(Model, "pooling takes off one level at a time") {
  const Var once = sequence_pool(feed("x", "[((1), (2, 3)), ((4))]"_t), Pool::sum);
  CHECK(once.lod().size() == 1);
  CHECK_CLOSE(value(once), "[(1, 5), (4)]"_t);
  CHECK_CLOSE(value(sequence_pool(once, Pool::sum)), "[6, 4]"_t);

  Var deep = feed("deep", "[(((1, 2)), ((3), (4)))]"_t);
  for (const LoDTensor& wanted : {"[((3), (3, 4))]"_t, "[(3, 7)]"_t, "[10]"_t}) {
    deep = sequence_pool(deep, Pool::sum);
    CHECK(deep.lod().size() == wanted.lod().size());
    CHECK_CLOSE(value(deep), wanted);
  }
}

TEST_CASE_METHOD(Model, "padding sees the LoD that lod_reset gave") {
  const Var x = lod_reset(feed("x", "[1, 2, 3]"_t), {0, 1, 3});
  CHECK_CLOSE(value(sequence_pad(x).out), "[[1, 0], [2, 3]]"_t);
}

TEST_CASE_METHOD(Model, "unpadding makes a level, and gives padding no gradient") {
  const Var x = feed("x", "[[4, 9, 9], [5, 6, 9]]"_t);
  const Var rows = sequence_unpad(x, feed("lengths", "i64[1, 2]"_t));
  CHECK(rows.lod().size() == 1);
  CHECK_CLOSE(value(rows), "[([4]), ([5], [6])]"_t);
  CHECK_CLOSE(gradient(rows, x), "[[1, 0, 0], [1, 1, 0]]"_t);
}

TEST_CASE_METHOD(Model, "a gradient has the LoD of its variable") {
  const Var x = feed("x", "[(1, 2), (3)]"_t);
  CHECK_CLOSE(gradient(square(x), x), "[(2, 4), (6)]"_t);
}

TEST_CASE_METHOD(Model, "separate feeds mix only if they are grouped alike") {
  const Var left = feed("left", "[(5, 6), (7)]"_t);
  const Var gap = left - feed("right", "[(1, 2), (3)]"_t);
  CHECK_CLOSE(value(gap), "[(4, 4), (4)]"_t);
  feeds["right"] = "[(1), (2, 3)]"_t;
  CHECK_FAILS(value(gap), "grouped alike", "left", "right");
}

// Empty sequences, edges and numerics.

TEST_CASE_METHOD(Model, "the average of an empty sequence is 0") {
  const Var x = feed("x", "[(), (2, 4), (), (9)]"_t);
  const Var average = sequence_pool(x, Pool::average);
  CHECK_CLOSE(value(average), "[0, 3, 0, 9]"_t);
  CHECK_CLOSE(gradient(average, x), "[(), (0.5, 0.5), (), (1)]"_t);
}

TEST_CASE_METHOD(Model, "a batch with no rows pools to zeros") {
  CHECK_CLOSE(value(sequence_pool(feed("x", "[(), ()]"_t), Pool::sum)), "[0, 0]"_t);
}

TEST_CASE_METHOD(Model, "a convolution does not read across sequences") {
  const Var x = feed("x", "[([1], [2]), ([3])]"_t);
  const Var taps = feed("taps", "[[1], [10], [100]]"_t);
  const Var y = sequence_conv(x, taps, 3, -1);
  CHECK_CLOSE(value(y), "[([210], [21]), ([30])]"_t);
  CHECK_CLOSE(gradient(y, x), "[([11], [110]), ([10])]"_t);
  CHECK_CLOSE(gradient(y, taps), "[[1], [6], [2]]"_t);
}

TEST_CASE_METHOD(Model, "variance survives a large mean in f32") {
  const LoDTensor variance = value(sequence_variance(feed("x", "[(10001, 10002, 10003), (5, 5)]"_t)));
  CHECK_CLOSE(variance, LoDTensor::from(std::vector{2.0 / 3, 0.0}), 1e-7);
  CHECK(variance.values<float>()[1] == 0);
}

TEST_CASE_METHOD(Model, "only the maximum gets a gradient") {
  const Var x = feed("x", "[(1, 5), (2)]"_t);
  const Var top = sequence_pool(x, Pool::max);
  CHECK_CLOSE(value(top), "[5, 2]"_t);
  CHECK_CLOSE(gradient(top, x), "[(0, 1), (1)]"_t);
}

// Building the backward program.

TEST_CASE_METHOD(Model, "a variable in two slots gets both gradients") {
  const Var x = feed("x", "[[2], [5]]"_t);
  const Var loss = reduce_sum(matmul(x, x, false, true));
  CHECK(value(loss).item() == 49);
  CHECK_CLOSE(gradient(loss, x), "[[14], [14]]"_t);
}

TEST_CASE_METHOD(Model, "a target that another target reads gets both gradients") {
  const Var x = feed("x", "[3]"_t);
  const Var doubled = 2 * x;
  const Var squared = square(doubled);
  CHECK_CLOSE(value(gradients({doubled, squared}, {x}).front()), "[26]"_t);
  CHECK_CLOSE(value(gradients({doubled, squared}, {x}, {.stop = {squared}}).front()), "[2]"_t);
}

TEST_CASE_METHOD(Model, "a gradient can be part of a loss") {
  const Var x = feed("x", "[2]"_t);
  const Var y = square(x);
  const Var slope = gradients({y}, {x}).front();
  CHECK_CLOSE(gradient(slope + square(y), x), "[34]"_t);
}

TEST_CASE_METHOD(Model, "a repeated id gets the sum of its gradients") {
  const Var table = b.parameter({f32, {3, 1}}, {.initializer = init::constant(7)});
  CHECK_CLOSE(gradient(lookup_table(table, feed("ids", "i64[2, 2, 0]"_t)), table), "[[1], [0], [2]]"_t);
}

// In-place writes, buffer reuse and fusion leave the answer alone.

TEST_CASE_METHOD(Model, "a fetched value is not overwritten by its reader") {
  const Var a = abs(feed("x", "[-3, 4]"_t)).named("a");
  const Var c = square(a - feed("y", "[3, 4]"_t)).named("c");
  const auto check = [&](CompileOptions options) {
    options.fetch = {a, c};
    Scope scope;
    const Results results = Executor(compile(program, options), scope).run(feeds);
    CHECK_CLOSE(results[a], "[3, 4]"_t);
    CHECK_CLOSE(results[c], "[0, 0]"_t);
  };
  check({});
  check({.optimize = false});
  check({.disable = {"fuse_pointwise"}});
}

TEST_CASE_METHOD(Model, "a gradient that is handed on is not overwritten") {
  const Var x = feed("a", "[3]"_t);
  const Var y = feed("b", "[5]"_t);
  const std::vector<Var> grads = gradients({square(x) + y}, {x, y});
  const TensorMap results = run_both_ways(program, feeds, {grads[0], grads[1]});
  CHECK_CLOSE(results.at(grads[0].name()), "[6]"_t);
  CHECK_CLOSE(results.at(grads[1].name()), "[1]"_t);
}

TEST_CASE_METHOD(Model, "a name written three times is differentiated through each version") {
  const Var x = feed("x", "[-1, 2]"_t);
  assign(x).named("y");
  relu(b.var("y")).named("y");
  (3 * b.var("y")).named("y");
  CHECK_CLOSE(gradient(b.var("y"), x), "[0, 3]"_t);
}

TEST_CASE_METHOD(Model, "square_root_divide leaves a row with a scale of 0, and refuses a negative one") {
  const Var x = feed("x", "[[8], [5]]"_t);
  const Var y = square_root_divide(x, feed("scale", "[16, 0]"_t));
  CHECK_CLOSE(value(y), "[[2], [5]]"_t);
  CHECK_CLOSE(gradient(y, x), "[[0.25], [1]]"_t);
  feeds["scale"] = "[16, -1]"_t;
  CHECK_FAILS(value(y), "Scale[1] is -1");
}

// Raggedness costs no compilation.

TEST_CASE_METHOD(Model, "one plan serves every length") {
  const Var total = sequence_pool(b.data("x", f32, {}, 1), Pool::sum);
  Scope scope;
  Executor executor(compile(program, {.fetch = {total}}), scope);
  for (int64_t n = 0; n <= 100; ++n) {
    const LoDTensor ones = LoDTensor::from(std::vector<float>(n, 1), {n}, {{0, n}});
    CHECK(executor.run({{"x", ones}})[total].item() == n);
  }
}

// Sequence ops at a chosen level, and with bad data.

TEST_CASE_METHOD(Model, "lengths, positions and pooling work at any level") {
  const Var x = feed("x", "[((1), (2, 6)), (), ((), (4))]"_t);
  CHECK_CLOSE(value(sequence_lengths(x)), "i64[(1, 2), (), (0, 1)]"_t);
  CHECK_CLOSE(value(sequence_lengths(x, 0)), "i64[2, 0, 2]"_t);
  CHECK_CLOSE(value(sequence_positions(x)), "i64[((0), (0, 1)), (), ((), (0))]"_t);
  CHECK_CLOSE(value(sequence_positions(x, -2)), "i64[(0, 1), (), (0, 1)]"_t);
  CHECK_CLOSE(value(pool_at_level(x, 0, Pool::average, -1)), "[3, -1, 4]"_t);
  CHECK_CLOSE(value(pool_at_level(x, 0, Pool::first)), "[1, 0, 4]"_t);
  CHECK_CLOSE(value(sequence_pad(sequence_pad(x).out).out), "[[[1, 0], [2, 6]], [[0, 0], [0, 0]], [[0, 0], [4, 0]]]"_t);
  CHECK_FAILS(sequence_lengths(x, 2), "cases_test.cc", "has no LoD level 2");
  CHECK_FAILS(pool_at_level(x, -3, Pool::sum), "cases_test.cc", "has no LoD level -3");
}

TEST_CASE_METHOD(Model, "top-k puts NaN above every number") {
  const Var x = feed("x", "[(1, nan, 3, nan, -inf)]"_t);
  CHECK_CLOSE(value(sequence_topk(x, 3).indices), "i64[(1, 3, 2)]"_t);
  CHECK_CLOSE(value(sequence_topk(x, 4, false).indices), "i64[(4, 0, 2, 1)]"_t);
}

TEST_CASE_METHOD(Model, "sequence ops name the entry that is out of range") {
  const Var x = feed("x", "[(1, 2, 3), (4)]"_t);
  const auto numbers = [&](const char* text) { return constant(b, parse_tensor(text)); };
  CHECK_FAILS(value(sequence_gather(x, numbers("i64[0, 2]"))), "sequence_gather", "Index[1] is 2", "2 sequences");
  CHECK_FAILS(value(sequence_gather(x, numbers("i64[-1]"))), "Index[0] is -1");
  CHECK_FAILS(value(sequence_slice(x, numbers("i64[0, 2]"), numbers("i64[0, 0]"))), "Offset[1] is 2", "0 to 1");
  CHECK_FAILS(value(sequence_slice(x, numbers("i64[1, 0]"), numbers("i64[3, 0]"))), "Length[0] is 3", "0 to 2");
  CHECK_FAILS(value(sequence_slice(x, numbers("i64[0]"), numbers("i64[0]"))), "Offset and the sequences");
  CHECK_FAILS(value(sequence_unpad(numbers("[[1, 2]]"), numbers("i64[3]"))), "sequence_unpad", "Length[0] is 3");
  CHECK_FAILS(value(sequence_pad(x, 0, 2).out), "sequence 0 has length 3");
  CHECK_FAILS(value(sequence_reshape(x, 2)), "sequence 0 has 3 elements");
  CHECK_FAILS(value(sequence_mask(numbers("i64[4000000000]"))), "cannot be 4000000000 long");
  CHECK_FAILS(value(sequence_concat({x, feed("y", "[(1)]"_t)})), "numbers of sequences");
  CHECK_FAILS(value(sequence_scatter(numbers("[[0], [0]]"), cast(x, i64), x)), "the id 1 at position 0");
  CHECK_FAILS(value(lod_reset(x, numbers("i64[0, 3, 2, 4]"))), "lod_reset", "must not decrease");
  CHECK_FAILS(value(lod_reset(x, numbers("i64[0, 3]"))), "end at 3");
  CHECK_FAILS(value(lod_reset(x, {0, 5})), "the rows of X and the last offset");
  CHECK_FAILS(value(lod_reset(x, {0, 4}, true)), "the items of a level");
  CHECK_FAILS(lod_reset(x, {2, 2}), "must start at 0");
}

}  // namespace
}  // namespace lodc::test
