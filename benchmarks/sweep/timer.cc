// The lodc side of the sweep. It prints the registered ops, and then answers each line of its input, which is a JSON
// request, with one line. See timer.py.

#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "lodc/lodc.h"

namespace {

using namespace lodc;  // NOLINT(google-build-using-namespace)
using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;

/// Adds the gradient of each of `wrt` to the outputs. An output's own gradient is the tensor `seed.NAME`, if there is
/// one.
void add_gradients(Program& program, const std::vector<std::string>& wrt, const TensorMap& tensors) {
  const Builder builder(program);
  std::vector<Var> targets;
  GradientOptions options;
  for (const Output& output : std::vector(program.outputs)) {
    const auto seed = tensors.find("seed." + output.name);
    if (seed == tensors.end()) continue;
    const Var target = targets.emplace_back(program, output.var);
    options.seeds.push_back(view(builder.data(seed->first, target.dtype()), target.shape(), target.lod()));
  }
  std::vector<Var> inputs;
  inputs.reserve(wrt.size());
  for (const std::string& name : wrt) inputs.push_back(builder.var(name));
  const std::vector<Var> grads = gradients(targets, inputs, options);
  for (size_t k = 0; k < wrt.size(); ++k) builder.output(grads[k], "grad." + wrt[k]);
}

double seconds_for(Executor& executor, const std::vector<Feed>& feeds, int calls) {
  const auto start = Clock::now();
  for (int call = 0; call < calls; ++call) executor.run(feeds);
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// One program with its inputs.
class Subject {
 public:
  /// Runs it once, and writes what it fetched and its parameters.
  explicit Subject(const Json& request) : tensors_(read_npz(request.at("inputs").get<std::string>())) {
    Program program = parse_program(request.at("text").get<std::string>());
    if (!request.at("wrt").empty()) add_gradients(program, request.at("wrt"), tensors_);
    for (const VarId id : program.arguments(VarKind::parameter))
      scope_.set(program.var(id).name, tensors_.extract(program.var(id).name).mapped());
    for (const auto& [name, tensor] : tensors_) feeds_.emplace_back(name, tensor);
    plan_ = compile(program);
    executor_ = std::make_unique<Executor>(plan_, scope_);
    TensorMap results = executor_->run(feeds_).by_name();
    results.insert(scope_.tensors().begin(), scope_.tensors().end());
    write_npz(request.at("results").get<std::string>(), results);
  }

  /// The seconds that each pass takes.
  std::vector<double> time(int passes, int calls) {
    std::vector<double> seconds(passes);
    for (double& pass : seconds) pass = seconds_for(*executor_, feeds_, calls);
    return seconds;
  }

  std::string profile(int calls) {
    Profile profile;
    Executor profiled(plan_, scope_, {.profile = &profile});
    profiled.run(feeds_);
    profile.events.clear();
    seconds_for(profiled, feeds_, calls);
    return to_string(profile);
  }

 private:
  TensorMap tensors_;
  std::vector<Feed> feeds_;
  Scope scope_;
  std::shared_ptr<const Plan> plan_;
  std::unique_ptr<Executor> executor_;
};

Json answer(const Json& request, std::unique_ptr<Subject>& subject) {
  if (request.contains("text")) {
    subject.reset();
    subject = std::make_unique<Subject>(request);
    return nullptr;
  }
  require(subject != nullptr, "no program is loaded");
  if (request.contains("profile")) return subject->profile(request.at("profile"));
  return subject->time(request.at("passes"), request.at("calls"));
}

}  // namespace

int main() {
  Json differentiable;
  for (const OpSchema* schema : OpRegistry::global().all())
    differentiable[schema->type()] = schema->docs().no_gradient.empty();
  std::cout << Json{{"value", differentiable}} << std::endl;

  std::unique_ptr<Subject> subject;
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply["value"] = answer(Json::parse(line), subject);
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply << std::endl;
  }
}
