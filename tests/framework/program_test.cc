#include "support/testing.h"

namespace lodc::test {
namespace {

std::string line(int number) { return fmt::format("program_test.cc:{}:", number); }

TEST_CASE("a shape mistake fails at its line, naming the op and both types") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {3}, 1);
  const Var y = b.data("y", f32, {4});
  const Var ids = b.data("ids", i64);
  const std::string before = to_string(program);
  const std::string x_type = "f32[x.rows, 3] over x.0";
  CHECK_FAILS(x + y, line(__LINE__), "elementwise_add", x_type, "f32[y.rows, 4]");
  CHECK_FAILS(x * ids, line(__LINE__), "elementwise_mul", "f32 and i64");
  CHECK_FAILS(sum({x, y}), line(__LINE__), "sum", x_type, "f32[y.rows, 4]");
  CHECK_FAILS(sequence_pool(y, Pool::sum), line(__LINE__), "sequence_pool", "no LoD");
  CHECK_FAILS(softmax_with_cross_entropy(x, y), line(__LINE__), x_type, "f32[y.rows, 4]");
  CHECK_FAILS(split(x, 2, 1), line(__LINE__), "split");
  CHECK_FAILS(b.append_op("sqare", {{"X", x}}), line(__LINE__), "did you mean square?");
  CHECK_FAILS(b.append_op("square", {{"Y", x}}), "no input Y");
  CHECK_FAILS(b.append_op("square", {}), "X is missing");
  CHECK_FAILS(b.append_op("scale", {{"X", x}}, {{"scale", "two"}}), "attribute scale", "expected float");
  CHECK_FAILS(b.append_op("scale", {{"X", x}}, {{"factor", 2}}), "no attribute factor");
  CHECK_FAILS(b.append_op("sequence_pool", {{"X", x}}, {{"pooltype", "sum"}}), "AVERAGE, SUM");
  CHECK_FAILS(b.data("x", f32), line(__LINE__), "already");
  CHECK_FAILS(b.data("z", f32, {-1}), "negative dimension");
  CHECK(to_string(program) == before);

  const Var w = b.parameter({f32, {4, 2}}, {.name = "w"});
  CHECK_FAILS(mul(x, w), line(__LINE__), " mul:", x_type, "f32[4, 2]");
  CHECK_FAILS(fc(x, 2, {.weight = {.name = "w"}}), line(__LINE__), "f32[4, 2]", "f32[3, 2]");
  CHECK_FAILS(fc(x, 2, {.activation = "tanhh"}), line(__LINE__), "tanh?");
}

TEST_CASE("levels keep their identity, and pooling pops one") {
  Program program;
  const Builder b(program);
  const Var words = b.data("words", i64, {}, 2);
  const Var vectors = tanh(fc(embedding(words, 10, 4), 6));
  CHECK(vectors.lod() == words.lod());
  CHECK(to_string(sequence_pool(vectors, Pool::max).type()) == "f32[words.1.count, 6] over words.0");
  const Var kept = sequence_erase(words, {0});
  CHECK(kept.lod()[0] == words.lod()[0]);
  CHECK(kept.lod()[1] != sequence_erase(words, {1}).lod()[1]);
  const Var x = b.data("x", f32, {}, 1);
  CHECK(sequence_expand(x, words).type() == sequence_expand(x * 2, vectors).type());
}

TEST_CASE("writing a name again makes a version") {
  Program program;
  const Builder b(program);
  const Var first = b.data("y", f32);
  const Var second = b.append_op("relu", {{"X", first}}, {}, {{"Out", "y"}});
  b.append_op("scale", {{"X", second}}, {{"scale", 3}}, {{"Out", "y"}});
  CHECK(second.name() == "y#1");
  const TensorMap results = run_both_ways(program, {{"y", "[-1, 2]"_t}}, {"y", "y#1", "y#0"});
  CHECK(results.at("y") == "[0, 6]"_t);
  CHECK(results.at("y#1") == "[0, 2]"_t);
  CHECK(results.at("y#0") == "[-1, 2]"_t);
}

TEST_CASE("a Var follows its Program, and outlives it safely") {
  auto program = std::make_unique<Program>();
  const Var x = Builder(*program).data("x", f32);
  auto moved = std::make_unique<Program>(std::move(*program));
  CHECK(&square(x).program() == moved.get());
  Program other;
  CHECK_FAILS(Builder(other).data("y", f32) + x, "another Program");
  moved.reset();
  CHECK_FAILS(square(x), "no longer exists");
  CHECK_FAILS(square(Var()), "no input");
}

TEST_CASE("a sub-block captures what it reads, and gives several results") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {}, 1);
  const Var k = b.parameter({f32, {1}}, {.name = "k", .initializer = init::constant(3)});
  Var inside;
  const std::vector<Var> results = call({x}, [&](const std::vector<Var>& in) {
    inside = in[0] * k;
    return std::vector{inside,
                       call({inside}, [&](const std::vector<Var>& deep) { return std::vector{deep[0] + k}; })[0]};
  });
  CHECK_FAILS(square(inside), "sub-block");
  const Var dk = gradients({results[1]}, {k})[0];
  const TensorMap feeds{{"x", "[(1), (2)]"_t}};
  CHECK(value_of(results[1], feeds) == "[(6), (9)]"_t);
  CHECK(value_of(dk, feeds) == "[5]"_t);
  CHECK(to_string(parse_program(to_string(program))) == to_string(program));
}

TEST_CASE("a person can write the text form") {
  const Program program = parse_program(R"(
    // Positions or names for inputs, types only where wanted, and a name may be written twice.
    feed ids: i64[n] over sentences
    param "my table": f32[3, 1] = assign_value(values=[1, 10, 100])
    x = lookup_table_v2("my table", ids)
    x: f32[sentences.count, 1] = sequence_pool(X=x, pooltype=SUM)
    return total = x)");
  CHECK(run_both_ways(program, {{"ids", "i64[(0, 2), (1)]"_t}}).at("total") == "[[101], [10]]"_t);
  CHECK_FAILS(parse_program("feed x: f32[2]\ny = square(z)", "a.lodc"), "a.lodc:2:12", "no variable z");
  CHECK_FAILS(parse_program("feed x: f32[2]\ny: f32[3] = square(x)"), ":2", "f32[3]", "f32[2]");
  CHECK_FAILS(parse_program("feed x: f32[2]\ny, z = square(x)"), "1 results");
  CHECK_FAILS(parse_program("lodc 2"), "version");
  CHECK_FAILS(compile(parse_program("y = fill_constant(shape=[n])")), "extent n");
}

TEST_CASE("a training program round-trips as text after every pass") {
  Program program;
  program.seed = 7;
  const Builder b(program);
  const Var words = b.data("a \"quoted\"\nname", i64, {}, 1);
  const Var x = dropout(embedding(sequence_erase(words, {0}), 9, 4, {.weight = {.learning_rate = 0.1}}), 0.1);
  const Var hidden = gru(sequence_conv(x, 4, 3, {.activation = "tanh", .bias = ParamAttr{.trainable = false}}), 3);
  const Var loss = mean(square(sequence_pool(hidden, Pool::max))).named("return");
  Adam().minimize(loss);
  const auto round_trip = [](const std::string& pass, const std::string& text) {
    INFO(pass);
    if (text.starts_with("lodc")) CHECK(to_string(parse_program(text)) == text);
  };
  round_trip("as built", to_string(program));
  compile(program, {.fetch = {loss}, .verify = true, .dump = round_trip});

  const TensorMap feeds{{words.name(), "i64[(1, 0, 2), (0), (8)]"_t}};
  CHECK(run_both_ways(parse_program(to_string(program)), feeds, {"return"}) == run_both_ways(program, feeds, {loss}));
}

TEST_CASE("the verifier finds a broken program") {
  const Program good = parse_program("feed x: f32[2] y = square(x) z = exp(y)");
  CHECK_NOTHROW(verify(good));
  Program swapped = good;
  std::swap(swapped.block().ops[0], swapped.block().ops[1]);
  CHECK_FAILS(verify(swapped), "exp", "y is read where it is not defined");
  Program retyped = good;
  retyped.var(retyped.lookup("z")).type.shape = {3};
  CHECK_FAILS(verify(retyped), "f32[3]", "f32[2]");
}

}  // namespace
}  // namespace lodc::test
