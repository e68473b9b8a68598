#include "lodc/operators/nn/training.h"

#include <sstream>

#include "lodc/framework/base/names.h"
#include "lodc/operators/op_support.h"
#include "lodc/operators/portable/training.h"

namespace lodc {
namespace {

constexpr SlotOptions float_list{.types = float_types, .list = true};
constexpr const char* names_doc = "The parameter that each of X is the gradient of, one to a line.";

OpSchema require_finite_op() {
  return with_float_kernels(
             OpSchema(
                 "require_finite",
                 "Passes Value on if every element of X is finite. Otherwise the run throws `NonFiniteGradient` before "
                 "any parameter is written. Optimisers pass their learning rate through it.")
                 .example("g = [1, 2]; rate = [0.5]; require_finite([g], rate, names=\"w\") -> [0.5]")
                 .input("X", "", {.types = float_types, .list = true, .differentiable = false})
                 .input("Value")
                 .output("Out")
                 .attr("names", "", names_doc)
                 .infer([](InferShapeContext& context) { context.set_output("Out", context.input("Value")); })
                 .gradient([](GradOpMaker& g) { g.set_input_grad("Value", g.output_grad("Out")); }),
             [](const KernelContext& k, const auto& machine) { require_finite_kernel(k, machine.device); })
      .trait(portable("training.h", "require_finite_kernel(k, Device::reference)"));
}

void global_norm_gradient(GradOpMaker& g) {
  const Var norm = g.output("Out");
  const Var factor = g.output_grad("Out") / where(norm > 0, norm, 1);
  for (size_t k = 0; k < g.op().input("X").size(); ++k) {
    g.set_input_grad("X", g.input("X", k) * cast(factor, g.input("X", k).dtype()), k);
  }
}

OpSchema global_norm_op() {
  return with_float_kernels(
             OpSchema(
                 "global_norm",
                 "The 2-norm of all the elements of X together. Its sum of squares cannot overflow, and of a lookup's "
                 "gradient it reads only the rows that were used.")
                 .example("a = [3, 0]; b = [[4]]; global_norm(a, b) -> f64 5")
                 .input("X", "", float_list)
                 .output("Out", "An f64 of rank 0.")
                 .attr("names", "", std::string(names_doc) + " If it is given, X is checked as by `require_finite`.")
                 .infer([](InferShapeContext& context) { context.set_output("Out", {f64}); })
                 .cost([](const OpView& op, Cost& cost) {
                   for (const Type& x : op.inputs("X")) cost += {x.numel() * 2, 0};
                 })
                 .gradient(global_norm_gradient),
             [](const KernelContext& k, const auto& machine) { global_norm_kernel(k, machine.device); })
      .trait(portable("training.h", "global_norm_kernel(k, Device::reference)"));
}

std::string as_lines(const std::vector<std::string>& names) { return fmt::format("{}", fmt::join(names, "\n")); }

}  // namespace

void reject_gradient(const KernelContext& k, int input, double found) {
  std::istringstream names(k.attr<std::string>("names"));
  std::string name;
  for (int line = 0; line <= input; ++line) {
    if (!std::getline(names, name)) name = fmt::format("X[{}]", input);
  }
  throw NonFiniteGradient(fmt::format("the gradient of {} holds {}, so nothing was updated", spell(name),
                                      std::isnan(found) ? "NaN" : "an infinity"),
                          name);
}

std::vector<OpSchema> training_ops() {
  std::vector<OpSchema> schemas{require_finite_op(), global_norm_op()};
  std::ranges::move(sparse_row_ops(), std::back_inserter(schemas));
  return schemas;
}

Var require_finite(const std::vector<Var>& gradients, const std::vector<std::string>& names, const Var& value,
                   Location where) {
  return append_op("require_finite", {{"X", gradients}, {"Value", value}}, {{"names", as_lines(names)}}, where);
}

Var global_norm(const std::vector<Var>& gradients, const std::vector<std::string>& names, Location where) {
  return append_op("global_norm", {{"X", gradients}}, {{"names", as_lines(names)}}, where);
}

}  // namespace lodc
