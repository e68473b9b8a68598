#pragma once

#include <lodc/framework/ir/program.h>
#include <lodc/framework/tensor/lod_tensor.h>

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
  bool mpi = false;
  bool whole_batches = false;
};

/// The program's feeds for each `joined` batches of the file.
std::vector<lodc::TensorMap> read_batches(const std::string& path, const lodc::Program& program, int joined = 1);

/// Runs one cell of the benchmark, and returns its line of JSON.
std::string measure(const Settings& settings);

}  // namespace bench
