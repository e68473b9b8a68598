#include "random_programs/generator.h"

#include <cmath>

namespace lodc::test {
namespace {

/// About `share` of the moves, each as often as its weight says.
std::vector<Move> some_moves(Random& random, double share) {
  std::vector<Move> moves;
  for (const auto& family : {dense_moves(), sequence_moves(), control_moves()}) {
    for (const Move& move : family) {
      if (random.chance(share) || moves.empty()) moves.insert(moves.end(), move.weight, move);
    }
  }
  return moves;
}

bool meets(const Var& x, Needs needs) {
  if (needs == Needs::ids) return x.dtype() == i64;
  if (!is_float(x.dtype())) return false;
  return needs == Needs::floats || (has_constant_rows(x) && (needs == Needs::rows || !x.lod().empty()));
}

bool is_too_large(const Var& x) {
  constexpr int64_t typical_extent = 10;
  return x.rank() > 4 || x.type().numel().evaluate([](Dim) { return typical_extent; }) > 3000;
}

std::unique_ptr<Optimizer> random_optimizer(Generator& g) {
  const LearningRate rate = g.chance(0.2) ? LearningRate(exponential_decay(step_count(g.b), 0.1, 0.5, 2)) : 0.1;
  const auto configured = [&](auto options) {
    options.learning_rate = rate;
    options.weight_decay = g.one_of({0.0, 0.0, 0.25});
    if (g.chance(0.3)) options.clip_norm = g.one_of({0.05, 10.0});
    options.require_finite = g.chance(0.7);
    return options;
  };
  // A large one keeps a step from leaping where rounding changes the sign of a gradient.
  constexpr double epsilon = 0.1;
  const bool variant = g.chance(0.5);
  switch (g.below(7)) {
    case 0:
      return std::make_unique<Momentum>(configured(MomentumOptions{.nesterov = variant}));
    case 1:
      return std::make_unique<Adagrad>(configured(AdagradOptions{.epsilon = epsilon}));
    case 2:
      return std::make_unique<RmsProp>(
          configured(RmsPropOptions{.epsilon = epsilon, .momentum = g.one_of({0.0, 0.5}), .centered = variant}));
    case 3:
      return std::make_unique<Adam>(configured(AdamOptions{.epsilon = epsilon, .lazy = variant}));
    case 4:
      return std::make_unique<AdamW>(configured(AdamWOptions{.epsilon = epsilon, .lazy = variant}));
    default:
      return std::make_unique<Sgd>(configured(SgdOptions{}));
  }
}

}  // namespace

bool has_constant_rows(const Var& x) { return x.rank() > 0 && x.type().numel(1, x.rank()).is_constant(); }

Var as_matrix(const Var& x) { return view(x, {x.dim(0), x.type().numel(1, x.rank())}, x.lod()); }

Generator::Generator(uint64_t seed, DType float_type, RandomProgram& result)
    : Random(seed), b(result.whole), dtype(float_type), result_(result) {
  result.whole.seed = seed;
}

int64_t Generator::width() { return one_of({1, 2, 2, 3, 3, 4, 4, 6, 17, 32}); }

Var Generator::pick(const Test& test) {
  std::vector<const Value*> fitting;
  for (const Value& value : values_) {
    if (test(value.var)) fitting.push_back(&value);
  }
  if (fitting.empty()) return {};
  while (fitting.size() > 1 && chance(0.25)) fitting.pop_back();
  const Value* chosen = chance(0.6) ? fitting.back() : one_of(fitting);
  picked_size_ *= chosen->size;
  return chosen->var;
}

Var Generator::pick(Needs needs, const Test& test) {
  return pick([&](const Var& x) { return meets(x, needs) && (!test || test(x)); });
}

Var Generator::weights(const Shape& shape) {
  const double limit = shape.size() < 2 ? 1 : 1.5 / std::sqrt(shape[shape.size() - 2].value());
  if (chance(0.05)) return fill_constant(b, shape, dtype, one_of({0.0, 0.25}) * limit);
  if (product(shape).value() < 10 && chance(0.1)) {
    std::vector<double> values(product(shape).value());
    for (double& value : values) value = between(-limit, limit);
    const Var fixed = constant(b, LoDTensor::from(values, constant_dims(shape)).converted(dtype));
    return chance(0.5) ? fixed : tanh(fixed);
  }
  for (const Var& earlier : parameters_) {
    if (earlier.shape() == shape && chance(0.5)) return earlier;
  }
  return parameters_.emplace_back(
      b.parameter({dtype, shape}, {.initializer = init::uniform(-limit, limit), .trainable = chance(0.9)}));
}

Var Generator::conformed(const Var& x, const Type& type) {
  if (x.shape() == type.shape || x.type().numel(1, x.rank()) == type.numel(1, type.rank())) {
    return view(x, type.shape, type.lod);
  }
  const Var rows = as_matrix(x);
  return view(matmul(rows, weights({rows.dim(1), type.numel(1, type.rank())})), type.shape, type.lod);
}

Var Generator::like(const Var& x) {
  const Var y = pick(Needs::floats, [&](const Var& other) {
    if (other.id() == x.id()) return false;
    if (other.shape() == x.shape()) return true;
    return has_constant_rows(x) && has_constant_rows(other) && same(x.dim(0), other.dim(0));
  });
  if (!y || y.rank() == 0) return y ? y : x;
  // Where it can, it keeps its own extents and levels, which leaves the equality to a check on each batch.
  const bool alike = y.lod().empty() || same(x.lod(), y.lod());
  return conformed(y, alike ? x.type().with_rows(y.dim(0), y.lod()) : x.type());
}

Var Generator::ids_for(const Var& x) {
  if (x.rank() == 0) return {};
  if (const Var ids = pick(Needs::ids, [&](const Var& each) { return same(each.dim(0), x.dim(0)); })) {
    return view(ids, {x.dim(0)}, x.lod());
  }
  if (x.lod().empty()) return {};
  const Var places = sequence_positions(x);
  return elementwise_min(places, scalar_like(places, vocabulary - 1));
}

Var Generator::between_integers(const Var& x) {
  const Var wobble = scale(tanh(x), 0.4, one_of({-0.5, 0.5}));
  const Var ids = ids_for(x);
  return ids ? elementwise_add(wobble, cast(ids, dtype) - 2, 0) : wobble;
}

Var Generator::average(const Var& x, const std::vector<int64_t>& axes, bool keep_dim) {
  Dim terms = axes.empty() ? x.type().numel() : 1;
  for (const int64_t axis : axes) terms = terms * x.dim(axis);
  return reduce_sum(x, axes, keep_dim) / extent(b, max(terms, 1), dtype);
}

bool Generator::same(Dim a, Dim c) const {
  const auto first = [&](Dim dim) { return same_extents_.contains(dim) ? same_extents_.at(dim) : dim; };
  return first(a) == first(c);
}

bool Generator::same(const LoD& a, const LoD& c) const {
  const auto first = [&](Level level) { return same_levels_.contains(level) ? same_levels_.at(level) : level; };
  return std::ranges::equal(a, c, {}, first, first);
}

void Generator::declare_feeds() {
  const FeedSpec spec = result_.feeds = {dtype, one_of({1, 1, 2, 2, 3}), width()};
  const Var x = b.data("x", dtype, {spec.width}, spec.depth);
  const Var twin = b.data("twin", dtype, {}, spec.depth);
  const Var other = b.data("other", dtype, {spec.width}, spec.depth);
  const Var dense = b.data("dense", dtype, {spec.width});
  for (int k = 0; k < spec.depth; ++k) {
    const Level level = x.lod()[k];
    same_extents_[twin.lod()[k].groups()] = same_extents_[other.lod()[k].groups()] = level.groups();
    same_levels_.emplace(twin.lod()[k], level);
    if (k + 1 < spec.depth) same_levels_.emplace(other.lod()[k], level);
  }
  same_extents_[twin.dim(0)] = x.dim(0);
  same_extents_[dense.dim(0)] = x.lod().front().groups();
  feeds_ = {dense, other, twin, x};
  for (const Var& feed : feeds_) values_.push_back({feed, 1});
  const Var ids = b.data("ids", i64, {}, x.lod());
  values_.push_back({ids, 1});
  if (chance(0.3)) values_.push_back({lookup_table(weights({vocabulary, 3}), ids), 1});
}

void Generator::make_move() {
  const double outer_size = picked_size_;
  for (Var made; !made;) {
    const Move move = one_of(moves_);
    if (local_ && move.reach != Reach::local) continue;
    picked_size_ = 1;
    const bool of_parameter = move.needs <= Needs::rows && !parameters_.empty() && chance(0.05);
    const Var x = of_parameter ? one_of(parameters_) : pick(move.needs);
    if (!x || !meets(x, move.needs)) continue;
    made = move.make(*this, x);
    if (!made || is_too_large(made)) continue;
    double size = is_float(made.dtype()) ? std::max(1.0, picked_size_ * move.gain) : 1;
    if (constexpr double largest = 6; size > largest) made = tanh(made * (2 / std::exchange(size, 1)));
    const bool is_own = made.desc().kind == VarKind::result && made.desc().block == b.program().cursor.block;
    if (is_own && chance(0.25)) made.named(one_of({"a", "a", "b", "odd name"}));
    values_.push_back({made, size});
  }
  picked_size_ = outer_size;
}

std::vector<Var> Generator::body(const std::vector<Var>& arguments, const std::vector<Var>& wanted, bool isolated) {
  const std::vector<Value> outer = values_;
  const bool was_local = std::exchange(local_, local_ || isolated);
  if (isolated) std::erase_if(values_, [](const Value& value) { return !value.var.type().numel().is_constant(); });
  for (const Var& argument : arguments) values_.push_back({argument, 1});
  ++nesting_;
  for (int moves = below(4); moves > 0; --moves) make_move();
  std::vector<Var> results;
  for (const Var& model : wanted) {
    const Var result = chance(0.1) ? model : tanh(chance(0.5) ? like(model) : like(model) + model);
    results.push_back(view(result, model.shape(), model.lod()));
  }
  --nesting_;
  local_ = was_local;
  values_ = outer;
  return results;
}

void Generator::add_outputs() {
  b.output(pick(Needs::floats));
  b.output(values_.back().var);
  for (int extra = below(4); extra > 0; --extra) b.output(one_of(values_).var);
  if (!parameters_.empty() && chance(0.1)) b.output(b.var(one_of(parameters_).desc().name));
  if (chance(0.1)) b.program().outputs.push_back({"again", b.program().outputs.front().var});
}

Var Generator::loss() {
  std::vector<Var> terms;
  for (int count = 1 + below(3); count > 0; --count) {
    const Var value = pick(Needs::floats);
    const Var bent = chance(0.6) ? sin(value) : value;
    terms.push_back(local_ ? reduce_sum(bent) : average(bent));
  }
  return sum(terms);
}

void Generator::add_training() {
  const Var total = loss();
  const auto trains = [](const Var& parameter) { return parameter.desc().trainable; };
  if (local_ || std::ranges::none_of(parameters_, trains) || chance(0.25)) {
    for (const Var& gradient : gradients({total}, feeds_)) {
      if (chance(0.7)) b.output(gradient);
    }
    return;
  }
  std::vector<Gradient> found = append_backward(total, {.report = {}});
  // A parameter that the program writes itself is left to it.
  std::erase_if(found, [&](const Gradient& each) { return b.var(each.var.desc().name).id() != each.var.id(); });
  for (Gradient& each : found) {
    if (chance(0.15)) b.output(each.grad);
    if (chance(0.15)) each.grad = each.grad * 0.5 + each.var * 0.1;
    if (chance(0.15)) each.grad = each.grad / (sigmoid(view(total, {})) + 1);
  }
  if (std::ranges::all_of(found, [](const Gradient& each) { return !each.missing.empty(); })) return;
  random_optimizer(*this)->apply(found);
  if (chance(0.3)) b.program().outputs.push_back({"updated", b.var(one_of(found).var.desc().name).id()});
  if (chance(0.5)) b.output(total);
}

void Generator::build() {
  local_ = result_.local = chance(0.3);
  result_.smooth = true;
  // With few kinds of move, a program reaches patterns that an even mix seldom would.
  moves_ = some_moves(*this, one_of({1.0, 0.4, 0.15}));
  declare_feeds();
  for (int moves = 2 + below(chance(0.05) ? 30 : 8); moves > 0; --moves) make_move();
  add_outputs();
  result_.forward = result_.whole;
  if (chance(0.75)) add_training();
}

RandomProgram random_program(uint64_t seed, DType dtype) {
  RandomProgram result{};
  Generator(seed, dtype, result).build();
  return result;
}

}  // namespace lodc::test
