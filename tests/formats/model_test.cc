#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "support/testing.h"

namespace lodc::test {
namespace {

/// A small classifier, trained for a step so that its optimiser has state.
struct Trained {
  Trained() {
    const Builder b(program);
    const Var words = b.data("words", i64, {}, 1);
    scores = fc(sequence_pool(dropout(embedding(words, 4, 2, {.name = "table"}), 0.5), Pool::sum), 2, {.name = "head"})
                 .named("scores");
    Adam({.learning_rate = 0.1}).minimize(mean(softmax_with_cross_entropy(scores, b.data("label", i64))).named("loss"));
    train(program, scope);
  }

  void train(const Program& which, Scope& on) const { Executor(compile(which, {.fetch = {"loss"}}), on).run(feeds); }

  const TensorMap feeds{{"words", "i64[(0, 1, 3), (), (2)]"_t}, {"label", "i64[0, 1, 1]"_t}};
  Program program;
  Var scores;
  Scope scope;
  TemporaryFolder folder;
  const Path path = folder / "model.lodm";
};

/// Without the flush to disk of `write_file`, which would dominate a loop.
void overwrite(const Path& path, const std::string& bytes) { std::ofstream(path, std::ios::binary) << bytes; }

/// Calls `action(bytes, is_cut)` on every truncation of `whole`, and on it with a bit flipped in each byte.
void for_each_damage(const std::string& whole, const std::function<void(const std::string&, bool)>& action) {
  for (size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at);
    action(whole.substr(0, at), true);
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    action(flipped, false);
  }
}

/// While it lives, a write past `bytes` in any file fails, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

TEST_CASE_METHOD(Trained, "a checkpoint keeps the program, the optimiser's state and the user's files") {
  const StringMap files{{"words.txt", "a\nb\n"}, {"empty", ""}, {"../bytes", std::string("\0\xff", 2)}};
  save_checkpoint(path, program, scope, files);
  Model model = load_model(path);
  CHECK(to_string(model.program) == to_string(program));
  CHECK(model.files == files);
  CHECK(model.scope.find("head.w.moment1") != nullptr);
  CHECK(model.scope.tensors() == scope.tensors());

  train(program, scope);
  train(model.program, model.scope);
  CHECK(model.scope.tensors() == scope.tensors());
}

TEST_CASE_METHOD(Trained, "an inference model keeps only what its outputs need") {
  save_inference_model(path, program, scope, {scores}, {{"words.txt", "a\n"}});
  Model model = load_model(path);
  CHECK(model.scope.tensors().size() == 3);
  CHECK(model.program.updates.empty());
  CHECK(!model.program.find("label"));
  CHECK(model.files.at("words.txt") == "a\n");
  CHECK(Executor(compile(model.program), model.scope).run({{"words", feeds.at("words")}})["scores"] ==
        Executor(compile(program, {.fetch = {scores}, .inference = true}), scope).run(feeds)[scores]);

  CHECK_FAILS(save_inference_model(path, program, scope, {}), "name the outputs");
  CHECK_FAILS(save_inference_model(path, program, Scope(), {scores}), "no value for table.w");
}

TEST_CASE_METHOD(Trained, "loading by name reports what does not match, and no initialiser undoes it") {
  save_inference_model(path, program, scope, {scores});
  Program other = parse_program(R"(
    param table.w: f64[4, 2] = fill_constant(value=9)
    param head.w: f32[2, 3] = fill_constant(value=9)
    param extra: f32[1] = fill_constant(value=9)
    return table.w, head.w, extra)");
  Scope loaded;
  const LoadReport report = load_parameters(path, other, loaded);
  CHECK(report.loaded == std::vector<std::string>{"table.w"});
  CHECK(report.missing == std::vector<std::string>{"extra"});
  CHECK(report.unused == std::vector<std::string>{"head.b"});
  CHECK(!report.complete());
  CHECK_MENTIONS(to_string(report), "head.w is f32[2, 3] in the program", "f32[2, 2]");

  initialize(other, loaded);
  const Results results = Executor(compile(other), loaded).run();
  CHECK(results["table.w"] == scope.get("table.w").converted(f64));
  CHECK(results["head.w"] == "[[9, 9, 9], [9, 9, 9]]"_t);
}

TEST_CASE_METHOD(Trained, "a live Executor sees parameters that are loaded later") {
  save_checkpoint(path, program, scope);
  Scope fresh;
  Executor executor(compile(program, {.fetch = {"head.w#0"}, .inference = true}), fresh);
  CHECK(executor.run()[0] != scope.get("head.w"));
  CHECK(load_parameters(path, program, fresh).complete());
  CHECK(executor.run()[0] == scope.get("head.w"));
}

TEST_CASE("a damaged model gives an error that names it, and leaves the Scope alone") {
  const TemporaryFolder folder;
  const Path path = folder / "model.lodm";
  const Program program = parse_program("param w: f32[2]\nparam n: i64[1]\ny = square(w)");
  Scope saved;
  saved.set("w", "[1, 2]"_t);
  saved.set("n", "i64[3]"_t);
  save_checkpoint(path, program, saved, {{"words.txt", "a\n"}});

  Scope before;
  before.set("w", "[7, 8]"_t);
  for_each_damage(read_file(path), [&](const std::string& bytes, bool) {
    overwrite(path, bytes);
    CHECK_FAILS(load_model(path), path.string());
    Scope scope = before;
    CHECK_FAILS(load_parameters(path, program, scope), path.string());
    CHECK(scope.tensors() == before.tensors());
  });
}

TEST_CASE("a header of millions of values is refused before it takes their memory") {
  const TemporaryFolder folder;
  std::string header = "{\"w\": [";
  for (int k = 0; k < 4'000'000; ++k) header += "0,";
  header += "0]}";
  const uint64_t bytes = header.size();
  write_file(folder / "weights", std::string(reinterpret_cast<const char*>(&bytes), sizeof(bytes)) + header);
  CHECK_FAILS(read_safetensors(folder / "weights"), "more values than the limit");
}

TEST_CASE("a short program cannot ask for a great many results") {
  for (const char* call : {"split(x, num=100000)", "unstack(x, num=100000)", "unstack(x, axis=1)"})
    CHECK_FAILS(parse_program(fmt::format("feed x: f32[x.rows, 100000]  y = {}", call)), "from 1 to 4096");
}

TEST_CASE("a damaged npz feed never gives other values") {
  const TemporaryFolder folder;
  const Path path = folder / "feed.npz";
  const Program program = parse_program("feed x: f32[n, 2] over level");
  const TensorMap feeds{{"x", "[([1, 2]), ()]"_t}};
  write_npz(path, feeds);
  CHECK(read_feeds(path, program) == feeds);
  for_each_damage(read_file(path), [&](const std::string& bytes, bool is_cut) {
    overwrite(path, bytes);
    TensorMap found;
    const std::string error = error_of([&] { found = read_feeds(path, program); });
    if (is_cut || error != "no error") {
      CHECK_MENTIONS(error, path.string());
    } else {
      CHECK(found == feeds);  // a zip has fields, such as dates, that nothing reads
    }
  });
}

TEST_CASE_METHOD(Trained, "a save that fails leaves the old file and nothing else") {
  save_checkpoint(path, program, scope);
  const std::string old = read_file(path);
  train(program, scope);
  const std::string full_disk = error_of([&] {
    const FileSizeLimit limit(old.size() / 2);
    save_checkpoint(path, program, scope);
  });
  CHECK_MENTIONS(full_disk, path.string(), "cannot write it");
  CHECK_FAILS(save_checkpoint(path, program, scope, {{"\xff", ""}}), "UTF-8");
  CHECK_FAILS(save_checkpoint(folder / "absent/model.lodm", program, scope), "absent/model.lodm", "No such file");
  CHECK(read_file(path) == old);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("a save goes through a link, and keeps the file's permissions") {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  write_file(folder / "target", "old");
  const auto owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder / "target", owner_only);
  fs::create_symlink("target", folder / "link");
  write_file(folder / "link", "new");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(read_file(folder / "target") == "new");
  CHECK(fs::status(folder / "target").permissions() == owner_only);
}

TEST_CASE_METHOD(Trained, "a later format version is refused") {
  save_checkpoint(path, program, scope);
  Safetensors contents = read_safetensors(path);
  contents.metadata.at("lodc.version") = std::to_string(model_format_version + 1);
  write_safetensors(path, contents);
  CHECK_FAILS(load_model(path), "format version", "reads up to");
  CHECK_FAILS(load_parameters(path, program, scope), "format version");
  CHECK_FAILS(parse_program(fmt::format("lodc {}\n", text_format_version + 1)), "version");
}

// Never write this file again: it stands for the models that users have saved.
TEST_CASE("a model of format version 1 opens and runs") {
  Model model = load_model(Path(LODC_SOURCE_DIR) / "tests/formats/version_1.lodm");
  CHECK(model.files == StringMap{{"words.txt", "the\nof\nand\n"}});
  CHECK(model.scope.step == 3);
  const LoDTensor words = "i64[(0, 1), (), (2)]"_t;
  // The table is [[1, 2], [3, 4], [5, 6]], and the one output adds the first column to ten times the second.
  CHECK_CLOSE(Executor(compile(model.program), model.scope).run({{"words", words}})["scores"], "[[64], [0], [65]]"_t);
}

}  // namespace
}  // namespace lodc::test
