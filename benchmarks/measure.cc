#include "measure.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <sstream>

#include "workloads.h"

namespace bench {
namespace {

using Json = nlohmann::ordered_json;
using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// One feed from a batch, which is a list of documents, each a list of sentences.
lodc::LoDTensor feed_from(const Json& batch, const lodc::VarDesc& feed) {
  using Ids = std::vector<int64_t>;
  lodc::BatchBuilder builder(feed.type);
  for (const Json& document : batch) {
    if (feed.name == "genres") {
      builder.append(document.at(0).at("genre").get<int64_t>());
      continue;
    }
    std::vector<Ids> sentences;
    for (const Json& sentence : document) sentences.push_back(sentence.at(feed.name).get<Ids>());
    feed.type.lod.size() == 2 ? builder.append(sentences) : builder.append(sentences.at(0));
  }
  return builder.tensor();
}

std::vector<lodc::TensorMap> read_batches(const std::string& path, const lodc::Program& program) {
  std::vector<lodc::TensorMap> batches;
  std::istringstream lines(lodc::read_file(path));
  for (std::string line; std::getline(lines, line);) {
    if (line.find('[') == std::string::npos) continue;
    const Json batch = Json::parse(line);
    lodc::TensorMap& feeds = batches.emplace_back();
    for (const lodc::VarId id : program.arguments(lodc::VarKind::feed))
      feeds[program.var(id).name] = feed_from(batch, program.var(id));
  }
  lodc::require(!batches.empty(), "{} has no batches", path);
  return batches;
}

/// The median over passes of all the batches, after one that warms up. The peers are timed the same way.
double milliseconds_per_batch(lodc::Executor& executor, const std::vector<lodc::TensorMap>& batches, double seconds) {
  for (const lodc::TensorMap& feeds : batches) executor.run(feeds);
  std::vector<double> passes;
  for (const auto begin = Clock::now(); passes.size() < 3 || milliseconds_since(begin) < seconds * 1000;) {
    const auto start = Clock::now();
    for (const lodc::TensorMap& feeds : batches) executor.run(feeds);
    passes.push_back(milliseconds_since(start) / static_cast<double>(batches.size()));
  }
  std::ranges::sort(passes);
  return passes[passes.size() / 2];
}

}  // namespace

std::string measure(const Settings& settings) {
  std::vector<std::string> names;
  for (const auto& entry : workloads()) names.push_back(entry.first);
  lodc::require(workloads().contains(settings.workload), "the workloads are {}", fmt::join(names, ", "));
  lodc::OpRegistry::global();  // filled once for the process, so no part of compiling a model

  const auto start = Clock::now();
  lodc::Program program;
  const Network network = workloads().at(settings.workload)(lodc::Builder(program));
  const bool training = settings.mode == "train";
  if (training) add_training(network.loss);
  const auto plan = compile(program, {.fetch = {training ? network.loss : network.prediction}, .inference = !training});
  Json row{{"workload", settings.workload}, {"mode", settings.mode}, {"compile_ms", milliseconds_since(start)}};

  lodc::Scope scope;
  if (!settings.weights.empty()) {
    const lodc::LoadReport report = load_parameters(settings.weights, program, scope);
    lodc::require(report.complete(), "{}: {}", settings.weights, report);
  }
  lodc::Executor executor(plan, scope, {.threads = settings.threads});
  if (!settings.save.empty()) {
    lodc::Builder(program).output(training ? network.loss : network.prediction);
    save_checkpoint(settings.save, program, scope);
  }
  const std::vector<lodc::TensorMap> batches = read_batches(settings.batches, program);
  for (int step = 0; step < settings.losses; ++step)
    row["losses"].push_back(executor.run(batches[step % batches.size()])[0].item());
  if (settings.losses == 0) row["ms"] = milliseconds_per_batch(executor, batches, settings.seconds);
  if (settings.profile) {
    lodc::Profile profile;
    lodc::Executor profiled(plan, scope, {.threads = settings.threads, .profile = &profile});
    for (int pass = 0; pass < 2; ++pass) {
      profile.events.clear();
      for (const lodc::TensorMap& feeds : batches) profiled.run(feeds);
    }
    fmt::print(stderr, "{}", to_string(profile));
  }
  return row.dump();
}

}  // namespace bench
