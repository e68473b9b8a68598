#include "lodc/operators/exportable.h"

#include <bit>
#include <boost/core/demangle.hpp>
#include <cmath>

namespace lodc {
namespace {

template <class T>
std::string float_literal(T value, std::string_view type, std::string_view suffix) {
  if (std::isnan(value)) return fmt::format("std::numeric_limits<{}>::quiet_NaN()", type);
  if (std::isinf(value)) return fmt::format("{}std::numeric_limits<{}>::infinity()", value < 0 ? "-" : "", type);
  const std::string digits = fmt::to_string(value);  // the fewest that give the same bits
  return fmt::format("{}{}{}", digits, digits.find_first_of(".e") == std::string::npos ? ".0" : "", suffix);
}

}  // namespace

std::string cpp_literal(bool value) { return value ? "true" : "false"; }

std::string cpp_literal(int64_t value) {
  return value == std::numeric_limits<int64_t>::min() ? "INT64_MIN" : fmt::to_string(value);
}

std::string cpp_literal(float value) { return float_literal(value, "float", "F"); }

std::string cpp_literal(double value) { return float_literal(value, "double", ""); }

std::string cpp_literal(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : text) {
    // Octal, since a hexadecimal escape would run on. Two question marks could start a trigraph.
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    quoted += plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return quoted + '"';
}

std::string cpp_literal(const std::vector<int64_t>& values) {
  std::vector<std::string> each;
  each.reserve(values.size());
  for (const int64_t value : values) each.push_back(cpp_literal(value));
  return values.empty() ? "Ints()" : fmt::format("ints<{}>", fmt::join(each, ", "));
}

std::string cpp_literal(const std::vector<double>& values) {
  // Not every compiler takes a double as a template argument.
  std::vector<std::string> each;
  each.reserve(values.size());
  for (const double value : values)
    each.push_back(fmt::format("{:#x}U /* {} */", std::bit_cast<uint64_t>(value), value));
  return values.empty() ? "Reals()" : fmt::format("reals<{}>", fmt::join(each, ", "));
}

std::string cpp_name(const std::type_info& type) {
  const std::string name = boost::core::demangle(type.name());
  constexpr std::string_view own = "lodc::";
  return name.starts_with(own) ? name.substr(own.size()) : "::" + name;
}

}  // namespace lodc
