#include "measure.h"

#include <hwy/targets.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "memory.h"
#include "timing.h"
#include "workloads.h"

namespace bench {
namespace {

using Json = nlohmann::ordered_json;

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

void limit_to_avx2() {
  constexpr int64_t newer = HWY_AVX2 - 1;  // better targets have lower bits
  const int64_t supported = hwy::SupportedTargets();
  lodc::require((supported & HWY_AVX2) != 0, "this processor has no AVX2");
  hwy::SetSupportedTargetsForTest(supported & ~newer);
}

}  // namespace

std::vector<lodc::TensorMap> read_batches(const std::string& path, const lodc::Program& program, int joined) {
  std::vector<lodc::TensorMap> batches;
  std::istringstream lines(lodc::read_file(path));
  Json batch = Json::array();
  int count = 0;
  for (std::string line; std::getline(lines, line);) {
    if (!line.contains('[')) continue;
    for (Json& document : Json::parse(line)) batch.push_back(std::move(document));
    if (++count % joined != 0) continue;
    lodc::TensorMap& feeds = batches.emplace_back();
    for (const lodc::VarId id : program.arguments(lodc::VarKind::feed))
      feeds[program.var(id).name] = feed_from(batch, program.var(id));
    batch.clear();
  }
  lodc::require(count > 0, "{} has no batches", path);
  return batches;
}

std::string measure(const Settings& settings) {
  const bool training = settings.mode == "train";
  lodc::require(!training || settings.servers == 1, "only one Executor at a time can train");
  if (settings.avx2) limit_to_avx2();
  lodc::OpRegistry::global();  // filled once for the process, so no part of compiling a model

  const auto start = Clock::now();
  lodc::Program program;
  const Network network = build_workload(settings.workload, lodc::Builder(program), settings.width);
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
  if (settings.memory) {
    const MemoryUse use = memory_use(plan, scope, batches, settings.threads);
    row.update({{"arena", use.arena}, {"live", use.live}});
    if (use.added) row["added"] = *use.added;
  } else if (settings.losses == 0) {
    const Timing timing = time_batches(plan, scope, batches, settings);
    row.update({{"ms", timing.median}, {"mean_ms", timing.mean}});
  }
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
