#pragma once

#include "lodc/operators/nn/initializer.h"
#include "lodc/operators/nn/layers.h"

namespace lodc {

/// One call of a layer function: it names the layer's parameters, and credits its ops to the caller.
class Layer {
 public:
  Layer(const Arg& input, const std::string& kind, const std::string& name);

  /// The parameter `NAME.suffix`, unless `attr` names another.
  Var parameter(const std::string& suffix, const Type& type, ParamAttr attr, const Initializer& fallback) const;
  /// Adds the bias along the last axis, and the activation.
  Var finish(Var x, const LayerOptions& options) const;

 private:
  ProvenanceScope scope_;
  Builder builder_;
  std::string name_;
};

}  // namespace lodc
