#pragma once

// One function of the C interface: its declaration, and the C++ behind it.

#include "lodc/formats/export/symbols.h"
#include "lodc/framework/runtime/scope.h"

namespace lodc::aot {

/// The parameters' arrays, which entry points share.
class Parameters {
 public:
  Parameters(Unit& unit, const Scope& scope, std::set<std::string> trained)
      : unit_(unit), scope_(scope), trained_(std::move(trained)) {}

  const LoDTensor& value(const std::string& name) const;
  std::string array(const std::string& name);
  const std::set<std::string>& trained() const { return trained_; }

 private:
  Unit& unit_;
  const Scope& scope_;
  std::set<std::string> trained_;
  std::map<std::string, std::string> arrays_;
};

struct EntryPoint {
  /// For the C header.
  std::string declaration;
  /// For outside any namespace.
  std::string definition;
};

/// Adds to the unit what the function `MODEL_VERB` needs. Its types are `TYPES_inputs` and `TYPES_outputs`.
EntryPoint write_entry_point(Unit& unit, const Layout& layout, Parameters& parameters, const std::string& model,
                             const std::string& verb, const std::string& types);

}  // namespace lodc::aot
