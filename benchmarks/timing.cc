#include "timing.h"

#include <algorithm>
#include <future>
#include <numeric>

namespace bench {
namespace {

double one_pass(lodc::Executor& executor, const std::vector<lodc::TensorMap>& batches) {
  const auto start = Clock::now();
  for (const lodc::TensorMap& feeds : batches) executor.run(feeds);
  return milliseconds_since(start) / static_cast<double>(batches.size());
}

Timing time_passes(lodc::Executor& executor, const std::vector<lodc::TensorMap>& batches, const Settings& settings) {
  std::vector<double> passes;
  const auto begin = Clock::now();
  while (std::ssize(passes) < settings.passes || milliseconds_since(begin) < settings.seconds * 1000)
    passes.push_back(one_pass(executor, batches));
  return timing_of(passes);
}

}  // namespace

Timing timing_of(std::vector<double> passes) {
  std::ranges::sort(passes);
  const size_t count = passes.size();
  return {std::midpoint(passes[(count - 1) / 2], passes[count / 2]),
          std::reduce(passes.begin(), passes.end()) / static_cast<double>(count)};
}

Timing time_batches(const std::shared_ptr<const lodc::Plan>& plan, lodc::Scope& scope,
                    const std::vector<lodc::TensorMap>& batches, const Settings& settings) {
  std::vector<lodc::Executor> executors;
  for (int k = 0; k < settings.servers; ++k)
    one_pass(executors.emplace_back(plan, scope, lodc::ExecutorOptions{.threads = settings.threads}), batches);
  if (settings.servers == 1) return time_passes(executors.front(), batches, settings);

  std::vector<std::future<Timing>> servers;
  servers.reserve(executors.size());
  for (lodc::Executor& executor : executors)
    servers.push_back(std::async(std::launch::async, [&] { return time_passes(executor, batches, settings); }));
  Timing rates{};
  for (std::future<Timing>& server : servers) {
    const Timing own = server.get();
    rates = {rates.median + 1 / own.median, rates.mean + 1 / own.mean};
  }
  return {1 / rates.median, 1 / rates.mean};
}

}  // namespace bench
