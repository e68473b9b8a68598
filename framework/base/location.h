#pragma once

#include <string>

#include "lodc/framework/base/error.h"

namespace lodc {

/// A line of the user's source. Unlike std::source_location, it can also point into a program text.
struct Location {
  const char* file = nullptr;
  int line = 0;

  /// As a default argument, the place of the call.
  static constexpr Location current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
  /// Keeps a copy of `file` for the life of the process.
  static Location in_file(const std::string& file, int line);
};

std::string to_string(const Location& location);

}  // namespace lodc

template <>
struct fmt::formatter<lodc::Location> : lodc::TextFormatter {};
