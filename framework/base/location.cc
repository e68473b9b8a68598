#include "lodc/framework/base/location.h"

#include "lodc/framework/base/interner.h"

namespace lodc {

Location Location::in_file(const std::string& file, int line) {
  return {intern<std::string>(file, [&] { return file; })->c_str(), line};
}

std::string to_string(const Location& location) {
  return location.file == nullptr ? "unknown place" : fmt::format("{}:{}", location.file, location.line);
}

}  // namespace lodc
