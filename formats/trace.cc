#include "lodc/formats/trace.h"

#include "lodc/formats/json_support.h"

namespace lodc {

std::string to_chrome_trace(const Profile& profile) {
  constexpr double microseconds = 1e6;
  Json events = Json::array();
  for (const Profile::Event& event : profile.events) {
    events.push_back({{"name", event.kernel},
                      {"ph", "X"},
                      {"pid", 0},
                      {"tid", 0},
                      {"ts", event.start_seconds * microseconds},
                      {"dur", event.seconds * microseconds},
                      {"args", {{"source", event.source}, {"operations", event.operations}, {"bytes", event.bytes}}}});
  }
  return Json{{"traceEvents", events}}.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace lodc
