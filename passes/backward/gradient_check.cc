#include "lodc/passes/backward/gradient_check.h"

#include <cmath>

#include "lodc/framework/base/names.h"
#include "lodc/framework/graph/prune.h"
#include "lodc/framework/runtime/executor.h"
#include "lodc/framework/schema/op_schema.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/passes/backward/backward.h"
#include "lodc/passes/compile.h"

namespace lodc {
namespace {

class Checker {
 public:
  Checker(const Program& program, TensorMap feeds, const GradientCheckOptions& options)
      : program_(with_outputs(program, {})), feeds_(std::move(feeds)), scope_(options.scope), options_(options) {
    program_.updates.clear();
    initialize(program_, scope_);
  }

  GradientReport run() {
    const std::vector<Var> inputs = chosen_inputs();
    const Var loss = weighted_loss();
    const std::vector<Var> grads = gradients({loss}, inputs);
    Executor backward(compile(program_, {.fetch = {grads.begin(), grads.end()}, .optimize = false}), scope_);
    const Results analytic = rerun(backward);
    Executor forward(compile(program_, {.fetch = {loss}, .optimize = false}), scope_);
    for (size_t k = 0; k < inputs.size(); ++k) compare(forward, inputs[k].desc(), analytic[k].to_vector());
    return report_;
  }

 private:
  std::vector<Var> chosen_inputs() {
    std::vector<Var> inputs;
    inputs.reserve(options_.wrt.size());
    for (const std::string& name : options_.wrt) inputs.emplace_back(program_, program_.lookup(name + "#0"));
    for (const VarId id : options_.wrt.empty() ? program_.block().arguments : std::vector<VarId>{}) {
      const VarDesc& var = program_.var(id);
      if (var.trainable || (is_float(var.type.dtype) && feeds_.contains(var.name))) inputs.emplace_back(program_, id);
    }
    require(!inputs.empty(), "there is no float feed or trainable parameter whose gradient could be checked");
    return inputs;
  }

  /// In f64, so that summing adds no error of its own.
  Var weighted_loss() {
    std::vector<Var> terms;
    for (const Output& output : program_.outputs) {
      const Var value(program_, output.var);
      if (!is_float(value.dtype())) continue;
      terms.push_back(reduce_sum(cast(value, f64) * uniform_random(Builder(program_), value.shape(), f64, 0.5, 1.5)));
    }
    require(!terms.empty(), "the program has no float output whose gradient could be checked");
    return sum(terms);
  }

  /// Every run draws the same random numbers.
  Results rerun(Executor& executor) {
    scope_.step = options_.scope.step;
    return executor.run(feeds_);
  }

  void compare(Executor& forward, const VarDesc& input, const std::vector<double>& analytic) {
    require(input.persistable() || feeds_.contains(input.name), "{} is neither a parameter nor a feed that is given",
            input.name);
    const LoDTensor original = input.persistable() ? scope_.get(input.name) : feeds_.at(input.name);
    const auto put = [&](const LoDTensor& value) {
      input.persistable() ? scope_.set(input.name, value) : void(feeds_[input.name] = value);
    };
    const bool precise = input.type.dtype == f64;
    const double step = options_.step > 0 ? options_.step : (precise ? 1e-6 : 1e-2);
    const double tolerance = options_.tolerance > 0 ? options_.tolerance : (precise ? 1e-6 : 1e-2);
    const int64_t count = std::min(original.numel(), options_.most_elements);
    for (int64_t sample = 0; sample < count; ++sample) {
      const int64_t element = sample * original.numel() / count;
      const auto loss_at = [&](double offset) {
        LoDTensor moved = original.clone().converted(f64);
        moved.mutable_values<double>()[element] += offset;
        put(moved.converted(original.dtype()));
        return rerun(forward)[0].item();
      };
      const double numeric = (loss_at(step) - loss_at(-step)) / (2 * step);
      double error = std::abs(numeric - analytic[element]) / (1 + std::abs(numeric));
      if (std::isnan(error)) error = std::numeric_limits<double>::infinity();
      ++report_.elements;
      report_.worst_error = std::max(report_.worst_error, error);
      if (error <= tolerance || error <= worst_failure_) continue;
      worst_failure_ = error;
      report_.failure = fmt::format("element {} of the gradient of {} is {}, but finite differences give {}", element,
                                    spell(input.name), analytic[element], numeric);
    }
    put(original);
  }

  Program program_;
  TensorMap feeds_;
  Scope scope_;
  const GradientCheckOptions& options_;
  GradientReport report_;
  double worst_failure_ = 0;
};

}  // namespace

GradientReport check_gradients(const Program& program, const TensorMap& feeds, const GradientCheckOptions& options) {
  return Checker(program, feeds, options).run();
}

GradientReport check_gradients(std::string_view type, const TensorInputs& inputs, const Attributes& attributes,
                               GradientCheckOptions options, Location where) {
  const SingleOp single(type, inputs, attributes, where);
  const OpDesc& op = single.program.ops().back();
  if (options.wrt.empty()) {
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      for (const VarId input : op.inputs[slot]) {
        const VarDesc& var = single.program.var(input);
        if (op.schema->inputs()[slot].differentiable && is_float(var.type.dtype)) options.wrt.push_back(var.name);
      }
    }
  }
  return check_gradients(single.program, single.feeds, options);
}

}  // namespace lodc
