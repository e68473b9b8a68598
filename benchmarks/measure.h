#pragma once

#include <string>

namespace bench {

struct Settings {
  std::string workload;
  std::string mode;
  std::string batches;
  int width = 0;
  int threads = 0;
  int servers = 1;
  bool avx2 = false;
  double seconds = 0.5;
  int passes = 3;
  std::string weights;
  std::string save;
  int losses = 0;
  bool profile = false;
  bool memory = false;
};

/// Runs one cell of the benchmark, and returns its line of JSON.
std::string measure(const Settings& settings);

}  // namespace bench
