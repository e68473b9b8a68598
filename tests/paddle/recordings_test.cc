// Replays what real Paddle computed. record.py describes the recordings. LODC_RECORDINGS names a folder of others, and
// LODC_ONLY a word of the cases to run.

#include <nlohmann/json.hpp>
#include <set>

#include "support/testing.h"

namespace lodc::test {
namespace {

namespace fs = std::filesystem;

constexpr double tolerance = 1e-4;

#ifdef __SANITIZE_ADDRESS__
constexpr bool is_slow_build = true;
#else
constexpr bool is_slow_build = false;
#endif

Path archive_of(const std::string& family) {
  return Path(environment("LODC_RECORDINGS", LODC_SOURCE_DIR "/tests/paddle/recordings")) / (family + ".tar.xz");
}

LoDTensor every(int64_t step, const LoDTensor& tensor) {
  const std::vector<double> values = tensor.to_vector();
  std::vector<double> sample;
  for (int64_t k = 0; k < tensor.numel(); k += step) sample.push_back(values[k]);
  return LoDTensor::from(sample).converted(tensor.dtype());
}

class Recording {
 public:
  explicit Recording(Path folder)
      : folder_(std::move(folder)), about_(nlohmann::json::parse(read_file(folder_ / "case.json"))) {}

  const nlohmann::json& about() const { return about_; }

  void replay() const {
    if (about_.contains("refused")) {
      CHECK_FAILS(load(0), about_["refused"].get<std::string>());
      return;
    }
    REQUIRE(fs::exists(batch_file("out", 0)));
    int batches = 0;
    while (fs::exists(batch_file("out", batches))) ++batches;
    const int together = about_.value("pinned", false) ? 1 : batches;
    for (int first = 0; first < batches; first += together) replay(first, first + together);
  }

 private:
  Path batch_file(const char* stem, int batch) const { return folder_ / fmt::format("{}{}.npz", stem, batch); }

  TensorMap read(const char* stem, int batch) const {
    return fs::exists(batch_file(stem, batch)) ? read_npz(batch_file(stem, batch)) : TensorMap();
  }

  Model load(int batch) const {
    LoadOptions options;
    if (about_.value("pinned", false)) {
      for (const auto& [name, feed] : read("feed", batch)) options.shapes[name] = feed.dims();
    }
    return load_model(folder_ / about_["model"].get<std::string>(), options);
  }

  /// One plan serves all of these batches.
  void replay(int first, int end) const {
    Model model = load(first);
    const std::vector<std::string> names = about_["outputs"];
    std::vector<std::string> declared;
    declared.reserve(model.program.outputs.size());
    for (const Output& output : model.program.outputs) declared.push_back(output.name);
    CHECK(declared == std::vector(names.begin(), names.end() - about_.value("inner", 0)));

    if (fs::exists(folder_ / "persistables")) {
      Scope loaded;
      CHECK(load_parameters(folder_ / "persistables", model.program, loaded).complete());
      CHECK(loaded.tensors() == model.scope.tensors());
    }

    std::vector<VarRef> fetch(names.begin(), names.end());
    compare(model, fetch, first, end, "out");
    if (const TensorMap wanted = read("grad", first); !wanted.empty()) {
      compare(model, append_gradients(model.program, names, wanted), first, end, "grad");
    }
  }

  /// In the order of `wanted`.
  static std::vector<VarRef> append_gradients(Program& program, const std::vector<std::string>& results,
                                              const TensorMap& wanted) {
    std::vector<Var> waves;
    for (const std::string& name : results) {
      const Var result(program, VarRef(name).in(program).var);
      if (is_float(result.dtype())) waves.push_back(sin(result * 3 + 1));
    }
    std::vector<Var> variables;
    for (const auto& [name, gradient] : wanted) variables.emplace_back(program, program.lookup(name + "#0"));
    const std::vector<Var> found = gradients(waves, variables);
    return {found.begin(), found.end()};
  }

  void compare(const Model& model, const std::vector<VarRef>& fetch, int first, int end, const char* stem) const {
    const bool of_results = std::string_view(stem) == "out";
    const int64_t step = about_.value("sample", 1);
    for (const bool optimize : {true, false}) {
      Scope scope = model.scope;
      Executor executor(compile(model.program, {.fetch = fetch, .optimize = optimize}), scope, {.threads = 2});
      for (int batch = first; batch < end; ++batch) {
        const Results results = executor.run(read("feed", batch));
        for (int k = 0; const auto& [name, wanted] : read(stem, batch)) {
          const LoDTensor actual = of_results ? results[name] : results[k].reshaped(results[k].dims());
          ++k;
          const std::string fault = difference(step == 1 ? actual : every(step, actual), wanted, tolerance);
          require(fault.empty(), "{}{}.npz, {}{}: {}", stem, batch, name, optimize ? "" : ", at -O0", fault);
        }
      }
    }
  }

  Path folder_;
  nlohmann::json about_;
};

/// The folders of a family's cases, unpacked into `folder` as far as the paths of their files match.
std::set<Path> unpack(const std::string& family, const TemporaryFolder& folder, const std::string& pattern) {
  python_output(
      fmt::format("paddle/unpack.py '{}' '{}' '{}'", archive_of(family).string(), folder.path().string(), pattern));
  std::set<Path> cases;
  for (const auto& named : fs::directory_iterator(folder.path())) {
    for (const auto& release : fs::directory_iterator(named)) cases.insert(release);
  }
  return cases;
}

void replay_family(const std::string& family) {
  const TemporaryFolder folder;
  const std::string word = environment("LODC_ONLY");
  const std::set<Path> cases = unpack(family, folder, "*" + word + "*/*");
  REQUIRE((!cases.empty() || !word.empty()));
  Path last;
  for (const Path& path : cases) {
    const Recording recording(path);
    const bool repeats_an_op =
        std::exchange(last, path.parent_path()) == path.parent_path() && family.ends_with("_ops");
    if (is_slow_build && (repeats_an_op || recording.about().value("heavy", false))) continue;
    const std::string name = path.lexically_relative(folder.path()).string();
    INFO(name);
    const std::string error = error_of([&] { recording.replay(); });
    if (error != "no error") FAIL_CHECK(name << ": " << error);
  }
}

TEST_CASE("Paddle 1.8's models give Paddle's results and gradients", "[paddle]") { replay_family("fluid_models"); }

TEST_CASE("models from paddle.jit.save give Paddle's results and gradients", "[paddle]") {
  replay_family("jit_models");
}

TEST_CASE("Paddle's functions give its results and gradients", "[paddle]") { replay_family("api_calls"); }

TEST_CASE("pointwise ops agree with Paddle's", "[paddle]") { replay_family("pointwise_ops"); }

TEST_CASE("dense ops agree with Paddle's", "[paddle]") { replay_family("dense_ops"); }

TEST_CASE("layers, losses and optimisers agree with Paddle's", "[paddle]") { replay_family("nn_ops"); }

TEST_CASE("sequence ops agree with Paddle's", "[paddle]") { replay_family("sequence_ops"); }

TEST_CASE("each Paddle op that lodc runs has a recording", "[paddle]") {
  const std::vector<std::string> types = paddle_op_types();
  std::set<std::string> unseen(types.begin(), types.end());
  for (const char* family :
       {"fluid_models", "jit_models", "api_calls", "pointwise_ops", "dense_ops", "nn_ops", "sequence_ops"}) {
    const TemporaryFolder folder;
    for (const Path& path : unpack(family, folder, "*/case.json")) {
      const Recording recording(path);
      if (recording.about().contains("refused")) continue;
      for (const std::string type : recording.about()["ops"]) unseen.erase(type);
    }
  }
  CAPTURE(unseen);
  CHECK(unseen.empty());
}

TEST_CASE("real Paddle models give Paddle's results", "[paddle]") {
  if (environment("LODC_SHARED").empty()) {
    WARN("skipped: LODC_SHARED is not set");
    return;
  }
  replay_family("real_models");
}

}  // namespace
}  // namespace lodc::test
