#include "lodc/passes/backward/backward.h"

#include <algorithm>
#include <cstdio>

#include "lodc/framework/base/names.h"
#include "lodc/passes/backward/differentiator.h"

namespace lodc {
namespace {

std::vector<VarId> ids_of(const Program& program, const std::vector<VarRef>& refs) {
  std::vector<VarId> ids;
  ids.reserve(refs.size());
  for (const VarRef& ref : refs) ids.push_back(ref.in(program).var);
  return ids;
}

std::vector<VarId> chosen_inputs(const Program& program, const std::vector<VarRef>& wrt) {
  std::vector<VarId> inputs = ids_of(program, wrt);
  for (size_t k = 0; k < inputs.size(); ++k) {
    // A bare name is its last version, except here for a name that starts as a feed or parameter.
    const std::string& name = program.var(inputs[k]).name;
    const auto first = program.find(name + "#0");
    if (wrt[k].is_name(name) && first && program.var(*first).kind != VarKind::result) inputs[k] = *first;
  }
  if (!wrt.empty()) return inputs;
  inputs = program.arguments(VarKind::parameter);
  std::erase_if(inputs, [&](VarId id) { return !program.var(id).trainable; });
  require(!inputs.empty(), "the program has no trainable parameter; name what to differentiate with respect to");
  return inputs;
}

}  // namespace

void warn(const std::string& message) { fmt::print(stderr, "lodc: warning: {}\n", message); }

std::vector<Gradient> append_backward(const Arg& loss, const BackwardOptions& options) {
  const BackwardRequest request = with_place(loss.where, [&] {
    const Program& program = loss.program();
    return BackwardRequest{
        ids_of(program, {loss}), {}, chosen_inputs(program, options.wrt), ids_of(program, options.stop), loss.where};
  });
  std::vector<Gradient> result = differentiate(loss.program(), request);
  for (const Gradient& gradient : result) {
    if (gradient.missing.empty() || !options.report) continue;
    options.report(fmt::format("{} gets no gradient: {}", spell(gradient.var.desc().name), gradient.missing));
  }
  return result;
}

std::vector<Var> gradients(const std::vector<Var>& targets, const std::vector<Var>& inputs,
                           const GradientOptions& options, Location where) {
  const BackwardRequest request = with_place(where, [&] {
    require(!targets.empty(), "gradients needs a target");
    require(options.seeds.empty() || options.seeds.size() == targets.size(),
            "gradients needs one seed for each target");
    const Program& program = targets.front().program();
    const auto ids = [&](const std::vector<Var>& vars) { return ids_of(program, {vars.begin(), vars.end()}); };
    return BackwardRequest{ids(targets), ids(options.seeds), ids(inputs), ids_of(program, options.stop), where};
  });
  std::vector<Var> result;
  std::ranges::transform(differentiate(targets.front().program(), request), std::back_inserter(result),
                         &Gradient::grad);
  return result;
}

}  // namespace lodc
