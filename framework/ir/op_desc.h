#pragma once

#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lodc/framework/base/location.h"
#include "lodc/framework/ir/var_desc.h"

namespace lodc {

class OpSchema;

enum class Role : uint8_t { forward, backward, update };

/// Where an op came from. It survives differentiation and passes, so that any message can point at the user's line.
struct Provenance {
  Location where{};
  Role role = Role::forward;
  /// The type of the user's op that this one is a part or the gradient of; empty for the user's op itself.
  std::string origin{};
};

/// An equality that a shape rule needs but could not prove. It is tested on each batch.
struct Check {
  std::variant<std::pair<Dim, Dim>, std::pair<Level, Level>> sides;
  std::string what;
  /// The title of the op that needs it.
  std::string op{};
};

/// A level whose offsets an op works out as it runs.
struct NewLevel {
  Level level;
  static constexpr int64_t unbounded = std::numeric_limits<int64_t>::max();
  /// The most items that it can have.
  Dim bound;
  /// False if the offsets follow from those of other levels alone.
  bool from_data;
  /// Memory is laid out for the bound, so that what a batch needs does not depend on its data.
  bool takes_bound = false;
};

using Slots = std::vector<std::vector<VarId>>;

struct OpDesc {
  const OpSchema* schema = nullptr;
  // Each of these three follows the order of the schema. An absent optional slot is empty.
  Slots inputs{};
  Slots outputs{};
  std::vector<Attribute> attributes{};
  Provenance provenance{};
  // From the shape rule.
  std::vector<Check> checks{};
  std::vector<NewLevel> new_levels{};

  const std::string& type() const;
  const std::vector<VarId>& input(std::string_view slot) const;
  const std::vector<VarId>& output(std::string_view slot) const;
  const Attribute& attribute(std::string_view name) const;
  /// All of them, as another op can be given them.
  Attributes named_attributes() const;
  /// Checks the value against the schema.
  void set_attribute(std::string_view name, const Attribute& value);

  template <class T>
  const T& attr(std::string_view name) const {
    const T* value = attribute(name).get_if<T>();
    require(value != nullptr, "the attribute {} is read as another type than its own, {}", name,
            attribute(name).kind());
    return *value;
  }
};

std::vector<VarId> flatten(const Slots& slots);

/// The provenance of an op that stands in for `op` or for a part of it.
Provenance derived_from(const OpDesc& op);

/// `main.cc:12: scale (backward of square)`, the start of any message about an op.
std::string title(const OpDesc& op);

}  // namespace lodc
