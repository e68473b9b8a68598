#include "lodc/distributed/executor.h"

#include <hwy/targets.h>

#include <cstdlib>
#include <thread>

#include "lodc/distributed/collective_ops.h"
#include "lodc/distributed/exchange.h"
#include "lodc/distributed/passes.h"
#include "lodc/distributed/scope_transfer.h"
#include "lodc/distributed/sharder.h"
#include "lodc/framework/base/names.h"

namespace lodc::mpi {
namespace {

std::shared_ptr<const Plan> compile_for_rank(const Program& program, CompileOptions compiling, const Options& options,
                                             int rank) {
  require(options.bucket_bytes > 0, "bucket_bytes must be above 0, not {}", options.bucket_bytes);
  for (const std::string& name : options.shared_feeds) {
    const auto feed = program.find(name + "#0");
    require(feed && program.var(*feed).kind == VarKind::feed, "the program has no feed {} to share", spell(name));
  }
  register_collective_ops();
  const std::vector<std::string> builtin = pass_names();
  const std::string& last = *(std::ranges::find(builtin, "isolate_outputs") - 1);
  compiling.passes.push_back(
      {"insert_collectives", [&](Program& each) { insert_collectives(each, options, rank); }, "expand", true});
  compiling.passes.push_back({"shrink_collectives", shrink_collectives, "distinct_ids"});
  compiling.passes.push_back(
      {"bucket_collectives", [&](Program& each) { bucket_collectives(each, options.bucket_bytes); }, last, true});
  return compile(program, compiling);
}

/// The plan's own text differs by rank, in the sites of its random ops.
uint64_t program_digest(const Program& program, const Plan& plan) {
  std::string text = to_string(program);
  for (const Plan::Fetch& fetch : plan.fetches) text += fetch.name;
  for (const Plan::Call& call : plan.calls)
    text += fmt::format("{}{}", call.op->type(), flatten(call.op->inputs).size());
  return stable_hash(text);
}

uint64_t best_instructions() {
  const auto targets = static_cast<uint64_t>(hwy::SupportedTargets());
  return targets & (~targets + 1);  // better targets have lower bits
}

int own_threads(int asked, const World& world) {
  if (asked != 0) return asked;
  if (std::getenv("OMP_NUM_THREADS") != nullptr) return default_thread_count();  // NOLINT(concurrency-mt-unsafe)
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / world.neighbours(), 1,
                    default_thread_count());
}

}  // namespace

struct Executor::State {
  State(std::shared_ptr<const Plan> compiled, Scope& values, const Options& options)
      : plan(std::move(compiled)), scope(values), sharder(*plan, options), exchange(*plan) {}

  Results step(const std::function<Feeds()>& feeds, const Feeds& given, bool whole) {
    // Random numbers follow the Scope's count.
    const uint64_t history = random_bits(steps, plan->is_random ? std::atomic_ref(scope.step).load() : 0);
    Results results =
        exchange.step({.activity = Activity::step, .program = digest, .parameters = history}, [&](Roll& roll) {
          roll.feeds = sharder.digest(given, whole);
          return executor->run(feeds());
        });
    ++steps;
    return results;
  }

  std::shared_ptr<const Plan> plan;
  Scope& scope;
  Sharder sharder;
  Exchange exchange;
  std::optional<lodc::Executor> executor;
  uint64_t digest = 0;
  uint64_t steps = 0;
};

Executor::Executor(const Program& program, const CompileOptions& compile_options, Scope& scope,
                   const Options& options) {
  World& world = World::get();
  const World::Turn turn(world);
  world.roll_call({Activity::start});
  const int threads = std::ranges::min(world.all_gather(own_threads(options.threads, world)));
  const auto start = [&] {
    state_->executor.emplace(state_->plan, scope, ExecutorOptions{.threads = threads, .profile = options.profile});
  };
  std::vector<std::string> names;
  world.together([&] {
    state_ = std::make_unique<State>(compile_for_rank(program, compile_options, options, world.rank()), scope, options);
    state_->digest = program_digest(program, *state_->plan);
    std::ranges::transform(state_->plan->parameters, std::back_inserter(names), &Plan::Parameter::name);
    if (world.rank() == 0) start();  // which alone initialises the parameters
  });
  world.roll_call({.activity = Activity::start, .program = state_->digest, .processor = best_instructions()});
  transfer_from_first_rank(world, scope, names);
  world.together([&] {
    if (world.rank() != 0) start();
  });
}

Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

Results Executor::run(const Feeds& batch) {
  const World& world = World::get();
  const auto shard = [&] {
    Sharder& sharder = state_->sharder;
    if (!sharder.split_fetch().empty()) {
      fail("the fetch {} has rows of the batch, and a rank works out only some; use run_shard",
           spell(sharder.split_fetch()));
    }
    return Feeds(sharder.shard(batch, world.rank(), world.size()));
  };
  return state_->step(shard, batch, true);
}

Results Executor::run_shard(const Feeds& shard) {
  return state_->step([&] { return shard; }, shard, false);
}

void Executor::fail_step(const std::string& reason) {
  state_->step([&]() -> Feeds { throw Error(reason); }, {}, false);
  std::terminate();
}

const std::shared_ptr<const Plan>& Executor::plan() const { return state_->plan; }

int64_t Executor::bytes_sent() const { return state_->exchange.bytes_sent(); }

}  // namespace lodc::mpi
