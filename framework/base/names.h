#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lodc {

bool starts_name(char c);
bool continues_name(char c);

/// `text` in double quotes, with quotes, backslashes and control characters escaped.
std::string quote(std::string_view text);
/// `name` as the text form spells it: bare where that is unambiguous, otherwise quoted.
std::string spell(std::string_view name);
/// "; did you mean x?" for the candidate nearest to `name`, or nothing if none is near.
std::string suggestion(std::string_view name, const std::vector<std::string>& candidates);
/// The same on every platform and in every release, because seeds and level names derive from it.
uint64_t stable_hash(std::string_view text);

}  // namespace lodc
