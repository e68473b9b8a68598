// Every rank runs each case, so a case uses CHECK, which goes on, and never REQUIRE. What is expected comes from an
// ordinary Executor on the whole batch.

#include <lodc/distributed/distributed.h>
#include <mpi.h>

#include <cmath>

#include "random_programs/generator.h"
#include "support/testing.h"

namespace lodc::test {
namespace {

constexpr int64_t vocabulary = 40;
constexpr int64_t tag_count = 3;

struct Sentence {
  std::vector<int64_t> words;
  /// Some are -100.
  std::vector<int64_t> marks;
  std::vector<int64_t> tags;
  int64_t label;
  double weight;
};
using Batch = std::vector<Sentence>;

Batch random_batch(std::mt19937& random, size_t count) {
  Batch batch(count);
  for (Sentence& sentence : batch) {
    for (auto length = random() % 7; length-- > 0;) {
      sentence.words.push_back(static_cast<int64_t>(random() % vocabulary));
      sentence.tags.push_back(static_cast<int64_t>(random() % tag_count));
      sentence.marks.push_back(random() % 3 == 0 ? -100 : sentence.tags.back());
    }
    sentence.label = static_cast<int64_t>(random() % 2);
    sentence.weight = 1 + static_cast<double>(random() % 4);
  }
  return batch;
}

/// A program with a feed for each part of a Sentence.
struct Net {
  Program program;
  Builder b{program};
  Var words = b.data("words", i64, {}, 1);
  Var marks = b.data("marks", i64, {}, words.lod());
  Var tags = b.data("tags", i64, {}, words.lod());
  Var label = b.data("label", i64);
  Var weight = b.data("weight", f64, {1});

  Var vectors(int64_t width = 4, int64_t rows = vocabulary) const {
    return embedding(words, rows, width, {.name = "table", .dtype = f64});
  }
  Var text() const { return sequence_pool(vectors(), Pool::sqrt); }
  Var errors(const Var& features) const { return softmax_with_cross_entropy(fc(features, 2, {.name = "head"}), label); }
};

TensorMap feeds_of(const Batch& batch) {
  BatchBuilder words(i64, {}, 1);
  BatchBuilder marks(i64, {}, 1);
  BatchBuilder tags(i64, {}, 1);
  BatchBuilder label(i64, {});
  BatchBuilder weight(f64, {1});
  for (const Sentence& sentence : batch) {
    words.append(sentence.words);
    marks.append(sentence.marks);
    tags.append(sentence.tags);
    label.append(sentence.label);
    weight.append(sentence.weight);
  }
  return {{"words", words}, {"marks", marks}, {"tags", tags}, {"label", label}, {"weight", weight}};
}

/// This rank's sentences, if each goes to a rank at random, and `idle` gets none.
Batch uneven_part(std::mt19937& random, const Batch& batch, int idle) {
  Batch part;
  for (const Sentence& sentence : batch) {
    auto owner = static_cast<int>(random() % mpi::size());
    if (owner == idle) owner = (owner + 1) % mpi::size();
    if (owner == mpi::rank()) part.push_back(sentence);
  }
  return part;
}

bool same_on_all_ranks(const LoDTensor& own) {
  LoDTensor first = own.clone();
  MPI_Bcast(first.mutable_data(), static_cast<int>(first.bytes()), MPI_BYTE, 0, MPI_COMM_WORLD);
  return first == own;
}

void check_same(const Scope& scope, const Scope& alone, double tolerance) {
  CHECK(scope.tensors().size() == alone.tensors().size());
  for (const auto& [name, value] : alone.tensors()) {
    INFO(name);
    CHECK_CLOSE(scope.get(name), value, tolerance);
    CHECK(same_on_all_ranks(scope.get(name)));
  }
}

/// Takes turns with uneven shards, with a rank that has nothing, and with lodc's own dealing.
void check_follows_one_process(const Net& net, const std::vector<VarRef>& fetch, int steps, mpi::Options options = {},
                               bool optimize = true) {
  options.threads = std::max(options.threads, 1);
  Scope alone;
  Scope scope;
  Executor single(compile(net.program, {.fetch = fetch}), alone, {.threads = 1});
  mpi::Executor together(net.program, {.fetch = fetch, .optimize = optimize, .verify = true}, scope, options);
  std::mt19937 random(1);
  for (int step = 0; step < steps; ++step) {
    INFO("step " << step);
    const Batch batch = random_batch(random, step == 4 ? 0 : 5 + random() % 8);
    const TensorMap whole = feeds_of(batch);
    const TensorMap part = feeds_of(uneven_part(random, batch, step % 3 == 1 ? step / 3 % mpi::size() : -1));
    const Results wanted = single.run(whole);
    const Results actual = step % 3 == 2 ? together.run(whole) : together.run_shard(part);
    for (size_t k = 0; k < wanted.size(); ++k) {
      CHECK_CLOSE(actual[k], wanted[k], 1e-10);
      CHECK(same_on_all_ranks(actual[k]));
    }
  }
  check_same(scope, alone, 1e-10);
}

int64_t place_of(const std::vector<std::string>& calls, const std::string& type) {
  return std::ranges::find(calls, type) - calls.begin();
}

TEST_CASE("a recurrent tagger follows one process for 50 steps", "[four]") {
  const Net net;
  // Wide enough for products on distinct ids, and for sums that MPI adds up.
  const Var scores = fc(bidirectional_gru(fc(net.vectors(64), 64), 3), tag_count);
  const Var loss = mean(linear_chain_crf(scores, crf_transition(scores), net.tags));
  const auto gradients = Adam({.learning_rate = 0.01, .clip_norm = 0.5}).minimize(loss);
  check_follows_one_process(net, {loss, gradients.back().grad}, 50, {.bucket_bytes = 4096});
}

TEST_CASE("each term of a loss is weighted by its own count", "[four]") {
  const Net net;
  const Var scores = fc(net.vectors(), tag_count, {.name = "tagger"});
  const Var counted = reduce_sum(cast(net.marks >= 0, f64));
  const Var by_label = reduce_sum(softmax_with_cross_entropy(scores, net.marks)) / where(counted > 0, counted, 1);
  const Var errors = net.errors(net.text());
  const Var weighted = reduce_sum(errors * net.weight) / (reduce_sum(net.weight) + 1);
  const Var decay = reduce_sum(square(net.b.var("tagger.w")));
  const Var loss = by_label + mean(square(scores)) + sqrt(mean(errors) + 1) + weighted + reduce_sum(errors) * 0.1 +
                   decay * 0.05 + reduce_sum(where(errors > 0, errors, 0)) * decay * 0.01;
  const Accuracy right = accuracy(scores, net.marks);
  Momentum({.learning_rate = warm_up(step_count(net.b), 5, 0.05), .weight_decay = 0.01, .clip_norm = 1}).minimize(loss);
  const std::vector<VarRef> fetch{loss, right.ratio, right.total, reduce_max(scores, {0}), reduce_min(net.words)};
  check_follows_one_process(net, fetch, 50);
  check_follows_one_process(net, fetch, 6, {}, false);
}

TEST_CASE("batch norm uses the statistics of the whole batch", "[four]") {
  const Net net;
  const Var rows = tanh(batch_norm(fc(net.vectors(), 3)));
  const Var loss = mean(net.errors(batch_norm(sequence_pool(rows, Pool::max))));
  Sgd({.learning_rate = 0.05}).minimize(loss);
  check_follows_one_process(net, {loss}, 12);
}

TEST_CASE("attention, convolutions and tables that are used twice follow one process") {
  const Net net;
  const Var x = layer_norm(net.vectors() + multi_head_attention(net.vectors(), 2));
  const Var pooled = sequence_pool(sequence_conv(x * sequence_softmax(x), 4, 3, {.activation = "tanh"}), Pool::max);
  const Var images = conv2d(reshape(pooled, {0, 1, 2, 2}), 2, {2, 2}, {.paddings = {1, 1}});
  const Var tied = embedding(net.tags, tag_count, 4, {.name = "tied", .dtype = f64});
  const Var loss = mean(net.errors(avg_pool2d(images))) +
                   mean(softmax_with_cross_entropy(matmul(x + tied, net.b.var("tied.w"), false, true), net.marks));
  Adam({.learning_rate = 0.01, .epsilon = 1e-3, .lazy = true}).minimize(loss);
  check_follows_one_process(net, {loss}, 8, {.threads = 2, .bucket_bytes = 1});
}

TEST_CASE("branches and loops follow one process") {
  const Net net;
  const Var text = net.text();
  const auto branch = [&](const char* name) {
    return [&, name] { return std::vector{fc(text, 4, {.name = name, .activation = "tanh"})}; };
  };
  const Var chosen = cond(reduce_sum(net.weight) > 20, branch("heavy"), branch("light"))[0];
  const auto again = [](const std::vector<Var>& carried) { return carried[0] < 2; };
  const auto body = [](const std::vector<Var>& carried) {
    return std::vector{carried[0] + 1, fc(carried[1], 4, {.activation = "tanh"})};
  };
  const Var loss = mean(net.errors(while_loop(again, body, {fill_constant(net.b, {1}, f64, 0), chosen})[1]));
  Sgd({.learning_rate = 0.1}).minimize(loss);
  check_follows_one_process(net, {loss}, 8);
}

TEST_CASE("a random program is refused, or follows one process") {
  const int count = std::stoi(environment("LODC_RANDOM_PROGRAMS", "25"));
  int accepted = 0;
  for (int seed = 0; seed < count; ++seed) {
    RandomProgram made = random_program(seed, f64);
    std::vector<VarRef> fetch;
    for (const Output& output : made.whole.outputs) {
      const Var value(made.whole, output.var);
      fetch.emplace_back(value.type().numel().is_constant() ? value : reduce_sum(sin(cast(value, f64))));
    }
    CompileOptions options{.fetch = fetch, .optimize = seed % 4 != 0, .verify = true};
    options.inference = compile(made.whole, options)->is_random;
    INFO("seed " << seed);
    Scope scope;
    std::optional<mpi::Executor> together;
    const std::string refusal = error_of([&] { together.emplace(made.whole, options, scope, mpi::Options{1, 256}); });
    if (!together) {
      CHECK_THAT(refusal, Catch::Matchers::Matches("[^]*(several ranks cannot|no batch to deal out)[^]*"));
      continue;
    }
    ++accepted;
    Scope alone;
    Executor single(compile(made.whole, options), alone, {.threads = 1});
    Random random(seed);
    for (const int examples : {5, 1, 3}) {
      const TensorMap batch = batch_of(made.feeds, random_examples(random, made.feeds, examples));
      const Results wanted = single.run(batch);
      const Results actual = together->run(batch);
      for (size_t k = 0; k < wanted.size(); ++k) CHECK_CLOSE(actual[k], wanted[k], 1e-9);
    }
    check_same(scope, alone, 1e-9);
  }
  CHECK(accepted > count / 3);
}

TEST_CASE("documents are dealt out whole, and shared feeds not at all") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f64, {2}, 2);
  const Var by_sentence = b.data("by_sentence", f64, {2});
  const Var candidates = b.data("candidates", f64, {2});
  const Var documents = sequence_pool(sequence_pool(x, Pool::sum) * by_sentence, Pool::max);
  const Var total = mean(matmul(documents, candidates, false, true)) * b.feed("factor", {f64, {1}});
  TensorMap feeds{{"x", "f64[(([1, 2]), ([3, 4], [5, 6])), (([7, 8])), (), (([1, 0]), ())]"_t},
                  {"by_sentence", "f64[[1, 2], [3, 1], [2, 2], [5, 1], [1, 1]]"_t},
                  {"candidates", "f64[[1, 0], [1, 2], [0, 3]]"_t},
                  {"factor", "f64[2]"_t}};
  Scope scope;
  mpi::Executor step(program, {.fetch = {total}}, scope, {.shared_feeds = {"candidates"}});
  CHECK_CLOSE(step.run(feeds)[0], value_of(total, feeds), 1e-12);
  feeds["factor"] = LoDTensor::from<double>({1.0 + mpi::rank()});
  CHECK_FAILS(step.run_shard(feeds), "ranks 0 and 1 were given different feeds");
  feeds["by_sentence"] = "f64[[1, 2]]"_t;
  CHECK_FAILS(step.run(feeds), "the feed by_sentence has 1 examples, but x has 4");

  mpi::Executor rows(program, {.fetch = {documents.named("documents")}}, scope);
  CHECK_FAILS(rows.run(feeds), "the fetch documents has rows of the batch");
}

TEST_CASE("ranks drop different units of their examples, and the same of a weight") {
  Program program;
  const Builder b(program);
  const Var x = b.data("x", f32, {64}, 1);
  const Var w = b.parameter({f32, {64}}, {.initializer = init::constant(1)});
  const auto cell = [](const ScanStep& step) { return CellResult{{step.states[0] + dropout(step.inputs[0], 0.5)}}; };
  const std::vector<VarRef> fetch{dropout(x, 0.5), scan({x}, {zero_state(x, {64})}, cell).outputs[0], dropout(w, 0.5)};
  Scope scope;
  mpi::Executor step(program, {.fetch = fetch}, scope);
  const Results dropped = step.run_shard({{"x", LoDTensor::from(std::vector<float>(128, 1), {2, 64}, {{0, 2}})}});
  CHECK(same_on_all_ranks(dropped[0]) == (mpi::rank() == 0));
  CHECK(same_on_all_ranks(dropped[1]) == (mpi::rank() == 0));
  CHECK(same_on_all_ranks(dropped[2]));
}

TEST_CASE("a step that fails on one rank fails on all, changes nothing, and can be followed by more", "[four]") {
  const Net net;
  const Var loss = mean(net.errors(tanh(fc(net.text(), 600))) * net.weight);
  Adam({.learning_rate = 0.01}).minimize(loss);
  Scope alone;
  Scope scope;
  Executor single(compile(net.program, {.fetch = {loss}}), alone);
  mpi::Executor step(net.program, {.fetch = {loss}}, scope, {.bucket_bytes = 4096});
  const Sentence good{{1, 2}, {0, 0}, {0, 0}, 1, 1};
  const int last = mpi::size() - 1;
  const std::string on_last = fmt::format("rank {}: ", last);
  const auto run_with = [&](const char* name, const LoDTensor& bad) {
    TensorMap feeds = feeds_of({good});
    if (mpi::rank() == last) feeds[name] = bad;
    step.run_shard(feeds);
  };
  const auto check_goes_on = [&] {
    check_same(scope, alone, 1e-10);
    CHECK_CLOSE(step.run_shard(feeds_of({good}))[0], single.run(feeds_of(Batch(mpi::size(), good)))[0], 1e-10);
  };
  check_goes_on();

  CHECK_FAILS(run_with("words", "[(1, 2)]"_t), on_last, "the feed words must be i64");
  check_goes_on();
  CHECK_FAILS(run_with("label", "i64[0, 1]"_t), on_last, "label.rows = 2");
  check_goes_on();
  CHECK_FAILS(run_with("words", "i64[(1, 99)]"_t), on_last, "99");
  check_goes_on();
  CHECK_FAILS(run_with("label", "i64[7]"_t), on_last, "softmax_with_cross_entropy");
  check_goes_on();
  CHECK_THROWS_AS(run_with("weight", "f64[[nan]]"_t), NonFiniteGradient);
  check_goes_on();
  CHECK_FAILS(mpi::rank() == last ? step.fail_step("no disk") : run_with("", {}), on_last + "no disk");
  check_goes_on();
  CHECK_FAILS(mpi::rank() == last ? mpi::broadcast(scope) : run_with("", {}), "is in a broadcast", "is running a step");
  check_goes_on();
  CHECK_FAILS(step.run(feeds_of(Batch(mpi::rank() + 1, good))), "ranks 0 and 1 were given different feeds");
  check_goes_on();

  if (mpi::rank() == last) scope.set("head.b", "f64[5, 5]"_t);
  CHECK_FAILS(run_with("label", "i64[1]"_t), "hold different parameters");
  mpi::broadcast(scope);
  check_goes_on();
}

TEST_CASE("a failure after the gradients have been summed still stops every rank") {
  const Net net;
  const auto gradients = Sgd().minimize(mean(net.errors(net.text())));
  // It can only run once the last of them has arrived.
  const Var late = checked_index(net.tags + cast(reduce_sum(gradients.back().grad) * 0, i64), tag_count);
  Scope scope;
  mpi::Executor step(net.program, {.fetch = {late}}, scope);
  const Scope before = scope;
  CHECK_FAILS(step.run_shard(feeds_of({{{1}, {0}, {mpi::rank() == 1 ? 9 : 0}, 1, 1}})), "rank 1: ", "checked_index");
  check_same(scope, before, 0);
}

TEST_CASE("every rank starts from the weights of rank 0, and from the same program") {
  Net net;
  const Var loss = mean(net.errors(net.text()));
  Scope scope;
  std::vector<double> bias(2, mpi::rank() + 3);
  scope.set("head.b", LoDTensor::view(bias.data(), {2}));
  const mpi::Executor step(net.program, {.fetch = {loss}}, scope);
  CHECK(bias == std::vector<double>{3, 3});
  CHECK(same_on_all_ranks(scope.get("head.w")));

  net.program.seed = mpi::rank();
  CHECK_FAILS(mpi::Executor(net.program, {.fetch = {loss}}, scope), "ranks 0 and 1 differ in their programs");
  CHECK_FAILS(mpi::Executor(net.program, {.fetch = {mpi::rank() == 1 ? VarRef("lost") : loss}}, scope), "rank 1: ");
}

TEST_CASE("rank 0 alone writes and reads checkpoints") {
  const Net net;
  const Var loss = mean(net.errors(dropout(net.text(), 0.5)));
  Adam().minimize(loss);
  Scope scope;
  mpi::Executor step(net.program, {.fetch = {loss}}, scope);
  std::mt19937 random(2);
  const TensorMap batch = feeds_of(random_batch(random, 9));
  step.run(batch);

  const TemporaryFolder folder;  // a different one on each rank
  Scope resumed;
  CHECK(!mpi::resume(folder / "run.lodm", net.program, resumed));
  const StringMap files{{"position", "1"}, {"empty", ""}};
  mpi::save_checkpoint(folder / "run.lodm", net.program, scope, files);
  CHECK(std::filesystem::exists(folder / "run.lodm") == (mpi::rank() == 0));
  CHECK(mpi::resume(folder / "run.lodm", net.program, resumed) == files);
  CHECK(mpi::Executor(net.program, {.fetch = {loss}}, resumed).run(batch)[0] == step.run(batch)[0]);
  check_same(resumed, scope, 0);

  CHECK_FAILS(mpi::save_checkpoint(folder / "nowhere/run.lodm", net.program, scope), "rank 0: ", "cannot write it");
  write_file(folder / "run.lodm", "damaged");
  CHECK_FAILS(mpi::resume(folder / "run.lodm", net.program, resumed), "rank 0: ", "run.lodm");
  check_same(resumed, scope, 0);
}

TEST_CASE("a table's gradient travels as the rows that were used, each once", "[alone]") {
  const auto bytes_sent = [](int64_t rows, int64_t width, const std::vector<int64_t>& words) {
    const Net net;
    const Var loss = mean(square(fc(net.vectors(width, rows), 64))) + mean(net.vectors(width, rows));
    Adam({.lazy = true, .clip_norm = 1}).minimize(loss);
    Scope scope;
    mpi::Executor step(net.program, {.fetch = {loss}}, scope);
    step.run({{"words", LoDTensor::from(words, {std::ssize(words)}, {{0, std::ssize(words)}})}});
    return step.bytes_sent();
  };
  for (const int64_t width : {4, 64}) {
    const int64_t two_rows = bytes_sent(10, width, {1, 2});
    CHECK(bytes_sent(2000, width, {1, 2, 2, 1}) == two_rows);
    CHECK(bytes_sent(10, width, {1, 2, 3}) == two_rows + 8 + 8 * width);
  }
}

TEST_CASE("the count is sent first, and a full bucket before the rest of the backward pass", "[alone]") {
  const Net net;
  const Var loss = mean(net.errors(sequence_pool(gru(gru(net.vectors(), 32), 32), Pool::last)));
  Sgd().minimize(loss);
  Scope scope;
  std::string dumped;
  const auto dump = [&](const std::string& pass, const std::string& text) {
    if (pass == "insert_collectives") dumped = text;
  };
  const mpi::Executor step(net.program, {.fetch = {loss}, .dump = dump}, scope, {.bucket_bytes = 4096});
  CHECK_MENTIONS(dumped, "all_reduce(");
  CHECK_MENTIONS(to_string(*step.plan()), "all_reduce_start(", "all_reduce_progress(", "all_gather_rows(");

  std::vector<std::string> calls = call_types(*step.plan());
  CHECK(calls.front() == "roll_call");
  CHECK(place_of(calls, "all_reduce_start") < place_of(calls, "scan"));
  CHECK(place_of(calls, "scan") < place_of(calls, "all_reduce"));
  calls.erase(calls.begin(), calls.begin() + place_of(calls, "all_reduce") + 1);
  calls.erase(calls.begin(), calls.begin() + place_of(calls, "all_reduce_start"));
  CHECK(place_of(calls, "scan") < place_of(calls, "all_reduce"));

  std::mt19937 random(3);
  CHECK_FAILS(Executor(step.plan(), scope).run(feeds_of(random_batch(random, 2))), "only in an mpi::Executor");
}

TEST_CASE("what mixes examples is refused, with its line", "[alone]") {
  register_op(OpSchema("copied")
                  .input("X")
                  .output("Out")
                  .no_gradient("It is only fetched.")
                  .infer([](InferShapeContext& context) { context.set_output("Out", context.input("X")); })
                  .kernel(f64, [](const KernelContext& k) {
                    std::ranges::copy(k.input(0).values<double>(), k.output(0).data<double>());
                  }));
  const Net net;
  const Var text = net.text();
  const auto refusal = [&](const Var& var, const mpi::Options& options = {}) {
    Scope scope;
    return error_of([&] { const mpi::Executor step(net.program, {.fetch = {var}}, scope, options); });
  };
  const Var yes = fill_constant(net.b, {1}, boolean, 1);
  const Branch average = [&] { return std::vector{mean(text)}; };
  const Branch total = [&] { return std::vector{reduce_sum(text)}; };
  const Branch one = [&] { return std::vector{fill_constant(net.b, {1}, f64, 1)}; };
  const auto centring = [](const ScanStep& step) { return CellResult{{step.inputs[0] - reduce_sum(step.states[0])}}; };

  CHECK_MENTIONS(refusal(matmul(text, text, false, true)), "ranks_test.cc:", "matmul", "a part for each example");
  CHECK_MENTIONS(refusal(softmax(text, 0)), "softmax", "works along the batch");
  CHECK_MENTIONS(refusal(cumsum(text, 0)), "cumsum", "works along the batch");
  CHECK_MENTIONS(refusal(reshape(text, {2, -1})), "reshape", "works along the batch");
  CHECK_MENTIONS(refusal(slice(text, 0, 1, to_end)), "slice", "several ranks cannot");
  CHECK_MENTIONS(refusal(arg_max(text, 0)), "arg_max", "depends on the whole batch");
  CHECK_MENTIONS(refusal(gather(text, net.label)), "gather", "places in the batch");
  CHECK_MENTIONS(refusal(take_rows(text, net.label)), "take_rows", "places in the batch");
  const Var owners = sequence_owners(net.b, net.words.lod());
  CHECK_MENTIONS(refusal(cast(owners, f64)), "cast", "places in the batch");
  CHECK_MENTIONS(refusal(take_rows(text, sequence_positions(net.words))), "places in the batch");
  CHECK_MENTIONS(refusal(sequence_pad(net.vectors()).out), "sequence_pad", "the longest length");
  CHECK_MENTIONS(refusal(cond(yes, average, average)[0]), "cond", "several ranks cannot");
  CHECK_MENTIONS(refusal(cond(yes, total, one)[0]), "only one of its branches");
  CHECK_MENTIONS(refusal(scan({net.vectors()}, {text}, centring).outputs[0]), "scan", "inside a sub-block");
  CHECK_MENTIONS(refusal(append_op("copied", {{"X", text}})), "list copied in `example_wise`");
  CHECK_MENTIONS(refusal(one()[0]), "no batch to deal out");
  CHECK_MENTIONS(refusal(text, {.shared_feeds = {"wards"}}), "no feed wards");

  CHECK(refusal(append_op("copied", {{"X", text}}), {.example_wise = {"copied"}}) == "no error");
  CHECK(refusal(gather(text, net.label), {.example_wise = {"gather"}}) == "no error");
  CHECK(refusal(sequence_pad(net.vectors(), 0, 8).out) == "no error");
  CHECK(refusal(take_rows(text, owners)) == "no error");
  CHECK(refusal(cond(yes, total, total)[0]) == "no error");
}

TEST_CASE("dealing gives each example to one rank, and no rank more than one example too many tokens", "[alone]") {
  CHECK(mpi::deal(std::vector<int64_t>{1, 9, 2, 3, 3}, 2) == std::vector<std::vector<int64_t>>{{1}, {0, 2, 3, 4}});
  CHECK_FAILS(mpi::deal(std::vector<int64_t>{1, -1}, 2), "cannot have the length -1");
  CHECK_FAILS(mpi::deal({}, 0), "0 ranks");
  std::mt19937 random(4);
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<int64_t> lengths(random() % 40);
    for (int64_t& length : lengths) length = 1 + static_cast<int64_t>(random() % 60);
    std::vector<int> times_dealt(lengths.size());
    std::vector<int64_t> tokens;
    std::vector<int64_t> without_shortest;
    for (const std::vector<int64_t>& hand : mpi::deal(lengths, 1 + trial % 7)) {
      int64_t shortest = hand.empty() ? 0 : 60;
      tokens.push_back(0);
      for (const int64_t example : hand) {
        ++times_dealt.at(example);
        tokens.back() += lengths[example];
        shortest = std::min(shortest, lengths[example]);
      }
      without_shortest.push_back(tokens.back() - shortest);
    }
    CHECK(times_dealt == std::vector<int>(lengths.size(), 1));
    CHECK(std::ranges::max(without_shortest) <= std::ranges::min(tokens));
  }
}

}  // namespace
}  // namespace lodc::test
