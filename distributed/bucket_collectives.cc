// A step has phases, and the collectives of one phase end before the next begins. A mean has two: the count, which the
// backward pass needs, and then the gradients. Each collective goes in the last phase that its readers allow, so a loss
// that is only fetched travels with the gradients.

#include <map>
#include <numeric>
#include <unordered_map>

#include "lodc/distributed/collective_ops.h"
#include "lodc/distributed/passes.h"
#include "lodc/framework/graph/graph.h"
#include "lodc/framework/graph/mentions.h"
#include "lodc/framework/graph/rewriter.h"
#include "lodc/framework/ir/inference.h"
#include "lodc/operators/dense/constant.h"

namespace lodc::mpi {
namespace {

bool is_sum(const OpDesc& op) { return op.type() == "all_reduce"; }
bool is_gather(const OpDesc& op) { return op.type() == "all_gather_rows"; }
bool is_collective(const OpDesc& op) { return is_sum(op) || is_gather(op); }

/// Long enough for a message to have arrived meanwhile, with extents of a usual size.
bool takes_long(const Program& program, const OpDesc& op) {
  return cost_of(program, op).operations.evaluate([](Dim) { return 256; }) >= 500'000;
}

/// For each op, whether it may do something else on another rank.
std::vector<bool> local_ops(const Program& program, const Graph& graph) {
  Mentions fed;
  for (const VarId feed : program.arguments(VarKind::feed)) fed.add(program.var(feed).type);
  const auto is_feed = [&](VarId var) { return program.var(var).kind == VarKind::feed; };
  std::vector<bool> local(graph.size());
  for (int position = 0; position < graph.size(); ++position) {
    const OpDesc& op = program.ops()[position];
    Mentions mentions;
    mentions.add(program, op);
    local[position] =
        !is_collective(op) &&
        (std::ranges::any_of(flatten(op.inputs), is_feed) ||
         std::ranges::any_of(mentions.symbols, [&](Dim symbol) { return fed.symbols.contains(symbol); }) ||
         std::ranges::any_of(graph.dependencies(position), [&](int other) -> bool { return local[other]; }));
  }
  return local;
}

class Bucketer {
 public:
  Bucketer(Program& program, int64_t bucket_bytes) : program_(program), bucket_bytes_(bucket_bytes) {}

  void run() {
    {
      const Graph graph(program_);
      find_phases(graph);
      order_work();
      fill_buckets(graph);
    }
    send_buckets();
    wait_late();
  }

 private:
  struct Bucket {
    std::vector<int> sums;
    int64_t bytes = 0;
    /// How many ops of `work_` come before it is sent.
    size_t place = 0;
  };

  const OpDesc& op(int position) const { return program_.ops()[position]; }

  void find_phases(const Graph& graph) {
    // The most collectives on a path that starts at each op.
    std::vector<int> ahead(graph.size());
    for (int position = graph.size(); position-- > 0;) {
      if (is_collective(op(position))) ++ahead[position];
      for (const int other : graph.dependencies(position)) ahead[other] = std::max(ahead[other], ahead[position]);
      last_phase_ = std::max(last_phase_, ahead[position] - 1);
    }
    const std::vector<bool> local = local_ops(program_, graph);
    needs_barrier_ = last_phase_ < 0;
    // Other ops keep their order as far as they can, since that is what memory was planned for.
    int reached = 0;
    for (int position = 0; position < graph.size(); ++position) {
      const int latest = last_phase_ + 1 - ahead[position];
      int earliest = 0;
      for (const int other : graph.dependencies(position))
        earliest = std::max(earliest, phases_[other] + (is_collective(op(other)) ? 1 : 0));
      const int wanted = std::max(earliest, std::min({reached, latest, last_phase_}));
      phases_.push_back(is_collective(op(position)) ? latest : wanted);
      can_wait_.push_back(phases_.back() < std::min(latest, last_phase_));
      if (!local[position]) continue;
      reached = std::max(reached, wanted);
      needs_barrier_ = needs_barrier_ || wanted > last_phase_;
    }
  }

  /// In each phase: what its collectives need, the work that can hide them, and the gathers, which do not return early.
  void order_work() {
    for (int position = 0; position < std::ssize(phases_); ++position) {
      if (!is_sum(op(position))) work_.push_back(position);
    }
    std::ranges::stable_sort(work_, {}, [&](int position) {
      return std::tuple<int, bool, bool>(phases_[position], is_gather(op(position)), can_wait_[position]);
    });
  }

  void fill_buckets(const Graph& graph) {
    std::vector<size_t> done_by(graph.size());
    size_t local_end = 0;
    for (size_t place = 0; place < work_.size(); ++place) {
      done_by[work_[place]] = place + 1;
      if (phases_[work_[place]] <= last_phase_ && !is_gather(op(work_[place]))) local_end = place + 1;
    }
    std::vector<std::pair<size_t, int>> sums;
    for (int position = 0; position < graph.size(); ++position) {
      if (is_sum(op(position))) sums.emplace_back(done_by.at(graph.producer(op(position).inputs[0][0])), position);
    }
    std::ranges::sort(sums);

    std::map<std::pair<int, DType>, size_t> open;
    for (const auto& [ready, position] : sums) {
      const Type& type = program_.var(op(position).inputs[0][0]).type;
      const auto [entry, is_new] = open.try_emplace({phases_[position], type.dtype}, buckets_.size());
      if (is_new || buckets_[entry->second].bytes >= bucket_bytes_) {
        entry->second = buckets_.size();
        buckets_.emplace_back();
      }
      Bucket& bucket = buckets_[entry->second];
      bucket.sums.push_back(position);
      bucket.bytes += type.bytes().value();
      bucket.place = ready;
    }
    // The last message of a step also says that its rank has not failed.
    for (const auto& [kind, bucket] : open) {
      if (kind.first == last_phase_) buckets_[bucket].place = local_end;
    }
    std::ranges::stable_sort(buckets_, {}, &Bucket::place);
  }

  void send_buckets() {
    std::vector<int> order;
    std::vector<bool> ends_bucket(phases_.size());
    std::vector<bool> follows_long_op(phases_.size());
    auto bucket = buckets_.begin();
    int sending_until = -1;
    for (size_t place = 0; place <= work_.size(); ++place) {
      for (; bucket != buckets_.end() && bucket->place == place; ++bucket) {
        std::ranges::copy(bucket->sums, std::back_inserter(order));
        ends_bucket[order.back()] = true;
        sending_until = std::max(sending_until, phases_[order.back()]);
      }
      if (place == work_.size()) break;
      const int next = work_[place];
      follows_long_op[next] =
          phases_[next] <= sending_until && !is_gather(op(next)) && takes_long(program_, op(order.back()));
      order.push_back(next);
    }

    std::vector<Var> terms;
    std::vector<VarId> totals;
    const auto send = [&](Rewriter& r) {
      if (r.position() == order.front()) add_roll_call();
      if (follows_long_op[r.position()]) r.builder().append_op("all_reduce_progress", {});
      if (!is_sum(r.op())) return void(phase_of_[r.op().outputs[0][0]] = phases_[r.position()]);
      terms.push_back(r.input("X"));
      totals.push_back(r.output("Out").id());
      r.erase();
      if (!ends_bucket[r.position()]) return;
      const Var ticket = append_op("all_reduce_start", {{"X", terms}});
      const std::vector<Var> results = append_op("all_reduce", {{"X", terms}, {"Ticket", ticket}}).all();
      for (size_t k = 0; k < totals.size(); ++k) r.redirect(totals[k], results[k]);
      phase_of_[results.front().id()] = phases_[r.position()];
      terms.clear();
      totals.clear();
    };
    if (order.empty()) add_roll_call();
    if (!order.empty()) rewrite(program_, send, order);
  }

  void add_roll_call() {
    const ProvenanceScope scope(program_, {}, true);
    Builder(program_).append_op("roll_call", {{"X", vars_of(program_, program_.arguments(VarKind::parameter))}});
  }

  void wait_late() {
    std::vector<int> order;
    std::multimap<int, int> waits;
    const auto end_phases_before = [&](int phase) {
      for (; !waits.empty() && waits.begin()->first < phase; waits.erase(waits.begin()))
        order.push_back(waits.begin()->second);
    };
    for (int position = 0; position < std::ssize(program_.ops()); ++position) {
      const auto phase = phase_of_.find(op(position).outputs[0][0]);
      if (is_sum(op(position))) {
        waits.emplace(phase->second, position);
        continue;
      }
      if (phase != phase_of_.end()) end_phases_before(phase->second);
      order.push_back(position);
    }
    end_phases_before(last_phase_ + 1);
    rewrite(program_, {}, order);
    const ProvenanceScope scope(program_, {}, true);
    if (needs_barrier_) all_reduce(fill_constant(Builder(program_), {}, i32, 0));
  }

  Program& program_;
  int64_t bucket_bytes_;
  /// That of the last collectives; -1 if there are none.
  int last_phase_ = -1;
  bool needs_barrier_ = false;
  // By position before the pass.
  std::vector<int> phases_;
  std::vector<bool> can_wait_;
  /// All ops but the sums, in their new order.
  std::vector<int> work_;
  std::vector<Bucket> buckets_;
  /// By each op's first result, which outlasts its position.
  std::unordered_map<VarId, int> phase_of_;
};

}  // namespace

void bucket_collectives(Program& program, int64_t bucket_bytes) { Bucketer(program, bucket_bytes).run(); }

}  // namespace lodc::mpi
