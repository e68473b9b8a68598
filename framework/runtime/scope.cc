#include "lodc/framework/runtime/scope.h"

#include <atomic>

#include "lodc/framework/base/names.h"

namespace lodc {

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
  const LoDTensor* old = find(name);
  if (old != nullptr && (old->dtype() != value.dtype() || old->dims() != value.dims())) {
    fail("{} is {}, and cannot be set to {}", spell(name), describe(*old), describe(value));
  }
  require(value.lod().empty(), "{} cannot have a LoD: it is a parameter", spell(name));
  tensors_[name] = std::move(value);
  revision_.advance();
}

void Scope::erase(std::string_view name) {
  const auto entry = tensors_.find(name);
  if (entry != tensors_.end()) tensors_.erase(entry);
  revision_.advance();
}

uint64_t Scope::Revision::next() noexcept {
  static std::atomic<uint64_t> last{0};
  return ++last;
}

}  // namespace lodc
