// Every recurrent op is a scan over an ordinary cell, so a user's own cell gets the same passes and kernels.

#include "lodc/operators/nn/recurrent.h"

#include "lodc/operators/control/scan.h"
#include "lodc/operators/nn/layer_support.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

Var activate(const std::string& function, const Var& x) { return function == "identity" ? x : unary(function, x); }

/// The choices for an activation, with its default first.
std::vector<std::string> activations(const std::string& usual) {
  std::vector<std::string> choices{"sigmoid", "tanh", "relu", "identity"};
  std::erase(choices, usual);
  choices.insert(choices.begin(), usual);
  return choices;
}

/// D, from a Weight of [D, gates * D].
Dim hidden_size(Expansion& e, int gates) {
  const Var input = e.input("Input");
  const Var weight = e.input("Weight");
  require(input.rank() == 2 && weight.rank() == 2, "Input and Weight must be matrices");
  e.require_equal(weight.dim(1), weight.dim(0) * gates,
                  fmt::format("the columns of Weight and {} times its rows", gates));
  e.require_equal(input.dim(1), weight.dim(1), "the columns of Input and Weight");
  return weight.dim(0);
}

Var initial_state(Expansion& e, const char* slot, Dim size) {
  const Var input = e.input("Input");
  if (!e.has_input(slot)) return zero_state(input, {size});
  e.require_same_shape(e.input(slot).shape(), {input.type().level().groups(), size},
                       fmt::format("{} and a row for each sequence", slot));
  return e.input(slot);
}

struct LstmCell {
  std::string gate = "sigmoid";
  std::string cell = "tanh";
  std::string candidate = "tanh";
  /// For the input, forget and output gates, or none.
  std::vector<Var> peepholes{};

  /// `blocks` are the sums for the candidate, and for the input, forget and output gates.
  LstmState step(const std::vector<Var>& blocks, const Var& previous) const {
    const auto gate_of = [&](int k, const Var& seen) {
      return activate(gate, peepholes.empty() ? blocks[k] : blocks[k] + seen * peepholes[k - 1]);
    };
    const Var next = gate_of(1, previous) * activate(candidate, blocks[0]) + gate_of(2, previous) * previous;
    return {gate_of(3, next) * activate(cell, next), next};
  }
};

void expand_lstm(Expansion& e) {
  const Dim size = hidden_size(e, 4);
  LstmCell cell{e.attr<std::string>("gate_activation"), e.attr<std::string>("cell_activation"),
                e.attr<std::string>("candidate_activation")};
  const bool peepholes = e.attr<bool>("use_peepholes");
  const Dim biases = size * (peepholes ? 7 : 4);
  e.require_equal(e.input("Bias").type().numel(), biases,
                  peepholes ? "the size of Bias and 7 * D" : "the size of Bias and 4 * D");
  Var bias = view(e.input("Bias"), {biases});
  if (peepholes) {
    const std::vector<Var> parts = split(bias, {size * 4, size, size, size}, 0);
    bias = parts.front();
    cell.peepholes.assign(parts.begin() + 1, parts.end());
  }
  const ScanResult result =
      scan({e.input("Input") + bias}, {initial_state(e, "H0", size), initial_state(e, "C0", size)},
           [&](const ScanStep& step) {
             const LstmState next =
                 cell.step(split(step.inputs[0] + matmul(step.states[0], e.input("Weight")), 4, 1), step.states[1]);
             return CellResult{{next.hidden, next.cell}};
           },
           {.reverse = e.attr<bool>("is_reverse")});
  e.set_output("Hidden", result.outputs[0]);
  e.set_output("Cell", result.outputs[1]);
}

OpSchema lstm_op() {
  return OpSchema("lstm", "An LSTM over each innermost sequence. Gradients flow through both results.")
      .example(
          "x = [([1, 0, 0, 0], [0, 0, 0, 0])]; w = [[0, 0, 0, 0]]; b = [0, 0, 0, 0]; lstm(x, w, b, "
          "use_peepholes=false, "
          "candidate_activation=identity, cell_activation=identity) -> [([0.25], [0.125])], [([0.5], [0.25])]")
      .input("Input",
             "[rows, 4 * D], already projected. Its blocks are the candidate and the input, forget and output gates.",
             floats)
      .input("Weight", "[D, 4 * D].", floats)
      .input("Bias", "4 * D numbers; with peepholes, 3 * D more for the input, forget and output gates.", floats)
      .input("H0", "[sequences, D]; by default zeros.", {.types = float_types, .optional = true})
      .input("C0", "Likewise.", {.types = float_types, .optional = true})
      .output("Hidden")
      .output("Cell")
      .attr("use_peepholes", true)
      .attr("is_reverse", false)
      .choice("gate_activation", activations("sigmoid"))
      .choice("cell_activation", activations("tanh"))
      .choice("candidate_activation", activations("tanh"))
      .expand(expand_lstm);
}

OpSchema lstm_unit_op() {
  return OpSchema("lstm_unit", "One step of an LSTM, from the sums of its gates.")
      .example("x = [[0, 0, 0, 0]]; c = [[2]]; lstm_unit(x, c) -> [[1]], [[0.380797]]")
      .input(
          "X",
          "[rows, 4 * D]. Unlike `lstm`'s, its blocks are the input, forget and output gates and then the candidate.",
          floats)
      .input("C_prev", "[rows, D].", floats)
      .output("C")
      .output("H")
      .attr("forget_bias", 0.0)
      .expand([](Expansion& e) {
        require(e.input("X").rank() == 2, "X must be a matrix");
        const std::vector<Var> blocks = split(e.input("X"), 4, 1);
        e.require_same_shape(blocks[0].shape(), e.input("C_prev").shape(), "a quarter of X, and C_prev");
        const LstmState next = LstmCell().step(
            {blocks[3], blocks[0], blocks[1] + e.attr<double>("forget_bias"), blocks[2]}, e.input("C_prev"));
        e.set_output("C", next.cell);
        e.set_output("H", next.hidden);
      });
}

class GruCell {
 public:
  explicit GruCell(Expansion& e) : op_(e), size_(hidden_size(e, 3)) {
    const std::vector<Var> weights = split(view(e.input("Weight"), {size_ * size_ * 3}), {size_ * size_ * 2, -1}, 0);
    gate_weight_ = view(weights[0], {size_, size_ * 2});
    candidate_weight_ = view(weights[1], {size_, size_});
    if (e.has_input("Bias")) e.require_equal(e.input("Bias").type().numel(), size_ * 3, "the size of Bias and 3 * D");
    input = e.has_input("Bias") ? e.input("Input") + view(e.input("Bias"), {size_ * 3}) : e.input("Input");
  }

  /// With the bias.
  Var input;
  Dim size() const { return size_; }

  Var step(const Var& x, const Var& previous) const {
    const std::vector<Var> own = split(x, 3, 1);
    const std::vector<Var> carried = split(matmul(previous, gate_weight_), 2, 1);
    const Var update = activate(op_.attr<std::string>("gate_activation"), own[0] + carried[0]);
    const Var reset = activate(op_.attr<std::string>("gate_activation"), own[1] + carried[1]);
    const Var candidate =
        activate(op_.attr<std::string>("activation"), own[2] + matmul(reset * previous, candidate_weight_));
    return op_.attr<bool>("origin_mode") ? candidate + update * (previous - candidate)
                                         : previous + update * (candidate - previous);
  }

 private:
  const OpAttributes& op_;
  Dim size_;
  Var gate_weight_;
  Var candidate_weight_;
};

OpSchema& add_gru_operands(OpSchema& schema) {
  return schema
      .input("Weight", "Declared as [D, 3 * D], but in memory a [D, 2 * D] matrix for the gates and then a [D, D] one.",
             floats)
      .input("Bias", "3 * D numbers.", {.types = float_types, .optional = true})
      .output("Hidden")
      .choice("activation", activations("tanh"))
      .choice("gate_activation", activations("sigmoid"))
      .attr("origin_mode", false, "The update gate weighs the old state, not the candidate.");
}

constexpr const char* gru_input =
    "[rows, 3 * D], already projected. Its blocks are the update and reset gates and the candidate.";

OpSchema gru_op() {
  OpSchema schema("gru",
                  "A GRU over each innermost sequence. The reset gate comes before the product, unlike PyTorch's.");
  return add_gru_operands(schema.input("Input", gru_input, floats))
      .example("x = [([0, 0, 4], [0, 0, 0])]; w = [[0, 0, 0]]; gru(x, w, activation=relu) -> [([2], [1])]")
      .input("H0", "[sequences, D]; by default zeros.", {.types = float_types, .optional = true})
      .attr("is_reverse", false)
      .expand([](Expansion& e) {
        const GruCell cell(e);
        const auto step = [&](const ScanStep& in) { return CellResult{{cell.step(in.inputs[0], in.states[0])}}; };
        e.set_output("Hidden", scan({cell.input}, {initial_state(e, "H0", cell.size())}, step,
                                    {.reverse = e.attr<bool>("is_reverse")})
                                   .outputs[0]);
      });
}

OpSchema gru_unit_op() {
  OpSchema schema("gru_unit", "One step of `gru`.");
  return add_gru_operands(schema.input("Input", gru_input, floats).input("HiddenPrev", "[rows, D].", floats))
      .example("x = [[0, 0, 4]]; h = [[0]]; w = [[0, 0, 0]]; gru_unit(x, h, w, activation=relu) -> [[2]]")
      .expand([](Expansion& e) {
        const GruCell cell(e);
        e.require_same_shape(e.input("HiddenPrev").shape(), {cell.input.dim(0), cell.size()},
                             "HiddenPrev and a row for each of Input's");
        e.set_output("Hidden", cell.step(cell.input, e.input("HiddenPrev")));
      });
}

/// The parameters of a recurrent layer, and its input projected by the first.
struct RecurrentLayer : Layer {
  Var projected;
  Var weight;
  Var bias;

  RecurrentLayer(const Arg& x, const char* kind, const std::string& name, Dim size, int gates, int extra_biases = 0)
      : Layer(x, kind, name) {
    require(x.rank() == 2, "{}: {} needs rows of numbers, [rows, width], but is given {}", x.where, kind,
            static_cast<const Var&>(x));
    const DType dtype = is_float(x.dtype()) ? x.dtype() : f32;
    projected = mul(x, parameter("w", {dtype, {x.dim(1), size * gates}}, {}, init::xavier()));
    weight = parameter("recurrent", {dtype, {size, size * gates}}, {}, init::xavier());
    bias = parameter("b", {dtype, {size * (gates + extra_biases)}}, {}, init::constant(0));
  }
};

Var both_ways(const Arg& x, const std::string& name, const std::function<Var(const RecurrentOptions&)>& run) {
  const ProvenanceScope scope(x);
  const auto one_way = [&](const char* suffix, bool reverse) {
    return run({.name = name.empty() ? "" : name + suffix, .reverse = reverse});
  };
  return concat({one_way(".forward", false), one_way(".backward", true)}, 1);
}

}  // namespace

std::vector<OpSchema> recurrent_ops() { return {lstm_op(), lstm_unit_op(), gru_op(), gru_unit_op()}; }

LstmState lstm(const Arg& x, int64_t size, const RecurrentOptions& options) {
  const RecurrentLayer layer(x, "lstm", options.name, size, 4, options.peepholes ? 3 : 0);
  const OpResult result = append_op("lstm",
                                    {{"Input", layer.projected},
                                     {"Weight", layer.weight},
                                     {"Bias", layer.bias},
                                     {"H0", options.initial_hidden},
                                     {"C0", options.initial_cell}},
                                    {{"use_peepholes", options.peepholes}, {"is_reverse", options.reverse}});
  return {result["Hidden"], result["Cell"]};
}

Var gru(const Arg& x, int64_t size, const RecurrentOptions& options) {
  require(!options.initial_cell && !options.peepholes, "{}: a GRU has no cell and no peepholes", x.where);
  const RecurrentLayer layer(x, "gru", options.name, size, 3);
  return append_op(
      "gru",
      {{"Input", layer.projected}, {"Weight", layer.weight}, {"Bias", layer.bias}, {"H0", options.initial_hidden}},
      {{"is_reverse", options.reverse}});
}

Var bidirectional_lstm(const Arg& x, int64_t size, const std::string& name) {
  return both_ways(x, name, [&](const RecurrentOptions& options) { return lstm(x, size, options).hidden; });
}

Var bidirectional_gru(const Arg& x, int64_t size, const std::string& name) {
  return both_ways(x, name, [&](const RecurrentOptions& options) { return gru(x, size, options); });
}

LstmState lstm_step(const Arg& x, const LstmState& previous, const std::string& name) {
  const RecurrentLayer layer(x, "lstm", name, previous.hidden.dim(-1), 4);
  return LstmCell().step(split(layer.projected + layer.bias + matmul(previous.hidden, layer.weight), 4, 1),
                         previous.cell);
}

Var gru_step(const Arg& x, const Var& previous, const std::string& name) {
  const RecurrentLayer layer(x, "gru", name, previous.dim(-1), 3);
  return append_op(
      "gru_unit",
      {{"Input", layer.projected}, {"HiddenPrev", previous}, {"Weight", layer.weight}, {"Bias", layer.bias}});
}

}  // namespace lodc
