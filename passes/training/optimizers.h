#pragma once

// The built-in optimisers. OptimizerOptions explains the options that they share, which each struct repeats because a
// designated initialiser cannot name a member of a base class.

#include "lodc/passes/training/optimizer.h"

namespace lodc {

using SgdOptions = OptimizerOptions;

class Sgd : public Optimizer {
 public:
  explicit Sgd(const SgdOptions& options = {}) : Optimizer(options) {}

 private:
  const char* name() const override { return "sgd"; }
  void update(const Step& step) const override;
};

struct MomentumOptions {
  LearningRate learning_rate = 0.01;
  double momentum = 0.9;
  bool nesterov = false;
  double weight_decay = 0;
  std::optional<double> clip_norm{};
  bool require_finite = true;
};

class Momentum : public Optimizer {
 public:
  explicit Momentum(const MomentumOptions& options = {});

 private:
  const char* name() const override { return "momentum"; }
  void update(const Step& step) const override;

  MomentumOptions options_;
};

struct AdagradOptions {
  LearningRate learning_rate = 0.01;
  double epsilon = 1e-6;
  double initial_accumulator = 0;
  double weight_decay = 0;
  std::optional<double> clip_norm{};
  bool require_finite = true;
};

class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const AdagradOptions& options = {});

 private:
  const char* name() const override { return "adagrad"; }
  void update(const Step& step) const override;

  AdagradOptions options_;
};

struct RmsPropOptions {
  LearningRate learning_rate = 1e-3;
  double decay = 0.9;
  /// It is added under the root.
  double epsilon = 1e-10;
  double momentum = 0;
  bool centered = false;
  double weight_decay = 0;
  std::optional<double> clip_norm{};
  bool require_finite = true;
};

class RmsProp : public Optimizer {
 public:
  explicit RmsProp(const RmsPropOptions& options = {});

 private:
  const char* name() const override { return "rmsprop"; }
  void update(const Step& step) const override;

  RmsPropOptions options_;
};

struct AdamOptions {
  LearningRate learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Of a lookup's table, a row whose gradient is all zeros keeps its value and moments, and does not decay.
  bool lazy = false;
  double weight_decay = 0;
  std::optional<double> clip_norm{};
  bool require_finite = true;
};

class Adam : public Optimizer {
 public:
  explicit Adam(const AdamOptions& options = {});

 private:
  const char* name() const override { return "adam"; }
  void update(const Step& step) const override;

  AdamOptions options_;
};

struct AdamWOptions {
  LearningRate learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool lazy = false;
  double weight_decay = 0.01;
  std::optional<double> clip_norm{};
  bool require_finite = true;
};

class AdamW : public Optimizer {
 public:
  explicit AdamW(const AdamWOptions& options = {});

 private:
  const char* name() const override { return "adamw"; }
  void update(const Step& step) const override;

  AdamWOptions options_;
};

}  // namespace lodc
