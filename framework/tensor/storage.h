#pragma once

#include <cstddef>
#include <memory>

namespace lodc {

/// Uninitialised memory aligned to a cache line.
class Storage {
 public:
  static constexpr size_t alignment = 64;

  Storage() = default;
  /// Throws Error if the system has no such memory.
  explicit Storage(size_t bytes);

  std::byte* data() const { return data_.get(); }
  size_t size() const { return size_; }

 private:
  struct Release {
    void operator()(std::byte* data) const;
  };
  std::unique_ptr<std::byte, Release> data_;
  size_t size_ = 0;
};

}  // namespace lodc
