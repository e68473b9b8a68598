#pragma once

#include <mpi.h>

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace lodc::mpi {

/// What a rank has come to do with the others.
enum class Activity : uint64_t { exit, start, step, broadcast, save, resume };

/// What each rank tells the others before they do anything together. It is the same message for every activity, so
/// ranks that have come for different ones find that out, and do not wait for each other for ever.
struct Roll {
  Activity activity;
  // Digests of what must be the same on every rank.
  uint64_t program = 0;
  uint64_t processor = 0;
  uint64_t parameters = 0;
  uint64_t feeds = 0;
  uint64_t failed = 0;
};

/// The processes of the job, on a communicator of lodc's own.
class World {
 public:
  /// Threads take turns to use the World.
  class Turn {
   public:
    explicit Turn(World& world) : lock_(world.mutex_), busy_(world.busy_) { busy_ = true; }
    ~Turn() { busy_ = false; }

   private:
    std::lock_guard<std::mutex> lock_;
    std::atomic<bool>& busy_;
  };

  static World& get();

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// How many ranks are on this machine.
  int neighbours() const { return neighbours_; }
  MPI_Comm comm() const { return comm_; }

  /// Throws on every rank if the rolls differ, or if any rank brings a `failure`.
  void roll_call(Roll roll, const std::exception_ptr& failure = nullptr);
  /// Runs `action`. If it throws on any rank, so does this on every rank.
  void together(const std::function<void()>& action);
  /// Every rank throws the first `failure` that any has. At least one must have one.
  [[noreturn]] void share_failure(const std::exception_ptr& failure);

  /// Ends the job if it takes longer than `LODC_MPI_TIMEOUT`, unless it is `patient`.
  void wait(std::span<MPI_Request> requests, bool patient = false) const;

  template <class T>
  std::vector<T> all_gather(const T& own, bool patient = false) const {
    std::vector<T> all(size_, own);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgather(&own, sizeof(T), MPI_BYTE, all.data(), sizeof(T), MPI_BYTE, comm_, &request);
    wait({&request, 1}, patient);
    return all;
  }
  void broadcast(std::span<std::byte> bytes, int root = 0) const;
  std::string broadcast(std::string text, int root = 0) const;

 private:
  World();
  std::vector<Roll> rolls_unless_alike(const Roll& roll, bool patient) const;
  /// Answers roll calls until every rank is ending.
  void leave() const;

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int neighbours_ = 1;
  double timeout_seconds_;
  std::mutex mutex_;
  std::atomic<bool> busy_ = false;
  bool ended_ = false;
};

/// MPI counts in `int`, so longer messages go in pieces of this many bytes.
inline constexpr size_t longest_message = size_t{1} << 30;

}  // namespace lodc::mpi
