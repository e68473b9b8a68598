#pragma once

// Users' names and tensors, spelled as C and C++. A name never reaches the code but through these or `cpp_literal`.

#include <set>
#include <string>

#include "lodc/framework/tensor/lod_tensor.h"

namespace lodc::aot {

/// Makes identifiers from any names, each different from the others.
class Identifiers {
 public:
  /// `prefix` and the letters and digits of `name`. With no prefix, it steers clear of keywords and common macros.
  std::string make(std::string_view prefix, std::string_view name);

 private:
  std::set<std::string> taken_;
};

std::string upper_case(std::string text);

/// Text that cannot end or continue a comment of either kind.
std::string comment(std::string_view text);

/// The name of the element type in both languages.
std::string c_type(DType dtype);

/// The tensor's elements in braces, a few to a line.
std::string braced_elements(const LoDTensor& tensor);

template <class Items, class Spell>
std::string listed(const Items& items, const Spell& spell) {
  std::string text;
  for (const auto& item : items) text += fmt::format("{}{}", text.empty() ? "" : ", ", spell(item));
  return text;
}

}  // namespace lodc::aot
