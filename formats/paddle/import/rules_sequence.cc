// Ops on LoD, recurrence and structured prediction.

#include "lodc/formats/paddle/import/rules.h"
#include "lodc/operators/ops.h"
#include "lodc/operators/sequence/index_map.h"
#include "lodc/operators/sequence/levels.h"

namespace lodc::paddle {
namespace {

void lod_reset_rule(Call& call) {
  const bool copies = call.has("Y") && !call.input("Y").lod().empty();
  const bool appends = call.attr("append", false);
  const Ints listed = call.attr<Ints>("target_lod", {});
  call.become("lod_reset", {}, {{"append", appends && !copies}, {"target_lod", call.has("Y") ? Ints() : listed}});
}

void sequence_mask_rule(Call& call) {
  // Where its value is known, the mask's last axis stays the same size as others.
  const Shape length = call.sizes("maxlen", {"MaxLenTensor"});
  call.become("sequence_mask", {{"MaxLenTensor", std::vector<Var>()}},
              {{"maxlen", length.empty() ? Dim(-1) : length.front()}});
}

Var add_position_encoding(Call& call, const Var& x) {
  const Builder builder = call.builder();
  require(x.rank() == (x.lod().empty() ? 3 : 2), "it needs sequences of vectors, not {}", x);
  const Dim half = x.dim(-1) / 2;
  const Var place = x.lod().empty() ? arange(builder, x.dim(1)) : sequence_positions(x);
  const Var share = half == 1 ? fill_constant(builder, {1}, f64, 1)
                              : cast(arange(builder, half), f64) / extent(builder, half - 1, f64);
  const Var angle = view(cast(place, f64), {place.dim(0), 1}) * exp(share * -std::log(10000));
  return x * call.attr("alpha", 1.0) + cast(concat({sin(angle), cos(angle)}, 1), x.dtype()) * call.attr("beta", 1.0);
}

void gru_unit_rule(Call& call) {
  const auto activation = [&](const char* name, int64_t fallback) {
    constexpr std::array functions{"identity", "sigmoid", "tanh", "relu"};
    const int64_t number = call.attr(name, fallback);
    require(number >= 0 && number < std::ssize(functions), "its {} cannot be {}", name, number);
    return NamedAttribute{name, functions.at(number)};
  };
  call.become("gru_unit", inputs_with_lod_from(call, "gru_unit", ""),
              {activation("activation", 2), activation("gate_activation", 1)});
}

/// An LSTM whose hidden state is projected, as in ELMo.
void lstmp(Call& call) {
  const auto activation = [&](const char* name, const char* fallback) {
    const auto type = call.attr<std::string>(name, fallback);
    require(type == "identity" || type == "sigmoid" || type == "tanh" || type == "relu", "its {} cannot be {}", name,
            quote(type));
    return [=](const Var& x) -> Var { return type == "identity" ? x : append_op(type, {{"X", x}}); };
  };
  const auto clipped = [&](const char* name, const Var& x) {
    const double limit = call.attr(name, 0.0);
    return limit > 0 ? clip(x, -limit, limit) : x;
  };
  const Var x = call.input("Input");
  const Var projection = call.input("ProjWeight");
  const Dim width = projection.dim(0);
  const bool peeps = call.attr("use_peepholes", true);
  const std::vector<Var> bias =
      split(call.input("Bias"), peeps ? Shape{width * 4, width, width, width} : Shape{width * 4}, 1);
  const auto gate = activation("gate_activation", "sigmoid");
  const auto step = [&](const ScanStep& in) {
    const std::vector<Var> sums = split(in.inputs[0] + matmul(in.states[0], call.input("Weight")), 4, 1);
    const auto gated = [&](size_t k, const Var& cell) { return gate(peeps ? sums[k] + cell * bias[k] : sums[k]); };
    const Var before = in.states[1];
    const Var cell = clipped("cell_clip", gated(1, before) * activation("candidate_activation", "tanh")(sums[0]) +
                                              gated(2, before) * before);
    const auto squash = activation("cell_activation", "tanh");
    const Var projected = matmul(gated(3, cell) * squash(cell), projection);
    // Paddle's kernel uses the cell's activation for any proj_activation but the identity.
    const bool plain = call.attr<std::string>("proj_activation", "tanh") == "identity";
    return CellResult{{clipped("proj_clip", plain ? projected : squash(projected)), cell}};
  };
  const auto first = [&](const char* slot, Dim size) {
    return call.has(slot) ? without_lod(call.input(slot)) : zero_state(x, {size});
  };
  const ScanResult result = scan({x + bias[0]}, {first("H0", projection.dim(1)), first("C0", width)}, step,
                                 {.reverse = call.attr("is_reverse", false)});
  call.set("Projection", result.outputs[0]);
  call.set("Cell", result.outputs[1]);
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
      std::vector<Var> states = first_states;
      for (Var& state : states) state = view(slice(state, 0, cell, cell + 1), {batch, state.dim(2)});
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
  std::vector<Var> stacked(std::min(last_states.size(), names_in(call.op().outputs, "State").size()));
  for (size_t k = 0; k < stacked.size(); ++k) stacked[k] = stack(last_states[k]);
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

/// `x` with one level: the outermost, or in the op's padded form, that of the lengths in this slot.
Var unpadded(Call& call, const Var& x, const char* length) {
  if (!call.has(length)) return x.lod().size() > 1 ? merge_levels(x) : x;
  return sequence_unpad(without_lod(x), view(call.input(length), {x.dim(0)}));
}

/// A number for each of `rows`, from a slot that is padded or grouped as they were.
Var labels_of(Call& call, const char* slot, const Var& rows, const char* length) {
  return view(unpadded(call, call.input(slot), length), {rows.dim(0), 1}, rows.lod());
}

/// The result as [sequences, steps], like `padded`.
Var padded_like(const Var& padded, const Var& rows, double fill) {
  return view(sequence_pad(rows, fill, padded.dim(1)).out, {padded.dim(0), padded.dim(1)});
}

void crf_likelihood(Call& call) {
  const Var emission = unpadded(call, call.input("Emission"), "Length");
  call.set("LogLikelihood", without_lod(linear_chain_crf(emission, call.input("Transition"),
                                                         labels_of(call, "Label", emission, "Length"))));
}

void crf_path(Call& call) {
  Inputs inputs{{"Emission", unpadded(call, call.input("Emission"), "Length")}};
  if (call.has("Label")) inputs.emplace_back("Label", labels_of(call, "Label", inputs[0].items[0], "Length"));
  const Var path = call.append("crf_decoding", inputs);
  call.set("ViterbiPath", call.has("Length") ? padded_like(call.input("Emission"), path, 0) : path);
}

void chunk_eval_rule(Call& call) {
  const Var truth = unpadded(call, call.input("Label"), "SeqLength");
  call.become("chunk_eval", {{"Label", truth}, {"Inference", labels_of(call, "Inference", truth, "SeqLength")}});
}

void warpctc_rule(Call& call) {
  const Var logits = call.has("LogitsLength") ? transpose(call.input("Logits"), {1, 0, 2}) : call.input("Logits");
  call.become("warpctc", {{"Logits", unpadded(call, logits, "LogitsLength")},
                          {"Label", unpadded(call, call.input("Label"), "LabelLength")}});
}

void ctc_align_rule(Call& call) {
  const Var kept = call.append("ctc_align", {{"Input", unpadded(call, call.input("Input"), "InputLength")}});
  const double fill = call.attr("padding_value", 0.0);
  if (!call.has("InputLength")) return call.set("Output", kept);
  call.set("Output", padded_like(call.input("Input"), kept, fill));
  call.set("OutputLength",
           cast(view(sequence_lengths(call.builder(), kept.lod()), {kept.type().level().groups(), 1}), kept.dtype()));
}

void edit_distance_rule(Call& call) {
  call.become("edit_distance", {{"Hyps", unpadded(call, call.input("Hyps"), "HypsLength")},
                                {"Refs", unpadded(call, call.input("Refs"), "RefsLength")}});
}

}  // namespace

Rules sequence_rules() {
  Rules rules;
  add(rules,
      "row_conv sequence_concat sequence_conv sequence_enumerate sequence_erase sequence_expand "
      "sequence_expand_as sequence_pad sequence_pool sequence_reshape sequence_reverse sequence_scatter "
      "sequence_softmax",
      same_name);
  add(rules, "lod_reset", lod_reset_rule);
  add(rules, "sequence_slice", lod_from("X"));
  add(rules, "sequence_unpad", lod_from(""));
  add(rules, "sequence_mask", sequence_mask_rule);
  add(rules, "add_position_encoding", of_x(add_position_encoding));

  add(rules, "lstm gru", lod_from("Input"));
  add(rules, "lstm_unit", lod_from(""));
  add(rules, "gru_unit", gru_unit_rule);
  add(rules, "lstmp", lstmp);
  add(rules, "rnn", rnn_rule);

  add(rules, "linear_chain_crf", crf_likelihood);
  add(rules, "crf_decoding", crf_path);
  add(rules, "viterbi_decode", viterbi_decode);
  add(rules, "chunk_eval", chunk_eval_rule);
  add(rules, "warpctc", warpctc_rule);
  add(rules, "ctc_align", ctc_align_rule);
  add(rules, "edit_distance", edit_distance_rule);
  add(rules, "beam_search", lod_from("scores"));
  return rules;
}

}  // namespace lodc::paddle
