#include "lodc/passes/compile.h"

#include <algorithm>

#include "lodc/framework/base/names.h"
#include "lodc/framework/graph/prune.h"
#include "lodc/framework/ir/builder.h"
#include "lodc/framework/ir/verifier.h"
#include "lodc/passes/lower/lower.h"
#include "lodc/passes/optimize/passes.h"

namespace lodc {
namespace {

/// A pass over the program, or, from `lower` on, over the plan.
struct Step {
  std::string name;
  std::function<void(Program&)> on_program;
  void (*on_plan)(Plan&) = nullptr;
  /// Without it there is no plan, so it runs at -O0 too and cannot be switched off.
  bool required = false;
  bool from_user = false;
};

std::vector<Step> builtin_steps() {
  return {
      {"prune", prune, nullptr, true},
      {"expand", expand_composites, nullptr, true},
      {"simplify", simplify},
      {"fold_constants", fold_constants},
      {"common_subexpressions", merge_common_subexpressions},
      {"dead_code", remove_dead_code},
      {"fuse_convolutions", fuse_convolutions},
      {"hoist_from_scans", hoist_from_scans},
      {"hoist_from_loops", hoist_from_loops},
      {"keep_scan_values", keep_scan_values},
      {"max_pools", narrow_to_maxima},
      {"distinct_ids", project_distinct_ids},
      {"sparse_gradients", keep_gradients_sparse},
      {"fuse_lookups", fuse_lookups},
      {"flatten_epilogues", flatten_epilogues},
      {"pack_weights", pack_weights},
      {"fuse_pointwise", fuse_pointwise},
      {"fuse_epilogues", fuse_epilogues},
      {"isolate_outputs", isolate_outputs, nullptr, true},
      {"schedule", schedule},
      {"lower", nullptr, nullptr, true},
      {"in_place", nullptr, share_buffers},
      {"plan_memory", nullptr, plan_memory},
  };
}

bool optimizes(const CompileOptions& options) { return options.optimize && !options.check_finite; }

std::vector<Step>::iterator find_step(std::vector<Step>& steps, const std::string& name) {
  const auto step = std::ranges::find(steps, name, &Step::name);
  if (step != steps.end()) return step;
  std::vector<std::string> names;
  std::ranges::transform(steps, std::back_inserter(names), &Step::name);
  fail("there is no pass {}; the passes are {}", spell(name), fmt::join(names, ", "));
}

std::vector<Step> steps_for(const CompileOptions& options) {
  std::vector<Step> steps = builtin_steps();
  for (const Pass& pass : options.passes) {
    require(pass.run && !std::ranges::contains(steps, pass.name, &Step::name),
            "the pass {} needs a function and a name of its own", spell(pass.name));
    auto place = find_step(steps, pass.after) + 1;
    require(place <= find_step(steps, "isolate_outputs"), "the pass {} must come before isolate_outputs", pass.name);
    while (place->from_user) ++place;
    steps.insert(place, {pass.name, pass.run, nullptr, pass.required, true});
  }
  for (const std::string& name : options.disable) {
    require(!find_step(steps, name)->required, "the pass {} cannot be switched off", name);
  }
  std::erase_if(steps, [&](const Step& step) {
    return !step.required && (!optimizes(options) || std::ranges::contains(options.disable, step.name));
  });
  return steps;
}

/// Takes `plan.program` to a finished plan. A `nested` one is a sub-block, whose op copies its results out.
void run_steps(Plan& plan, const std::vector<Step>& steps, const CompileOptions& options, bool nested) {
  const auto compile_body = [&](Program body) {
    const auto inner = std::make_shared<Plan>();
    inner->program = std::move(body);
    run_steps(*inner, steps, options, true);
    return inner;
  };
  plan.check_finite = options.check_finite;
  bool expanded = false;
  for (const Step& step : steps) {
    if (nested && (step.name == "isolate_outputs" || step.name == "distinct_ids")) continue;
    if (nested && step.from_user && step.required) continue;
    if (step.on_program) {
      with_place("in the pass " + step.name, [&] {
        step.on_program(plan.program);
        if (options.verify || step.from_user) verify(plan.program);
        if (step.from_user && expanded) expand_composites(plan.program);
      });
      expanded = expanded || step.name == "expand";
    } else if (step.on_plan != nullptr) {
      step.on_plan(plan);
    } else {
      lower(plan, {optimizes(options) ? Device::cpu : Device::reference, nested, compile_body,
                   optimizes(options) && !nested});
    }
    if (options.dump && !nested) options.dump(step.name, step.on_program ? to_string(plan.program) : to_string(plan));
  }
}

std::shared_ptr<const Plan> initializer_plan(const VarDesc& var, uint64_t seed) {
  Program program;
  program.seed = seed;
  program.outputs = {{var.name, program.append(initializer_op(var)).outputs.front().front()}};
  expand_composites(program);
  isolate_outputs(program);
  auto plan = std::make_shared<Plan>();
  plan->program = std::move(program);
  lower(*plan, {});
  return plan;
}

}  // namespace

std::vector<std::string> pass_names(const CompileOptions& options) {
  std::vector<std::string> names;
  std::ranges::transform(steps_for(options), std::back_inserter(names), &Step::name);
  return names;
}

std::shared_ptr<const Plan> compile(const Program& program, const CompileOptions& options) {
  const auto plan = std::make_shared<Plan>();
  Program& work = plan->program = with_outputs(program, options.fetch);
  const std::vector<Output> fetches = work.outputs;
  if (options.inference) switch_to_inference(work);

  run_steps(*plan, steps_for(options), options, false);

  for (size_t k = 0; k < fetches.size(); ++k) plan->fetches.at(k).var = fetches[k].var;
  for (const VarId feed : program.arguments(VarKind::feed)) {
    if (!work.find(program.var(feed).name + "#0")) plan->unused_feeds.push_back(program.var(feed).name);
  }
  for (Plan::Parameter& parameter : plan->parameters) {
    const VarDesc& var = work.var(plan->values[parameter.value].var);
    if (var.initializer) parameter.initializer = initializer_plan(var, work.seed);
  }
  return plan;
}

}  // namespace lodc
