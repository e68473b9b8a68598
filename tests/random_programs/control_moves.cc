#include "random_programs/generator.h"

namespace lodc::test {
namespace {

constexpr int deepest_nesting = 2;

Var called(Generator& g, const Var& x) {
  if (g.nesting() == deepest_nesting) return {};
  const Var y = g.pick(Needs::floats);
  return g.one_of(call({x, y}, [&](const std::vector<Var>& arguments) { return g.body(arguments, arguments); }));
}

/// One integer from 0 to 3: from the batch, unless that would tie its sequences together.
Var small_count(Generator& g) {
  const Var ids = g.local() ? Var() : g.pick(Needs::ids);
  const Var fixed = fill_constant(g.b, {1}, i64, g.below(4));
  return ids ? elementwise_min(reduce_sum(cast(equal(ids, 1), i64)), scalar_like(ids, 3)) : fixed;
}

Var branched(Generator& g, const Var& x) {
  if (g.nesting() == deepest_nesting) return {};
  const std::vector<Var> models{x, g.pick(Needs::floats)};
  const Branch branch = [&] { return g.body({}, models); };
  return g.one_of(cond(small_count(g) > 1, branch, branch));
}

Var looped(Generator& g, const Var& x) {
  if (g.nesting() == deepest_nesting) return {};
  const Var y = g.pick(Needs::floats);
  const std::vector<Var> last = while_loop([](const std::vector<Var>& carried) { return carried[2] > 0; },
                                           [&](const std::vector<Var>& carried) {
                                             std::vector<Var> next{carried[0], carried[1]};
                                             next = g.body(next, next);
                                             next.push_back(carried[2] - 1);
                                             return next;
                                           },
                                           {x, y, small_count(g)});
  // What comes out of a loop has extents of its own.
  return g.chance(0.5) ? view(last[0], x.shape(), x.lod()) : view(last[1], y.shape(), y.lod());
}

/// A loop whose value gains rows and sequences with each pass.
Var grown(Generator& g, const Var& x) {
  if (g.nesting() == deepest_nesting) return {};
  const bool within = !x.lod().empty() && g.chance(0.5);
  const auto pass = [&](const std::vector<Var>& carried) {
    const std::vector<Var> parts{g.body({carried[0]}, {carried[0]}).front(), x};
    return std::vector{within ? sequence_concat(parts) : concat(parts), carried[1] - 1};
  };
  return while_loop([](const std::vector<Var>& carried) { return carried[1] > 1; }, pass, {x, small_count(g)},
                    {.varying = {0}})[0];
}

Var scanned(Generator& g, const Var& x) {
  if (g.nesting() == deepest_nesting) return {};
  const int depth = static_cast<int>(x.lod().size());
  ScanOptions options{.reverse = g.chance(0.3), .level = g.chance(0.3) ? g.below(depth) : depth - 1};
  const LoD around(x.lod().begin(), x.lod().begin() + options.level);
  const Dim count = x.lod()[options.level].groups();
  const auto one_each = [&](const Var& each) {
    return g.same(each.dim(0), count) && each.lod().size() <= around.size();
  };
  const auto sequence_each = [&](const Var& each) {
    return each.lod().size() == around.size() + 1 && g.same(each.lod().back().groups(), count);
  };

  std::vector<Var> inputs{x};
  if (g.chance(0.3)) inputs.push_back(g.like(x));
  if (g.chance(0.3)) inputs.push_back(g.ids_for(x));
  if (inputs.size() > 1 && !g.same(inputs[1].lod(), x.lod())) inputs[1] = lod_reset(inputs[1], x);
  std::vector<Var> states(1 + g.below(2));
  for (Var& state : states) {
    if (g.chance(0.4)) state = g.pick(Needs::rows, one_each);
    if (!state) state = zero_state(x, {g.width()}, options.level);
  }
  const Var context = g.chance(0.5) ? g.pick(Needs::rows, one_each) : g.pick(Needs::sequences, sequence_each);
  if (context && g.chance(0.5)) options.context = {context};

  const auto cell = [&](const ScanStep& step) {
    std::vector<Var> arguments = step.context;
    arguments.insert(arguments.end(), step.states.begin(), step.states.end());
    for (const Var& input : step.inputs) {
      arguments.push_back(input);
      if (!input.lod().empty() && is_float(input.dtype())) arguments.push_back(pool_at_level(input, 0, Pool::average));
    }
    std::vector<Var> models = step.states;
    if (g.chance(0.4)) models.push_back(step.inputs.front());
    const std::vector<Var> made = g.body(arguments, models, g.local() || g.chance(0.6));
    const auto end = made.begin() + std::ssize(step.states);
    return CellResult{{made.begin(), end}, {end, made.end()}};
  };
  const ScanResult result = scan(inputs, states, cell, options);
  return g.one_of(g.chance(0.6) ? result.outputs : result.final_states);
}

/// Two scans that need nothing of each other, and so may run at once.
Var scanned_twice(Generator& g, const Var& x) {
  const Var first = scanned(g, x);
  if (!first) return {};
  const Var second = scanned(g, x);
  if (g.same(first.dim(0), second.dim(0))) return first + g.conformed(second, first.type());
  return g.local() ? first : first * g.average(second);
}

Var recurrent(Generator& g, const Var& x) {
  if (g.chance(0.3)) return g.chance(0.5) ? bidirectional_gru(as_matrix(x), 2) : bidirectional_lstm(as_matrix(x), 2);
  const RecurrentOptions options{.reverse = g.chance(0.3), .peepholes = g.chance(0.3)};
  const int64_t size = 1 + g.below(3);
  return g.chance(0.5) ? gru(as_matrix(x), size, {.reverse = options.reverse})
                       : lstm(as_matrix(x), size, options).hidden;
}

bool has_first_order_op(const Program& program, BlockId block = BlockId::root) {
  return std::ranges::any_of(program.block(block).ops, [&](const OpDesc& op) {
    return op.schema->docs().first_order_only || std::ranges::any_of(op.attributes, [&](const Attribute& attribute) {
             const auto* body = attribute.get_if<BlockId>();
             return body != nullptr && has_first_order_op(program, *body);
           });
  });
}

/// A gradient as an ordinary value, so that training takes second derivatives.
Var differentiated(Generator& g, const Var& y) {
  if (g.nesting() > 0 || has_first_order_op(g.b.program())) return {};
  const Var x = g.pick(Needs::floats, [&](const Var& each) { return each.id() < y.id(); });
  return x ? tanh(gradients({g.average(sin(y))}, {x}).front()) : Var();
}

/// State that the run reads and then writes, perhaps swapping it with more.
Var remembered(Generator& g, const Var& x) {
  if (g.nesting() > 0) return {};
  const Var summary = tanh(g.average(x, {0}));
  const auto new_state = [&] {
    return g.b.state(g.b.program().unique_name("memory"), {g.dtype, summary.shape()}, init::uniform(-1, 1));
  };
  const Var first = new_state();
  const Var second = new_state();
  const bool swaps = g.chance(0.5);
  const Var next = assign(swaps && g.chance(0.5) ? second : (first + summary) * 0.5).named(first.desc().name);
  if (swaps) assign(first).named(second.desc().name);
  return x * g.one_of({first, second, next});
}

}  // namespace

std::vector<Move> control_moves() {
  using enum Needs;
  using enum Reach;
  return {
      {4, floats, local, 1, called},           {4, floats, local, 1, branched},
      {4, floats, local, 1, looped},           {2, rows, batch, 1, grown},
      {10, sequences, local, 1, scanned},      {1, sequences, local, 0, recurrent},
      {3, sequences, local, 1, scanned_twice}, {3, floats, batch, 0, differentiated},
      {3, rows, batch, 1, remembered},
  };
}

}  // namespace lodc::test
