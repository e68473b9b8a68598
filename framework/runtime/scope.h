#pragma once

#include <string>
#include <string_view>

#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

/// The values of parameters and state, by name. Programs that run on one Scope share their weights. A copy is a
/// snapshot, and is cheap until either side is trained.
class Scope {
 public:
  /// Null if there is none.
  const LoDTensor* find(std::string_view name) const;
  const LoDTensor& get(std::string_view name) const;
  /// Fails if the name already has a value of another type or shape; erase that first. A writable view is trained
  /// where it is, and a read-only one is copied before its first update.
  void set(const std::string& name, LoDTensor value);
  void erase(std::string_view name);

  const TensorMap& tensors() const { return tensors_; }

  /// How many runs have drawn random numbers. A checkpoint keeps it, so that dropout goes on where it stopped.
  uint64_t step = 0;

 private:
  friend class Executor;

  /// Takes a new value whenever an Executor's pointers into the map may have gone stale.
  class Revision {
   public:
    Revision() = default;
    Revision(const Revision&) {}
    Revision(Revision&& other) noexcept { other.advance(); }
    Revision& operator=(Revision) noexcept {
      advance();
      return *this;
    }
    void advance() noexcept { value_ = next(); }
    uint64_t value() const { return value_; }

   private:
    static uint64_t next() noexcept;
    uint64_t value_ = next();
  };

  TensorMap tensors_;
  Revision revision_;
};

}  // namespace lodc
