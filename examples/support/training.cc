#include "training.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>
#include <vector>

namespace example {

void train(int epochs, size_t examples, size_t batch_size, const std::function<double(std::span<const size_t>)>& step) {
  std::vector<size_t> order(examples);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(0);
  const bool terminal = isatty(STDOUT_FILENO) != 0;
  const auto start = std::chrono::steady_clock::now();
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    std::shuffle(order.begin(), order.end(), random);
    double total = 0;
    for (size_t done = 0, steps = 1; done < examples; ++steps) {
      const size_t count = std::min(batch_size, examples - done);
      total += step(std::span(order).subspan(done, count));
      done += count;
      if (done < examples && !terminal) continue;
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      fmt::print("epoch {:2}/{} [{:<20}] loss {:.4f}  {:.2f} s{}", epoch, epochs,
                 std::string(20 * done / examples, '#'), total / static_cast<double>(steps), elapsed.count(),
                 terminal && (done < examples || epoch < epochs) ? '\r' : '\n');
      std::fflush(stdout);
    }
  }
}

int run_main(int argc, char** argv, const char* usage,
             void (*body)(const std::filesystem::path&, const std::filesystem::path&)) {
  if (argc > 3 || (argc > 1 && argv[1][0] == '-')) {
    fmt::print(stderr, "usage: {}\n", usage);
    return 2;
  }
  try {
    body(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : "");
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}

}  // namespace example
