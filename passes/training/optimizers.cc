#include "lodc/passes/training/optimizers.h"

namespace lodc {
namespace {

/// State that an update op reads in the slot `slot`, and writes in the slot of that name followed by `Out`.
struct Carried {
  std::string slot;
  Var state;
};

template <class Options>
OptimizerOptions shared_part(const Options& options) {
  return {options.learning_rate, options.weight_decay, options.clip_norm, options.require_finite};
}

// Step is a protected type, which a free function can be handed but cannot name.

template <class Step>
void append_update(const Step& step, const char* type, const std::vector<Carried>& carried, Attributes attributes,
                   const char* decay_attribute = "regularization_coeff") {
  Inputs inputs{{"Param", step.parameter}, {"Grad", step.gradient}, {"LearningRate", step.learning_rate}};
  OutputNames outputs{{"ParamOut", step.parameter.desc().name}};
  for (const auto& [slot, state] : carried) {
    inputs.emplace_back(slot, state);
    outputs.emplace_back(slot + "Out", state.desc().name);
  }
  attributes.push_back({decay_attribute, step.weight_decay});
  Builder(step.parameter).append_op(type, inputs, attributes, outputs);
}

template <class Step, class Options>
void append_adam(const Step& step, const char* type, const Options& options, const char* decay_attribute) {
  append_update(step, type,
                {{"Moment1", step.state("moment1", step.parameter.shape(), 0)},
                 {"Moment2", step.state("moment2", step.parameter.shape(), 0)},
                 {"Beta1Pow", step.state("beta1_pow", {}, options.beta1)},
                 {"Beta2Pow", step.state("beta2_pow", {}, options.beta2)}},
                {{"beta1", options.beta1},
                 {"beta2", options.beta2},
                 {"epsilon", options.epsilon},
                 {"lazy_mode", options.lazy && step.is_table}},
                decay_attribute);
}

}  // namespace

void Sgd::update(const Step& step) const { append_update(step, name(), {}, {}); }

Momentum::Momentum(const MomentumOptions& options) : Optimizer(shared_part(options)), options_(options) {}

void Momentum::update(const Step& step) const {
  append_update(step, name(), {{"Velocity", step.state("velocity", step.parameter.shape(), 0)}},
                {{"mu", options_.momentum}, {"use_nesterov", options_.nesterov}});
}

Adagrad::Adagrad(const AdagradOptions& options) : Optimizer(shared_part(options)), options_(options) {
  require(options.initial_accumulator >= 0, "Adagrad's initial_accumulator cannot be {}", options.initial_accumulator);
}

void Adagrad::update(const Step& step) const {
  append_update(step, name(), {{"Moment", step.state("moment", step.parameter.shape(), options_.initial_accumulator)}},
                {{"epsilon", options_.epsilon}});
}

RmsProp::RmsProp(const RmsPropOptions& options) : Optimizer(shared_part(options)), options_(options) {}

void RmsProp::update(const Step& step) const {
  std::vector<Carried> carried{{"MeanSquare", step.state("mean_square", step.parameter.shape(), 0)},
                               {"Moment", step.state("velocity", step.parameter.shape(), 0)}};
  if (options_.centered) carried.push_back({"MeanGrad", step.state("mean_grad", step.parameter.shape(), 0)});
  append_update(step, name(), carried,
                {{"decay", options_.decay},
                 {"momentum", options_.momentum},
                 {"epsilon", options_.epsilon},
                 {"centered", options_.centered}});
}

Adam::Adam(const AdamOptions& options) : Optimizer(shared_part(options)), options_(options) {}

void Adam::update(const Step& step) const { append_adam(step, name(), options_, "regularization_coeff"); }

AdamW::AdamW(const AdamWOptions& options) : Optimizer(shared_part(options)), options_(options) {}

void AdamW::update(const Step& step) const { append_adam(step, name(), options_, "coeff"); }

}  // namespace lodc
