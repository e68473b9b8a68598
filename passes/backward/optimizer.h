#pragma once

#include <variant>
#include <vector>

#include "lodc/passes/backward/backward.h"

namespace lodc {

/// A number, or a Var of one element, such as a feed or a schedule.
using LearningRate = std::variant<double, Var>;

/// Adds the ops that update parameters. To write one, derive from this and define `update`.
class Optimizer {
 public:
  explicit Optimizer(LearningRate learning_rate) : learning_rate_(std::move(learning_rate)) {}
  virtual ~Optimizer() = default;

  /// `append_backward`, then `apply`.
  std::vector<Gradient> minimize(const Arg& loss, const BackwardOptions& options = {}) const;
  /// Updates each parameter whose gradient is not missing. Split one list of gradients between several optimisers to
  /// treat parameters differently.
  void apply(const std::vector<Gradient>& gradients, Location where = Location::current()) const;

 protected:
  /// What an update is made from.
  struct Step {
    Var parameter;
    Var gradient;
    /// Includes the parameter's own factor.
    Var learning_rate;

    /// New state called `PARAMETER.suffix`, of the parameter's element type.
    Var state(const std::string& suffix, const Shape& shape, double first_value) const;
  };

  /// For dumps and messages.
  virtual const char* name() const = 0;
  /// Adds ops whose results are named after the parameter and its state.
  virtual void update(const Step& step) const = 0;

 private:
  LearningRate learning_rate_;
};

struct SgdOptions {
  LearningRate learning_rate = 0.01;
};

class Sgd : public Optimizer {
 public:
  explicit Sgd(const SgdOptions& options = {}) : Optimizer(options.learning_rate) {}

 private:
  const char* name() const override { return "sgd"; }
  void update(const Step& step) const override;
};

struct AdamOptions {
  LearningRate learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

class Adam : public Optimizer {
 public:
  explicit Adam(const AdamOptions& options = {}) : Optimizer(options.learning_rate), options_(options) {}

 private:
  const char* name() const override { return "adam"; }
  void update(const Step& step) const override;

  AdamOptions options_;
};

}  // namespace lodc
