#pragma once

// The one translation unit of an exported model, as it is being written.

#include "lodc/formats/export/sources.h"
#include "lodc/formats/export/spelling.h"

namespace lodc::aot {

struct Unit {
  Identifiers names;
  Sources sources;
  /// Those of `sources` that the unit itself includes.
  std::set<std::string> includes;

  // Its parts, in order.
  std::string weights;
  std::string variables;
  std::string tensors;
  std::string code;

  int most_axes = 1;
  int most_levels = 1;
  bool uses_tiles = false;

  /// Adds the header to `includes`, and returns its path.
  std::string include(const std::string& header, Location where = {}) {
    return *includes.insert(sources.add(header, where)).first;
  }

  /// Adds an array to the weights, and returns its identifier.
  std::string add_array(const std::string& name, const LoDTensor& value, bool is_trained) {
    std::string identifier = names.make("w_", name);
    weights += fmt::format("\n// {}: {}\nalignas(8) {}{} {}[{}] = {};\n", comment(name), describe(value),
                           is_trained ? "" : "const ", c_type(value.dtype()), identifier,
                           std::max<int64_t>(1, value.numel()), braced_elements(value));
    (is_trained ? trained_bytes : constant_bytes) += static_cast<int64_t>(value.bytes());
    return identifier;
  }
  int64_t constant_bytes = 0;
  int64_t trained_bytes = 0;
};

}  // namespace lodc::aot
