// The functions that make parameters or take functions, and what trains them.

#include "support.h"

namespace lodc::python {
namespace {

using MaybeVar = std::optional<Var>;
using MaybeAttr = std::optional<ParamAttr>;
/// False for no parameter at all.
using Wanted = std::variant<bool, ParamAttr>;
using Vars = std::vector<Var>;
using OneOrMore = std::variant<Var, Vars>;

MaybeAttr attr_of(const Wanted& wanted) {
  if (const auto* attr = std::get_if<ParamAttr>(&wanted)) return *attr;
  return std::get<bool>(wanted) ? MaybeAttr(ParamAttr()) : std::nullopt;
}

Vars list_of(const OneOrMore& given) {
  return std::holds_alternative<Var>(given) ? Vars{std::get<Var>(given)} : std::get<Vars>(given);
}

/// Calls the user's function with each variable as an argument.
nb::object call(const nb::callable& function, const Vars& arguments) { return function(*nb::cast(arguments)); }

template <class T>
T result_as(const nb::object& result, const char* what) {
  T converted;
  require(nb::try_cast(result, converted), "{}: {}, not {}", caller(), what, nb::repr(result).c_str());
  return converted;
}

Vars results_of(const nb::object& result) {
  return list_of(result_as<OneOrMore>(result, "the function must return a Var or a list of them"));
}

/// Binds a layer whose last arguments are `LayerOptions`.
template <class... Own, class... Extra>
void def_layer(nb::module_& layers, const char* name, Var (*layer)(const LayerOptions&, const Arg&, Own...),
               const char* doc, const Extra&... own) {
  const auto with_options = [layer](const Arg& x, Own... rest, const std::string& layer_name,
                                    const std::string& activation, const MaybeAttr& weight, const Wanted& bias) {
    return layer({layer_name, activation, weight.value_or(ParamAttr()), attr_of(bias)}, x, std::move(rest)...);
  };
  layers.def(name, with_options, "x"_a, own..., nb::kw_only(), "name"_a = "", "activation"_a = "",
             "weight"_a = nb::none(), "bias"_a = true, doc);
}

void bind_dense_layers(nb::module_& layers) {
  def_layer(
      layers, "fc", +[](const LayerOptions& options, const Arg& x, int64_t size) { return fc(x, size, options); },
      "A fully connected layer over each row, flattened. `activation` is an op's name.", "size"_a);
  def_layer(
      layers, "sequence_conv",
      +[](const LayerOptions& options, const Arg& x, int64_t size, int64_t window) {
        return sequence_conv(x, size, window, options);
      },
      "A convolution over `window` rows centred on each row, with zeros past the ends of its sequence.", "size"_a,
      "window"_a);
  def_layer(
      layers, "conv2d",
      +[](const LayerOptions& options, const Arg& x, int64_t filters, const Ints& size, Ints strides, Ints paddings,
          Ints dilations, int64_t groups) {
        return conv2d(x, filters, size, {std::move(strides), std::move(paddings), std::move(dilations), groups},
                      options);
      },
      "Filters over images of [batch, channels, height, width].", "filters"_a, "size"_a, "strides"_a = Ints{1, 1},
      "paddings"_a = Ints{0, 0}, "dilations"_a = Ints{1, 1}, "groups"_a = 1);
  layers.def(
      "embedding",
      [](const Arg& ids, int64_t vocabulary, int64_t size, const std::string& name, const MaybeAttr& weight,
         std::optional<int64_t> padding_idx, DType dtype) {
        return embedding(ids, vocabulary, size, {name, weight.value_or(ParamAttr()), padding_idx, dtype});
      },
      "ids"_a, "vocabulary"_a, "size"_a, nb::kw_only(), "name"_a = "", "weight"_a = nb::none(),
      "padding_idx"_a = nb::none(), "dtype"_a = f32,
      "A learned row of `size` numbers for each id. `padding_idx` gives zeros.");
  const LayerNormOptions norm;
  layers.def(
      "layer_norm",
      [](const Arg& x, const std::string& name, int begin_norm_axis, double epsilon, const Wanted& weight,
         const Wanted& bias) {
        return layer_norm(x, {name, begin_norm_axis, epsilon, attr_of(weight), attr_of(bias)});
      },
      "x"_a, nb::kw_only(), "name"_a = "", "begin_norm_axis"_a = norm.begin_norm_axis, "epsilon"_a = norm.epsilon,
      "weight"_a = true, "bias"_a = true, "Standardises each row, and applies a learned scale and bias.");
  const BatchNormOptions batch;
  layers.def(
      "batch_norm",
      [](const Arg& x, const std::string& name, double momentum, double epsilon, bool is_test, bool channels_last) {
        return batch_norm(x, {name, momentum, epsilon, is_test, channels_last});
      },
      "x"_a, nb::kw_only(), "name"_a = "", "momentum"_a = batch.momentum, "epsilon"_a = batch.epsilon,
      "is_test"_a = false, "channels_last"_a = false,
      "Standardises each channel over the batch, and keeps running statistics for inference.");
  layers.def("dropout", dropout, "x"_a, "probability"_a,
             "Zeroes elements and scales up the rest, so that inference passes `x` through.");
  layers.def("softmax_with_cross_entropy", softmax_with_cross_entropy, "logits"_a, "label"_a, "ignore_index"_a = -100,
             "The loss of each row. An integer label is a class, and a float label is a distribution.");
  layers.def(
      "accuracy", [](const Arg& scores, const Var& label, int64_t k) { return accuracy(scores, label, k).ratio; },
      "scores"_a, "label"_a, "k"_a = 1, "How often the label is among the `k` best of a row.");
  layers.def(
      "constant",
      [](Program& program, nb::handle array, std::optional<DType> dtype) {
        Lenders lenders;
        const LoDTensor value = array_from(array, lenders);
        return constant(Builder(program), with_elements(value, dtype.value_or(value.dtype())), caller());
      },
      "program"_a, "array"_a, "dtype"_a = nb::none(), "A small array, written into the program.");
}

void bind_sequence_layers(nb::module_& layers) {
  layers.def(
      "lstm",
      [](const Arg& x, int64_t size, const std::string& name, bool reverse, const MaybeVar& hidden,
         const MaybeVar& cell, bool peepholes) {
        const LstmState state = lstm(x, size, {name, reverse, hidden.value_or(Var()), cell.value_or(Var()), peepholes});
        return std::pair(state.hidden, state.cell);
      },
      "x"_a, "size"_a, nb::kw_only(), "name"_a = "", "reverse"_a = false, "initial_hidden"_a = nb::none(),
      "initial_cell"_a = nb::none(), "peepholes"_a = false,
      "The hidden state and the cell at each row of each innermost sequence.");
  layers.def(
      "gru",
      [](const Arg& x, int64_t size, const std::string& name, bool reverse, const MaybeVar& hidden) {
        return gru(x, size, {name, reverse, hidden.value_or(Var())});
      },
      "x"_a, "size"_a, nb::kw_only(), "name"_a = "", "reverse"_a = false, "initial_hidden"_a = nb::none(),
      "The state at each row of each innermost sequence.");
  constexpr const char* both_ways = "A layer each way, side by side in rows of 2 * `size`.";
  layers.def("bidirectional_lstm", bidirectional_lstm, "x"_a, "size"_a, nb::kw_only(), "name"_a = "", both_ways);
  layers.def("bidirectional_gru", bidirectional_gru, "x"_a, "size"_a, nb::kw_only(), "name"_a = "", both_ways);
  constexpr const char* one_step = "One step, for the cell of a `scan` or the body of a loop.";
  layers.def(
      "lstm_step",
      [](const Arg& x, const Var& hidden, const Var& cell, const std::string& name) {
        const LstmState state = lstm_step(x, {hidden, cell}, name);
        return std::pair(state.hidden, state.cell);
      },
      "x"_a, "hidden"_a, "cell"_a, nb::kw_only(), "name"_a = "", one_step);
  layers.def("gru_step", gru_step, "x"_a, "hidden"_a, nb::kw_only(), "name"_a = "", one_step);
  layers.def(
      "multi_head_attention",
      [](const Arg& x, int64_t heads, const std::string& name, bool causal, const MaybeVar& memory) {
        return multi_head_attention(x, heads, {name, causal, memory.value_or(Var())});
      },
      "x"_a, "heads"_a, nb::kw_only(), "name"_a = "", "causal"_a = false, "memory"_a = nb::none(),
      "Attention within each innermost sequence, or over that of `memory`, with its four projections.");
  layers.def(
      "crf_transition",
      [](const Arg& emission, const MaybeAttr& attr) { return crf_transition(emission, attr.value_or(ParamAttr())); },
      "emission"_a, "attr"_a = nb::none(), "The parameter that `ops.linear_chain_crf` and `ops.crf_decoding` take.");
}

void bind_control_flow(nb::module_& layers) {
  layers.def("zero_state", zero_state, "x"_a, "row_shape"_a, "level"_a = -1,
             "Zeros with a row for each sequence of `x`.");
  layers.def(
      "scan",
      [](const nb::callable& cell, const OneOrMore& inputs, const OneOrMore& states, const Vars& context, bool reverse,
         int level) {
        const auto step = [&](const ScanStep& in) {
          Vars arguments = in.inputs;
          for (const Vars* more : {&in.states, &in.context})
            arguments.insert(arguments.end(), more->begin(), more->end());
          const Vars results = results_of(call(cell, arguments));
          const auto outputs = results.begin() + std::min(std::ssize(results), std::ssize(in.states));
          return CellResult{{results.begin(), outputs}, {outputs, results.end()}};
        };
        const ScanResult result = scan(list_of(inputs), list_of(states), step, {reverse, context, level}, caller());
        return std::pair(result.outputs, result.final_states);
      },
      "cell"_a, "inputs"_a, "states"_a, nb::kw_only(), "context"_a = nb::tuple(), "reverse"_a = false, "level"_a = -1,
      "Runs `cell(*inputs, *states, *context)` along each sequence. It returns the new states and then any outputs, "
      "which "
      "by default are those states. The results are the outputs at each row, and each sequence's last states.");
  layers.def(
      "cond",
      [](const Arg& condition, const nb::callable& if_true, const nb::callable& if_false) {
        return cond(condition, [&] { return results_of(if_true()); }, [&] { return results_of(if_false()); });
      },
      "condition"_a, "if_true"_a, "if_false"_a,
      "The results of the branch that one bool picks. Only that branch runs.");
  layers.def(
      "while_loop",
      [](const nb::callable& condition, const nb::callable& body, const OneOrMore& initial,
         const std::vector<size_t>& varying) {
        return while_loop(
            [&](const Vars& carried) {
              return result_as<Var>(call(condition, carried), "the condition must return a Var");
            },
            [&](const Vars& carried) { return results_of(call(body, carried)); }, list_of(initial), {varying},
            caller());
      },
      "condition"_a, "body"_a, "initial"_a, nb::kw_only(), "varying"_a = nb::tuple(),
      "Replaces the values by `body(*values)` while `condition(*values)`. `varying` lists those whose constant rows "
      "change.");
  layers.def(
      "beam_decode",
      [](const nb::callable& step, const OneOrMore& states, int64_t beam_size, int64_t start_id, int64_t end_id,
         Dim max_length) {
        const auto extend = [&](const Prefixes& prefixes) {
          Vars arguments{prefixes.ids, prefixes.last};
          arguments.insert(arguments.end(), prefixes.states.begin(), prefixes.states.end());
          const Vars results = results_of(call(step, arguments));
          require(!results.empty(), "the step must return scores");
          return Continuations{results.front(), {results.begin() + 1, results.end()}};
        };
        const Hypotheses found =
            beam_decode(list_of(states), extend, {beam_size, start_id, end_id, max_length}, caller());
        return std::pair(found.ids, found.scores);
      },
      "step"_a, "states"_a, nb::kw_only(), "beam_size"_a = BeamOptions().beam_size,
      "start_id"_a = BeamOptions().start_id, "end_id"_a = BeamOptions().end_id,
      "max_length"_a = BeamOptions().max_length,
      "The ids and scores of each source's best hypotheses. `step(ids, last_id, *states)` returns the score of each "
      "next id, "
      "and then the new states.");
}

using Rate = std::variant<double, Var>;

LearningRate rate_of(const Rate& rate) {
  return std::visit([](const auto& either) { return LearningRate(either); }, rate);
}

/// Binds an optimiser whose options are a rate, `Own`, and then those that all have.
template <class Kind, class Options, class... Own, class... Extra>
void def_optimizer(nb::module_& module, const char* name, const Extra&... own) {
  const Options usual;
  const auto make = [](Kind* self, const Rate& rate, Own... rest, double decay, std::optional<double> clip_norm,
                       bool finite) { new (self) Kind(Options{rate_of(rate), rest..., decay, clip_norm, finite}); };
  nb::class_<Kind, Optimizer>(module, name)
      .def("__init__", make, "learning_rate"_a = std::get<double>(usual.learning_rate), nb::kw_only(), own...,
           "weight_decay"_a = usual.weight_decay, "clip_norm"_a = nb::none(),
           "require_finite"_a = usual.require_finite);
}

/// Warnings are raised afterwards, since a filter may turn one into an exception.
template <class Action>
std::vector<Gradient> differentiate(const std::vector<VarOrName>& wrt, const std::vector<VarOrName>& stop,
                                    const Action& action) {
  std::vector<std::string> warnings;
  std::vector<Gradient> found =
      action({references(wrt), references(stop), [&](const std::string& text) { warnings.push_back(text); }});
  for (const std::string& text : warnings) {
    if (PyErr_WarnEx(PyExc_UserWarning, text.c_str(), 1) != 0) throw nb::python_error();
  }
  return found;
}

void bind_schedules(nb::module_& schedules) {
  schedules.def(
      "step_count", [](Program& program) { return step_count(Builder(program), caller()); }, "program"_a,
      "How many training steps have succeeded before this one.");
  schedules.def("exponential_decay", exponential_decay, "step"_a, "rate"_a, "factor"_a, "steps"_a,
                "staircase"_a = false);
  schedules.def("piecewise_decay", piecewise_decay, "step"_a, "boundaries"_a, "rates"_a);
  schedules.def("polynomial_decay", polynomial_decay, "step"_a, "rate"_a, "steps"_a, "end_rate"_a = 0.0,
                "power"_a = 1.0);
  schedules.def("cosine_decay", cosine_decay, "step"_a, "rate"_a, "steps"_a, "end_rate"_a = 0.0);
  schedules.def("noam_decay", noam_decay, "step"_a, "model_width"_a, "warm_up_steps"_a, "rate"_a = 1.0);
  schedules.def(
      "warm_up", [](const Arg& step, int64_t steps, const Rate& rate) { return warm_up(step, steps, rate_of(rate)); },
      "step"_a, "steps"_a, "rate"_a);
}

}  // namespace

void bind_layers(nb::module_& layers) {
  layers.doc() = "Layers, which make their own parameters (NAME.w, NAME.b), and control flow.";
  bind_dense_layers(layers);
  bind_sequence_layers(layers);
  bind_control_flow(layers);
}

void bind_training(nb::module_& module) {
  using Refs = std::vector<VarOrName>;
  nb::class_<Gradient>(module, "Gradient")
      .def_rw("var", &Gradient::var)
      .def_rw("grad", &Gradient::grad, "Named NAME@GRAD. Zeros if it is missing.")
      .def_ro("missing", &Gradient::missing, "Why no gradient reaches `var`; empty if one does.");
  module.def(
      "append_backward",
      [](const Arg& loss, const Refs& wrt, const Refs& stop) {
        return differentiate(wrt, stop, [&](const BackwardOptions& options) { return append_backward(loss, options); });
      },
      "loss"_a, "wrt"_a = nb::tuple(), "stop"_a = nb::tuple(),
      "Adds the ops that differentiate the sum of `loss`, by default with respect to every trainable parameter.");
  module.def(
      "gradients",
      [](const OneOrMore& targets, const OneOrMore& inputs, const Vars& seeds, const Refs& stop) {
        return gradients(list_of(targets), list_of(inputs), {seeds, references(stop)}, caller());
      },
      "targets"_a, "inputs"_a, "seeds"_a = nb::tuple(), "stop"_a = nb::tuple(),
      "The gradient of the targets' sum for each input, as ordinary variables.");
  module.def("freeze", freeze, "parameter"_a,
             "Leaves it out of any later `append_backward` or `minimize` that does not name it.");
  module.def(
      "clip_by_global_norm",
      [](const std::vector<Gradient>& all, double max_norm) { return clip_by_global_norm(all, max_norm, caller()); },
      "gradients"_a, "max_norm"_a);

  nb::class_<Optimizer>(module, "Optimizer",
                        "Adds the ops that update parameters. A learning rate may be a Var, such as a schedule.")
      .def(
          "minimize",
          [](const Optimizer& self, const Arg& loss, const Refs& wrt, const Refs& stop) {
            return differentiate(wrt, stop,
                                 [&](const BackwardOptions& options) { return self.minimize(loss, options); });
          },
          "loss"_a, "wrt"_a = nb::tuple(), "stop"_a = nb::tuple(), "`append_backward`, then `apply`.")
      .def(
          "apply", [](const Optimizer& self, const std::vector<Gradient>& all) { self.apply(all, caller()); },
          "gradients"_a);
  const MomentumOptions momentum;
  const AdagradOptions adagrad;
  const RmsPropOptions rms;
  const AdamOptions adam;
  def_optimizer<Sgd, SgdOptions>(module, "Sgd");
  def_optimizer<Momentum, MomentumOptions, double, bool>(module, "Momentum", "momentum"_a = momentum.momentum,
                                                         "nesterov"_a = momentum.nesterov);
  def_optimizer<Adagrad, AdagradOptions, double, double>(module, "Adagrad", "epsilon"_a = adagrad.epsilon,
                                                         "initial_accumulator"_a = adagrad.initial_accumulator);
  def_optimizer<RmsProp, RmsPropOptions, double, double, double, bool>(
      module, "RmsProp", "decay"_a = rms.decay, "epsilon"_a = rms.epsilon, "momentum"_a = rms.momentum,
      "centered"_a = rms.centered);
  const auto def_adam = [&]<class Kind, class Options>(const char* name) {
    def_optimizer<Kind, Options, double, double, double, bool>(
        module, name, "beta1"_a = adam.beta1, "beta2"_a = adam.beta2, "epsilon"_a = adam.epsilon, "lazy"_a = adam.lazy);
  };
  def_adam.operator()<Adam, AdamOptions>("Adam");
  def_adam.operator()<AdamW, AdamWOptions>("AdamW");

  nb::module_ schedules = module.def_submodule("schedules", "Learning rates that are functions of the step count.");
  bind_schedules(schedules);
}

}  // namespace lodc::python
