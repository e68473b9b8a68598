#pragma once

// Layers make their own parameters. Those of a layer named N are N.w and N.b, so two layers of one name share them.

#include "lodc/framework/ir/builder.h"

namespace lodc {

struct LayerOptions {
  /// Empty picks a new one, such as `fc_0`.
  std::string name{};
  /// The type of an op to apply to the result, such as "tanh".
  std::string activation{};
  /// By default Xavier-uniform.
  ParamAttr weight{};
  /// By default zeros. `std::nullopt` for none.
  std::optional<ParamAttr> bias = ParamAttr{};
};

/// A fully connected layer over each row, flattened.
Var fc(const Arg& x, int64_t size, const LayerOptions& options = {});

/// A convolution over `window` rows centred on each row, with zeros past the ends of its sequence.
Var sequence_conv(const Arg& x, int64_t size, int64_t window, const LayerOptions& options = {});

struct EmbeddingOptions {
  std::string name{};
  ParamAttr weight{};
  /// An id that gives zeros. A negative one counts from the end of the vocabulary.
  std::optional<int64_t> padding_idx{};
  DType dtype = f32;
};

/// A learned row of `size` numbers for each id.
Var embedding(const Arg& ids, int64_t vocabulary, int64_t size, const EmbeddingOptions& options = {});

}  // namespace lodc
