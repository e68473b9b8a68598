#pragma once

#include <nlohmann/json.hpp>
#include <set>
#include <string_view>

#include "lodc/framework/base/names.h"
#include "lodc/framework/types/type.h"

namespace lodc {

using Json = nlohmann::json;

/// Runs `action`, and turns the JSON library's exceptions into Errors.
template <class Action>
auto translating_json_errors(const Action& action) {
  try {
    return action();
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("{}", message.substr(message.find(']') + 2));  // after the library's own error code
  }
}

/// Refuses deep nesting, and a key that the outermost object repeats, of which the library would keep the last.
inline Json parse_json_object(std::string_view text) {
  constexpr int deepest = max_lod_depth + max_rank + 4;
  // The library would take one for the end of the text, and ignore the rest.
  require(text.find('\0') == std::string_view::npos, "it has a zero byte, at offset {}", text.find('\0'));
  std::set<std::string> keys;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    require(depth <= deepest, "it is nested deeper than the limit of {}", deepest);
    if (depth == 1 && event == Json::parse_event_t::key) {
      require(keys.insert(parsed.get<std::string>()).second, "the key {} is repeated",
              quote(parsed.get<std::string>()));
    }
    return true;
  };
  Json json = translating_json_errors([&] { return Json::parse(text, check); });
  require(json.is_object(), "it must hold a JSON object, not {}", json.type_name());
  return json;
}

}  // namespace lodc
