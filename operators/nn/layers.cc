#include "lodc/operators/nn/layer_support.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

Dim row_size(const Arg& x, const char* layer) {
  require(x.rank() >= 2, "{}: {} needs rows of numbers, [rows, ...], but is given {}", x.where, layer,
          static_cast<const Var&>(x));
  return x.type().numel(1, x.rank());
}

}  // namespace

Layer::Layer(const Arg& input, const std::string& kind, const std::string& name)
    : scope_(input), builder_(input), name_(name) {
  if (!name.empty()) return;
  // A loaded program has parameters, but not the counters that named them.
  do {
    name_ = builder_.program().unique_name(kind);
  } while (builder_.program().find(name_ + ".w") || builder_.program().find(name_ + ".b"));
}

Var Layer::parameter(const std::string& suffix, const Type& type, ParamAttr attr, const Initializer& fallback) const {
  if (attr.name.empty()) attr.name = name_ + "." + suffix;
  if (!attr.initializer) attr.initializer = fallback;
  return builder_.parameter(type, attr);
}

Var Layer::finish(Var x, const LayerOptions& options) const {
  if (options.bias) x = x + parameter("b", {x.dtype(), {x.dim(-1)}}, *options.bias, init::constant(0));
  return options.activation.empty() ? x : unary(options.activation, x);
}

Var fc(const Arg& x, int64_t size, const LayerOptions& options) {
  const Layer layer(x, "fc", options.name);
  const DType dtype = is_float(x.dtype()) ? x.dtype() : f32;  // so that mul, not the initialiser, rejects integers
  return layer.finish(mul(x, layer.parameter("w", {dtype, {row_size(x, "fc"), size}}, options.weight, init::xavier())),
                      options);
}

Var sequence_conv(const Arg& x, int64_t size, int64_t window, const LayerOptions& options) {
  const Layer layer(x, "conv", options.name);
  const Type filter{is_float(x.dtype()) ? x.dtype() : f32, {row_size(x, "sequence_conv") * window, size}};
  return layer.finish(
      sequence_conv(x, layer.parameter("w", filter, options.weight, init::xavier()), window, -(window / 2)), options);
}

Var embedding(const Arg& ids, int64_t vocabulary, int64_t size, const EmbeddingOptions& options) {
  const Layer layer(ids, "embedding", options.name);
  const int64_t padding = options.padding_idx.value_or(0);
  require(!options.padding_idx || (padding >= -vocabulary && padding < vocabulary),
          "{}: padding_idx {} is outside a vocabulary of {}", ids.where, padding, vocabulary);
  const Var table = layer.parameter("w", {options.dtype, {vocabulary, size}}, options.weight, init::xavier());
  return lookup_table(table, ids, options.padding_idx ? padding + (padding < 0 ? vocabulary : 0) : -1);
}

}  // namespace lodc
