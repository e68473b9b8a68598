#include <sstream>

#include "lodc/framework/base/names.h"
#include "lodc/framework/ir/inference.h"
#include "lodc/framework/runtime/plan.h"

namespace lodc {
namespace {

std::string operands(const Plan& plan, const std::vector<std::vector<int>>& slots) {
  std::vector<std::string> names;
  for (const auto& slot : slots) {
    for (const int index : slot) {
      const Plan::Value& value = plan.values[index];
      names.push_back(fmt::format("{}:b{}", spell(plan.program.name_of(value.var)), value.buffer));
    }
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

std::string buffer_table(const Plan& plan) {
  std::vector<std::string> homes(plan.buffers.size());
  for (const Plan::Feed& feed : plan.feeds) homes[plan.values[feed.value].buffer] = "feed " + spell(feed.name);
  for (const Plan::Parameter& each : plan.parameters)
    homes[plan.values[each.value].buffer] = "scope " + spell(each.name);
  for (const int index : plan.prepared) homes[index] = "prepared";
  for (const Plan::Stage& stage : plan.stages) {
    for (const int index : stage.buffers) {
      const auto& below = plan.buffers[index].below;
      homes[index] = below.empty() ? "arena" : fmt::format("arena, above b{}", fmt::join(below, ", b"));
    }
  }
  std::string text = "buffers\n";
  for (size_t index = 0; index < homes.size(); ++index) {
    if (homes[index].empty()) continue;
    text += fmt::format("  b{}: {} bytes, {}\n", index, plan.sizes[plan.buffers[index].bytes].dim, homes[index]);
  }
  return text;
}

std::string call_text(const Plan& plan, const Plan::Call& call) {
  return fmt::format("{} = {}({})", operands(plan, call.outputs), kernel_name(plan, *call.op),
                     operands(plan, call.inputs));
}

}  // namespace

std::string kernel_name(const Plan& plan, const OpDesc& op) {
  std::vector<std::string> parts;
  for (const Attribute& attribute : op.attributes) {
    if (const auto* body = attribute.get_if<BlockId>(); body != nullptr && !op.schema->has_bodies()) {
      for (const OpDesc& part : plan.program.block(*body).ops) parts.push_back(part.type());
    }
  }
  return parts.empty() ? op.type() : fmt::format("{}{{{}}}", op.type(), fmt::join(parts, ", "));
}

std::string to_string(const Plan& plan) {
  std::string text;
  Cost total;
  for (int index = 0; index < plan.stages.front().first_call; ++index)
    text += fmt::format("prepare {}\n", call_text(plan, plan.calls[index]));
  for (const Plan::Stage& stage : plan.stages) {
    text += fmt::format("stage {}\n", &stage - plan.stages.data());
    for (const auto& [of_levels, left, right, what] : stage.checks) {
      text += of_levels ? fmt::format("  check {} == {}\n", plan.levels[left].level, plan.levels[right].level)
                        : fmt::format("  check {} == {}\n", plan.sizes[left].dim, plan.sizes[right].dim);
    }
    for (int index = stage.first_call; index < stage.end_call; ++index) {
      const Plan::Call& call = plan.calls[index];
      for (const Plan::Measured& measured : call.measures) {
        text += fmt::format("  measure {} for {}\n", plan.levels[measured.level].level, call.op->type());
      }
      if (!call.measures.empty()) continue;
      const Cost cost = cost_of(plan.program, *call.op);
      total += cost;
      text +=
          fmt::format("  call {}\n      {} operations, {} bytes\n", call_text(plan, call), cost.operations, cost.bytes);
      for (const Plan::Body& body : call.bodies) {
        text += "      body\n";
        std::istringstream lines(to_string(*body.plan));
        for (std::string line; std::getline(lines, line);) text += "        " + line + "\n";
      }
    }
  }
  text += buffer_table(plan);
  return text + fmt::format("cost\n  {} calls\n  {} operations\n  {} bytes\n",
                            std::ssize(plan.calls) - plan.stages.front().first_call, total.operations, total.bytes);
}

}  // namespace lodc
