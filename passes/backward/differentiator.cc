#include "lodc/passes/backward/differentiator.h"

#include <unordered_map>
#include <unordered_set>

#include "lodc/framework/base/names.h"
#include "lodc/framework/graph/graph.h"
#include "lodc/framework/graph/rewriter.h"
#include "lodc/framework/ir/inference.h"
#include "lodc/framework/schema/expansion.h"
#include "lodc/framework/schema/grad_op_maker.h"
#include "lodc/operators/basic_ops.h"

namespace lodc {
namespace {

/// Differentiates the block as a program of its own, and adds at the cursor what the gradients need of that.
std::vector<Var> differentiate_block(Program& program, BlockId block, std::vector<Var> arguments,
                                     const std::vector<Var>& seeds, const std::vector<bool>& wanted, Location where) {
  Program inner = extract_block(program, block);
  BackwardRequest request{.targets = {}, .seeds = {}, .inputs = {}, .stop = {}, .where = where};
  std::vector<size_t> positions;
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (!wanted[k] || !is_float(arguments[k].dtype())) continue;
    request.inputs.push_back(inner.block().arguments[k]);
    positions.push_back(k);
  }
  std::vector<Var> gradients(arguments.size());
  for (size_t k = 0; k < seeds.size(); ++k) {
    if (!seeds[k] || !is_float(seeds[k].dtype())) continue;
    request.targets.push_back(inner.outputs[k].var);
    request.seeds.push_back(inner.declare({inner.unique_name("seed"), seeds[k].type(), VarKind::feed}));
    arguments.push_back(seeds[k]);
  }
  inner.outputs.clear();
  for (const Gradient& gradient : differentiate(inner, request)) inner.outputs.push_back({"", gradient.grad.id()});
  const Graph graph(inner);
  keep_ops(inner, graph.reachable(graph.roots()));
  const std::vector<Var> results = Builder(program).inline_block(inner, BlockId::root, arguments);
  for (size_t k = 0; k < positions.size(); ++k) gradients[positions[k]] = results[k];
  return gradients;
}

class Differentiator {
 public:
  Differentiator(Program& program, const BackwardRequest& request)
      : program_(program),
        request_(request),
        forward_ops_(program.ops().size()),
        forward_vars_(program.var_count()),
        stopped_(request.stop.begin(), request.stop.end()) {}

  std::vector<Gradient> run() {
    const Graph graph(program_);
    on_path_ = graph.reachable(graph.producers(request_.targets));
    for (const VarId input : request_.inputs) {
      require_float(input);
      if (!stopped_.contains(input)) state(input).active = true;
    }
    mark_active(0, forward_ops_);
    for (size_t k = 0; k < request_.targets.size(); ++k) seed(k, graph.producer(request_.targets[k]));
    walk_back(0, forward_ops_);

    const ProvenanceScope scope(program_, {request_.where, Role::backward, "inputs"}, true);
    std::vector<Gradient> result;
    for (const VarId input : request_.inputs) {
      const Var var(program_, input);
      const std::string missing = state(input).parts.empty() ? why_missing(input) : "";
      if (!missing.empty()) state(input).parts = {zeros_like(var).id()};
      result.push_back({var, total(input), missing});
    }
    keep_needed(result);
    return result;
  }

  /// Takes back every op that was added.
  void undo() {
    std::vector<bool> keep(forward_ops_, true);
    keep.resize(program_.ops().size());
    keep_ops(program_, keep);
  }

 private:
  struct State {
    /// It depends on an input, along a path that a gradient can take.
    bool active = false;
    /// Its gradient is the sum of these.
    std::vector<VarId> parts;
    bool named = false;
    /// The op that gives its last part, which is also credited with the sum.
    Provenance last_reader;
  };

  class Maker : public GradOpMaker {
   public:
    Maker(Differentiator& driver, const OpDesc& op) : GradOpMaker(driver.program_, op), driver_(driver) {}

    std::vector<Var> block_gradients(BlockId block, const std::vector<Var>& arguments, const std::vector<Var>& seeds,
                                     const std::vector<bool>& wanted) override {
      return differentiate_block(program(), block, arguments, seeds, wanted, op().provenance.where);
    }

   private:
    Var gradient_of(const Var& output) override {
      return has_gradient(output) ? driver_.total(output.id()) : zeros_like(output);
    }
    bool has_gradient(const Var& output) const override { return !driver_.state(output.id()).parts.empty(); }
    bool is_wanted(const Var& input) const override { return driver_.state(input.id()).active; }
    void contribute(const Var& input, const Var& gradient) override { driver_.contribute(input.id(), gradient); }

    Differentiator& driver_;
  };

  State& state(VarId var) {
    while (states_.size() <= index_of(var)) states_.emplace_back();
    return states_[index_of(var)];
  }

  void require_float(VarId var) const {
    const VarDesc& desc = program_.var(var);
    require(is_float(desc.type.dtype), "{}: {} is {}, and only floats have gradients", request_.where, spell(desc.name),
            desc.type);
  }

  static bool passes_gradient(const OpDesc& op, size_t slot) {
    return op.schema->docs().no_gradient.empty() && op.schema->inputs()[slot].differentiable;
  }

  void mark_active(size_t begin, size_t end) {
    for (size_t position = begin; position < end; ++position) {
      const OpDesc& op = program_.ops()[position];
      bool reached = false;
      for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
        for (const VarId input : op.inputs[slot])
          reached = reached || (state(input).active && passes_gradient(op, slot));
      }
      if (!reached) continue;
      for (const VarId output : flatten(op.outputs)) {
        if (is_float(program_.var(output).type.dtype) && !stopped_.contains(output)) state(output).active = true;
      }
    }
  }

  void seed(size_t index, int producer) {
    const VarId target = request_.targets[index];
    require_float(target);
    if (!state(target).active) return;
    const std::string origin = producer == Graph::none ? "inputs" : program_.ops()[producer].type();
    const ProvenanceScope scope(program_, {request_.where, Role::backward, origin}, true);
    with_place(request_.where, [&] {
      contribute(target,
                 request_.seeds.empty() ? full_like(Var(program_, target), 1) : Var(program_, request_.seeds[index]));
    });
  }

  void contribute(VarId var, const Var& gradient) {
    const VarDesc& desc = program_.var(var);
    const Type& given = gradient.type();
    require(given.dtype == desc.type.dtype &&
                std::ranges::equal(given.shape, desc.type.shape, std::not_fn(provably_different)),
            "{} cannot be the gradient of {}, which is {}", given, spell(desc.name), desc.type);
    const VarId retyped = view(gradient, desc.type.shape, desc.type.lod).id();
    state(var).parts.push_back(retyped);
    state(var).last_reader = *program_.cursor.provenance;
  }

  /// `x@GRAD` is the gradient of a feed's or parameter's first version, and of any other name's last.
  std::string gradient_name(VarId var) const {
    const VarDesc& desc = program_.var(var);
    const auto first = program_.find(desc.name + "#0");
    const bool bare =
        first && program_.var(*first).kind != VarKind::result ? *first == var : program_.find(desc.name) == var;
    return bare ? desc.name + "@GRAD" : fmt::format("{}#{}@GRAD", desc.name, desc.version);
  }

  /// Call it only once every reader of `var` has contributed.
  Var total(VarId var) {
    State& entry = state(var);
    const Provenance credit = entry.last_reader.origin.empty() ? *program_.cursor.provenance : entry.last_reader;
    const ProvenanceScope scope(program_, credit, true);
    if (entry.parts.size() > 1) entry.parts = {sum(vars_of(program_, entry.parts)).id()};
    Var gradient(program_, entry.parts.front());
    if (index_of(var) < forward_vars_ && !entry.named) {
      // An op such as an addition hands on its incoming gradient, which already has a name.
      if (index_of(gradient.id()) < forward_vars_ || !named_.insert(gradient.id()).second) {
        gradient = assign(gradient);
        named_.insert(gradient.id());
      }
      names_.emplace_back(gradient.id(), gradient_name(var));
      entry.parts = {gradient.id()};
      entry.named = true;
    }
    return gradient;
  }

  void walk_back(size_t begin, size_t end) {
    for (size_t position = end; position-- > begin;) {
      const OpDesc& op = program_.ops()[position];
      const std::vector<VarId> outputs = flatten(op.outputs);
      const std::vector<VarId> inputs = flatten(op.inputs);
      if (std::ranges::all_of(outputs, [&](VarId output) { return state(output).parts.empty(); })) continue;
      if (!op.schema->docs().no_gradient.empty() ||
          std::ranges::none_of(inputs, [&](VarId in) { return state(in).active; }))
        continue;
      if (position >= forward_ops_) {
        make_gradient(op);
        continue;
      }
      const ProvenanceScope scope(program_, {op.provenance.where, Role::backward, op.type()}, true);
      try {
        make_gradient(op);
      } catch (const Error& error) {
        fail("{}: cannot differentiate it: {}", title(op), error.what());
      }
    }
  }

  void make_gradient(const OpDesc& op) {
    const OpSchema::Rules& rules = op.schema->rules();
    for (const VarId output : flatten(op.outputs)) {
      if (!state(output).parts.empty()) total(output);
    }
    if (rules.gradient && !(rules.expand_when && rules.expand_when(OpView(program_, op)))) {
      Maker maker(*this, op);
      return rules.gradient(maker);
    }
    require(static_cast<bool>(rules.expand), "{} has no grad-op maker; give its schema one, or a reason to have none",
            op.type());
    // The expansion repeats forward work. What its gradient does not need is dropped, and passes merge the rest.
    const size_t begin = program_.ops().size();
    OpDesc shielded = op;
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      for (VarId& input : shielded.inputs[slot]) {
        if (!passes_gradient(op, slot) && state(input).active) input = stop_gradient(Var(program_, input)).id();
      }
    }
    const std::vector<Var> results = Expansion(program_, shielded).flat_results();
    const size_t end = program_.ops().size();
    mark_active(begin, end);
    const std::vector<VarId> outputs = flatten(op.outputs);
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (!state(outputs[k]).parts.empty() && state(results[k].id()).active)
        contribute(results[k].id(), total(outputs[k]));
    }
    walk_back(begin, end);
  }

  /// For each variable that a target depends on, the op that keeps a gradient from it, and why.
  void find_blockers() {
    for (size_t position = forward_ops_; position-- > 0;) {
      if (!on_path_[position]) continue;
      const OpDesc& op = program_.ops()[position];
      for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
        for (const VarId input : op.inputs[slot]) blockers_.emplace(input, blocker_at(op, slot));
      }
    }
  }

  std::string blocker_at(const OpDesc& op, size_t slot) {
    const std::string blocked = title(op) + " blocks it. ";
    if (!op.schema->docs().no_gradient.empty()) return blocked + op.schema->docs().no_gradient;
    if (!passes_gradient(op, slot))
      return blocked + fmt::format("Its input {} has no gradient.", op.schema->inputs()[slot].name);
    for (const VarId output : flatten(op.outputs)) {
      if (stopped_.contains(output)) return blocked + "Its result is in the stop list.";
      if (!is_float(program_.var(output).type.dtype) && blockers_.contains(output))
        return blocked + "Its result is not a float.";
      if (state(output).parts.empty() && blockers_.contains(output)) return blockers_.at(output);
    }
    return blocked + "It passes no gradient to that input.";
  }

  std::string why_missing(VarId input) {
    if (stopped_.contains(input)) return "it is in the stop list";
    if (blockers_.empty()) find_blockers();
    return blockers_.contains(input) ? blockers_.at(input) : "the loss does not depend on it";
  }

  /// Names the gradients, and drops the added ops that none of them needs.
  void keep_needed(const std::vector<Gradient>& result) {
    std::vector<VarId> kept;
    kept.reserve(names_.size());
    for (const auto& [gradient, name] : names_) kept.push_back(gradient);
    for (const Gradient& gradient : result) kept.push_back(gradient.grad.id());
    const Graph graph(program_);
    std::vector<bool> keep = graph.reachable(graph.producers(kept));
    std::fill_n(keep.begin(), forward_ops_, true);
    keep_ops(program_, keep);
    for (const auto& [gradient, name] : names_) program_.rename(gradient, name);
  }

  Program& program_;
  const BackwardRequest& request_;
  size_t forward_ops_;
  size_t forward_vars_;
  std::unordered_set<VarId> stopped_;
  std::vector<bool> on_path_;
  std::deque<State> states_;
  std::unordered_set<VarId> named_;
  std::vector<std::pair<VarId, std::string>> names_;
  std::unordered_map<VarId, std::string> blockers_;
};

}  // namespace

std::vector<Gradient> differentiate(Program& program, const BackwardRequest& request) {
  require(program.cursor.block == BlockId::root, "{}: gradients cannot be taken inside a sub-block", request.where);
  Differentiator differentiator(program, request);
  try {
    return differentiator.run();
  } catch (...) {
    differentiator.undo();
    throw;
  }
}

}  // namespace lodc
