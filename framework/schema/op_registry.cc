#include "lodc/framework/schema/op_registry.h"

#include <mutex>

#include "lodc/framework/base/names.h"

namespace lodc {

const OpSchema& OpRegistry::add(OpSchema schema) {
  schema.validate();
  const std::string type = schema.type();
  const std::unique_lock lock(mutex_);
  const auto [entry, added] = schemas_.emplace(type, std::move(schema));
  require(added, "an op of type {} is already registered", type);
  return entry->second;
}

const OpSchema* OpRegistry::find(std::string_view type) const {
  const std::shared_lock lock(mutex_);
  const auto entry = schemas_.find(type);
  return entry == schemas_.end() ? nullptr : &entry->second;
}

const OpSchema& OpRegistry::at(std::string_view type) const {
  if (const OpSchema* schema = find(type)) return *schema;
  std::vector<std::string> types;
  for (const OpSchema* schema : all()) types.push_back(schema->type());
  fail("there is no op {}{}", spell(type), suggestion(type, types));
}

std::vector<const OpSchema*> OpRegistry::all() const {
  const std::shared_lock lock(mutex_);
  std::vector<const OpSchema*> schemas;
  schemas.reserve(schemas_.size());
  for (const auto& entry : schemas_) schemas.push_back(&entry.second);
  return schemas;
}

}  // namespace lodc
