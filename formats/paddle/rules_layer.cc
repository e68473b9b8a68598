// Convolution, normalisation, recurrence and the other layers.

#include "lodc/formats/paddle/rules.h"
#include "lodc/operators/ops.h"
#include "lodc/operators/sequence/levels.h"

namespace lodc::paddle {
namespace {

bool is_channels_last(Call& call, const char* attribute) { return call.attr<std::string>(attribute, "NCHW") == "NHWC"; }

/// Runs `op`, which takes channels first, on images in the layout that the op names.
Var on_images(Call& call, const char* attribute, const Var& x, const std::function<Var(const Var&)>& op) {
  require(x.rank() == 4, "it needs images of rank 4, not {}", x);
  return is_channels_last(call, attribute) ? transpose(op(transpose(x, {0, 3, 1, 2})), {0, 2, 3, 1}) : op(x);
}

void conv2d_rule(Call& call) {
  call.set("Output", on_images(call, "data_format", call.input("Input"), [&](const Var& x) -> Var {
             return call.append("conv2d", {{"Input", x}});
           }));
}

Var adaptive_pool(Call& call, const Var& x) {
  const Ints cells = call.attr<Ints>("ksize");
  require(cells.size() == 2, "its ksize must have two sizes");
  call.ignore({"strides", "paddings", "padding_algorithm", "ceil_mode", "exclusive"});
  const bool global = call.attr("global_pooling", false) || cells == Ints{1, 1};
  Ints window{1, 1};
  for (int axis = 0; axis < 2 && !global; ++axis) {
    const Dim size = x.dim(axis + 2);
    require(size.is_constant() && cells[axis] > 0 && size.value() % cells[axis] == 0,
            "lodc pools adaptively only to a size that divides the image's, not {} to {}", size, cells[axis]);
    window[axis] = size.value() / cells[axis];
  }
  return append_op("pool2d", {{"X", x}},
                   {{"pooling_type", call.attr<std::string>("pooling_type")},
                    {"global_pooling", global},
                    {"ksize", window},
                    {"strides", window}});
}

void pool2d_rule(Call& call) {
  call.set("Out", on_images(call, "data_format", call.input("X"), [&](const Var& x) -> Var {
             return call.attr("adaptive", false) ? adaptive_pool(call, x) : call.append("pool2d", {{"X", x}});
           }));
}

void batch_norm_rule(Call& call) {
  const bool is_test = call.attr("is_test", false) && !call.attr("trainable_statistics", false);
  const bool frozen = call.attr("use_global_stats", false);
  // Paddle 2 sets both for inference, and training mode must be able to undo that.
  const bool global = frozen && !is_test;
  const OpResult result = call.append("batch_norm", {},
                                      {{"is_test", is_test},
                                       {"use_global_stats", global},
                                       {"data_layout", is_channels_last(call, "data_layout") ? "NHWC" : "NCHW"}});
  call.set("Y", result["Y"]);
  for (const std::string slot : {"Mean", "Variance"})
    call.set(slot + "Out", is_test || frozen ? call.input(slot) : result[slot + "Out"]);
}

void dropout_rule(Call& call) {
  call.ignore({"seed", "fix_seed", "Seed"});
  call.become("dropout");
}

/// The pixel that each of `out` places along an axis copies. Paddle works it out in f32.
Var nearest_pixels(const Builder& builder, Dim in, Dim out, double scale, bool align_corners) {
  const Dim corner = align_corners ? 1 : 0;
  const Var ratio = scale > 0 && !align_corners
                        ? fill_constant(builder, {}, f32, 1 / scale)
                        : extent(builder, in - corner, f32) / extent(builder, max(out - corner, 1), f32);
  return cast(cast(arange(builder, out), f32) * ratio + (align_corners ? 0.5 : 0), i64);
}

void nearest_interp(Call& call) {
  require(call.attr<std::string>("interp_method", "nearest") == "nearest", "its interp_method must be nearest");
  call.ignore({"out_d", "align_mode"});
  call.set("Out", on_images(call, "data_layout", call.input("X"), [&](Var x) {
             Shape sizes = call.sizes("", {"SizeTensor", "OutSize"});
             const Shape listed{call.attr<Dim>("out_h", 0), call.attr<Dim>("out_w", 0)};
             Reals scales = call.attr<Reals>("scale", {});
             if (call.has("Scale")) scales = {call.real("scale", "Scale", 0)};
             scales.resize(2, scales.empty() ? 0 : scales.front());
             for (int axis = 0; axis < 2 && sizes.size() < 2; ++axis) {
               // A float is a whole number over a power of two.
               constexpr int64_t unit = 1 << 24;
               const Dim in = x.dim(axis + 2);
               const double scale = scales[axis];
               sizes.push_back(scale <= 0 ? listed[axis]
                               : scale == std::floor(scale)
                                   ? in * convert_exactly<int64_t>(scale)
                                   : in * convert_exactly<int64_t>(std::ceil(scale * unit)) / unit);
             }
             const bool uses_scale = call.op().type == "nearest_interp_v2" && !call.has("SizeTensor");
             for (const int axis : {3, 2}) {
               x = gather(x,
                          nearest_pixels(call.builder(), x.dim(axis), sizes[axis - 2],
                                         uses_scale ? scales[axis - 2] : 0, call.attr("align_corners", true)),
                          axis);
             }
             return x;
           }));
}

void gru_unit_rule(Call& call) {
  const auto activation = [&](const char* name, int64_t fallback) {
    constexpr std::array functions{"identity", "sigmoid", "tanh", "relu"};
    const int64_t number = call.attr(name, fallback);
    require(number >= 0 && number < std::ssize(functions), "its {} cannot be {}", name, number);
    return NamedAttribute{name, functions.at(number)};
  };
  call.become("gru_unit", {}, {activation("activation", 2), activation("gate_activation", 1)});
}

/// The next states of a cell of `rnn`, from the products of its input and of its hidden state.
std::vector<Var> rnn_step(const std::string& mode, const Var& own, const Var& carried, const std::vector<Var>& states) {
  if (mode == "RNN_TANH") return {tanh(own + carried)};
  if (mode == "RNN_RELU") return {relu(own + carried)};
  if (mode == "LSTM") {
    const std::vector<Var> sums = split(own + carried, 4, 1);
    const Var cell = sigmoid(sums[0]) * tanh(sums[2]) + sigmoid(sums[1]) * states[1];
    return {sigmoid(sums[3]) * tanh(cell), cell};
  }
  require(mode == "GRU", "its mode cannot be {}", quote(mode));
  const std::vector<Var> x = split(own, 3, 1);
  const std::vector<Var> h = split(carried, 3, 1);
  const Var candidate = tanh(x[2] + sigmoid(x[0] + h[0]) * h[2]);
  return {candidate + sigmoid(x[1] + h[1]) * (states[0] - candidate)};
}

/// Paddle 2's padded, time-major layers run as scans, with no padding between them.
void rnn_rule(Call& call) {
  call.ignore({"input_size", "hidden_size", "seed", "DropoutState"});
  const std::string mode = call.attr<std::string>("mode", "RNN_TANH");
  const int64_t layers = call.attr<int64_t>("num_layers", 1);
  const int64_t directions = call.attr("is_bidirec", false) ? 2 : 1;
  const std::vector<Var> weights = call.inputs("WeightList");
  const std::vector<Var> first_states = call.inputs("PreState");
  const int64_t cells = std::ssize(weights) / 4;
  require(cells > 0 && cells % directions == 0 && cells / directions == layers, "it has {} weights for {} layers",
          weights.size(), layers);
  require(std::ssize(first_states) == (mode == "LSTM" ? 2 : 1), "it has {} initial states", first_states.size());

  const Var padded = transpose(without_lod(call.input("Input")), {1, 0, 2});
  const Dim batch = padded.dim(0);
  const Dim steps = padded.dim(1);
  const Var lengths = call.optional("SequenceLength");
  Var x = lengths ? sequence_unpad(padded, without_lod(lengths))
                  : view(padded, {batch * steps, padded.dim(2)}, {even_level(call.builder(), batch, steps)});
  std::vector<std::vector<Var>> last_states(first_states.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    const double dropped = call.attr("dropout_prob", 0.0);
    if (layer > 0 && dropped > 0) {
      x = append_op("dropout", {{"X", x}},
                    {{"dropout_prob", dropped},
                     {"is_test", call.attr("is_test", false)},
                     {"dropout_implementation", "upscale_in_train"}});
    }
    std::vector<Var> outputs;
    for (int64_t cell = layer * directions; cell < (layer + 1) * directions; ++cell) {
      const auto weight = [&](int64_t k) { return weights[2 * cell + k]; };
      const auto bias = [&](int64_t k) { return weights[2 * (cells + cell) + k]; };
      std::vector<Var> states;
      for (const Var& all : first_states) states.push_back(view(slice(all, 0, cell, cell + 1), {batch, all.dim(2)}));
      // A GRU's reset gate multiplies its second bias, so only the other cells can add that ahead of the steps.
      const bool late_bias = mode == "GRU";
      const Var projected = matmul(x, weight(0), false, true) + (late_bias ? bias(0) : bias(0) + bias(1));
      const auto step = [&](const ScanStep& in) {
        const Var carried = matmul(in.states[0], weight(1), false, true);
        const std::vector<Var> next = rnn_step(mode, in.inputs[0], late_bias ? carried + bias(1) : carried, in.states);
        return CellResult{next, {next[0]}};
      };
      const ScanResult result = scan({projected}, states, step, {.reverse = cell % directions == 1});
      outputs.push_back(result.outputs[0]);
      for (size_t k = 0; k < states.size(); ++k) last_states[k].push_back(result.final_states[k]);
    }
    x = directions == 1 ? outputs[0] : concat(outputs, 1);
  }
  call.set("Out", transpose(lengths ? sequence_pad(x, 0, steps).out : view(x, {batch, steps, x.dim(1)}), {1, 0, 2}));
  std::vector<Var> stacked;
  for (const std::vector<Var>& each : last_states) stacked.push_back(stack(each));
  stacked.resize(std::min(stacked.size(), names_in(call.op().outputs, "State").size()));
  call.set_all("State", stacked);
}

void viterbi_decode(Call& call) {
  const Var emission = sequence_unpad(without_lod(call.input("Input")), without_lod(call.input("Length")));
  const Var moves = call.input("Transition");
  const Dim tags = moves.dim(0);
  const auto edge = [&](int back) {
    return call.attr("include_bos_eos_tag", true) ? slice(moves, 0, tags - back, tags - back + 1)
                                                  : fill_constant(call.builder(), {1, tags}, moves.dtype(), 0);
  };
  const Var start = edge(1);
  const Var stop = edge(2);
  const Var path = view(crf_decoding(emission, concat({start, stop, moves})), {emission.dim(0)}, emission.lod());
  call.set("Path", sequence_pad(path).out);

  const auto pick = [](const Var& table, const Var& index) {
    return take_rows(view(table, {table.type().numel()}), index);
  };
  const Var next = view(slice(sequence_enumerate(path, 2, -1), 1, 1), path.shape(), path.lod());
  const Var width = extent(call.builder(), tags);
  const Var steps = pick(emission, arange(call.builder(), path.dim(0), tags) + path) +
                    where(next >= 0, pick(moves, path * width + next), pick(stop, path));
  call.set("Scores", sequence_pool(steps, Pool::sum) + pick(start, sequence_pool(path, Pool::first, -1)));
}

}  // namespace

Rules layer_rules() {
  return {
      {"conv2d", conv2d_rule},
      {"depthwise_conv2d", conv2d_rule},
      {"pool2d", pool2d_rule},
      {"batch_norm", batch_norm_rule},
      {"dropout", dropout_rule},
      {"nearest_interp", nearest_interp},
      {"nearest_interp_v2", nearest_interp},
      {"cross_entropy2", [](Call& call) { call.become("cross_entropy"); }},
      {"gru_unit", gru_unit_rule},
      {"rnn", rnn_rule},
      {"viterbi_decode", viterbi_decode},
  };
}

}  // namespace lodc::paddle
