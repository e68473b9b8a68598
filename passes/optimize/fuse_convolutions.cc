// Each op that follows a convolution is taken into it in turn, in the order in which `fused_convolve` applies them.

#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/operators/nn/patches.h"
#include "lodc/operators/pointwise/pointwise.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

bool is_convolution(const OpDesc& op) {
  return op.type() == "convolve" || op.type() == "fused_convolve" || op.type() == "quantized_convolve";
}

/// A convolution that the current op alone needs, and that has no activation yet.
class Convolution {
 public:
  /// `seen` is its result or a view of that, and is read `uses` times by the ops that are to be taken in.
  static std::optional<Convolution> giving(Rewriter& r, const Var& seen, int uses = 1) {
    if (seen.shape() != r.output("Out").shape() || r.uses(seen) != uses) return {};
    auto source = r.producer(seen);
    while (source && source->op().type() == "view" && r.uses(source->input("X")) == 1)
      source = r.producer(source->input("X"));
    if (!source || !is_convolution(source->op())) return {};
    Convolution found(r, *source);
    return found.steps_.activation == "none" ? std::optional(found) : std::nullopt;
  }

  /// One number for each filter, if that is all that `reader` gets from `operand`. Otherwise it is empty.
  Var for_each_filter(const OpDesc& reader, const Var& operand) const {
    const Dim filters = maps().dim(1);
    if (operand.type().numel() == 1) return broadcast_to(view(operand, {1}), {filters});
    const Type& type = r_->output("Out").type();
    const auto axis = std::ranges::find(operand.shape(), filters) - operand.shape().begin();
    if (axis == operand.rank() || operand.type().numel() != filters) return {};
    const int leading = broadcast_offset(reader, operand.type(), type.rank()) + static_cast<int>(axis);
    return type.numel(0, leading) == maps().dim(0) ? view(operand, {filters}) : Var();
  }

  Var for_each_filter(double number) const {
    return fill_constant(r_->builder(), {maps().dim(1)}, maps().dtype(), number);
  }

  // Each of these says whether it could take the current op in.

  /// Either may be empty.
  bool scale_and_shift(const Var& factor, const Var& term) {
    if (steps_.addend || (!factor && !term)) return false;
    if (factor) steps_.scale = steps_.scale ? steps_.scale * factor : factor;
    if (factor && steps_.shift) steps_.shift = steps_.shift * factor;
    if (term) steps_.shift = steps_.shift ? steps_.shift + term : term;
    return replace();
  }

  bool add(const Var& other) {
    if (steps_.addend || other.shape() != r_->output("Out").shape()) return false;
    steps_.addend = view(other, maps().shape());
    return replace();
  }

  bool clip(double low, double high) { return activate("clip", {low, high}); }
  bool gate(double low, double high, double factor, double term) { return activate("gate", {low, high, factor, term}); }
  bool leak(const Var& slopes) { return (steps_.alpha = slopes) && activate("leak", {}); }

 private:
  Convolution(Rewriter& r, const OpVars& op) : r_(&r), op_(op), steps_(finishing_of(op)) {}

  Var maps() const { return op_.output("Out"); }

  bool activate(const char* activation, std::vector<double> constants) {
    steps_.activation = activation;
    steps_.constants = std::move(constants);
    return replace();
  }

  bool replace() {
    r_->replace(view(convolve_and_finish(op_, steps_), r_->output("Out").shape(), r_->output("Out").lod()));
    return true;
  }

  Rewriter* r_;
  OpVars op_;
  FinishingSteps steps_;
};

/// The op of this type that gives `var` to just one reader.
std::optional<OpVars> sole_source(const Rewriter& r, const Var& var, std::string_view type) {
  return r.uses(var) == 1 ? r.producer(var, type) : std::nullopt;
}

/// What a `scale` op adds after it has multiplied.
double term_of(const OpAttributes& scale) {
  return scale.attr<double>("bias") * (scale.attr<bool>("bias_after_scale") ? 1 : scale.attr<double>("scale"));
}

/// x * clip(a * x + b) * c, as `hard_swish` is.
bool absorb_gate(Rewriter& r, const Var& x, const Var& gate) {
  const auto outer = sole_source(r, gate, "scale");
  const double c = outer ? outer->attr<double>("scale") : 1;
  const auto clip = sole_source(r, outer ? outer->input("X") : gate, "clip");
  if (!clip || !(c > 0) || !std::isfinite(c) || (outer && term_of(*outer) != 0)) return false;
  const auto inner = sole_source(r, clip->input("X"), "scale");
  auto convolution = Convolution::giving(r, x, 2);
  return inner && inner->input("X").id() == x.id() && convolution &&
         convolution->gate(clip->attr<double>("min") * c, clip->attr<double>("max") * c,
                           inner->attr<double>("scale") * c, term_of(*inner) * c);
}

/// where(x > 0, x, x * slopes), as `prelu` is.
void absorb_leak(Rewriter& r) {
  const Var x = r.input("X");
  const auto test = sole_source(r, r.input("Condition"), "greater_than");
  const auto product = sole_source(r, r.input("Y"), "elementwise_mul");
  if (!test || !product || test->input("X").id() != x.id() || product->input("X").id() != x.id()) return;
  const auto zero = r.producer(test->input("Y"), "fill_constant");
  auto convolution = Convolution::giving(r, x, 3);
  if (convolution && zero && zero->attr<double>("value") == 0)
    convolution->leak(convolution->for_each_filter(product->op(), product->input("Y")));
}

bool absorb_binary(Rewriter& r, const Var& x, const Var& other) {
  if (r.is("elementwise_mul") && absorb_gate(r, x, other)) return true;
  auto convolution = Convolution::giving(r, x);
  if (!convolution) return false;
  const Var each = convolution->for_each_filter(r.op(), other);
  if (r.is("elementwise_mul")) return convolution->scale_and_shift(each, {});
  if (r.is("elementwise_sub")) return each && convolution->scale_and_shift({}, -each);
  return convolution->scale_and_shift({}, each) || convolution->add(other);
}

void absorb_unary(Rewriter& r) {
  auto convolution = Convolution::giving(r, r.input("X"));
  if (!convolution) return;
  if (r.is("relu")) convolution->clip(0, std::numeric_limits<double>::infinity());
  if (r.is("clip")) convolution->clip(r.attr<double>("min"), r.attr<double>("max"));
  if (r.is("leaky_relu")) convolution->leak(convolution->for_each_filter(r.attr<double>("alpha")));
  if (r.is("scale"))
    convolution->scale_and_shift(convolution->for_each_filter(r.attr<double>("scale")),
                                 convolution->for_each_filter(term_of(r)));
}

void absorb(Rewriter& r) {
  const std::vector<Var> in = vars_of(r.program(), flatten(r.op().inputs));
  if (r.is("relu") || r.is("clip") || r.is("leaky_relu") || r.is("scale")) absorb_unary(r);
  if (r.is("where")) absorb_leak(r);
  if (r.is("elementwise_sub")) absorb_binary(r, in[0], in[1]);
  if (r.is("elementwise_add") || r.is("elementwise_mul") || (r.is("sum") && in.size() == 2)) {
    if (!absorb_binary(r, in[0], in[1])) absorb_binary(r, in[1], in[0]);
  }
}

}  // namespace

void fuse_convolutions(Program& program) {
  if (std::ranges::none_of(program.ops(), is_convolution)) return;
  if (rewrite(program, absorb)) remove_dead_code(program);
}

}  // namespace lodc
