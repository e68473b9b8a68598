// Measures how lodc scales with the height of a table, the size of a tensor and the length of a program.

#include <lodc/lodc.h>

#include <chrono>
#include <ctime>
#include <fstream>
#include <random>

namespace {

using lodc::Builder;
using lodc::Var;

double wall_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

/// A field of Linux's /proc/self/status, such as VmHWM, in GB; 0 elsewhere.
double memory_gb(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field + ":")) return std::stod(line.substr(field.size() + 1)) * 1024 / 1e9;
  }
  return 0;
}

constexpr int features = 12;

std::vector<lodc::TensorMap> click_batches(int count) {
  constexpr int examples = 128;
  std::mt19937_64 random(0);
  std::vector<lodc::TensorMap> batches(count);
  for (lodc::TensorMap& batch : batches) {
    for (int feature = 0; feature < features; ++feature) {
      lodc::BatchBuilder ids(lodc::i64, {}, 1);
      for (int example = 0; example < examples; ++example) {
        std::vector<int64_t> values(1 + random() % 5);
        for (int64_t& value : values) value = static_cast<int64_t>(random());
        ids.append(values);
      }
      batch[fmt::format("ids{}", feature)] = ids;
    }
  }
  return batches;
}

void time_table(int64_t rows, const char* name, const lodc::Optimizer& optimizer,
                const std::vector<lodc::TensorMap>& batches) {
  lodc::Program program;
  std::vector<Var> pooled;
  for (int feature = 0; feature < features; ++feature) {
    const Var ids = Builder(program).data(fmt::format("ids{}", feature), lodc::i64, {}, 1);
    pooled.push_back(sequence_pool(embedding(hash(ids, rows, feature), rows, 16, {.name = "table"}), lodc::Pool::sum));
  }
  const Var loss = mean(square(fc(fc(concat(pooled, 1), 64, {.activation = "relu"}), 1) - 1));
  optimizer.minimize(loss);
  lodc::Scope scope;
  lodc::Executor step(compile(program, {.fetch = {loss}}), scope, {.threads = 1});
  std::vector<double> times;
  for (const lodc::TensorMap& batch : batches) {
    const double start = wall_seconds();
    step.run(batch);
    times.push_back(wall_seconds() - start);
  }
  std::ranges::sort(times);
  fmt::print("{:>10} rows, {:<9}: median step {:4.0f} µs, arena {} kB\n", rows, name, times[times.size() / 2] * 1e6,
             step.arena_bytes(batches.front()) / 1000);
}

/// Each batch has new ids, so a large table's rows come from memory and not from a cache.
void tables() {
  const std::vector<lodc::TensorMap> batches = click_batches(1000);
  for (const int64_t rows : {50'000, 5'000'000, 50'000'000}) {
    time_table(rows, "SGD", lodc::Sgd({.clip_norm = 1}), batches);
    time_table(rows, "Adagrad", lodc::Adagrad({.clip_norm = 1}), batches);
    time_table(rows, "lazy Adam", lodc::Adam({.lazy = true, .clip_norm = 1}), batches);
  }
}

void large_tensor(const lodc::Path& path) {
  constexpr int64_t width = 64;
  constexpr int64_t rows = (int64_t{1} << 31) / width + 1000;
  lodc::Program program;
  const Var vectors = embedding(Builder(program).data("ids", lodc::i64), rows, width, {.name = "table"});
  const Var loss = reduce_sum(square(vectors - 1));
  lodc::Sgd({.learning_rate = 0.25, .clip_norm = 100}).minimize(loss);
  const lodc::TensorMap feeds{{"ids", lodc::LoDTensor::from<int64_t>({0, rows / 2, rows - 1})}};
  fmt::print("{} elements, {:.2f} GB\n", rows * width, rows * width * 4 / 1e9);

  double last = wall_seconds();
  const auto report = [&](const char* stage) {
    fmt::print("{:<24} {:7.3f} s, private memory {:5.2f} GB, peak resident {:5.2f} GB\n", stage, wall_seconds() - last,
               memory_gb("RssAnon"), memory_gb("VmHWM"));
    last = wall_seconds();
  };
  const auto look_up = [&](lodc::Scope& scope) {
    return lodc::Executor(compile(program, {.fetch = {vectors}, .inference = true}), scope).run(feeds)[0];
  };
  lodc::LoDTensor trained;
  {
    lodc::Scope scope;
    lodc::Executor step(compile(program, {.fetch = {loss}}), scope);
    report("initialise");
    for (int k = 0; k < 30; ++k) step.run(feeds);
    trained = look_up(scope);
    lodc::require(std::abs(trained.values<float>().back() - 1) < 1e-3, "the last element was not trained");
    report("train");
    save_checkpoint(path, program, scope);
    report("save");
  }
  const auto reload = [&](const char* stage, const lodc::LoadOptions& options) {
    lodc::Model model = load_model(path, options);
    lodc::require(look_up(model.scope) == trained, "the loaded table differs");
    report(stage);
  };
  reload("load", {});
  reload("map", {.map = true});
  reload("map with no checksum", {.map = true, .checksum = false});
  std::filesystem::remove(path);
}

// Each of these adds about `ops` ops, and returns a loss.

Var chain(const Builder& b, int ops) {
  Var x = b.data("x", lodc::f32, {8}, 1);
  const Var w = b.parameter({lodc::f32, {8, 8}}, {.initializer = lodc::init::constant(0.1)});
  for (int k = 0; k < ops / 4; ++k) x = tanh(matmul(x, w)) * 0.5 + x;
  return mean(x);
}

Var wide(const Builder& b, int ops) {
  const Var x = b.data("x", lodc::f32, {8}, 1);
  std::vector<Var> branches;
  for (int k = 0; k < ops / 4; ++k) {
    const Var w = b.parameter({lodc::f32, {8, 8}}, {.initializer = lodc::init::constant(0.1)});
    branches.push_back(tanh(matmul(x, w)) * 0.5 + x);
  }
  return mean(sum(branches));
}

void time_program(const char* name, Var (*build)(const Builder&, int), int ops) {
  double last = cpu_seconds();
  const double start = last;
  const auto lap = [&] { return cpu_seconds() - std::exchange(last, cpu_seconds()); };
  lodc::Program program;
  const Var loss = build(Builder(program), ops);
  const double building = lap();
  std::vector<lodc::VarRef> fetch{loss};
  for (const lodc::Gradient& gradient : append_backward(loss)) fetch.emplace_back(gradient.grad);
  const double differentiating = lap();
  const auto plan = compile(program, {.fetch = fetch});
  const double compiling = lap();
  fmt::print("{:<5} {:6} ops: build {:.2f} s, differentiate {:.2f} s, compile {:.2f} s, in all {:.2f} s; {} calls\n",
             name, ops, building, differentiating, compiling, last - start, plan->calls.size());
}

/// In CPU time.
void programs() {
  for (const int ops : {10'000, 100'000}) {
    time_program("chain", chain, ops);
    time_program("wide", wide, ops);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string what = argc > 1 ? argv[1] : "";
  if (what == "tables" && argc == 2) {
    tables();
  } else if (what == "tensor" && argc == 3) {
    large_tensor(argv[2]);
  } else if (what == "programs" && argc == 2) {
    programs();
  } else {
    fmt::print(stderr,
               "usage: lodc-scale tables | tensor SCRATCH_FILE | programs\nThe first two need 10 GB of memory.\n");
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "lodc-scale: error: {}\n", error.what());
  return 1;
}
