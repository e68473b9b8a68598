#pragma once

#include <optional>

#include "lodc/formats/model.h"

namespace lodc::mpi {

// Every rank must call each of these, and all throw if it fails. Only rank 0 touches the disk.

/// Gives every rank the values that rank 0 has. An Executor does this for its own as it is made.
void broadcast(Scope& scope);

/// Writes an ordinary checkpoint, atomically. It is on the disk by the time any rank returns.
void save_checkpoint(const Path& path, const Program& program, const Scope& scope, const StringMap& files = {});

/// Loads a checkpoint, which any number of ranks may have written, and returns its files. Returns nothing, and leaves
/// `scope` as it is, if there is none at `path`.
std::optional<StringMap> resume(const Path& path, const Program& program, Scope& scope);

}  // namespace lodc::mpi
