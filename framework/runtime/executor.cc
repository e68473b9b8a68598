#include "lodc/framework/runtime/executor.h"

#include <atomic>

#include "lodc/framework/base/names.h"
#include "lodc/framework/runtime/frame.h"

namespace lodc {
namespace {

constexpr int most_threads = 1024;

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
  feeds_.resize(plan_->feeds.size());
  parameters_.resize(plan_->parameters.size());
  for (const Plan::Parameter& parameter : plan_->parameters) {
    if (const LoDTensor* value = scope.find(parameter.name)) check_parameter(*plan_, parameter, *value);
  }
  for (const Plan::Parameter& parameter : plan_->parameters) {
    if (scope.find(parameter.name) != nullptr || !parameter.initializer) continue;
    Scope blank;
    LoDTensor value = Executor(parameter.initializer, blank, {.threads = options.threads}).run()[0];
    scope.set(parameter.name, std::move(value));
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
    } else if (std::ranges::count(plan_->unused_feeds, given.name) == 0) {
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
  if (scope_revision_ != scope_->revision_.value()) {
    for (size_t k = 0; k < parameters_.size(); ++k) {
      const Plan::Parameter& parameter = plan_->parameters[k];
      const auto entry = scope_->tensors_.find(parameter.name);
      require(entry != scope_->tensors_.end(), "the parameter {} has no value: load or set one", parameter.name);
      check_parameter(*plan_, parameter, entry->second);
      parameters_[k] = &entry->second;
    }
    scope_revision_ = scope_->revision_.value();
  }
  for (size_t k = 0; k < parameters_.size(); ++k) {
    const Plan::Parameter& parameter = plan_->parameters[k];
    frame_->state.addresses[plan_->values[parameter.value].buffer] =
        parameter.update == Plan::none ? const_cast<std::byte*>(parameters_[k]->data())
                                       : parameters_[k]->mutable_data();
  }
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

Results Executor::execute(const Feeds& feeds, bool owning) {
  bind_feeds(feeds);
  bind_parameters();
  RunState& state = frame_->state;
  state.step = scope_->step;
  Results results(free_results(owning ? owning_results_ : view_results_));
  frame_->run(results.set_->tensors, owning);

  for (size_t k = 0; k < parameters_.size(); ++k) {
    const Plan::Parameter& parameter = plan_->parameters[k];
    if (parameter.update == Plan::none) continue;
    const int from = plan_->values[parameter.update].buffer;
    const int to = plan_->values[parameter.value].buffer;
    if (from != to) std::copy_n(state.addresses[from], parameters_[k]->bytes(), state.addresses[to]);
  }
  if (plan_->is_random) ++scope_->step;
  return results;
}

Results Executor::run(const Feeds& feeds) { return execute(feeds, true); }

Results Executor::run_views(const Feeds& feeds) { return execute(feeds, false); }

size_t Executor::arena_bytes(const Feeds& feeds) {
  bind_feeds(feeds);
  return frame_->arena_bound();
}

}  // namespace lodc
