// A step of a scan has few rows, so its products run far below the machine's peak. Whatever needs no state is moved in
// front of the scan, and sums over steps are moved behind it, where each is one product over all rows.

#include <unordered_map>

#include "lodc/framework/graph/graph.h"
#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/operators/control/scan_parts.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

void tidy(Program& program) {
  simplify(program);
  merge_common_subexpressions(program);
  remove_dead_code(program);
}

bool is_product(const OpDesc& op) { return op.type() == "matmul" || op.type() == "quantized_matmul"; }

/// Rebuilds one scan. Its body is held as a program of its own, whose variables are called inner.
class ScanRewrite {
 public:
  explicit ScanRewrite(Rewriter& r)
      : r_(r),
        spec_(scan_spec(r)),
        outputs_(scan_slots(r.program(), r.op().outputs)),
        body_(extract_block(r.program(), r.attr<BlockId>("body"))),
        rows_(step_rows(body_, body_.block())) {}

  void run() {
    // A result that nothing reads gives way to the first state, which costs nothing.
    const std::vector<Var> outputs = outputs_.all();
    for (size_t k = outputs_.states.size(); k < outputs.size(); ++k) {
      if (r_.uses(outputs[k]) == 0) body_.outputs[k].var = body_.outputs.front().var;
    }
    remove_dead_code(body_);
    expand_composites(body_);
    tidy(body_);
    // A block has nowhere to keep the checks of ops that are gone.
    if (!body_.assumptions.empty()) return;
    graph_.emplace(body_);
    std::vector<VarId> results;
    std::ranges::transform(body_.outputs, std::back_inserter(results), &Output::var);
    results_ = outputs_.deal(results);
    arguments_ = spec_.inputs.deal(body_.block().arguments);
    feeds_states_ = graph_->reachable(graph_->producers(results_.states));
    classify();
    hoist();
    rebuild();
  }

 private:
  /// What an inner variable depends on: whole inputs alone, those and its own item, or anything.
  enum class Varies : uint8_t { never, by_item, by_state };

  const Type& type(VarId inner) const { return body_.var(inner).type; }
  Varies varies(VarId inner) const { return varies_.contains(inner) ? varies_.at(inner) : Varies::by_state; }
  const OpDesc* producer(VarId inner) const {
    return graph_->producer(inner) == Graph::none ? nullptr : &body_.ops()[graph_->producer(inner)];
  }
  Dim items() const { return spec_.lod.back().items(); }

  void classify() {
    bool plain = true;
    for (const VarId inner : joined({arguments_.steps, arguments_.context})) plain = plain && type(inner).lod.empty();
    // With sequences in a step there are more extents than its rows, and ops that need them look invariant.
    if (!plain) return;
    classified_ = true;
    for (size_t k = 0; k < arguments_.whole.size(); ++k)
      set_outside(arguments_.whole[k], spec_.inputs.whole[k], Varies::never);
    for (size_t k = 0; k < arguments_.steps.size(); ++k) {
      set_outside(arguments_.steps[k], view(spec_.inputs.steps[k], type(arguments_.steps[k]).with_rows(items()).shape),
                  Varies::by_item);
    }
    for (int position = 0; position < graph_->size(); ++position) {
      const OpDesc& op = body_.ops()[position];
      Varies most = Varies::never;
      for (const VarId input : flatten(op.inputs)) most = std::max(most, varies(input));
      // A level or extent that the body makes is unknown outside it.
      for (const int other : graph_->dependencies(position)) {
        if (!body_.ops()[other].new_levels.empty()) most = Varies::by_state;
      }
      const bool invariant =
          most == Varies::never && !op.schema->can_fail() && op.new_levels.empty() && is_invariant(body_, op, rows_);
      if (!invariant) most = is_row_wise(body_, op, rows_) ? std::max(most, Varies::by_item) : Varies::by_state;
      for (const VarId output : flatten(op.outputs)) varies_[output] = most;
    }
  }

  void set_outside(VarId inner, const Var& outer, Varies how) {
    varies_[inner] = how;
    outside_[inner] = outer;
  }

  /// A copy of an inner op over all items at once.
  OpResult emit_outside(OpDesc op, const std::vector<Var>& inputs) const {
    const auto widen = [&](Dim dim) {
      return dim.substitute([&](Dim symbol) { return symbol == rows_ ? items() : symbol; });
    };
    for (Attribute& attribute : op.attributes) {
      if (const auto* dim = attribute.get_if<Dim>()) attribute = widen(*dim);
      if (const auto* shape = attribute.get_if<Shape>()) {
        Shape widened;
        std::ranges::transform(*shape, std::back_inserter(widened), widen);
        attribute = widened;
      }
    }
    return r_.builder().import_op(body_, std::move(op), inputs);
  }

  /// Emits every op that needs no state. Those whose results end up unused are dead code.
  void hoist() {
    for (const OpDesc& op : body_.ops()) {
      const std::vector<VarId> outputs = flatten(op.outputs);
      if (varies(outputs.front()) == Varies::by_state) continue;
      std::vector<Var> inputs;
      for (const VarId input : flatten(op.inputs)) inputs.push_back(outside_.at(input));
      const std::vector<Var> results = emit_outside(op, inputs).all();
      for (size_t k = 0; k < outputs.size(); ++k) outside_[outputs[k]] = results[k];
    }
  }

  /// True if a step reads the value from outside. Cheap ops stay in the step, where they fuse and stay in cache. A
  /// gradient's activations go outside too, where `keep_scan_values` finds them in the forward scan.
  bool is_fed(VarId inner) const {
    const OpDesc* op = producer(inner);
    if (op == nullptr) return true;
    if (varies(inner) == Varies::never) return op->type() != "fill_constant";
    const bool is_activation = op->type() == "sigmoid" || op->type() == "tanh";
    return varies(inner) == Varies::by_item && (is_projection(*op) || (spec_.rewind && is_activation));
  }

  /// A product, or a product and its bias, which costs nothing more.
  bool is_projection(const OpDesc& op) const {
    if (op.type() != "elementwise_add" || varies(op.input("Y").front()) != Varies::never) return is_product(op);
    const OpDesc* term = producer(op.input("X").front());
    return term != nullptr && is_product(*term);
  }

  /// True if no state needs `inner`, and it is a product or a sum with one, which can then follow the scan.
  bool can_follow(VarId inner) const {
    const OpDesc* op = producer(inner);
    if (op == nullptr || varies(inner) != Varies::by_state || feeds_states_[graph_->producer(inner)] ||
        !is_row_wise(body_, *op, rows_))
      return false;
    const auto is_known_after = [&](VarId input) {
      return varies(input) == Varies::never || has_plain_rows(type(input), rows_);
    };
    const auto follows = [&](VarId input) { return can_follow(input); };
    const std::vector<VarId> inputs = flatten(op->inputs);
    return classified_ && std::ranges::all_of(inputs, is_known_after) &&
           (is_product(*op) || (op->type() == "sum" && std::ranges::any_of(inputs, follows)));
  }

  /// True if the op adds up a term for each row of its inputs that have rows.
  bool sums_over_rows(const OpDesc& op) const {
    const auto plain = [&](const char* slot) { return has_plain_rows(type(op.input(slot).front()), rows_); };
    if (op.type() == "matmul")
      return op.attr<bool>("transpose_X") && !op.attr<bool>("transpose_Y") && plain("X") && plain("Y") &&
             type(op.input("X").front()).rank() == 2;
    if (op.type() == "scatter_rows") return flatten(op.inputs).size() == 2 && plain("Rows") && plain("Index");
    return op.type() == "reduce_sum" && plain("X") && type(op.outputs[0][0]).numel().is_constant();
  }

  /// True if the sum of `inner` over steps can be taken after the scan, from values for each item.
  bool can_sink(VarId inner, int depth = 0) const {
    constexpr int deepest = 8;
    const OpDesc* op = producer(inner);
    if (op == nullptr || depth == deepest || !op->checks.empty()) return false;
    if (sums_over_rows(*op)) return true;
    const bool linear = op->type() == "sum" || op->type() == "view" || op->type() == "concat" ||
                        (op->type() == "scale" && op->attr<double>("bias") == 0);
    return linear && std::ranges::all_of(flatten(op->inputs), [&](VarId input) { return can_sink(input, depth + 1); });
  }

  /// Asks the new scan for a value at every item, unless that is known outside.
  void want_each_item(VarId inner) {
    if (can_follow(inner)) {
      for (const VarId input : flatten(producer(inner)->inputs)) want_each_item(input);
    } else if (varies(inner) == Varies::by_state && !std::ranges::contains(wanted_.steps, inner)) {
      wanted_.steps.push_back(inner);
    }
  }

  void want_terms(VarId inner) {
    const OpDesc& op = *producer(inner);
    for (const VarId input : flatten(op.inputs)) sums_over_rows(op) ? want_each_item(input) : want_terms(input);
  }

  Var at_each_item(VarId inner, const ScanParts<Var>& made) const {
    if (varies(inner) != Varies::by_state) return outside_.at(inner);
    if (can_follow(inner)) {
      std::vector<Var> inputs;
      for (const VarId input : flatten(producer(inner)->inputs)) inputs.push_back(at_each_item(input, made));
      return emit_outside(*producer(inner), inputs);
    }
    const Var value = made.steps[std::ranges::find(wanted_.steps, inner) - wanted_.steps.begin()];
    return type(inner).lod.empty() ? view(value, value.shape()) : value;
  }

  Var sunk(VarId inner, const ScanParts<Var>& made) const {
    const OpDesc& op = *producer(inner);
    std::vector<Var> inputs;
    for (const VarId input : flatten(op.inputs))
      inputs.push_back(sums_over_rows(op) ? at_each_item(input, made) : sunk(input, made));
    return emit_outside(op, inputs);
  }

  /// Marks the ops that the new body needs, and adds the values that it reads from outside to `spec`.
  std::vector<bool> find_needs(ScanSpec& spec, ScanParts<VarId>& taken) const {
    std::vector<bool> needed(body_.ops().size());
    std::vector<bool> seen(body_.var_count());
    for (const VarId inner : wanted_.all()) seen[index_of(inner)] = true;
    const auto feed = [&](size_t kind, VarId inner, const Var& outer) {
      taken.kinds()[kind]->push_back(inner);
      spec.inputs.kinds()[kind]->push_back(outer);
      spec.arguments.kinds()[kind]->push_back(type(inner));
    };
    for (int position = graph_->size() - 1; position >= 0; --position) {
      const OpDesc& op = body_.ops()[position];
      for (const VarId output : flatten(op.outputs)) {
        if (!seen[index_of(output)]) continue;
        is_fed(output) ? feed(varies(output) == Varies::never ? 3 : 1, output, outside_.at(output))
                       : void(needed[position] = true);
      }
      if (!needed[position]) continue;
      for (const VarId input : flatten(op.inputs)) seen[index_of(input)] = true;
      for (const int other : graph_->dependencies(position))
        needed[other] = needed[other] || !body_.ops()[other].new_levels.empty();
    }
    for (size_t kind = 0; kind < 4; ++kind) {
      for (size_t k = 0; k < arguments_.kinds()[kind]->size(); ++k) {
        // An argument with a LoD may be what gives the body a level.
        const VarId inner = (*arguments_.kinds()[kind])[k];
        if (kind == 0 || seen[index_of(inner)] || !type(inner).lod.empty())
          feed(kind, inner, (*spec_.inputs.kinds()[kind])[k]);
      }
    }
    return needed;
  }

  ScanParts<Var> emit_scan() const {
    ScanSpec spec{spec_.lod, spec_.reverse, spec_.rewind, {}, {}};
    ScanParts<VarId> taken;
    const std::vector<bool> needed = find_needs(spec, taken);
    return append_scan(spec, [&](const ScanParts<Var>& in) {
      std::unordered_map<VarId, Var> copies;
      const auto bind = [&](const std::vector<VarId>& inner, const std::vector<Var>& vars) {
        for (size_t k = 0; k < inner.size(); ++k) copies.emplace(inner[k], vars[k]);
      };
      const auto copies_of = [&](const std::vector<VarId>& inner) {
        std::vector<Var> vars;
        std::ranges::transform(inner, std::back_inserter(vars), [&](VarId var) { return copies.at(var); });
        return vars;
      };
      bind(taken.all(), in.all());
      for (size_t position = 0; position < needed.size(); ++position) {
        const OpDesc& op = body_.ops()[position];
        if (needed[position])
          bind(flatten(op.outputs), r_.builder().import_op(body_, op, copies_of(flatten(op.inputs))).all());
      }
      return wanted_.deal(copies_of(wanted_.all()));
    });
  }

  void rebuild() {
    const auto each_used = [&](size_t kind, const std::function<void(const Var&, VarId)>& action) {
      for (size_t k = 0; k < outputs_.kinds()[kind]->size(); ++k) {
        const Var& old = (*outputs_.kinds()[kind])[k];
        if (r_.uses(old) > 0) action(old, (*results_.kinds()[kind])[k]);
      }
    };
    wanted_.states = results_.states;
    each_used(1, [&](const Var&, VarId inner) { want_each_item(inner); });
    each_used(2, [&](const Var&, VarId inner) { wanted_.context.push_back(inner); });
    each_used(3,
              [&](const Var&, VarId inner) { can_sink(inner) ? want_terms(inner) : wanted_.whole.push_back(inner); });

    const ScanParts<Var> made = emit_scan();
    const auto redirect = [&](const Var& old, const Var& value) {
      r_.redirect(old.id(), view(value, old.shape(), old.lod()));
    };
    for (size_t k = 0; k < made.states.size(); ++k) redirect(outputs_.states[k], made.states[k]);
    Dealer<Var> context(made.context);
    Dealer<Var> whole(made.whole);
    each_used(1, [&](const Var& old, VarId inner) { redirect(old, at_each_item(inner, made)); });
    each_used(2, [&](const Var& old, VarId) { redirect(old, context.take(1).front()); });
    each_used(3, [&](const Var& old, VarId inner) {
      redirect(old, can_sink(inner) ? sunk(inner, made) : whole.take(1).front());
    });
    r_.erase();
  }

  Rewriter& r_;
  ScanSpec spec_;
  ScanParts<Var> outputs_;
  Program body_;
  Dim rows_;
  std::optional<Graph> graph_;
  /// By op.
  std::vector<bool> feeds_states_;
  bool classified_ = false;
  ScanParts<VarId> arguments_;
  ScanParts<VarId> results_;
  /// The results of the new body.
  ScanParts<VarId> wanted_;
  std::unordered_map<VarId, Varies> varies_;
  /// For an inner variable that needs no state, its value at all items.
  std::unordered_map<VarId, Var> outside_;
};

}  // namespace

void hoist_from_scans(Program& program) {
  if (std::ranges::none_of(program.ops(), [](const OpDesc& op) { return op.type() == "scan"; })) return;
  rewrite(program, [](Rewriter& r) {
    if (r.is("scan")) ScanRewrite(r).run();
  });
  tidy(program);
}

}  // namespace lodc
