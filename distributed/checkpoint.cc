#include "lodc/distributed/checkpoint.h"

#include "lodc/distributed/scope_transfer.h"

namespace lodc::mpi {
namespace {

void transfer_all(const World& world, Scope& scope) {
  std::vector<std::string> names;
  for (const Scope snapshot = scope; const auto& entry : snapshot.tensors()) names.push_back(entry.first);
  transfer_from_first_rank(world, scope, names);
}

StringMap load_checkpoint(const Path& path, const Program& program, Scope& scope) {
  Scope loaded = scope;
  const LoadReport report = load_parameters(path, program, loaded);
  require(report.complete(), "{} does not fit the program: {}", path.string(), report);
  StringMap files = read_safetensors(path, /*map=*/true).files;
  scope = std::move(loaded);
  return files;
}

}  // namespace

void broadcast(Scope& scope) {
  World& world = World::get();
  const World::Turn turn(world);
  world.roll_call({Activity::broadcast});
  transfer_all(world, scope);
}

void save_checkpoint(const Path& path, const Program& program, const Scope& scope, const StringMap& files) {
  World& world = World::get();
  const World::Turn turn(world);
  world.roll_call({Activity::save});
  world.together([&] {
    if (world.rank() == 0) lodc::save_checkpoint(path, program, scope, files);
  });
}

std::optional<StringMap> resume(const Path& path, const Program& program, Scope& scope) {
  World& world = World::get();
  const World::Turn turn(world);
  world.roll_call({Activity::resume});
  std::optional<StringMap> files;
  world.together([&] {
    if (world.rank() == 0 && std::filesystem::exists(path)) files = load_checkpoint(path, program, scope);
  });
  const int64_t count = world.all_gather<int64_t>(files ? std::ssize(*files) : -1).front();
  if (count < 0) return std::nullopt;
  transfer_all(world, scope);
  StringMap own = std::move(files).value_or(StringMap());
  StringMap received;
  while (std::ssize(received) < count) {
    const auto file = own.empty() ? StringMap::node_type() : own.extract(own.begin());
    const std::string name = world.broadcast(file ? file.key() : std::string());
    received[name] = world.broadcast(file ? std::move(file.mapped()) : std::string());
  }
  return received;
}

}  // namespace lodc::mpi
