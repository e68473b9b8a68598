#pragma once

#include <lodc/operators/builtin_ops.h>

#include "support/testing.h"

namespace lodc::test {

inline std::vector<OpSchema> builtin_schemas() {
  std::vector<OpSchema> schemas;
  for (const OpFamily& family : builtin_op_families()) std::ranges::move(family.schemas(), std::back_inserter(schemas));
  return schemas;
}

/// Splits at each `separator` that is outside all brackets.
inline std::vector<std::string> split_outside_brackets(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts{""};
  for (int depth = 0; !text.empty(); text.remove_prefix(1)) {
    if (depth == 0 && text.starts_with(separator)) {
      parts.emplace_back();
      text.remove_prefix(separator.size() - 1);
      continue;
    }
    depth += static_cast<int>(std::ranges::count(std::string_view("([{"), text.front()) -
                              std::ranges::count(std::string_view(")]}"), text.front()));
    parts.back() += text.front();
  }
  return parts;
}

/// An example of the op reference, as a program.
struct Example {
  std::string text;
  Program program;
  TensorMap feeds;
  std::vector<std::string> results;

  explicit Example(const std::string& example) {
    std::vector<std::string> statements = split_outside_brackets(example, "; ");
    const std::vector<std::string> call = split_outside_brackets(statements.back(), " -> ");
    statements.pop_back();
    for (const std::string& statement : statements) {
      const std::vector<std::string> sides = split_outside_brackets(statement, " = ");
      const LoDTensor& feed = feeds[sides.at(0)] = parse_tensor(sides.at(1));
      text += fmt::format("feed {}: {}\n", sides[0], exact_type(feed, sides[0]));
    }
    results = split_outside_brackets(call.at(1), ", ");
    std::vector<std::string> names;
    while (names.size() < results.size()) names.push_back(fmt::format("result{}", names.size()));
    text += fmt::format("{0} = {1}\nreturn {0}", fmt::join(names, ", "), call.at(0));
    program = parse_program(text);
  }
};

}  // namespace lodc::test
