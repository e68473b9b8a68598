#pragma once

#include <map>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include "lodc/framework/schema/op_schema.h"

namespace lodc {

/// Op types by name. Schemas are never removed, so an OpDesc can point at one.
class OpRegistry {
 public:
  /// The registry that programs use. The operators layer defines it, and starts it with the built-in ops.
  static OpRegistry& global();

  /// Fails if the schema is incomplete or its type is taken.
  const OpSchema& add(OpSchema schema);
  /// Null if there is none.
  const OpSchema* find(std::string_view type) const;
  const OpSchema& at(std::string_view type) const;
  /// Sorted by type.
  std::vector<const OpSchema*> all() const;

 private:
  mutable std::shared_mutex mutex_;
  std::map<std::string, OpSchema, std::less<>> schemas_;
};

/// Makes an op available to every program of the process.
inline const OpSchema& register_op(OpSchema schema) { return OpRegistry::global().add(std::move(schema)); }

}  // namespace lodc
