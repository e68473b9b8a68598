#include <CLI/CLI.hpp>
#include <iostream>

#include "across_ranks.h"
#include "measure.h"

int main(int argc, char** argv) try {
  bench::Settings settings;
  CLI::App app("Times one cell of the benchmark, and prints a line of JSON", "lodc-bench");
  app.add_option("NAME", settings.workload, "The workload")->required();
  app.add_option("--mode", settings.mode)->required()->check(CLI::IsMember({"train", "infer", "latency"}));
  app.add_option("--batches", settings.batches, "What `workloads.py NAME MODE` prints")->required();
  app.add_option("--width", settings.width, "Of the embedding; the other widths follow it");
  app.add_option("--threads", settings.threads, "Of each Executor. By default, every core");
  app.add_option("--servers", settings.servers, "Time this many Executors at once")->check(CLI::Range(1, 1024));
  app.add_flag("--avx2", settings.avx2, "Use nothing newer than AVX2");
  app.add_option("--passes", settings.passes, "The fewest passes to time")->check(CLI::PositiveNumber);
  app.add_option("--seconds", settings.seconds, "How long to go on timing");
  app.add_option("--weights", settings.weights, "Start from this safetensors file");
  app.add_option("--save", settings.save, "First save the model here, for the lodc command");
  app.add_flag("--profile", settings.profile, "Then print the time of each call to standard error");
  app.add_option("--losses", settings.losses, "Print the losses of this many training steps instead of timing");
  app.add_flag("--memory", settings.memory, "Print the use of memory instead of timing");
  CLI::Option* mpi = app.add_flag("--mpi", settings.mpi, "Under mpirun: deal the batches out, and time all of them");
  for (const char* other : {"--servers", "--avx2", "--seconds", "--weights", "--save", "--memory"})
    mpi->excludes(other);
  app.add_flag("--whole-batches", settings.whole_batches, "Give each rank a batch as it is, however many its tokens")
      ->needs(mpi);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
#ifdef LODC_BENCH_MPI
  if (settings.mpi) {
    std::cout << bench::measure_across_ranks(settings);
    return 0;
  }
#endif
  lodc::require(!settings.mpi, "this lodc was built without MPI");
  std::cout << bench::measure(settings) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "lodc-bench: error: " << error.what() << '\n';
  return 1;
}
