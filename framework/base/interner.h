#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

namespace lodc {

template <class T>
struct InternTable {
  std::mutex mutex;
  std::unordered_map<std::string, T> entries;

  static InternTable& get() {
    static auto* table = new InternTable;  // never destroyed: a static Program may outlive any other static
    return *table;
  }
};

/// The one T of the process with this key, so that equal things compare by address.
template <class T, class Make>
const T* intern(const std::string& key, const Make& make) {
  auto& table = InternTable<T>::get();
  const std::lock_guard lock(table.mutex);
  auto entry = table.entries.find(key);
  if (entry == table.entries.end()) entry = table.entries.emplace(key, make()).first;
  return &entry->second;
}

}  // namespace lodc
