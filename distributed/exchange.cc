#include "lodc/distributed/exchange.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

namespace lodc::mpi {
namespace {

thread_local Exchange* running = nullptr;

MPI_Datatype mpi_type(DType dtype) {
  if (is_float(dtype)) return dtype == f32 ? MPI_FLOAT : MPI_DOUBLE;
  return dtype == i32 ? MPI_INT32_T : MPI_INT64_T;
}

/// Sending every rank the terms takes one round, and for two ranks no more bytes than any other way.
bool sums_directly(size_t bytes, int ranks) {
  constexpr size_t small = 16 << 10;
  return bytes <= longest_message && (ranks <= 2 || (ranks <= 8 && bytes * ranks <= small));
}

/// Adds up `terms` vectors that lie `stride` apart, first to last, so that every rank gets the same bits.
template <class T>
void add_terms(const T* first, int terms, int64_t stride, std::span<T> out) {
  if (terms == 1) std::copy_n(first, out.size(), out.begin());
  for (int term = 1; term < terms; ++term) {
    const T* so_far = term == 1 ? first : out.data();
    std::transform(so_far, so_far + out.size(), first + term * stride, out.begin(), std::plus());
  }
}

}  // namespace

Exchange::Exchange(const Plan& plan) : world_(World::get()), counts_(world_.size()), starts_(world_.size()) {
  for (const Plan::Call& call : plan.calls) {
    const OpView op(plan.program, *call.op);
    const std::string& type = call.op->type();
    if (type == "all_gather_rows" && !call.measures.empty()) {
      const Type& rows = op.input("Rows");
      collectives_.push_back({true, rows.dtype, rows.numel(1, rows.rank()).value()});
    } else if (type == "all_reduce_start" || (type == "all_reduce" && !op.has_input("Ticket"))) {
      Collective& sum = collectives_.emplace_back(Collective{false, op.input("X").dtype, 1});
      for (const Type& term : op.inputs("X")) sum.elements += term.numel().value();
      sum.is_direct = sums_directly(sum.bytes(), world_.size());
      if (!sum.is_direct) sum.sent = Storage(sum.bytes());
      sum.received = Storage(sum.bytes() * (sum.is_direct ? world_.size() : 1));
      sum.requests.assign((sum.bytes() + longest_message - 1) / longest_message, MPI_REQUEST_NULL);
    }
  }
}

Exchange& Exchange::current() {
  require(running != nullptr, "it runs only in an mpi::Executor");
  return *running;
}

Results Exchange::step(const Roll& roll, const std::function<Results(Roll&)>& body) {
  const World::Turn turn(world_);
  roll_ = roll;
  called_roll_ = other_rank_failed_ = false;
  refusal_ = nullptr;
  posted_ = 0;
  running = this;
  try {
    Results results = body(roll_);
    running = nullptr;
    return results;
  } catch (...) {
    running = nullptr;
    recover(std::current_exception());
  }
}

void Exchange::recover(const std::exception_ptr& failure) {
  if (refusal_) std::rethrow_exception(refusal_);
  if (!called_roll_) world_.roll_call(roll_, failure);
  bool flagged = other_rank_failed_ || posted_ < collectives_.size();
  for (; posted_ < collectives_.size(); ++posted_) {
    Collective& next = collectives_[posted_];
    next.is_gather ? void(gather_counts(-1)) : post(next, true);
  }
  for (Collective& each : collectives_) {
    if (!each.is_gather && complete(each)) flagged = true;
  }
  if (flagged) world_.share_failure(other_rank_failed_ ? nullptr : failure);
  std::rethrow_exception(failure);  // it came from values that all the ranks hold, so they all have it
}

void Exchange::stop_for_other_rank() {
  other_rank_failed_ = true;
  fail("another rank has failed");
}

void Exchange::roll_call(uint64_t parameters) {
  roll_.parameters ^= parameters;
  called_roll_ = true;
  try {
    world_.roll_call(roll_);
  } catch (...) {
    refusal_ = std::current_exception();
    throw;
  }
}

std::byte* Exchange::outbox(Collective& sum) const {
  return sum.is_direct ? sum.received.data() + world_.rank() * sum.bytes() : sum.sent.data();
}

void Exchange::post(Collective& sum, bool failed) {
  if (failed) std::fill_n(outbox(sum), sum.bytes(), std::byte{0});
  visit_dtype(sum.dtype, [&]<class T>(T) { reinterpret_cast<T*>(outbox(sum))[sum.elements - 1] = failed; });
  if (sum.is_direct) {
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, sum.received.data(), static_cast<int>(sum.bytes()), MPI_BYTE,
                   world_.comm(), sum.requests.data());
    return;
  }
  // The standard has every rank get the same bits. Open MPI keeps its best algorithm for sums that are not in place.
  for (size_t piece = 0, done = 0; done < sum.bytes(); ++piece, done += longest_message) {
    const auto count = static_cast<int>(std::min(longest_message, sum.bytes() - done) / size_of(sum.dtype));
    MPI_Iallreduce(sum.sent.data() + done, sum.received.data() + done, count, mpi_type(sum.dtype), MPI_SUM,
                   world_.comm(), &sum.requests[piece]);
  }
}

bool Exchange::complete(Collective& sum) const {
  world_.wait(sum.requests);
  return visit_dtype(sum.dtype, [&]<class T>(T) {
    T failures{};
    add_terms(reinterpret_cast<const T*>(sum.received.data()) + sum.elements - 1, sum.is_direct ? world_.size() : 1,
              sum.elements, std::span(&failures, 1));
    return failures != T{};
  });
}

int64_t Exchange::start_sum(const KernelContext& k) {
  Collective& sum = collectives_.at(posted_);
  std::byte* end = outbox(sum);
  for (int term = 0; term < k.input_count(0); ++term) {
    const Operand x = k.input(0, term);
    end = std::copy_n(x.data<std::byte>(), x.numel() * size_of(x.dtype()), end);
  }
  post(sum, false);
  bytes_sent_ += static_cast<int64_t>(sum.bytes());
  return static_cast<int64_t>(posted_++);
}

void Exchange::finish_sum(int64_t ticket, const KernelContext& k) {
  Collective& sum = collectives_.at(ticket);
  if (complete(sum)) stop_for_other_rank();
  visit_dtype(sum.dtype, [&]<class T>(T) {
    const T* terms = reinterpret_cast<const T*>(sum.received.data());
    for (int result = 0; result < k.output_count(0); ++result) {
      const std::span<T> out = k.output(0, result).values<T>();
      k.parallel_for(std::ssize(out), std::ssize(out), [&](int64_t begin, int64_t end) {
        add_terms(terms + begin, sum.is_direct ? world_.size() : 1, sum.elements, out.subspan(begin, end - begin));
      });
      terms += out.size();
    }
  });
}

void Exchange::progress() {
  int done = 1;
  for (size_t k = 0; k < posted_ && done != 0; ++k) {
    std::vector<MPI_Request>& requests = collectives_[k].requests;
    MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
  }
}

bool Exchange::gather_counts(int count) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallgather(&count, 1, MPI_INT, counts_.data(), 1, MPI_INT, world_.comm(), &request);
  world_.wait({&request, 1});
  return std::ranges::contains(counts_, -1);
}

int64_t Exchange::gather(std::span<const int64_t> index, const std::byte* rows) {
  const int64_t count = std::ranges::count_if(index, [](int64_t row) { return row >= 0; });
  const size_t row_bytes = collectives_.at(posted_).bytes();
  require(count <= std::numeric_limits<int>::max() / world_.size() && row_bytes <= longest_message,
          "{} rows of {} bytes are more than MPI can gather", count, row_bytes);
  ++posted_;
  if (gather_counts(static_cast<int>(count))) stop_for_other_rank();
  gather_rows(row_bytes, index, rows);
  bytes_sent_ += count * static_cast<int64_t>(sizeof(int64_t) + row_bytes);
  return starts_.back() + counts_.back();
}

// The others are by now waiting for the rows, so a rank that runs out of memory here can only end the job.
void Exchange::gather_rows(size_t row_bytes, std::span<const int64_t> index, const std::byte* rows) noexcept {
  const size_t entry_bytes = sizeof(int64_t) + row_bytes;
  std::exclusive_scan(counts_.begin(), counts_.end(), starts_.begin(), 0);
  gathered_.resize(std::max(gathered_.size(), (starts_.back() + counts_.back()) * entry_bytes));
  std::byte* next_index = gathered_.data() + starts_[world_.rank()] * entry_bytes;
  std::byte* next_row = next_index + counts_[world_.rank()] * sizeof(int64_t);
  for (size_t k = 0; k < index.size(); ++k) {
    if (index[k] < 0) continue;
    next_index = std::copy_n(reinterpret_cast<const std::byte*>(&index[k]), sizeof(int64_t), next_index);
    next_row = std::copy_n(rows + k * row_bytes, row_bytes, next_row);
  }
  MPI_Datatype entry = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(static_cast<int>(entry_bytes), MPI_BYTE, &entry);
  MPI_Type_commit(&entry);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallgatherv(MPI_IN_PLACE, 0, entry, gathered_.data(), counts_.data(), starts_.data(), entry, world_.comm(),
                  &request);
  world_.wait({&request, 1});
  MPI_Type_free(&entry);
}

void Exchange::take_gathered(int64_t* index, std::byte* rows) const {
  const size_t row_bytes = collectives_[posted_ - 1].bytes();
  const std::byte* part = gathered_.data();
  auto* index_bytes = reinterpret_cast<std::byte*>(index);
  for (const int count : counts_) {
    index_bytes = std::copy_n(part, count * sizeof(int64_t), index_bytes);
    part += count * sizeof(int64_t);
    rows = std::copy_n(part, count * row_bytes, rows);
    part += count * row_bytes;
  }
}

}  // namespace lodc::mpi
