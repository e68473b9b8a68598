#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lodc/framework/ir/var.h"
#include "lodc/framework/runtime/plan.h"
#include "lodc/framework/runtime/profile.h"
#include "lodc/framework/runtime/scope.h"

namespace lodc {

class Frame;
class PreparedValues;

/// A feed for one call: it refers to the name and the tensor, and copies neither.
struct Feed {
  Feed(std::string_view feed_name, const LoDTensor& value) : name(feed_name), tensor(&value) {}

  std::string_view name;
  const LoDTensor* tensor;
};

/// The feeds of one call, from a braced list, a vector or a TensorMap.
class Feeds {
 public:
  Feeds() = default;
  Feeds(std::initializer_list<Feed> feeds) : list_(feeds.begin(), feeds.size()) {}
  Feeds(const std::vector<Feed>& feeds) : list_(feeds) {}
  Feeds(const TensorMap& feeds) : map_(&feeds) {}

  template <class Action>
  void for_each(const Action& action) const {
    for (const Feed& feed : list_) action(feed);
    if (map_ == nullptr) return;
    for (const auto& [name, tensor] : *map_) action(Feed(name, tensor));
  }

 private:
  std::span<const Feed> list_;
  const TensorMap* map_ = nullptr;
};

/// What a run fetched, by position, name or variable.
class Results {
 public:
  Results() = default;

  size_t size() const { return tensors().size(); }
  template <std::integral Index>
  LoDTensor operator[](Index index) const {
    require(static_cast<size_t>(index) < size(), "there are {} results, and no result {}", size(), index);
    return tensors()[index];
  }
  LoDTensor operator[](std::string_view name) const;
  LoDTensor operator[](const Var& var) const;
  std::span<const LoDTensor> tensors() const { return set_ ? set_->tensors : std::span<const LoDTensor>(); }
  TensorMap by_name() const;

 private:
  friend class Executor;
  struct Set {
    std::shared_ptr<const Plan> plan;
    std::vector<LoDTensor> tensors;
  };
  explicit Results(std::shared_ptr<Set> set) : set_(std::move(set)) {}

  std::shared_ptr<Set> set_;
};

struct ExecutorOptions {
  /// 0 takes `OMP_NUM_THREADS`, or else every core that the process may use.
  int threads = 0;
  /// The caller's memory for every intermediate value, aligned to 8 bytes. Without it, the Executor grows its own.
  std::optional<std::span<std::byte>> arena{};
  /// Records every kernel call here. It must outlive the Executor.
  Profile* profile = nullptr;
  /// Asked between kernel calls and at each pass of a loop, on any of the run's threads. True makes the run fail.
  std::function<bool()> cancelled{};
};

/// Runs a Plan on a Scope, for batches of any shape. A run that fails changes nothing in the Scope, and the Executor
/// can go on. One Executor serves one thread at a time.
class Executor {
 public:
  /// Initialises each parameter that `scope` does not yet have. The Scope must outlive the Executor.
  Executor(std::shared_ptr<const Plan> plan, Scope& scope, const ExecutorOptions& options = {});
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  /// The results are the caller's for as long as it keeps them. Once dropped, their memory serves a later run.
  Results run(const Feeds& feeds = {});
  /// The results are read-only views of the arena, valid until the next run.
  Results run_views(const Feeds& feeds = {});
  /// The size of a caller's arena that is enough for these feeds.
  size_t arena_bytes(const Feeds& feeds = {});

  const Plan& plan() const { return *plan_; }

 private:
  void bind_feeds(const Feeds& feeds);
  void initialize_parameters(int threads);
  void bind_parameters();
  void run_step(Results& results, bool owning);
  std::shared_ptr<Results::Set> free_results(std::vector<std::shared_ptr<Results::Set>>& pool) const;
  Results execute(const Feeds& feeds, bool owning);

  std::shared_ptr<const Plan> plan_;
  Scope* scope_;
  std::unique_ptr<Frame> frame_;
  std::vector<const LoDTensor*> feeds_;
  std::vector<LoDTensor*> parameters_;
  uint64_t scope_revision_ = 0;
  bool writes_scope_ = false;
  std::shared_ptr<PreparedValues> prepared_;
  /// A prepared value comes from the caller's own memory, which may change at any time.
  bool prepares_each_run_ = false;
  std::vector<std::shared_ptr<Results::Set>> owning_results_;
  std::vector<std::shared_ptr<Results::Set>> view_results_;
};

}  // namespace lodc
