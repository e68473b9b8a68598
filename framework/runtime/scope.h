#pragma once

#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>

#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc {

/// The values of parameters and state, by name. Programs that run on one Scope share their weights. A copy is a
/// snapshot, and is cheap until either side is trained.
///
/// Runs, `set`, `erase`, copying and assigning may happen on any threads at once. Each change waits for the runs in
/// progress, so a run sees one whole version. The functions that return references are not guarded: while another
/// thread may change the Scope, call them on a copy.
class Scope {
 public:
  Scope() = default;
  Scope(const Scope& other);
  Scope(Scope&& other) noexcept;
  /// Replaces every value at once.
  Scope& operator=(Scope other) noexcept;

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

  std::shared_lock<std::shared_mutex> lock_to_read() const;
  /// Also starts a new revision.
  std::unique_lock<std::shared_mutex> lock_to_write();
  static uint64_t new_revision() noexcept;

  TensorMap tensors_;
  /// No other Scope, and no other contents of this one, have had this number.
  uint64_t revision_ = new_revision();
  uint64_t previous_revision_ = revision_;
  mutable std::shared_mutex contents_;
  /// A waiting writer holds it, so that runs which keep overlapping cannot starve it.
  mutable std::mutex turnstile_;
};

}  // namespace lodc
