#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "lodc/passes/backward/backward.h"

namespace lodc {

/// A number, or a Var of one element, such as a feed or a schedule.
struct LearningRate : std::variant<double, Var> {
  LearningRate(double number) : variant(number) {}  // the variant alone would refuse an integer
  LearningRate(const Var& var) : variant(var) {}
};

/// What the options of every optimiser have.
struct OptimizerOptions {
  LearningRate learning_rate = 0.01;
  /// Adds this times the parameter to its gradient, after any clipping. AdamW shrinks the parameter instead.
  double weight_decay = 0;
  /// Scales all the gradients down together, if their global norm is above this.
  std::optional<double> clip_norm{};
  /// A step with a NaN or an infinity in a gradient throws NonFiniteGradient, and writes nothing.
  bool require_finite = true;
};

/// Adds the ops that update parameters. To write one, derive from this and define `update`.
class Optimizer {
 public:
  explicit Optimizer(OptimizerOptions options) : options_(std::move(options)) {}
  explicit Optimizer(LearningRate learning_rate) : options_{.learning_rate = std::move(learning_rate)} {}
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
    /// Clipped, but with no weight decay.
    Var gradient;
    /// Includes the parameter's own factor. The check for finite gradients runs because the update reads it.
    Var learning_rate;
    double weight_decay;
    /// A lookup reads the parameter.
    bool is_table;

    /// New state called `PARAMETER.suffix`, of the parameter's element type.
    Var state(const std::string& suffix, const Shape& shape, double first_value) const;
  };

  /// For dumps and messages.
  virtual const char* name() const = 0;
  /// Adds ops whose results are named after the parameter and its state.
  virtual void update(const Step& step) const = 0;

 private:
  OptimizerOptions options_;
};

/// The gradients, scaled down together if their global norm is above `max_norm`. It is for gradients that go on to
/// several optimisers; with one, set its `clip_norm`.
std::vector<Gradient> clip_by_global_norm(std::vector<Gradient> gradients, double max_norm,
                                          Location where = Location::current());

/// Leaves the parameter out of any later `append_backward` or `minimize` that does not name it.
void freeze(const Arg& parameter);

}  // namespace lodc
