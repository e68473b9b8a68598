#include <cmath>
#include <unordered_map>

#include "lodc/framework/graph/rewriter.h"
#include "lodc/operators/basic_ops.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

// Each rule returns what the op's one result equals, or an empty Var. The result's type is put back afterwards.

using Ints = std::vector<int64_t>;

Var first_input(Rewriter& r) { return r.input("X"); }

/// For an op that only repeats, folds or reorders elements, and so does nothing if their number and order stay.
Var same_elements(Rewriter& r) {
  const auto without_ones = [](Shape shape) {
    std::erase(shape, Dim(1));
    return shape;
  };
  return without_ones(r.input("X").shape()) == without_ones(r.output("Out").shape()) ? r.input("X") : Var();
}

Var only_input(Rewriter& r) { return r.op().input("X").size() == 1 ? r.input("X") : Var(); }

Var simplify_cast(Rewriter& r) { return r.input("X").dtype() == r.output("Out").dtype() ? r.input("X") : Var(); }

Var simplify_view(Rewriter& r) {
  if (const auto inner = r.producer(r.input("X"), "view")) return inner->input("X");
  return r.input("X").type() == r.output("Out").type() ? r.input("X") : Var();
}

Var simplify_scale(Rewriter& r) {
  const double factor = r.attr<double>("scale");
  const double bias = r.attr<double>("bias");
  if (factor == 1 && bias == 0) return r.input("X");
  const auto inner = r.producer(r.input("X"), "scale");
  if (!inner || inner->attr<double>("bias") != 0 || !r.attr<bool>("bias_after_scale") ||
      !is_float(r.input("X").dtype()))
    return {};
  // Two extreme factors may be a deliberate way round an overflow.
  const double merged = factor * inner->attr<double>("scale");
  return std::abs(merged) > 1e-30 && std::abs(merged) < 1e30 ? scale(inner->input("X"), merged, bias) : Var();
}

/// The other operand, if one is the constant `neutral`. `either` allows that to be X.
Var beside_neutral(Rewriter& r, double neutral, bool either) {
  const auto other = [&](const char* constant, const char* kept) {
    const auto fill = r.producer(r.input(constant), "fill_constant");
    const bool drops =
        fill && fill->attr<double>("value") == neutral && r.input(kept).shape() == r.output("Out").shape();
    return drops ? r.input(kept) : Var();
  };
  const Var x = other("Y", "X");
  return x || !either ? x : other("X", "Y");
}

Var simplify_transpose(Rewriter& r) {
  const Var x = r.input("X");
  Ints axes = r.attr<Ints>("axis");
  for (int64_t& axis : axes) axis = x.type().axis(axis);
  if (std::ranges::is_sorted(axes)) return x;
  const auto inner = r.producer(x, "transpose");
  if (!inner) return {};
  for (int64_t& axis : axes) axis = inner->attr<Ints>("axis")[axis];
  return transpose(inner->input("X"), axes);
}

/// What `var` is the transpose of, in its last two axes alone.
Var untransposed(const Rewriter& r, const Var& var) {
  const auto inner = r.producer(var, "transpose");
  if (!inner) return {};
  Ints axes = inner->attr<Ints>("axis");
  for (int64_t& axis : axes) axis = var.type().axis(axis);
  std::swap(axes[axes.size() - 2], axes.back());
  return std::ranges::is_sorted(axes) ? inner->input("X") : Var();
}

Var simplify_matmul(Rewriter& r) {
  const Var x = untransposed(r, r.input("X"));
  const Var y = untransposed(r, r.input("Y"));
  if (!x && !y) return {};
  return matmul(x ? x : r.input("X"), y ? y : r.input("Y"), r.attr<bool>("transpose_X") != static_cast<bool>(x),
                r.attr<bool>("transpose_Y") != static_cast<bool>(y), r.attr<double>("alpha"));
}

const std::unordered_map<std::string_view, Var (*)(Rewriter&)>& rules() {
  static const std::unordered_map<std::string_view, Var (*)(Rewriter&)> table{
      {"assign", first_input},
      {"stop_gradient", first_input},
      {"sum", only_input},
      {"cast", simplify_cast},
      {"view", simplify_view},
      {"scale", simplify_scale},
      {"broadcast_to", same_elements},
      {"reduce_sum", same_elements},
      {"reduce_max", same_elements},
      {"reduce_min", same_elements},
      {"elementwise_add", [](Rewriter& r) { return beside_neutral(r, 0, true); }},
      {"elementwise_sub", [](Rewriter& r) { return beside_neutral(r, 0, false); }},
      {"elementwise_mul", [](Rewriter& r) { return beside_neutral(r, 1, true); }},
      {"elementwise_div", [](Rewriter& r) { return beside_neutral(r, 1, false); }},
      {"transpose", simplify_transpose},
      {"matmul", simplify_matmul},
  };
  return table;
}

void apply_rule(Rewriter& r) {
  const auto rule = rules().find(r.op().type());
  if (rule == rules().end()) return;
  if (const Var simpler = rule->second(r)) r.replace(view(simpler, r.output("Out").shape(), r.output("Out").lod()));
}

}  // namespace

void simplify(Program& program) {
  constexpr int most_rounds = 4;  // a round sees earlier replacements, so more are seldom of use
  for (int round = 0; round < most_rounds && rewrite(program, apply_rule);) ++round;
}

}  // namespace lodc
