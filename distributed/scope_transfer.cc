#include "lodc/distributed/scope_transfer.h"

namespace lodc::mpi {
namespace {

template <class T>
T from_first_rank(const World& world, T value) {
  static_assert(std::is_trivially_copyable_v<T>);
  world.broadcast(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

void send_tensor(const World& world, const std::string& name, const LoDTensor& value) {
  world.broadcast(name);
  from_first_rank(world, value.dtype());
  from_first_rank(world, value.dims());
  world.broadcast({const_cast<std::byte*>(value.data()), value.bytes()});  // the root only reads
}

void receive_tensor(const World& world, Scope& scope) {
  const std::string name = world.broadcast(std::string());
  const DType dtype = from_first_rank(world, f32);
  const Dims dims = from_first_rank(world, Dims());
  // Taken out of the Scope, the old value's memory serves again. That may be the caller's, to be trained where it is.
  const LoDTensor* old = scope.find(name);
  LoDTensor value = old != nullptr && old->dtype() == dtype && old->dims() == dims ? *old : LoDTensor(dtype, dims);
  scope.erase(name);
  world.broadcast({value.mutable_data(), value.bytes()});
  scope.set(name, std::move(value));
}

}  // namespace

void transfer_from_first_rank(const World& world, Scope& scope, const std::vector<std::string>& names) noexcept {
  if (world.rank() != 0) {
    scope.step = from_first_rank(world, uint64_t{0});
    while (from_first_rank(world, false)) receive_tensor(world, scope);
    return;
  }
  const Scope snapshot = scope;  // NOLINT(performance-unnecessary-copy-initialization): one version
  from_first_rank(world, snapshot.step);
  for (const std::string& name : names) {
    if (const LoDTensor* value = snapshot.find(name); value != nullptr && from_first_rank(world, true))
      send_tensor(world, name, *value);
  }
  from_first_rank(world, false);
}

}  // namespace lodc::mpi
