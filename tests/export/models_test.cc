#include "export/exported.h"

namespace lodc::test {
namespace {

using Ints = std::vector<int64_t>;
using Vars = std::vector<Var>;

struct Net {
  static constexpr int64_t vocabulary = 40;
  static constexpr int64_t classes = 5;

  Program program;
  const Builder b{program};
  const Var words = b.data("words", i64, {}, 1);
  const Var embedded =
      embedding(words, vocabulary, 12, {.name = "table", .weight = {.initializer = init::normal(0, 1)}});
  std::mt19937 random{3};
  const std::map<std::string, int64_t> max{{"words.rows", 24}, {"words.0.count", 5}, {"words.0", 16}};

  /// Empty sequences, no rows, no sequences, and each bound just met.
  std::vector<TensorMap> batches(const Ints& row = {}, int64_t limit = vocabulary) {
    std::vector<TensorMap> all;
    for (const Ints& lengths : std::vector<Ints>{{3, 1, 6}, {0, 4, 0, 0, 2}, {0, 0}, {}, {16}, {1}, {5, 16, 0, 1, 2}})
      all.push_back({{"words", random_sequences(random, i64, lengths, row, limit)}});
    return all;
  }

  /// The label of a word follows from it, so that there is something to learn.
  static TensorMap labelled(TensorMap batch) {
    LoDTensor& tags = batch["tags"] = batch.at("words").clone();
    for (int64_t& tag : tags.mutable_values<int64_t>()) tag %= classes;
    return batch;
  }
  Var tags() const { return b.data("tags", i64, {}, words.lod()); }

  void check(const Vars& outputs, const std::map<std::string, int64_t>& more = {}, bool optimize = true) {
    ExportOptions options{.max = more, .compile = {.fetch = {outputs.begin(), outputs.end()}, .optimize = optimize}};
    options.max.insert(max.begin(), max.end());
    std::vector<TensorMap> all = batches();
    if (program.find("tags")) std::ranges::transform(all, all.begin(), labelled);
    check_matches(Exported(program, {}, options), program, {}, options.compile, all);
  }
};

TEST_CASE_METHOD(Net, "an exported textcnn matches the executor") {
  check({fc(sequence_pool(sequence_conv(embedded, 24, 3, {.activation = "tanh"}), Pool::max), classes)});
}

TEST_CASE_METHOD(Net, "an exported lstm matches the executor") {
  check({fc(sequence_pool(lstm(lstm(embedded, 12).hidden, 12).hidden, Pool::last), classes)});
}

TEST_CASE_METHOD(Net, "an exported bigru_crf matches the executor") {
  const Var scores = fc(bidirectional_gru(bidirectional_gru(embedded, 12), 12), 17);
  check({scores, crf_decoding(scores, crf_transition(scores, {.initializer = init::normal(0, 0.1)}))});
}

TEST_CASE_METHOD(Net, "an exported int8 model matches the executor, and stores no f32 copy of a weight") {
  const Var states = gru(sequence_conv(embedded, 32, 3, {.activation = "tanh"}), 32);
  const Var images = view(states, {states.dim(0), 8, 2, 2});
  const Var maps = conv2d(conv2d(images, 32, {3, 3}, {.paddings = {2, 2}}), 32, {4, 4}, {.groups = 32});
  b.output(fc(maps, classes), "scores");
  Scope scope;
  initialize(program, scope);
  const std::vector<TensorMap> all = batches();
  const Quantized small = quantize(program, scope, all);
  // At -O0 both sides run the same kernels in the same order, so no code can come out a step apart.
  const CompileOptions plain{.optimize = false};
  check_matches(Exported(small.program, small.scope, {.max = max, .compile = plain}), small.program, small.scope, plain,
                all);
  const Exported exported(small.program, small.scope, {.max = max});
  check_matches(exported, small.program, small.scope, {}, all, 2e-3);
  CHECK(exported.report.constant_bytes <= small.report.bytes_after);
  CHECK_MENTIONS(read_file(exported.folder / "model.cc"), "take_quantized_rows", "quantized_matmul",
                 "quantized_convolve", "dequantize");
}

TEST_CASE_METHOD(Net, "an exported lac_seg matches the executor") {
  if (environment("LODC_SHARED").empty()) {
    WARN("skipped: LODC_SHARED is not set");
    return;
  }
  const Model model = load_model(Path(environment("LODC_SHARED")) / "models/lac_seg");
  // The tags alone could hide small errors in the scores.
  const auto decoding = std::ranges::find(model.program.ops(), "crf_decoding", &OpDesc::type);
  const CompileOptions options{.fetch = {model.program.name_of(decoding->input("Emission")[0]),
                                         model.program.name_of(decoding->output("ViterbiPath")[0])}};
  check_matches(Exported(model.program, model.scope, {.max = max, .compile = options}), model.program, model.scope,
                options, batches({1}, 4000));
}

TEST_CASE_METHOD(Net, "an exported training step lowers its loss as the executor's does", "[sanitized]") {
  const Var scores = fc(dropout(gru(embedded, 12), 0.1), classes);
  const Var transition = crf_transition(scores);
  const Var path = crf_decoding(scores, transition).named("path");
  const Var loss = mean(linear_chain_crf(scores, transition, tags())).named("loss");
  Adam({.learning_rate = 0.03, .clip_norm = 5}).minimize(loss);
  Scope scope;
  scope.step = 9;
  // Optimised, since dropout's loop is one that GCC gets wrong if it can see the arena's addresses.
  const Exported exported(program, scope, {.max = max, .compile = {.fetch = {loss}}, .predict = {path}}, "-O2");
  const TensorMap first = labelled(batches().back());

  const auto before = exported.trained();
  TensorMap bad = first;
  for (const char* feed : {"words", "tags"}) {
    bad = first;
    bad.at(feed).mutable_values<int64_t>().back() = vocabulary;
    CHECK(exported.call(exported.inputs(bad)).status == Status::bad_value);
  }
  CHECK(exported.trained() == before);

  std::vector<TensorMap> steps{first};
  for (int round = 0; round < 3; ++round) std::ranges::transform(batches(), std::back_inserter(steps), labelled);
  steps.insert(steps.end(), 12, first);
  check_matches(exported, program, scope, {.fetch = {loss}}, steps, 2e-3);
  CHECK(*static_cast<uint64_t*>(exported.symbol("model_step")) == 9 + steps.size());
  const double start = Executor(compile(program, {.fetch = {loss}}), scope).run(first)[0].item();
  CHECK(exported.run(first).at("loss").item() < start / 10);
  CHECK(exported.run(first, true).at("path").to_vector() == first.at("tags").to_vector());
}

TEST_CASE_METHOD(Net, "exported gradients of attention, CTC and convolution match the executor's") {
  const Var mixed = layer_norm(embedded + multi_head_attention(embedded, 2, {.causal = true}));
  const Var labels = sequence_erase(tags(), {0, 1, 2});
  const Var images = view(embedded, {embedded.dim(0), 1, 3, 4});
  const Var maps = max_pool2d(conv2d(relu(conv2d(images, 2, {2, 2}, {.paddings = {1, 1}})), 2, {1, 2}), {2, 2});
  const Var loss = mean(warpctc(fc(mixed, classes), labels, {.zero_infinity = true})) + mean(square(maps));
  Sgd({.learning_rate = 0.01}).minimize(loss);
  check({loss});
}

TEST_CASE_METHOD(Net, "exported control flow matches the executor's", "[sanitized]") {
  // Attention over a context, a mean over the running sequences and dropout all need the sequences side by side.
  const auto cell = [](const ScanStep& step) {
    const Var text = step.context[0];
    const Var weights = sequence_softmax(reduce_sum(text * sequence_expand_as(step.states[0], text), {1}, true));
    const Var read = view(sequence_pool(text * weights, Pool::sum), step.states[0].shape());
    return CellResult{{tanh(dropout(step.inputs[0], 0.2) + read - reduce_mean(step.states[1], {0})), step.states[0]}};
  };
  const Var start = zero_state(embedded, {12});
  const ScanResult walk = scan({embedded}, {start, start}, cell, {.reverse = true, .context = {embedded}});
  const Var picked = cond(
      extent(b, words.dim(0)) > 8, [&] { return Vars{walk.outputs[0] * 2}; },
      [&] { return Vars{sequence_reverse(walk.outputs[1])}; })[0];
  const Var looped = while_loop([](const Vars& v) { return v[1] < 3; },
                                [&](const Vars& v) { return Vars{tanh(fc(v[0], 12, {.name = "again"})), v[1] + 1}; },
                                {picked, fill_constant(b, {}, i64, 0)})[0];
  const Var loss = mean(square(looped)) + mean(walk.final_states[0]);
  check({looped, gradients({loss}, {b.var("table.w")})[0], gradients({loss}, {b.var("again.w")})[0]}, {},
        GENERATE(true, false));
}

TEST_CASE_METHOD(Net, "an exported beam search matches the executor's") {
  const auto step = [&](const Prefixes& prefixes) {
    const Var state = gru_step(embedding(prefixes.last, 6, 12, {.name = "target"}), prefixes.states[0]);
    return Continuations{log_softmax(fc(state, 6) * 4), {state}};
  };
  const Hypotheses found = beam_decode({sequence_pool(embedded, Pool::sum)}, step,
                                       {.beam_size = 3, .start_id = 0, .end_id = 1, .max_length = 4});
  const TemporaryFolder folder;
  CHECK_FAILS(export_model(folder.path(), program, {}, {.max = max, .compile = {.fetch = {found.ids}}}),
              "state a maximum for", "loop1.2_");
  std::map<std::string, int64_t> bounds;
  for (const NewLevel& made : std::ranges::find(program.ops(), "while", &OpDesc::type)->new_levels)
    bounds[made.level.items().name()] = made.level.name().starts_with("loop1.2") ? 5 * 3 * 5 : 5 * 3;
  check({found.ids, found.scores}, bounds);
}

}  // namespace
}  // namespace lodc::test
