#include "lodc/operators/nn/batch_norm.h"

#include "lodc/operators/nn/layer_support.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

int channel_axis(const Type& x, bool channels_last) {
  require(x.rank() >= 2, "batch_norm needs rows with an axis of channels, not {}", x);
  return channels_last ? x.rank() - 1 : 1;
}

void expand_batch_norm(Expansion& e) {
  const Type given = e.input("X").type();
  const double momentum = e.attr<double>("momentum");
  require(momentum >= 0 && momentum <= 1, "momentum must be from 0 to 1, not {}", momentum);
  require(e.attr<double>("epsilon") >= 0, "epsilon must not be negative");
  const int axis = channel_axis(given, e.attr<std::string>("data_layout") == "NHWC");
  const Dim channels = given.dim(axis);
  const Dim outer = given.numel(0, axis);
  const Dim inner = given.numel(axis + 1, given.rank());
  const Var x = view(e.input("X"), inner == 1 ? Shape{outer, channels} : Shape{outer, channels, inner});
  const Ints others = inner == 1 ? Ints{0} : Ints{0, 2};
  const auto by_channel = [&](const char* slot) {
    e.require_same_dtype(given, e.input(slot).type());
    e.require_same_shape(e.input(slot).shape(), {channels}, fmt::format("{} and the channels of X", slot));
    return view(e.input(slot), {channels});
  };
  const Var running_mean = by_channel("Mean");
  const Var running_variance = by_channel("Variance");

  const bool frozen = e.attr<bool>("is_test") || e.attr<bool>("use_global_stats");
  const Var mean = frozen ? running_mean : reduce_mean(x, others);
  const Var centred = elementwise_sub(x, mean, 1);
  const Var variance = frozen ? running_variance : reduce_mean(square(centred), others);
  const Var factor = by_channel("Scale") * rsqrt(variance + e.attr<double>("epsilon"));
  const Var y = elementwise_add(elementwise_mul(centred, factor, 1), by_channel("Bias"), 1);
  e.set_output("Y", view(y, given.shape, given.lod));

  const auto updated = [&](const Var& running, const Var& seen) {
    if (frozen) return assign(running);
    return where(extent(e.builder(), outer * inner) > 0, running * momentum + seen * (1 - momentum), running);
  };
  e.set_output("MeanOut", updated(running_mean, mean));
  e.set_output("VarianceOut", updated(running_variance, variance));
}

}  // namespace

std::vector<OpSchema> batch_norm_ops() {
  return {
      OpSchema("batch_norm",
               "(X - mean) / sqrt(variance + epsilon) * Scale + Bias for each channel, with the mean and variance of "
               "the batch in training and the running ones otherwise.")
          .example("x = [[1], [5]]; one = [1]; zero = [0]; batch_norm(x, one, zero, zero, one, epsilon=0) -> "
                   "[[-1], [1]], [0.3], [1.3]")
          .onnx("BatchNormalization")
          .input("X", "Of rank 2 or more.", floats)
          .input("Scale", "", floats)
          .input("Bias", "", floats)
          .input("Mean", "The running mean.", floats)
          .input("Variance", "The running variance.", floats)
          .output("Y")
          .output("MeanOut", "momentum * Mean + (1 - momentum) * the batch's; Mean itself if the batch is empty.")
          .output("VarianceOut", "Likewise. The batch's variance divides by the count, not by one less.")
          .attr("momentum", 0.9)
          .attr("epsilon", 1e-5)
          .attr("is_test", false, "Use the running statistics, and leave them as they are.")
          .attr("use_global_stats", false, "The same, in training too.")
          .choice("data_layout", {"NCHW", "NHWC"}, "The channels are axis 1, or the last axis.")
          .expand(expand_batch_norm),
  };
}

Var batch_norm(const Arg& x, const BatchNormOptions& options) {
  const Layer layer(x, "batch_norm", options.name);
  const Builder builder(x);
  require(options.is_test || builder.program().cursor.block == BlockId::root,
          "{}: batch_norm cannot update its running statistics inside a sub-block; use layer_norm, or is_test",
          x.where);
  const int axis = with_place(x.where, [&] { return channel_axis(x.type(), options.channels_last); });
  const Type channels{is_float(x.dtype()) ? x.dtype() : f32, {x.dim(axis)}};
  Inputs inputs{{"X", x},
                {"Scale", layer.parameter("w", channels, options.weight, init::constant(1))},
                {"Bias", layer.parameter("b", channels, options.bias, init::constant(0))}};
  OutputNames outputs;
  const auto carry = [&](const std::string& slot, const char* suffix, double first_value) {
    const Var first = layer.parameter(suffix, channels, {.trainable = false}, init::constant(first_value));
    const std::string name = first.desc().name;
    // An updating use reads the last version, so that each use of a shared layer counts.
    inputs.emplace_back(slot, options.is_test ? first : builder.var(name));
    if (!options.is_test) outputs.emplace_back(slot + "Out", name);
  };
  carry("Mean", "mean", 0);
  carry("Variance", "variance", 1);
  return builder.append_op("batch_norm", inputs,
                           {{"momentum", options.momentum},
                            {"epsilon", options.epsilon},
                            {"is_test", options.is_test},
                            {"data_layout", options.channels_last ? "NHWC" : "NCHW"}},
                           outputs);
}

}  // namespace lodc
