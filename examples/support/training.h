#pragma once

#include <filesystem>
#include <functional>
#include <span>

namespace example {

/// Calls `step` on shuffled batches of the numbers below `examples`, and keeps a progress line with the mean of the
/// losses that it returns.
void train(int epochs, size_t examples, size_t batch_size, const std::function<double(std::span<const size_t>)>& step);

/// Runs `body` with the command's arguments, which are empty if not given, and reports what it throws.
int run_main(int argc, char** argv, const char* usage,
             void (*body)(const std::filesystem::path&, const std::filesystem::path&));

}  // namespace example
