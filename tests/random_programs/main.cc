// lodc_random_programs FIRST COUNT checks the programs of those seeds. See checks.cc for what must hold of each.

#include <fmt/format.h>

#include <charconv>
#include <optional>
#include <string_view>

#include "random_programs/checks.h"

namespace {

std::optional<uint64_t> number(std::string_view text) {
  uint64_t value = 0;
  const auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  return status == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto first = number(argc == 3 ? argv[1] : "");
  const auto count = number(argc == 3 ? argv[2] : "");
  if (!first || !count) {
    fmt::print(stderr, "usage: lodc_random_programs FIRST COUNT\n");
    return 2;
  }
  uint64_t failures = 0;
  for (uint64_t done = 1; done <= *count; ++done) {
    const uint64_t seed = *first + done - 1;
    try {
      lodc::test::check_random_program(seed);
    } catch (const std::exception& error) {
      fmt::print(stderr, "seed {} fails: {}\n", seed, error.what());
      ++failures;
    }
    if (done % 1000 == 0 || done == *count) fmt::print(stderr, "seeds {} to {}: {} failed\n", *first, seed, failures);
  }
  return failures == 0 ? 0 : 1;
} catch (...) {
  return 1;
}
