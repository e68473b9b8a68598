#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lodc/framework/ir/builder.h"

namespace lodc {

/// Writes the message to standard error as a warning.
void warn(const std::string& message);

struct BackwardOptions {
  /// By default, every trainable parameter. A feed or parameter means its first version.
  std::vector<VarRef> wrt{};
  /// Variables to treat as constants.
  std::vector<VarRef> stop{};
  /// Told of each of `wrt` that gets no gradient, and of the op that blocks it. Empty keeps quiet.
  std::function<void(const std::string&)> report = warn;
};

struct Gradient {
  Var var;
  /// Named `NAME@GRAD`, with the type of `var`. Zeros if it is missing.
  Var grad;
  /// Why no gradient reaches `var`; empty if one does.
  std::string missing;
};

/// Adds the ops that differentiate the sum of the elements of `loss`. Each variable on the way gets a gradient named
/// `NAME@GRAD`. If it fails, the program is as it was.
std::vector<Gradient> append_backward(const Arg& loss, const BackwardOptions& options = {});

struct GradientOptions {
  /// The gradient of each target. By default, ones.
  std::vector<Var> seeds{};
  std::vector<VarRef> stop{};
};

/// The gradients of the sum of `targets` with respect to each of `inputs`: zeros for one that they do not depend on.
/// The results are ordinary variables, and can be differentiated in turn.
std::vector<Var> gradients(const std::vector<Var>& targets, const std::vector<Var>& inputs,
                           const GradientOptions& options = {}, Location where = Location::current());

}  // namespace lodc
