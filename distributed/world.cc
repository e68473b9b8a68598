#include "lodc/distributed/world.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "lodc/framework/base/names.h"
#include "lodc/framework/runtime/non_finite_gradient.h"

namespace lodc::mpi {
namespace {

double timeout_from_environment() {
  const char* text = std::getenv("LODC_MPI_TIMEOUT");  // NOLINT(concurrency-mt-unsafe): lodc never sets a variable
  if (text == nullptr) return 1800;
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  require(seconds > 0 && *end == '\0', "LODC_MPI_TIMEOUT must be a number of seconds above 0, not {}", quote(text));
  return seconds;
}

const char* doing(Activity activity) {
  constexpr std::array texts{"has ended",         "is making an Executor",  "is running a step",
                             "is in a broadcast", "is saving a checkpoint", "is resuming"};
  return texts.at(static_cast<size_t>(activity));
}

/// The first rank whose `field` is not that of rank 0, or 0.
template <class Field>
int odd_one(const std::vector<Roll>& rolls, Field Roll::* field) {
  const auto odd = std::ranges::find_if(rolls, [&](const Roll& roll) { return roll.*field != rolls[0].*field; });
  return odd == rolls.end() ? 0 : static_cast<int>(odd - rolls.begin());
}

}  // namespace

World& World::get() {
  static auto* const world = new World;  // never destroyed: it is needed while the process ends
  require(!world->ended_, "MPI has been finalised");
  return *world;
}

World::World() : timeout_seconds_(timeout_from_environment()) {
  int started = 0;
  int finalized = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&finalized);
  require(finalized == 0, "MPI has been finalised");
  if (started == 0) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    static const pid_t owner = getpid();
    static World* const self = this;
    // A process that ends in the middle of a step does not finalise, which has mpirun end the others.
    std::atexit([] {
      if (getpid() == owner && !self->ended_ && !self->busy_) MPI_Finalize();
    });
  }
  MPI_Comm_dup(MPI_COMM_WORLD, &comm_);
  MPI_Comm_set_errhandler(comm_, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(comm_, &rank_);
  MPI_Comm_size(comm_, &size_);

  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &neighbours_);
  MPI_Comm_free(&machine);

  // MPI_Finalize first deletes the attributes of MPI_COMM_SELF, whoever calls it.
  const auto on_finalize = [](MPI_Comm, int, void* value, void*) {
    auto* world = static_cast<World*>(value);
    world->leave();
    world->ended_ = true;
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, this);
}

std::vector<Roll> World::rolls_unless_alike(const Roll& roll, bool patient) const {
  // A bit differs between ranks if it is set on one and its complement on another. That takes log P rounds to find.
  using Words = std::array<uint64_t, sizeof(Roll) / sizeof(uint64_t)>;
  std::array<Words, 2> own{std::bit_cast<Words>(roll)};
  std::ranges::transform(own[0], own[1].begin(), std::bit_not());
  std::array<Words, 2> any{};
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(&own, &any, sizeof(own) / sizeof(uint64_t), MPI_UINT64_T, MPI_BOR, comm_, &request);
  wait({&request, 1}, patient);
  return any == own ? std::vector<Roll>() : all_gather(roll, patient);
}

void World::leave() const {
  while (!rolls_unless_alike({Activity::exit}, true).empty()) {
  }
}

void World::roll_call(Roll roll, const std::exception_ptr& failure) {
  roll.failed = failure ? 1 : 0;
  const std::vector<Roll> rolls = rolls_unless_alike(roll, false);
  if (rolls.empty() && failure) share_failure(failure);
  if (rolls.empty()) return;
  int odd = odd_one(rolls, &Roll::activity);
  require(odd == 0,
          "rank {} {}, but rank 0 {}; every rank must make the same calls, with an empty batch if it has none", odd,
          doing(rolls[odd].activity), doing(rolls[0].activity));
  if (std::ranges::any_of(rolls, &Roll::failed)) share_failure(failure);
  odd = odd_one(rolls, &Roll::program);
  require(odd == 0, "ranks 0 and {} differ in their programs, seeds, fetches or options", odd);
  odd = odd_one(rolls, &Roll::processor);
  require(odd == 0, "ranks 0 and {} have different vector instructions, so their parameters would drift apart", odd);
  odd = odd_one(rolls, &Roll::parameters);
  require(odd == 0, "ranks 0 and {} hold different parameters; after changing a Scope on one rank, broadcast it", odd);
  odd = odd_one(rolls, &Roll::feeds);
  require(odd == 0,
          "ranks 0 and {} were given different feeds. `run` takes the same batch on every rank; `run_shard` takes each "
          "rank's own rows, but feeds of a fixed shape, and sizes other than the rows, must still be the same",
          odd);
}

void World::together(const std::function<void()>& action) {
  std::exception_ptr failure;
  try {
    action();
  } catch (...) {
    failure = std::current_exception();
  }
  if (std::ranges::contains(all_gather<char>(failure ? 1 : 0), 1)) share_failure(failure);
}

void World::share_failure(const std::exception_ptr& failure) {
  std::string message;
  std::string parameter;
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const NonFiniteGradient& error) {
    message = error.what();
    parameter = error.parameter();
  } catch (const std::exception& error) {
    message = error.what();
  } catch (...) {
    message = "an unknown exception";
  }
  const std::vector<uint64_t> digests = all_gather(failure ? stable_hash(message) | 1U : 0);
  const auto first = static_cast<int>(std::ranges::find_if(digests, std::identity()) - digests.begin());
  message = broadcast(message, first);
  parameter = broadcast(parameter, first);
  if (std::ranges::count(digests, digests[first]) < size_) message = fmt::format("rank {}: {}", first, message);
  if (!parameter.empty()) throw NonFiniteGradient(message, parameter);
  throw Error(message);
}

void World::wait(std::span<MPI_Request> requests, bool patient) const {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  for (int done = 0;;) {
    MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    if (done != 0) return;
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    // A long wait is for a rank that is busy with something else, and that may have a use for this core.
    if (seconds > 0.05) std::this_thread::sleep_for(std::chrono::microseconds(50));
    if (patient || seconds < timeout_seconds_) continue;
    fmt::print(stderr, "lodc: error: rank {} has waited {} s for the others, and ends the job; see LODC_MPI_TIMEOUT\n",
               rank_, timeout_seconds_);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

void World::broadcast(std::span<std::byte> bytes, int root) const {
  for (size_t done = 0; done < bytes.size(); done += longest_message) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibcast(&bytes[done], static_cast<int>(std::min(longest_message, bytes.size() - done)), MPI_BYTE, root, comm_,
               &request);
    wait({&request, 1});
  }
}

std::string World::broadcast(std::string text, int root) const {
  uint64_t length = text.size();
  broadcast(std::as_writable_bytes(std::span(&length, 1)), root);
  text.resize(length);
  broadcast(std::as_writable_bytes(std::span(text)), root);
  return text;
}

}  // namespace lodc::mpi
