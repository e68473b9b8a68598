#include "lodc/operators/nn/training.h"

#include <sstream>

#include "lodc/framework/base/names.h"
#include "lodc/operators/kernels/norms.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

constexpr SlotOptions float_list{.types = float_types, .list = true};
constexpr const char* names_doc = "The parameter that each of X is the gradient of, one to a line.";

[[noreturn]] void reject_gradient(const KernelContext& k, int input, double found) {
  std::istringstream names(k.attr<std::string>("names"));
  std::string name;
  for (int line = 0; line <= input; ++line) {
    if (!std::getline(names, name)) name = fmt::format("X[{}]", input);
  }
  throw NonFiniteGradient(fmt::format("the gradient of {} holds {}, so nothing was updated", spell(name),
                                      std::isnan(found) ? "NaN" : "an infinity"),
                          name);
}

template <class T>
void require_finite_elements(const KernelContext& k, int input, const T* x, int64_t count) {
  if (const int64_t bad = kernels::find_non_finite(x, count); bad < count) reject_gradient(k, input, x[bad]);
}

/// Calls `action(position, elements, machine)` for each of X, whichever float type it has.
template <class Action>
void for_each_gradient(const KernelContext& k, Device device, const Action& action) {
  for (int input = 0; input < k.input_count(0); ++input) {
    const Operand x = k.input(0, input);
    if (x.dtype() == f32) action(input, x.values<float>(), machine_for<float>(k, device));
    if (x.dtype() == f64) action(input, x.values<double>(), machine_for<double>(k, device));
  }
}

void require_finite_kernel(const KernelContext& k, Device device) {
  for_each_gradient(k, device, [&](int input, auto x, const auto& machine) {
    machine.parallel_for(std::ssize(x), std::ssize(x) / 2, [&](int64_t begin, int64_t end) {
      // A finite sum has finite terms. One that is not finite may only have overflowed.
      if (std::isfinite(machine.rows.fold(kernels::Fold::sum, x.data() + begin, end - begin))) return;
      require_finite_elements(k, input, x.data() + begin, end - begin);
    });
  });
  const Operand value = k.input(1);
  std::copy_n(value.data<std::byte>(), value.numel() * size_of(value.dtype()), k.output(0).data<std::byte>());
}

OpSchema require_finite_op() {
  return with_float_kernels(
      OpSchema("require_finite",
               "Passes Value on if every element of X is finite. Otherwise the run throws `NonFiniteGradient` before "
               "any parameter is written. Optimisers pass their learning rate through it.")
          .example("g = [1, 2]; rate = [0.5]; require_finite([g], rate, names=\"w\") -> [0.5]")
          .input("X", "", {.types = float_types, .list = true, .differentiable = false})
          .input("Value")
          .output("Out")
          .attr("names", "", names_doc)
          .infer([](InferShapeContext& context) { context.set_output("Out", context.input("Value")); })
          .gradient([](GradOpMaker& g) { g.set_input_grad("Value", g.output_grad("Out")); }),
      [](const KernelContext& k, const auto& machine) { require_finite_kernel(k, machine.device); });
}

template <class T>
double norm_of(std::span<const T> x, const Machine<T>& machine) {
  if constexpr (std::is_same_v<T, float>) {
    if (machine.device != Device::reference) {
      // The parts depend on the length alone, so the bits do not depend on the thread count.
      constexpr int64_t most_parts = 16;
      const int64_t parts = useful_threads(most_parts, std::ssize(x) / 2);
      std::array<double, most_parts> sums{};
      machine.parallel_for(parts, std::ssize(x) / 2, [&](int64_t begin, int64_t end) {
        const kernels::FlushSubnormals flush(true);
        for (int64_t part = begin; part < end; ++part) {
          const int64_t first = std::ssize(x) * part / parts;
          sums[part] = kernels::sum_of_squares(x.data() + first, std::ssize(x) * (part + 1) / parts - first);
        }
      });
      const double total = kernels::reference::fold(kernels::Fold::sum, sums.data(), parts);
      constexpr double least_exact = 1e-20;  // below this, squares that vanished may have mattered
      if (std::isfinite(total) && total > least_exact) return std::sqrt(total);
    }
  }
  return kernels::scaled_norm(x.data(), std::ssize(x));
}

void global_norm_kernel(const KernelContext& k, Device device) {
  double total = 0;
  for_each_gradient(k, device, [&](int input, auto x, const auto& machine) {
    const double norm = norm_of(x, machine);
    if (!std::isfinite(norm) && !k.attr<std::string>("names").empty()) {
      require_finite_elements(k, input, x.data(), std::ssize(x));
    }
    total = std::hypot(total, norm);
  });
  *k.output(0).data<double>() = total;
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
      OpSchema("global_norm",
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
      [](const KernelContext& k, const auto& machine) { global_norm_kernel(k, machine.device); });
}

std::string as_lines(const std::vector<std::string>& names) { return fmt::format("{}", fmt::join(names, "\n")); }

}  // namespace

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
