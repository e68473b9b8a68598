#pragma once

#include <optional>
#include <string>

#include "lodc/framework/ir/attribute.h"

namespace lodc {

/// A variable's place in its Program. A variable is written once; writing its name again makes a new version.
enum class VarId : int32_t {};

constexpr size_t index_of(VarId id) { return static_cast<size_t>(id); }

/// The op that gives a parameter its first value. Its `shape` and `dtype` come from the parameter.
struct Initializer {
  std::string type;
  Attributes attributes{};
};

enum class VarKind : uint8_t {
  result,     ///< of an op
  argument,   ///< of a sub-block
  feed,       ///< given at each run
  parameter,  ///< kept in the Scope
  state,      ///< kept in the Scope for training alone, such as Adam's moments
};

struct VarDesc {
  std::string name;
  Type type;
  VarKind kind = VarKind::result;
  int version = 0;
  BlockId block = BlockId::root;

  // These apply to parameters and state. One without an initialiser must be loaded or assigned.
  std::optional<Initializer> initializer{};
  bool trainable = false;
  double learning_rate = 1;

  bool persistable() const { return kind == VarKind::parameter || kind == VarKind::state; }
};

}  // namespace lodc
