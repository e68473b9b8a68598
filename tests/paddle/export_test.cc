// Models that lodc writes for Paddle. Each is read back. If LODC_PADDLE lists Python interpreters that have Paddle,
// split by colons, each also runs there.

#include <set>
#include <sstream>

#include "support/testing.h"

namespace lodc::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

Names feed_names(const Program& program) {
  Names names;
  for (const VarId feed : program.arguments(VarKind::feed)) names.push_back(program.var(feed).name);
  return names;
}

Names output_names(const Program& program) {
  Names names;
  for (const Output& output : program.outputs) names.push_back(output.name);
  return names;
}

std::set<std::string> files_under(const Path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator(folder))
    names.insert(entry.path().lexically_relative(folder).string());
  return names;
}

TensorMap results_of(const Program& program, Scope scope, const TensorMap& feeds) {
  return Executor(compile(program), scope, {.threads = 1}).run(feeds).by_name();
}

/// Cases as export_check.py reads them.
class Exports {
 public:
  /// Writes both layouts, and reads each back.
  void add(const std::string& name, const Program& program, const Scope& scope, const TensorMap& feeds,
           const std::vector<VarRef>& outputs = {}) {
    const Program inference = for_inference(program, outputs);
    const TensorMap wanted = results_of(inference, scope, only_feeds(inference, feeds));
    for (const char* file : {"model", "model.pdmodel"}) {
      const Path folder = cases / fmt::format("{} as {}", name, file);
      INFO(folder.filename());
      write(folder, file, inference, scope, feeds, wanted);
      write_file(folder / "predictor", "");
      const Model back = load_model(folder / file);
      CHECK(feed_names(back.program) == feed_names(inference));
      CHECK(output_names(back.program) == output_names(inference));
      for (const auto& [output, value] : results_of(back.program, back.scope, only_feeds(inference, feeds)))
        CHECK_CLOSE(value, wanted.at(output));
    }
  }

  static void write(const Path& folder, const char* file, const Program& inference, const Scope& scope,
                    const TensorMap& feeds, const TensorMap& results) {
    fs::create_directory(folder);
    save_paddle_model(folder / file, inference, scope);
    if (!feeds.empty()) write_npz(folder / "feed.npz", feeds);
    write_npz(folder / "out.npz", results);
    write_file(folder / "names.txt",
               fmt::format("{}\n{}", fmt::join(feed_names(inference), "\t"), fmt::join(output_names(inference), "\t")));
  }

  static TensorMap only_feeds(const Program& program, TensorMap feeds) {
    std::erase_if(feeds, [&](const auto& feed) { return !program.find(feed.first + "#0"); });
    return feeds;
  }

  void run_in_paddle() const {
    std::istringstream interpreters(environment("LODC_PADDLE"));
    for (std::string python; std::getline(interpreters, python, ':');) {
      const std::string command =
          fmt::format("'{}' -B '{}/tests/paddle/export_check.py' '{}'", python, LODC_SOURCE_DIR, cases.path().string());
      CHECK(std::system(command.c_str()) == 0);  // NOLINT(concurrency-mt-unsafe,bugprone-command-processor)
    }
  }

  TemporaryFolder cases;
};

struct Built : Exports {
  /// Takes a few steps, so that no parameter or statistic has its first value, and exports `outputs`.
  void train_and_check(const Var& loss, const std::vector<VarRef>& outputs) {
    Adam({.learning_rate = 0.05}).minimize(loss);
    Scope scope;
    Executor executor(compile(program, {.fetch = {loss}}), scope, {.threads = 1});
    for (int step = 0; step < 3; ++step) executor.run(feeds);
    add("trained", program, scope, feeds, outputs);
    run_in_paddle();
  }

  Var words(const std::string& name, int64_t limit, const LoD& lod = {}) {
    feeds[name] = random_sequences(random, i64, {3, 1, 5, 2}, {}, limit);
    return lod.empty() ? b.data(name, i64, {}, 1) : b.data(name, i64, {}, lod);
  }

  Var class_loss(const Var& scores) {
    feeds["label"] = "i64[0, 2, 1, 2]"_t;
    return mean(softmax_with_cross_entropy(scores, b.data("label", i64)));
  }

  std::mt19937 random{1};
  Program program;
  Builder b{program};
  TensorMap feeds;
};

TEST_CASE_METHOD(Built, "a trained text classifier is written for Paddle", "[paddle]") {
  const Var rows = dropout(embedding(words("words", 9), 9, 6, {.padding_idx = 0}), 0.2);
  const Var maps = layer_norm(sequence_conv(rows, 5, 3, {.activation = "gelu"}));
  const Var weights = sequence_softmax(fc(maps, 1)).named("weights");
  const Var text = concat({sequence_pool(maps * weights, Pool::sum), sequence_pool(maps, Pool::max)}, 1);
  const Var scores = fc(l2_normalize(fc(text, 4, {.activation = "relu"})), 3);
  train_and_check(class_loss(scores), {weights, softmax(scores).named("odds"), arg_max(scores, 1).named("best")});
}

TEST_CASE_METHOD(Built, "a trained recurrent tagger is written for Paddle", "[paddle]") {
  const Var ids = words("words", 9);
  const Var rows = bidirectional_gru(bidirectional_lstm(embedding(ids, 9, 6), 4), 3);
  const Var start = fc(sequence_pool(rows, Pool::last), 8);
  const Var emission = fc(lstm(rows, 8, {.initial_hidden = start, .peepholes = true}).hidden, 4).named("emission");
  const Var transition = crf_transition(emission);
  const Var path = reshape(crf_decoding(emission, transition), {0}).named("path");
  train_and_check(mean(linear_chain_crf(emission, transition, words("tags", 4, ids.lod()))), {path, emission});
}

TEST_CASE_METHOD(Built, "recurrent ops of each kind survive the fusions of Paddle's predictor", "[paddle]") {
  const Var rows = embedding(words("words", 9), 9, 6);
  const auto recur = [&](const char* type, int gates, const Attributes& attributes) -> Var {
    const auto parameter = [&](const Shape& shape) {
      return b.parameter({f32, shape}, {.initializer = init::xavier()});
    };
    return append_op(
        type,
        {{"Input", fc(rows, 8 * gates)}, {"Weight", parameter({8, 8 * gates})}, {"Bias", parameter({1, 8 * gates})}},
        attributes);
  };
  const LstmState both = lstm(rows, 8, {.reverse = true});
  const std::vector<Var> all{recur("gru", 3, {}),
                             recur("gru", 3, {{"origin_mode", true}}),
                             recur("gru", 3, {{"activation", "relu"}}),
                             recur("lstm", 4, {{"use_peepholes", false}}),
                             recur("lstm", 4, {{"use_peepholes", false}, {"candidate_activation", "relu"}}),
                             recur("lstm", 4, {{"use_peepholes", false}, {"cell_activation", "identity"}}),
                             gru(rows, 8, {.initial_hidden = fc(sequence_pool(rows, Pool::sum), 8)}),
                             both.hidden,
                             both.cell};
  train_and_check(mean(square(sum(all) - 1)), {all.begin(), all.end()});
}

TEST_CASE_METHOD(Built, "a trained model of nested sequences is written for Paddle", "[paddle]") {
  feeds["text"] = "i64[((1, 2), (3)), ((4, 5, 6)), ((7), (8, 1)), ((2))]"_t;
  const Var rows = gru(embedding(b.data("text", i64, {}, 2), 9, 5), 4).named("rows");
  const Var scores = fc(sequence_pool(gru(sequence_pool(rows, Pool::average), 4), Pool::last), 3).named("scores");
  train_and_check(class_loss(scores), {scores, rows});
}

TEST_CASE_METHOD(Built, "a trained model with a cell of its own is written as a DynamicRNN", "[paddle]") {
  feeds["words"] = "i64[(1, 2), (), (3, 4, 5, 6), (7)]"_t;
  const Var rows = embedding(b.data("words", i64, {}, 1), 9, 5);
  const Var topic = fc(sequence_pool(rows, Pool::sum), 4);
  const auto cell = [](const ScanStep& step) {
    const Var next = gru_step(step.inputs[0], step.states[0], "cell") * sigmoid(step.context[0]);
    return CellResult{{next}, {reduce_sum(next, {1})}};
  };
  const ScanResult forward = scan({rows}, {tanh(topic + 1)}, cell, {.context = {topic}});
  const ScanResult backward = scan({rows}, {forward.final_states[0]}, cell, {.reverse = true, .context = {topic}});
  const Var scores = fc(backward.final_states[0], 3).named("scores");
  train_and_check(class_loss(scores), {scores, backward.outputs[0].named("sums")});
}

TEST_CASE_METHOD(Built, "a trained model of padded batches is written for Paddle", "[paddle]") {
  feeds["x"] = random_tensor(random, f32, {4, 5, 2});
  feeds["lengths"] = "i64[2, 4, 1, 3]"_t;
  const Var x = b.data("x", f32, {Dim::symbol("steps"), 2});
  const Var all = view(x, {x.dim(0) * x.dim(1), 2}, {even_level(b, x.dim(0), x.dim(1))});
  const Var some = gru(sequence_unpad(x, b.feed("lengths", {i64, {x.dim(0)}})), 3);
  const Var padded = sequence_pad(some, 7, x.dim(1)).out.named("padded");
  const Var scores = (sequence_pool(gru(all, 3), Pool::last) + reduce_min(padded, {1})).named("scores");
  train_and_check(class_loss(scores), {scores, padded});
}

TEST_CASE_METHOD(Built, "loops and branches are written for Paddle", "[paddle]") {
  const Var x = b.data("x", f32, {2}, 1);
  const Var limit = b.feed("limit", {f32, {1}});
  const auto more = [&](const std::vector<Var>& carried) { return carried[0] < limit; };
  const auto pass = [&](const std::vector<Var>& carried) -> std::vector<Var> {
    const Var changed = cond(
        carried[0] > 1, [&] { return std::vector{carried[1] * 3}; },
        [&] { return std::vector{carried[1] + sequence_reverse(x)}; })[0];
    return {carried[0] + 1, carried[2], changed, concat({carried[3], carried[0]})};
  };
  const Var zero = b.parameter({f32, {1}}, {.initializer = init::constant(0)});
  Scope scope;
  initialize(program, scope);
  for (const Var& last : while_loop(more, pass, {zero, x, -x, zero}, {.varying = {3}})) b.output(last);
  for (const char* passes : {"[0]", "[1]", "[5]"})
    add(passes, program, scope, {{"x", "[([1, 2], [3, 4]), ([5, 6])]"_t}, {"limit", parse_tensor(passes)}});
  run_in_paddle();
}

TEST_CASE_METHOD(Built, "a trained CNN for images of any size is written for Paddle", "[paddle]") {
  feeds["images"] = random_tensor(random, f32, {4, 2, 7, 9});
  Var maps = b.data("images", f32, {2, Dim::symbol("height"), Dim::symbol("width")});
  maps = max_pool2d(relu(batch_norm(conv2d(maps, 4, {3, 3}, {.paddings = {1, 1}}), {.name = "shared"})), {2, 2});
  maps = hard_swish(batch_norm(conv2d(maps, 4, {1, 2}, {.groups = 2}), {.name = "shared"}));
  const Var pixels = transpose(reshape(maps, {0, 0, -1}), {0, 2, 1});
  const Var flat = view(pixels, {pixels.dim(0) * pixels.dim(1), 4}).named("flat");
  const Var again = view(tanh(flat), {maps.dim(0), maps.dim(2), maps.dim(3), 4});
  const Var scores = fc(reduce_mean(again, {1, 2}), 3).named("scores");
  train_and_check(class_loss(scores), {scores, flat});
}

TEST_CASE_METHOD(Exports, "real Paddle models survive being written again", "[paddle]") {
  if (environment("LODC_SHARED").empty()) {
    WARN("skipped: LODC_SHARED is not set");
    return;
  }
  std::mt19937 random(1);
  const TensorMap sentences{{"words", random_sequences(random, i64, {4, 1, 7}, {1}, 4000)}};
  for (const auto& [name, feeds] : std::map<std::string, TensorMap>{
           {"lac_seg", sentences},
           {"rumor_lstm", sentences},
#ifndef __SANITIZE_ADDRESS__
           {"ppocr_cls", {{"x", random_tensor(random, f32, {2, 3, 32, 100})}}},
#endif
       }) {
    const Model model = load_model(Path(environment("LODC_SHARED")) / "models" / name);
    add(name, model.program, model.scope, feeds);
  }
  run_in_paddle();
}

/// Data that no check of a program can rule out: Paddle fails on many results with no elements, is lax with huge
/// numbers and NaN, and sorts ties in any order.
bool is_beyond_paddle(const OpCase& each) {
  const auto is_hard = [&](const auto& input) {
    const std::vector<double> values = input.second.to_vector();
    return (is_float(input.second.dtype()) &&
            !std::ranges::all_of(values, [](double x) { return std::abs(x) < 1e4; })) ||
           (each.op == "argsort" && std::set(values.begin(), values.end()).size() < values.size());
  };
  return std::ranges::any_of(each.inputs, is_hard) ||
         std::ranges::any_of(each.wanted, [](const auto& result) { return result.second.numel() == 0; });
}

TEST_CASE_METHOD(Exports, "each op case is refused, or gives the same in Paddle", "[paddle]") {
  if (environment("LODC_PADDLE").empty()) {
    WARN("skipped: LODC_PADDLE is not set");
    return;
  }
  int count = 0;
  for (const auto& family : fs::directory_iterator(LODC_SOURCE_DIR "/tests/ops/cases")) {
    if (family.path().extension() != ".py") continue;
    for (const OpCase& each : op_cases(family.path().stem().string())) {
      if (each.batch != environment("LODC_BATCH", "flat") || is_beyond_paddle(each)) continue;
      const DType dtype = parse_dtype(environment("LODC_FLOAT", "f32")).value();
      const Program inference = for_inference(each.program(dtype));
      const TensorMap feeds = only_feeds(inference, each.feeds(dtype));
      const Path folder = cases / fmt::format("{} {}", each.op, count++);
      const std::string error =
          error_of([&] { write(folder, "model", inference, {}, feeds, results_of(inference, {}, feeds)); });
      if (error == "no error") continue;
      CHECK_MENTIONS(error, "cannot be written for Paddle");
      fs::remove_all(folder);
    }
  }
  run_in_paddle();
}

TEST_CASE("one message names every op that cannot be written for Paddle, and its line", "[paddle]") {
  const TemporaryFolder folder;
  const Program program = parse_program(
      "feed x: f32[x.rows, 4] over x.0\n"
      "a, sums = attention(x, x, x)\n"
      "b = leaky_relu(a, alpha=2)\n"
      "c = sequence_cumsum(b)\n"
      "unused = sequence_variance(x)\n"
      "d, where = sequence_pool(c, pooltype=MAX)\n"
      "return d, where",
      "net.lodc");
  const std::string error = error_of([&] { save_paddle_model(folder / "model", program, {}); });
  CHECK_MENTIONS(error, "net.lodc:2: attention: Paddle has no such op", "net.lodc:3: leaky_relu", "alpha is over 1",
                 "net.lodc:4: sequence_cumsum", "net.lodc:6: sequence_pool: Paddle does not give its MaxIndex");
  CHECK(!error.contains("sequence_variance"));
  CHECK(fs::is_empty(folder.path()));
}

struct Saving {
  /// A model that adds a parameter of this name to its feed.
  void save(const std::string& path, const std::string& parameter) const {
    Program program;
    const Builder b(program);
    b.output(b.data("x", f32, {2}) + b.parameter({f32, {2}}, {.name = parameter}), "y");
    Scope scope;
    scope.set(parameter, "[1, 2]"_t);
    save_paddle_model(folder / path, program, scope);
  }

  TemporaryFolder folder;
};

TEST_CASE_METHOD(Saving, "a Paddle model replaces all of the old one, and nothing else", "[paddle]") {
  save("model", "old");
  write_file(folder / "model/words.txt", "mine");
  write_file(folder / "model/__params__", "of the old model");
  save("model/__model__", "layer/new");
  CHECK(files_under(folder / "model") == std::set<std::string>{"__model__", "layer", "layer/new", "words.txt"});
  CHECK(load_model(folder / "model").scope.get("layer/new") == "[1, 2]"_t);

  write_file(folder / "net.json", "{}");
  CHECK_FAILS(save("net.pdmodel", "w"), "net.json would be left");
  write_file(folder / "params", "of another model");
  CHECK_FAILS(save(".", "w"), "its file params");
}

TEST_CASE_METHOD(Saving, "a Paddle model that cannot be saved changes no file", "[paddle]") {
  save("model", "w");
  fs::create_directory(folder / "outside");
  fs::create_directory_symlink(folder / "outside", folder / "model/link");
  fs::create_directory(folder / "model/taken");
  const auto before = files_under(folder.path());
  for (const std::string name : {"../w", "a/../../w", "link/w", "taken", "__model__", "params", "w/", "."})
    CHECK_FAILS(save("model", name), "cannot be a file in it");
  CHECK_FAILS(save("model", (folder / "outside/w").string()), "cannot be a file in it");
  CHECK_FAILS(save("new", "../w"), "cannot be a file in it");
  CHECK_FAILS(save("model", "fetch"), "Paddle keeps the name fetch");
  CHECK_FAILS(save("missing/model", "w"), "missing/model: cannot write it");
  CHECK_FAILS(save_paddle_model(folder / "model", parse_program("param w: f32[2]  y = exp(w)"), {}), "no value for w");
  CHECK(files_under(folder.path()) == before);
  CHECK(load_model(folder / "model").scope.get("w") == "[1, 2]"_t);
}

}  // namespace
}  // namespace lodc::test
