#pragma once

#include "lodc/distributed/world.h"
#include "lodc/framework/runtime/executor.h"
#include "lodc/framework/runtime/kernel_context.h"

namespace lodc::mpi {

/// The messages of a Plan's steps.
///
/// MPI cannot call a collective off, so every rank takes part in all of a step's, whatever happens. One that has failed
/// sends a flag in place of data. A plan leaves no work that could fail on one rank alone for after its last
/// collective, and writes no parameter before that has ended, so a step succeeds on every rank or on none.
class Exchange {
 public:
  explicit Exchange(const Plan& plan);

  /// That of the step which this thread is running.
  static Exchange& current();

  /// Runs `body`, which runs the plan and may first complete the roll. If it throws on any rank, so does this on all.
  Results step(const Roll& roll, const std::function<Results(Roll&)>& body);

  /// What this rank has put into sums and gathers.
  int64_t bytes_sent() const { return bytes_sent_; }

  // For the kernels, which come in the plan's order.

  void roll_call(uint64_t parameters);
  /// Starts to add up the variables of the op's first input over the ranks, and returns a ticket.
  int64_t start_sum(const KernelContext& k);
  /// Writes the sums to the op's results.
  void finish_sum(int64_t ticket, const KernelContext& k);
  /// Lets MPI get on with the sums that have been started.
  void progress();
  /// Sends the rows whose index is not negative, and returns how many all the ranks sent.
  int64_t gather(std::span<const int64_t> index, const std::byte* rows);
  /// The results of the last gather, in the order of the ranks.
  void take_gathered(int64_t* index, std::byte* rows) const;

 private:
  struct Collective {
    bool is_gather;
    DType dtype;
    /// Of a sum, with its flag; or of a gathered row.
    int64_t elements;
    /// Each rank gets every rank's terms, and adds them itself.
    bool is_direct = false;
    Storage sent{};
    Storage received{};
    std::vector<MPI_Request> requests{};

    size_t bytes() const { return elements * size_of(dtype); }
  };

  std::byte* outbox(Collective& sum) const;
  void post(Collective& sum, bool failed);
  /// Returns whether any rank has failed.
  bool complete(Collective& sum) const;
  /// The same, for the numbers of rows. A rank that has failed gives -1.
  bool gather_counts(int count);
  void gather_rows(size_t row_bytes, std::span<const int64_t> index, const std::byte* rows) noexcept;
  [[noreturn]] void stop_for_other_rank();
  [[noreturn]] void recover(const std::exception_ptr& failure);

  World& world_;
  std::vector<Collective> collectives_;
  int64_t bytes_sent_ = 0;

  // The step in progress.
  Roll roll_{Activity::step};
  bool called_roll_ = false;
  /// What the roll call threw, on every rank.
  std::exception_ptr refusal_;
  size_t posted_ = 0;
  bool other_rank_failed_ = false;

  // The last gather. Each rank's part is its indices and then its rows.
  std::vector<int> counts_;
  std::vector<int> starts_;
  std::vector<std::byte> gathered_;
};

}  // namespace lodc::mpi
