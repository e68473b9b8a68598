#include "across_ranks.h"

#include <lodc/distributed/distributed.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "timing.h"
#include "workloads.h"

namespace bench {

std::string measure_across_ranks(const Settings& settings) {
  lodc::require(settings.mode == "train", "--mpi times training");
  const int rank = lodc::mpi::rank();
  const int ranks = lodc::mpi::size();
  lodc::Program program;
  const Network network = build_workload(settings.workload, lodc::Builder(program), settings.width);
  add_training(network.loss);

  // A step takes a batch for each rank. Joined, lodc deals their sentences out anew, and that is timed too.
  const std::vector<lodc::TensorMap> batches =
      read_batches(settings.batches, program, settings.whole_batches ? 1 : ranks);
  const size_t stride = settings.whole_batches ? ranks : 1;
  const size_t steps = batches.size() / stride;
  lodc::require(steps > 0, "{} has fewer batches than there are ranks", settings.batches);
  lodc::Scope scope;
  lodc::Profile profile;
  lodc::mpi::Executor executor(program, {.fetch = {network.loss}}, scope,
                               {.threads = settings.threads, .profile = settings.profile ? &profile : nullptr});
  const auto run = [&](size_t step) {
    return settings.whole_batches ? executor.run_shard(batches[step * stride + rank]) : executor.run(batches[step]);
  };

  nlohmann::ordered_json row{{"workload", settings.workload}, {"mode", settings.mode}, {"ranks", ranks}};
  for (int step = 0; step < settings.losses; ++step) row["losses"].push_back(run(step % steps)[0].item());
  // Every rank must take as many steps, so the passes are counted, whatever --seconds says. The first warms up.
  std::vector<double> passes;
  for (int pass = 0; settings.losses == 0 && pass <= settings.passes; ++pass) {
    profile.events.clear();
    const auto start = Clock::now();
    for (size_t step = 0; step < steps; ++step) run(step);
    if (pass > 0) passes.push_back(milliseconds_since(start) / static_cast<double>(steps * ranks));
  }
  if (!passes.empty()) {
    const Timing timing = timing_of(passes);
    const auto bytes = executor.bytes_sent() / static_cast<int64_t>(steps * (passes.size() + 1));
    row.update({{"ms", timing.median}, {"mean_ms", timing.mean}, {"bytes_sent", bytes}});
  }
  if (rank == 0 && settings.profile) fmt::print(stderr, "{}", to_string(profile));
  return rank == 0 ? row.dump() + '\n' : "";
}

}  // namespace bench
