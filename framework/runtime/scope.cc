#include "lodc/framework/runtime/scope.h"

#include <atomic>
#include <utility>

#include "lodc/framework/base/names.h"

namespace lodc {

Scope::Scope(const Scope& other) {
  const auto lock = other.lock_to_read();
  tensors_ = other.tensors_;
  step = std::atomic_ref(const_cast<uint64_t&>(other.step));  // runs that only read the tensors still count steps
}

Scope::Scope(Scope&& other) noexcept {
  const auto lock = other.lock_to_write();
  tensors_.swap(other.tensors_);
  step = other.step;
}

Scope& Scope::operator=(Scope other) noexcept {
  const auto lock = lock_to_write();
  tensors_.swap(other.tensors_);  // the old values are freed once runs can go on
  step = other.step;
  return *this;
}

const LoDTensor* Scope::find(std::string_view name) const {
  const auto entry = tensors_.find(name);
  return entry == tensors_.end() ? nullptr : &entry->second;
}

const LoDTensor& Scope::get(std::string_view name) const {
  if (const LoDTensor* value = find(name)) return *value;
  std::vector<std::string> names;
  for (const auto& entry : tensors_) names.push_back(entry.first);
  fail("the Scope has no value for {}{}", spell(name), suggestion(name, names));
}

void Scope::set(const std::string& name, LoDTensor value) {
  const auto lock = lock_to_write();
  const LoDTensor* old = find(name);
  if (old != nullptr && (old->dtype() != value.dtype() || old->dims() != value.dims())) {
    fail("{} is {}, and cannot be set to {}", spell(name), describe(*old), describe(value));
  }
  require(value.lod().empty(), "{} cannot have a LoD: it is a parameter", spell(name));
  std::swap(tensors_[name], value);
}

void Scope::erase(std::string_view name) {
  const auto lock = lock_to_write();
  const auto entry = tensors_.find(name);
  if (entry != tensors_.end()) tensors_.erase(entry);
}

std::shared_lock<std::shared_mutex> Scope::lock_to_read() const {
  const std::lock_guard turn(turnstile_);
  return std::shared_lock(contents_);
}

std::unique_lock<std::shared_mutex> Scope::lock_to_write() {
  const std::lock_guard turn(turnstile_);
  std::unique_lock lock(contents_);
  previous_revision_ = std::exchange(revision_, new_revision());
  return lock;
}

uint64_t Scope::new_revision() noexcept {
  static std::atomic<uint64_t> last{0};
  return ++last;
}

}  // namespace lodc
