#include "lodc/framework/runtime/executor.h"

#include <atomic>

#include "lodc/framework/base/names.h"
#include "lodc/framework/runtime/frame.h"
#include "lodc/framework/runtime/prepared_values.h"

namespace lodc {
namespace {

template <class Entries>
std::vector<std::string> names_of(const Entries& entries) {
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (const auto& entry : entries) names.push_back(entry.name);
  return names;
}

const Type& type_of(const Plan& plan, int value) { return plan.program.var(plan.values[value].var).type; }

void check_parameter(const Plan& plan, const Plan::Parameter& parameter, const LoDTensor& value) {
  const Type& type = type_of(plan, parameter.value);
  if (value.dtype() != type.dtype || value.dims() != constant_dims(type.shape)) {
    fail("the parameter {} must be {}, but the Scope holds {}", spell(parameter.name), type, describe(value));
  }
}

}  // namespace

LoDTensor Results::operator[](std::string_view name) const {
  require(set_ != nullptr, "these Results are empty");
  for (size_t k = 0; k < size(); ++k) {
    if (set_->plan->fetches[k].name == name) return tensors()[k];
  }
  fail("{} was not fetched; the fetches are [{}]", spell(name), fmt::join(names_of(set_->plan->fetches), ", "));
}

LoDTensor Results::operator[](const Var& var) const {
  for (size_t k = 0; k < size(); ++k) {
    if (set_->plan->fetches[k].var == var.id()) return tensors()[k];
  }
  fail("{} was not fetched", spell(var.name()));
}

TensorMap Results::by_name() const {
  TensorMap map;
  for (size_t k = 0; k < size(); ++k) map[set_->plan->fetches[k].name] = tensors()[k];
  return map;
}

Executor::Executor(std::shared_ptr<const Plan> plan, Scope& scope, const ExecutorOptions& options)
    : plan_(std::move(plan)), scope_(&scope) {
  require(plan_ != nullptr, "an Executor needs a Plan");
  require(options.threads >= 0 && options.threads <= most_threads, "the thread count must be from 0 to {}, not {}",
          most_threads, options.threads);
  frame_ =
      std::make_unique<Frame>(*plan_, options.threads > 0 ? options.threads : default_thread_count(), options.arena);
  frame_->profile = options.profile;
  frame_->cancelled = options.cancelled;
  if (options.cancelled) frame_->state.cancelled = &frame_->cancelled;
  feeds_.resize(plan_->feeds.size());
  parameters_.resize(plan_->parameters.size());
  const auto is_updated = [](const Plan::Parameter& parameter) { return parameter.update != Plan::none; };
  writes_scope_ = std::ranges::any_of(plan_->parameters, is_updated);
  initialize_parameters(options.threads);
}

void Executor::initialize_parameters(int threads) {
  std::vector<const Plan::Parameter*> missing;
  for (const auto lock = scope_->lock_to_read(); const Plan::Parameter& parameter : plan_->parameters) {
    const LoDTensor* value = scope_->find(parameter.name);
    if (value != nullptr) check_parameter(*plan_, parameter, *value);
    if (value == nullptr && parameter.initializer) missing.push_back(&parameter);
  }
  for (const Plan::Parameter* parameter : missing) {
    Scope blank;
    LoDTensor value = Executor(parameter->initializer, blank, {.threads = threads}).run()[0];
    const auto lock = scope_->lock_to_write();
    scope_->tensors_.try_emplace(parameter->name, std::move(value));  // another thread may have been first
  }
}

Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

void Executor::bind_feeds(const Feeds& feeds) {
  std::fill(feeds_.begin(), feeds_.end(), nullptr);
  feeds.for_each([&](const Feed& given) {
    const auto feed = std::ranges::find(plan_->feeds, given.name, &Plan::Feed::name);
    if (feed != plan_->feeds.end()) {
      const LoDTensor*& slot = feeds_[feed - plan_->feeds.begin()];
      require(slot == nullptr, "the feed {} is given twice", given.name);
      slot = given.tensor;
    } else if (!std::ranges::contains(plan_->unused_feeds, given.name)) {
      fail("the program has no feed {}; it needs [{}]", spell(given.name), fmt::join(names_of(plan_->feeds), ", "));
    }
  });
  for (size_t k = 0; k < feeds_.size(); ++k) {
    const Plan::Feed& feed = plan_->feeds[k];
    require(feeds_[k] != nullptr, "the feed {} ({}) is missing", feed.name, type_of(*plan_, feed.value));
    const LoDTensor& tensor = *feeds_[k];
    const Type& type = type_of(*plan_, feed.value);
    if (tensor.dtype() != type.dtype || tensor.dims().size() != type.shape.size() ||
        tensor.lod().size() != type.lod.size()) {
      fail("the feed {} must be {}, but is {}", spell(feed.name), type, describe(tensor));
    }
    require(tensor.numel() == 0 || !frame_->in_arena(tensor.data()),
            "the feed {} lies in this Executor's arena, which the run would overwrite; clone it", feed.name);
    FrameInput& input = frame_->inputs[k];
    input.data = tensor.data();
    input.dims = tensor.dims();
    std::ranges::copy(tensor.lod(), input.lod.begin());
  }
  frame_->begin();
}

void Executor::bind_parameters() {
  const bool changed = scope_revision_ != scope_->revision_;
  if (changed) {
    bool reads_view = false;
    for (size_t k = 0; k < parameters_.size(); ++k) {
      const Plan::Parameter& parameter = plan_->parameters[k];
      const auto entry = scope_->tensors_.find(parameter.name);
      require(entry != scope_->tensors_.end(), "the parameter {} has no value: load or set one", parameter.name);
      check_parameter(*plan_, parameter, entry->second);
      parameters_[k] = &entry->second;
      reads_view = reads_view || (parameter.is_prepared && entry->second.is_view());
    }
    if (!plan_->prepared.empty() && (!prepared_ || reads_view != prepares_each_run_)) {
      prepared_ = reads_view ? std::make_shared<PreparedValues>() : PreparedValues::shared(plan_, *scope_);
      prepares_each_run_ = reads_view;
    }
  }
  for (size_t k = 0; k < parameters_.size(); ++k) {
    const Plan::Parameter& parameter = plan_->parameters[k];
    frame_->state.addresses[plan_->values[parameter.value].buffer] =
        parameter.update == Plan::none ? const_cast<std::byte*>(parameters_[k]->data())
                                       : parameters_[k]->mutable_data();
  }
  if (prepared_ && (changed || prepares_each_run_))
    prepared_->bind(*frame_, prepares_each_run_ ? Scope::new_revision() : scope_->revision_);
  scope_revision_ = scope_->revision_;
}

std::shared_ptr<Results::Set> Executor::free_results(std::vector<std::shared_ptr<Results::Set>>& pool) const {
  for (const auto& set : pool) {
    if (set.use_count() == 1 && std::ranges::none_of(set->tensors, &LoDTensor::is_shared)) {
      std::atomic_thread_fence(std::memory_order_acquire);
      return set;
    }
  }
  // A caller that keeps every result must not make the pool grow for ever.
  constexpr size_t largest_pool = 4;
  if (pool.size() == largest_pool) pool.erase(pool.begin());
  return pool.emplace_back(
      std::make_shared<Results::Set>(Results::Set{plan_, std::vector<LoDTensor>(plan_->fetches.size())}));
}

void Executor::run_step(Results& results, bool owning) {
  start_alone();
  if (!plan_->is_random) return frame_->run(results.set_->tensors, owning);
  // Taken now, so that runs on other threads draw other numbers.
  const std::atomic_ref steps(scope_->step);
  frame_->state.step = steps++;
  try {
    frame_->run(results.set_->tensors, owning);
  } catch (...) {
    uint64_t next = frame_->state.step + 1;
    steps.compare_exchange_strong(next, frame_->state.step);
    throw;
  }
}

Results Executor::execute(const Feeds& feeds, bool owning) {
  bind_feeds(feeds);
  Results results(free_results(owning ? owning_results_ : view_results_));
  if (!writes_scope_) {
    const auto lock = scope_->lock_to_read();
    bind_parameters();
    run_step(results, owning);
    return results;
  }
  const auto lock = scope_->lock_to_write();
  if (scope_revision_ == scope_->previous_revision_) scope_revision_ = scope_->revision_;  // no one else wrote
  bind_parameters();
  run_step(results, owning);
  const std::vector<std::byte*>& addresses = frame_->state.addresses;
  for (size_t k = 0; k < parameters_.size(); ++k) {
    const Plan::Parameter& parameter = plan_->parameters[k];
    if (parameter.update == Plan::none) continue;
    const int from = plan_->values[parameter.update].buffer;
    const int to = plan_->values[parameter.value].buffer;
    if (from != to) std::copy_n(addresses[from], parameters_[k]->bytes(), addresses[to]);
  }
  return results;
}

Results Executor::run(const Feeds& feeds) { return execute(feeds, true); }

Results Executor::run_views(const Feeds& feeds) { return execute(feeds, false); }

size_t Executor::arena_bytes(const Feeds& feeds) {
  bind_feeds(feeds);
  return frame_->arena_bound();
}

}  // namespace lodc
