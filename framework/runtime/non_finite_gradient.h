#pragma once

#include <string>

#include "lodc/framework/base/error.h"

namespace lodc {

/// A training step met a NaN or an infinity in a gradient. Nothing was written, so the caller may skip the batch.
class NonFiniteGradient : public Error {
 public:
  NonFiniteGradient(const std::string& message, const std::string& parameter) : Error(message), parameter_(parameter) {}

  /// The name of the first parameter whose gradient is not finite.
  std::string parameter() const { return parameter_.what(); }

 private:
  Error parameter_;  // unlike a string, it is copied without throwing
};

}  // namespace lodc
