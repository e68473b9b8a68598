#include "lodc/framework/types/dtype.h"

#include <vector>

namespace lodc {

std::string to_string(DType dtype) {
  constexpr std::array names{"f32", "f64", "i32", "i64", "bool", "i8"};
  return names.at(static_cast<size_t>(dtype));
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (const DType dtype : all_dtypes) {
    if (to_string(dtype) == name) return dtype;
  }
  return std::nullopt;
}

std::string to_string(DTypeSet set) {
  std::vector<DType> members;
  for (const DType dtype : all_dtypes) {
    if (set.contains(dtype)) members.push_back(dtype);
  }
  if (members.size() < 2) return fmt::format("{}", fmt::join(members, ""));
  return fmt::format("{} or {}", fmt::join(members.begin(), members.end() - 1, ", "), members.back());
}

}  // namespace lodc
