#include "export/exported.h"

#include <dlfcn.h>

#include <bit>
#include <cstring>

namespace lodc::test {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr const char* sanitizers = "-O0 -fsanitize=address,undefined -fno-sanitize-recover=all";
#else
constexpr const char* sanitizers = "";
#endif

const Type& value_type(const Plan& plan, int value) { return plan.program.var(plan.values[value].var).type; }

LoDTensor read_output(const Type& type, const int64_t*& word) {
  const auto* values = std::bit_cast<const std::byte*>(*word++);
  const Dims dims(std::span(word, type.shape.size()));
  word += type.rank();
  std::vector<Offsets> lod;
  for (; lod.size() < type.lod.size(); word += 2) {
    const auto* offsets = std::bit_cast<const int64_t*>(word[0]);
    lod.emplace_back(offsets, offsets + word[1] + 1);
  }
  LoDTensor tensor(type.dtype, dims, lod);
  std::copy_n(values, tensor.bytes(), tensor.mutable_data());
  return tensor;
}

}  // namespace

std::string shell(const std::string& command) {
  std::FILE* pipe = popen((command + " 2>&1").c_str(), "r");  // NOLINT(bugprone-command-processor)
  require(pipe != nullptr, "cannot start {}", command);
  std::string output;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  require(pclose(pipe) == 0, "{} failed:\n{}", command, output.substr(0, 4000));
  return output;
}

Exported::Exported(const Program& program, const Scope& scope, const ExportOptions& options, const char* flags)
    : report(export_model(folder.path(), program, scope, options)), plans_{compile(program, options.compile)} {
  if (!options.predict.empty()) plans_[1] = compile(program, {.fetch = options.predict, .inference = true});
  shell(fmt::format(
      "cd '{}' && {} -std=c++20 -Wall -Wextra -Wpedantic -Werror -fno-exceptions -fno-rtti -fPIC -shared model.cc -o "
      "model.so {}",
      folder.path().string(), environment("LODC_EXPORT_CXX", fmt::format("{} {}", LODC_CXX, flags)), sanitizers));
  library_ = dlopen((folder / "model.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  require(library_ != nullptr, "{}", library_ == nullptr ? dlerror() : "");  // NOLINT(concurrency-mt-unsafe)
}

Exported::~Exported() { dlclose(library_); }

void* Exported::symbol(const std::string& name) const { return dlsym(library_, name.c_str()); }

Exported::Words Exported::inputs(const TensorMap& feeds, bool predicts) const {
  Words words;
  for (const Plan::Feed& feed : plans_.at(predicts ? 1 : 0)->feeds) {
    const LoDTensor& tensor = feeds.at(feed.name);
    words.push_back(std::bit_cast<int64_t>(tensor.data()));
    words.insert(words.end(), tensor.dims().begin(), tensor.dims().end());
    for (const Offsets& level : tensor.lod())
      words.insert(words.end(), {std::bit_cast<int64_t>(level.data()), std::ssize(level) - 1});
  }
  words.push_back(0);  // a struct has at least one member
  return words;
}

Exported::Outcome Exported::call(const Words& inputs, bool predicts) const {
  const Plan& plan = *plans_.at(predicts ? 1 : 0);
  Outcome outcome{.status = Status::ok, .error = "", .outputs = {}, .words = {0}};
  for (const Plan::Fetch& fetch : plan.fetches) {
    const Type& type = value_type(plan, fetch.value);
    outcome.words.resize(outcome.words.size() + 1 + type.rank() + 2 * type.lod.size());
  }
  const auto entry = reinterpret_cast<Status (*)(const void*, void*)>(symbol(predicts ? "model_predict" : "model_run"));
  outcome.status = entry(inputs.data(), outcome.words.data());
  outcome.error = reinterpret_cast<const char* (*)()>(symbol("model_error"))();
  const int64_t* word = outcome.words.data();
  for (const Plan::Fetch& fetch : plan.fetches) {
    if (outcome.status == Status::ok) outcome.outputs[fetch.name] = read_output(value_type(plan, fetch.value), word);
  }
  return outcome;
}

TensorMap Exported::run(const TensorMap& feeds, bool predicts) const {
  Outcome outcome = call(inputs(feeds, predicts), predicts);
  require(outcome.status == Status::ok && outcome.error.empty(), "the exported model failed: {}", outcome.error);
  return std::move(outcome.outputs);
}

std::map<std::string, std::string> Exported::trained() const {
  struct Parameter {
    const char* name;
    const char* values;
    size_t bytes;
  };
  const auto is_updated = [](const Plan::Parameter& parameter) { return parameter.update != Plan::none; };
  const auto count = static_cast<size_t>(std::ranges::count_if(plans_[0]->parameters, is_updated));
  std::map<std::string, std::string> all;
  for (const Parameter& each : std::span(static_cast<const Parameter*>(symbol("model_parameters")), count))
    all[each.name].assign(each.values, each.bytes);
  return all;
}

void check_matches(const Exported& exported, const Program& program, Scope scope, const CompileOptions& options,
                   const std::vector<TensorMap>& batches, double tolerance) {
  Executor executor(compile(program, options), scope, {.threads = 1});
  for (const TensorMap& batch : batches) {
    INFO("batch " << &batch - batches.data());
    const TensorMap results = exported.run(batch);
    for (const auto& [name, wanted] : executor.run(batch).by_name()) {
      INFO(name);
      CHECK_CLOSE(results.at(name), wanted, tolerance);
    }
  }
  for (const auto& [name, bytes] : exported.trained()) {
    INFO(name);
    LoDTensor actual = scope.get(name).clone();
    REQUIRE(bytes.size() == actual.bytes());
    std::ranges::copy(std::as_bytes(std::span(bytes)), actual.mutable_data());
    CHECK_CLOSE(actual, scope.get(name), tolerance);
  }
}

}  // namespace lodc::test
