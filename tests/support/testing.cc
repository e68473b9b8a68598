#include "support/testing.h"

#include <hwy/targets.h>
#include <cmath>
#include <nlohmann/json.hpp>

namespace lodc::test {

std::string difference(const LoDTensor& actual, const LoDTensor& wanted, double tolerance) {
  const bool floats = is_float(actual.dtype()) && is_float(wanted.dtype());
  if ((!floats && actual.dtype() != wanted.dtype()) || actual.dims() != wanted.dims()) {
    return fmt::format("got {}, not {}", describe(actual), describe(wanted));
  }
  if (actual.lengths() != wanted.lengths())
    return fmt::format("got lengths {}, not {}", actual.lengths(), wanted.lengths());
  const std::vector<long double> a = actual.to_vector<long double>();
  const std::vector<long double> b = wanted.to_vector<long double>();
  for (size_t k = 0; k < a.size(); ++k) {
    if (a[k] == b[k] || (std::isnan(a[k]) && std::isnan(b[k]))) continue;
    if (floats && std::isfinite(b[k]) && std::abs(a[k] - b[k]) <= tolerance * (1 + std::abs(b[k]))) continue;
    const std::string whole = a.size() <= 40 ? fmt::format(": got {}, not {}", actual, wanted) : "";
    return fmt::format("element {} is {}, not {}{}", k, static_cast<double>(a[k]), static_cast<double>(b[k]), whole);
  }
  return "";
}

TensorMap run_both_ways(const Program& program, const TensorMap& feeds, const std::vector<VarRef>& fetch,
                        const Scope& scope, double tolerance) {
  Scope fast = scope;
  Scope plain = scope;
  TensorMap results =
      Executor(compile(program, {.fetch = fetch, .verify = true}), fast, {.threads = 2}).run(feeds).by_name();
  const TensorMap reference =
      Executor(compile(program, {.fetch = fetch, .optimize = false}), plain).run(feeds).by_name();
  for (const auto& [name, wanted] : reference) {
    INFO("optimised against -O0: " + name);
    CHECK_CLOSE(results.at(name), wanted, tolerance);
  }
  for (const auto& [name, wanted] : plain.tensors()) {
    INFO("optimised against -O0, in the Scope: " + name);
    CHECK_CLOSE(fast.get(name), wanted, tolerance);
  }
  return results;
}

LoDTensor value_of(const Var& var, const TensorMap& feeds) {
  return run_both_ways(var.program(), feeds, {var}).begin()->second;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string missing_from(const std::string& text, std::initializer_list<std::string> parts) {
  for (const std::string& part : parts) {
    if (!text.contains(part)) return fmt::format("<{}> is not in: {}", part, text);
  }
  return "";
}

std::vector<std::string> call_types(const Plan& plan) {
  std::vector<std::string> types;
  for (const Plan::Call& call : plan.calls) {
    if (call.measures.empty()) types.push_back(call.op->type());
  }
  return types;
}

std::vector<std::string> op_types(const Program& program, Role role) {
  std::vector<std::string> types;
  for (const OpDesc& op : program.ops()) {
    if (op.provenance.role == role) types.push_back(op.type());
  }
  return types;
}

int64_t product_operations(const Program& program, const TensorMap& feeds, CompileOptions options, Scope scope) {
  Profile profile;
  options.disable.emplace_back("fuse_epilogues");
  Executor(compile(program, options), scope, {.profile = &profile}).run(feeds);
  int64_t total = 0;
  for (const Profile::Event& event : profile.events) total += event.kernel.ends_with("matmul") ? event.operations : 0;
  return total;
}

void on_each_target(const std::function<void()>& body) {
  for (int64_t left = hwy::SupportedTargets(); left != 0; left &= left - 1) {
    const int64_t target = left & -left;
    INFO(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(left);  // the best of those left is chosen
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

LoDTensor random_tensor(std::mt19937& random, DType dtype, const Dims& dims, std::vector<Offsets> lod, int64_t limit) {
  std::normal_distribution<double> normal;
  std::vector<double> values(dims.numel());
  for (double& value : values) value = is_float(dtype) ? normal(random) : static_cast<double>(random() % limit);
  return LoDTensor::from(values, dims, std::move(lod)).converted(dtype);
}

LoDTensor random_sequences(std::mt19937& random, DType dtype, const std::vector<int64_t>& lengths,
                           const std::vector<int64_t>& row_dims, int64_t limit) {
  const std::vector<Offsets> lod = from_lengths({lengths});
  Dims dims{lod.front().back()};
  for (const int64_t dim : row_dims) dims.push_back(dim);
  return random_tensor(random, dtype, dims, lod, limit);
}

TemporaryFolder::TemporaryFolder()
    : path_(std::filesystem::temp_directory_path() / fmt::format("lodc-test-{:08x}", std::random_device()())) {
  std::filesystem::create_directory(path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string environment(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : otherwise;
}

std::string python_output(const std::string& script_and_arguments) {
  const std::string command = fmt::format("'{}' -B '{}'/tests/{}", LODC_PYTHON, LODC_SOURCE_DIR, script_and_arguments);
  std::FILE* pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  require(pipe != nullptr, "cannot start {}", command);
  std::string output;
  std::vector<char> chunk(1 << 16);
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), pipe)) output.append(chunk.data(), count);
  require(pclose(pipe) == 0, "{} failed", command);
  return output;
}

Program OpCase::program(DType dtype) const {
  std::string filled = text;
  for (size_t at = 0; (at = filled.find("FLOAT")) != std::string::npos;) filled.replace(at, 5, to_string(dtype));
  return parse_program(filled);
}

TensorMap OpCase::feeds(DType dtype) const {
  TensorMap converted = inputs;
  for (auto& [name, feed] : converted) feed = feed.dtype() == f64 ? feed.converted(dtype) : feed;
  return converted;
}

std::vector<OpCase> op_cases(const std::string& selection) {
  const std::string stream = python_output("ops/write_cases.py " + selection);
  require(!stream.empty(), "there is no op case of {}", selection);
  std::vector<OpCase> cases;
  for (std::string_view rest = stream; !rest.empty();) {
    const size_t line = rest.find('\n') + 1;
    const auto header = nlohmann::json::parse(rest.substr(0, line));
    const size_t bytes = header["bytes"];
    OpCase& added = cases.emplace_back(OpCase{header["op"], header["batch"], header["text"], header["wrt"]});
    TensorMap arrays = parse_npz(rest.substr(line, bytes));
    for (const std::string& name : header["int8"].get<std::vector<std::string>>())
      arrays[name] = arrays.at(name).converted(i8);
    for (const auto& [name, array] : arrays) (name.starts_with("out") ? added.wanted : added.inputs)[name] = array;
    rest.remove_prefix(line + bytes);
  }
  return cases;
}

}  // namespace lodc::test
