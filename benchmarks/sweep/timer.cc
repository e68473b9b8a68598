// lodc's side of the sweep and of the contests with Paddle. It answers each line of its input, which is a JSON request,
// with one line. See dialogue.py.

#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>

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

/// One program with its batches.
class Subject {
 public:
  Subject(Model model, std::vector<TensorMap> batches)
      : model_(std::move(model)),
        batches_(std::move(batches)),
        plan_(compile(model_.program)),
        executor_(plan_, model_.scope) {
    for (const TensorMap& batch : batches_) {
      std::vector<Feed>& feeds = feeds_.emplace_back();
      for (const auto& [name, tensor] : batch) feeds.emplace_back(name, tensor);
    }
  }

  const Model& model() const { return model_; }
  TensorMap results(size_t batch) { return executor_.run(feeds_[batch]).by_name(); }

  /// The seconds that each pass takes.
  std::vector<double> time(int passes, int calls) {
    std::vector<double> seconds(passes);
    for (double& pass : seconds) pass = seconds_for(executor_, calls);
    return seconds;
  }

  /// The median over passes that take about so long in all, after one to warm up.
  double median_pass(double seconds) {
    seconds_for(executor_, 1);
    std::vector<double> passes;
    for (double spent = 0; passes.empty() || spent < seconds;) spent += passes.emplace_back(seconds_for(executor_, 1));
    std::ranges::sort(passes);
    return std::midpoint(passes[(passes.size() - 1) / 2], passes[passes.size() / 2]);
  }

  std::string profile(int calls) {
    Profile profile;
    Executor profiled(plan_, model_.scope, {.profile = &profile});
    seconds_for(profiled, 1);
    profile.events.clear();
    seconds_for(profiled, calls);
    return to_string(profile);
  }

 private:
  double seconds_for(Executor& executor, int calls) const {
    const auto start = Clock::now();
    for (int call = 0; call < calls; ++call) {
      for (const std::vector<Feed>& feeds : feeds_) executor.run(feeds);
    }
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  Model model_;
  std::vector<TensorMap> batches_;
  std::vector<std::vector<Feed>> feeds_;
  std::shared_ptr<const Plan> plan_;
  Executor executor_;
};

/// Runs a program text once, and writes what it fetched and its parameters.
void load_text(const Json& request, std::optional<Subject>& subject) {
  TensorMap tensors = read_npz(request.at("inputs").get<std::string>());
  Model model;
  Program& program = model.program = parse_program(request.at("text").get<std::string>());
  if (!request.at("wrt").empty()) add_gradients(program, request.at("wrt"), tensors);
  for (const VarId id : program.arguments(VarKind::parameter))
    model.scope.set(program.var(id).name, tensors.extract(program.var(id).name).mapped());
  TensorMap results = subject.emplace(std::move(model), std::vector{std::move(tensors)}).results(0);
  results.insert(subject->model().scope.tensors().begin(), subject->model().scope.tensors().end());
  write_npz(request.at("results").get<std::string>(), results);
}

/// Writes the results of a saved model for each batch, and gives their names in order.
std::vector<std::string> load_saved(const Json& request, std::optional<Subject>& subject) {
  std::vector<TensorMap> batches;
  for (const Json& path : request.at("batches")) batches.push_back(read_npz(path.get<std::string>()));
  const Path path = request.at("model").get<std::string>();
  Model model = load_model(path);
  if (model.wants_shapes) {
    LoadOptions options;
    for (const auto& [name, tensor] : batches.at(0)) options.shapes[name] = tensor.dims();
    model = load_model(path, options);
  }
  std::vector<std::string> names;
  names.reserve(model.program.outputs.size());
  for (const Output& output : model.program.outputs) names.push_back(output.name);
  model.program = for_inference(model.program, {names.begin(), names.end()});
  Subject& loaded = subject.emplace(std::move(model), std::move(batches));
  for (size_t k = 0; k < request.at("results").size(); ++k)
    write_npz(request.at("results")[k].get<std::string>(), loaded.results(k));
  return names;
}

/// Every registered op, and whether it has a gradient.
Json differentiable_ops() {
  Json ops;
  for (const OpSchema* schema : OpRegistry::global().all()) ops[schema->type()] = schema->docs().no_gradient.empty();
  return ops;
}

Json answer(const Json& request, std::optional<Subject>& subject) {
  if (request.contains("ops")) return differentiable_ops();
  if (request.contains("model")) return load_saved(request, subject);
  if (request.contains("text")) {
    load_text(request, subject);
    return nullptr;
  }
  require(subject.has_value(), "no program is loaded");
  if (request.contains("profile")) return subject->profile(request.at("profile"));
  if (request.contains("seconds")) return subject->median_pass(request.at("seconds"));
  return subject->time(request.at("passes"), request.at("calls"));
}

}  // namespace

int main() {
  std::optional<Subject> subject;
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply["value"] = answer(Json::parse(line), subject);
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply << '\n' << std::flush;
  }
}
