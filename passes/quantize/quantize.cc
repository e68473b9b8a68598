#include "lodc/passes/quantize/quantize.h"

#include <map>

#include "lodc/framework/base/names.h"
#include "lodc/framework/graph/prune.h"
#include "lodc/framework/runtime/executor.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/operators/kernels/scalar.h"
#include "lodc/operators/quantized/quantized.h"
#include "lodc/passes/compile.h"
#include "lodc/passes/optimize/nested_rewrite.h"
#include "lodc/passes/quantize/comparison.h"
#include "lodc/passes/quantize/rounding.h"
#include "lodc/passes/quantize/weight_uses.h"

namespace lodc {
namespace {

using UseKind = WeightUse::Kind;

/// The calibration batches, less the feeds that only the parts cut from the program read, such as labels.
std::vector<TensorMap> without_cut_feeds(std::vector<TensorMap> batches, const Program& whole, const Program& cut) {
  for (const VarId feed : whole.arguments(VarKind::feed)) {
    const std::string& name = whole.var(feed).name;
    if (cut.find(name + "#0")) continue;
    for (TensorMap& batch : batches) batch.erase(name);
  }
  return batches;
}

Results run_batch(Executor& executor, const std::vector<TensorMap>& batches, size_t index) {
  return with_place(fmt::format("calibration batch {}", index), [&] { return executor.run(batches[index]); });
}

/// Those of `values` that the program reads.
Scope parameters_of(const Program& program, const Scope& values) {
  Scope needed;
  for (const VarId id : program.block().arguments) {
    const VarDesc& var = program.var(id);
    if (!var.persistable()) continue;
    require(values.find(var.name) != nullptr, "the Scope has no value for {}; train, load or initialize first",
            spell(var.name));
    // The caller may go on writing to memory that it has lent.
    const LoDTensor& value = values.get(var.name);
    needed.set(var.name, value.is_view() ? value.clone() : value);
  }
  return needed;
}

int64_t bytes_in(const Scope& scope) {
  int64_t total = 0;
  for (const auto& entry : scope.tensors()) total += static_cast<int64_t>(entry.second.bytes());
  return total;
}

/// For each weight of a channel, the largest magnitude that it is multiplied by. `x` is rows, or images.
Var peaks_of(const Var& x, const Shape& weights) {
  if (x.rank() == 2) return reduce_max(abs(view(x, x.shape())), {0});
  const Var planes = view(x, {x.dim(0) * (x.dim(1) / weights[1]), weights[1], x.dim(2) * x.dim(3)});
  return broadcast_to(view(reduce_max(abs(planes), {0, 2}), {weights[1], 1}), {weights[1], weights[2] * weights[3]});
}

/// Gives a program int8 weights, and adds their values to its Scope.
class Quantizer {
 public:
  Quantizer(Program& program, Scope& scope, const QuantizeOptions& options)
      : program_(program), scope_(scope), uses_(program, options.keep), threads_(options.threads) {}

  std::vector<QuantizedWeight> run(const std::vector<TensorMap>& batches) {
    rewrite_nested(program_, [&](const OpDesc& op, const std::vector<Var>& inputs) { return survey(op, inputs); });
    require(!weights_.empty(), "there is nothing to quantise: no lookup, product or convolution reads f32 weights");
    find_peaks(batches);
    std::vector<QuantizedWeight> report = round_all();
    rewrite_nested(program_, [&](const OpDesc& op, const std::vector<Var>& inputs) { return replace(op, inputs); });
    return report;
  }

 private:
  struct Weight {
    Var original;
    bool transposed;
    std::set<UseKind> kinds{};
    /// What its products multiply it by, or the images that it is applied to.
    std::vector<Var> operands{};
    /// For each of a channel's weights, the largest magnitude in the calibration batches.
    std::vector<float> peaks{};
    Var codes{}, scale{}, balance{}, restored{};

    /// No other use could undo a balance, and no run shows what a block multiplies by.
    bool can_balance() const {
      const auto is_visible = [](const Var& operand) { return operand.desc().block == BlockId::root; };
      return !kinds.contains(UseKind::lookup) && !kinds.contains(UseKind::storage) &&
             std::ranges::all_of(operands, is_visible);
    }
  };

  std::vector<Var> survey(const OpDesc& op, const std::vector<Var>& inputs) {
    const std::optional<WeightUse> use = uses_.of(op, inputs);
    if (!use) return {};
    const auto [place, is_new] = places_.emplace(std::pair(inputs[use->input].id(), use->transposed), weights_.size());
    if (is_new) weights_.push_back({inputs[use->input], use->transposed});
    Weight& weight = weights_[place->second];
    weight.kinds.insert(use->kind);
    if (use->kind == UseKind::product || use->kind == UseKind::convolution) weight.operands.push_back(inputs.front());
    return {};
  }

  /// Compiles a copy of the program that gives only what `add_outputs` passes to the function that it is given.
  template <class AddOutputs>
  Executor probe(const AddOutputs& add_outputs) const {
    Program copy = program_;
    copy.outputs.clear();
    copy.assumptions.clear();
    add_outputs(
        copy, [&](const Var& var) { copy.outputs.push_back({fmt::format("probe{}", copy.outputs.size()), var.id()}); });
    return {compile(copy), scope_, {.threads = threads_}};
  }

  void find_peaks(const std::vector<TensorMap>& batches) {
    if (std::ranges::none_of(weights_, &Weight::can_balance)) return;
    std::vector<Weight*> owners;
    Executor executor = probe([&](Program& copy, const auto& output) {
      for (Weight& weight : weights_) {
        if (!weight.can_balance()) continue;
        for (const Var& operand : weight.operands) {
          output(peaks_of(Var(copy, operand.id()), weight.original.shape()));
          owners.push_back(&weight);
        }
      }
    });
    for (size_t batch = 0; batch < batches.size(); ++batch) {
      const Results results = run_batch(executor, batches, batch);
      for (size_t k = 0; k < owners.size(); ++k) {
        const std::span<const float> found = results.tensors()[k].values<float>();
        std::vector<float>& peaks = owners[k]->peaks;
        peaks.resize(found.size());
        std::ranges::transform(peaks, found, peaks.begin(), kernels::larger<float>);
      }
    }
  }

  /// For each weight, its value with a row for each channel.
  std::vector<LoDTensor> values() const {
    const auto is_stored = [](const Weight& weight) {
      return weight.original.desc().persistable() && !weight.transposed;
    };
    Results worked_out;
    if (!std::ranges::all_of(weights_, is_stored)) {
      worked_out = probe([&](Program& copy, const auto& output) {
                     for (const Weight& weight : weights_) {
                       const Var value(copy, weight.original.id());
                       if (!is_stored(weight)) output(weight.transposed ? transpose(value, {1, 0}) : value);
                     }
                   }).run();
    }
    std::vector<LoDTensor> all;
    all.reserve(weights_.size());
    for (size_t next = 0; const Weight& weight : weights_)
      all.push_back(is_stored(weight) ? scope_.get(weight.original.desc().name) : worked_out[next++]);
    return all;
  }

  /// `name`, or else that with a number, such that the parameters of a weight can be called after it.
  std::string free_stem(const std::string& name) const {
    const auto is_taken = [&](const std::string& stem) {
      return program_.find(stem + ".int8") || program_.find(stem + ".scale") || program_.find(stem + ".balance");
    };
    std::string stem = name;
    for (int number = 1; is_taken(stem); ++number) stem = fmt::format("{}.{}", name, number);
    return stem;
  }

  Var add_parameter(const std::string& name, const LoDTensor& value) {
    scope_.set(name, value);
    return Builder(program_).parameter(exact_type(value, name), {.name = name, .trainable = false});
  }

  std::vector<QuantizedWeight> round_all() {
    constexpr std::array kind_names{"product", "convolution", "lookup", "storage"};
    std::vector<QuantizedWeight> report;
    const std::vector<LoDTensor> all = values();
    for (size_t k = 0; k < all.size(); ++k) {
      Weight& weight = weights_[k];
      const std::string& name = uses_.name_of(weight.original);
      const RoundedWeights rounded =
          with_place("the weight " + spell(name), [&] { return round_weights(all[k], weight.peaks); });
      const std::string stem = free_stem(name);
      weight.codes = add_parameter(stem + ".int8", rounded.codes);
      weight.scale = add_parameter(stem + ".scale", rounded.scale);
      if (rounded.balance) weight.balance = add_parameter(stem + ".balance", *rounded.balance);
      report.push_back({stem + ".int8",
                        kind_names.at(static_cast<size_t>(*weight.kinds.begin())),
                        {all[k].dims().begin(), all[k].dims().end()},
                        rounded.error,
                        rounded.balance.has_value()});
    }
    return report;
  }

  std::vector<Var> replace(const OpDesc& op, std::vector<Var> inputs) {
    const std::optional<WeightUse> use = uses_.of(op, inputs);
    if (!use) return {};
    Weight& weight = weights_[places_.at({inputs[use->input].id(), use->transposed})];
    if (use->kind == UseKind::lookup) return {take_quantized_rows(weight.codes, weight.scale, inputs[1])};
    if (use->kind == UseKind::convolution)
      return {quantized_convolve(op, inputs[0], weight.codes, weight.scale, weight.balance)};
    if (use->kind == UseKind::product) {
      const Var product = quantized_matmul(inputs[0], weight.codes, weight.scale, weight.balance);
      return {op.attr<double>("alpha") == 1 ? product : scale(product, op.attr<double>("alpha"))};
    }
    if (!weight.restored)
      weight.restored = in_block(program_, BlockId::root, [&] { return dequantize(weight.codes, weight.scale); });
    OpDesc copy = op;
    if (weight.transposed) copy.set_attribute("transpose_Y", true);
    inputs[use->input] = weight.restored;
    return Builder(program_).clone_op(copy, inputs).all();
  }

  Program& program_;
  Scope& scope_;
  WeightUses uses_;
  int threads_;
  std::vector<Weight> weights_;
  /// In `weights_`, by variable and whether it is transposed.
  std::map<std::pair<VarId, bool>, size_t> places_;
};

void require_parameters(const Program& program, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const auto found = program.find(name + "#0");
    require(found && program.var(*found).persistable(), "cannot keep {}: there is no such parameter", spell(name));
  }
}

}  // namespace

Quantized quantize(const Program& program, const Scope& scope, const std::vector<TensorMap>& calibration,
                   const QuantizeOptions& options) {
  require(!calibration.empty(), "quantising needs at least one calibration batch");
  require(!options.fetch.empty() || !program.outputs.empty() || program.updates.empty(),
          "name the outputs to quantise");
  require_parameters(program, options.keep);
  const Program original = for_inference(program, options.fetch);
  const std::vector<TensorMap> batches = without_cut_feeds(calibration, program, original);
  Scope before = parameters_of(original, Scope(scope));  // one version, whatever other threads do
  Executor exact(compile(original), before, {.threads = options.threads});

  Program work = original;
  Scope both = before;
  std::vector<QuantizedWeight> weights = Quantizer(work, both, options).run(batches);
  work.assumptions.clear();
  Quantized result{for_inference(work), {}, {}};
  result.scope = parameters_of(result.program, both);
  result.report = {std::move(weights), {}, bytes_in(before), bytes_in(result.scope)};

  Executor rounded(compile(result.program), result.scope, {.threads = options.threads});
  std::vector<OutputComparison> comparisons(original.outputs.size());
  for (size_t batch = 0; batch < batches.size(); ++batch) {
    const Results wanted = run_batch(exact, batches, batch);
    const Results found = run_batch(rounded, batches, batch);
    for (size_t k = 0; k < comparisons.size(); ++k) comparisons[k].add(wanted[k], found[k]);
  }
  require(!std::ranges::all_of(comparisons, &OutputComparison::empty),
          "the calibration batches give only empty outputs");
  for (size_t k = 0; k < comparisons.size(); ++k)
    result.report.outputs.push_back(comparisons[k].result(original.outputs[k].name));
  return result;
}

}  // namespace lodc
