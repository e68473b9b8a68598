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
    // Python writes these unless it is told not to. The library quotes the text as far as their first letter.
    const bool at_non_number = message.ends_with("N'") || message.ends_with("I'");
    fail("{}{}", message.substr(message.find(']') + 2),  // after the library's own error code
         at_non_number ? R"(; JSON has no NaN or Infinity, so write "nan", "inf" or "-inf")" : "");
  }
}

struct JsonLimits {
  int depth = max_lod_depth + max_rank + 4;
  /// Two bytes of text can be a value that takes a hundred in memory.
  int64_t values = 4'000'000;
};

/// Reads a text without keeping it, to see that it is within limits. The library's own hook for that takes time
/// quadratic in the number of objects.
class JsonChecker final : public Json::json_sax_t {
 public:
  explicit JsonChecker(JsonLimits limits) : limits_(limits) {}

  bool null() override { return count(); }
  bool boolean(bool) override { return count(); }
  bool number_integer(int64_t) override { return count(); }
  bool number_unsigned(uint64_t) override { return count(); }
  bool number_float(double, const std::string&) override { return count(); }
  bool string(std::string&) override { return count(); }
  bool binary(binary_t&) override { return count(); }
  bool start_object(size_t) override { return nest(1) && count(); }
  bool start_array(size_t) override { return nest(1) && count(); }
  bool end_object() override { return nest(-1); }
  bool end_array() override { return nest(-1); }
  bool key(std::string& name) override {
    if (depth_ == 1 && !keys_.insert(name).second) fail("the key {} is repeated", quote(name));
    return true;
  }
  /// The parse that follows reports it.
  bool parse_error(size_t, const std::string&, const Json::exception&) override { return false; }

 private:
  bool count() {
    require(++values_ <= limits_.values, "it has more values than the limit of {}", limits_.values);
    return true;
  }
  bool nest(int change) {
    require((depth_ += change) <= limits_.depth, "it is nested deeper than the limit of {}", limits_.depth);
    return true;
  }

  JsonLimits limits_;
  int depth_ = 0;
  int64_t values_ = 0;
  std::set<std::string> keys_;
};

/// Refuses a text beyond the limits, and a key that the outermost object repeats, of which the library would keep the
/// last.
inline Json parse_json_object(std::string_view text, JsonLimits limits = {}) {
  // The library would take one for the end of the text, and ignore the rest.
  require(!text.contains('\0'), "it has a zero byte, at offset {}", text.find('\0'));
  JsonChecker checker(limits);
  Json::sax_parse(text, &checker);
  Json json = translating_json_errors([&] { return Json::parse(text); });
  require(json.is_object(), "it must hold a JSON object, not {}", json.type_name());
  return json;
}

}  // namespace lodc
