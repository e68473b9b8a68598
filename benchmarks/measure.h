#pragma once

#include <string>

namespace bench {

struct Settings {
  std::string workload;
  std::string mode;
  std::string batches;
  int threads = 0;
  double seconds = 0.5;
  std::string weights;
  std::string save;
  int losses = 0;
  bool profile = false;
};

/// Runs one cell of the benchmark, and returns its line of JSON.
std::string measure(const Settings& settings);

}  // namespace bench
