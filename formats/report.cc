// Gathers the page's data as JSON. The page itself is in report/, which the build embeds.

#include "lodc/formats/report.h"

#include <algorithm>
#include <unordered_map>

#include "lodc/formats/json_support.h"
#include "lodc/formats/picture.h"
#include "lodc/framework/ir/inference.h"
#include "lodc/framework/runtime/executor.h"
#include "lodc/framework/runtime/frame.h"
#include "lodc/passes/backward/backward.h"
#include "lodc/passes/lower/lower.h"
#include "report_page.h"

namespace lodc {
namespace {

constexpr std::array role_names{"forward", "backward", "update"};

const char* role_name(const OpDesc& op) { return role_names.at(static_cast<size_t>(op.provenance.role)); }

template <class T>
std::string shown(const T& value) {
  return printable(fmt::format("{}", value));
}

/// The sizes for which the page gives its figures, and the times if it is a real batch.
struct Batch {
  std::unordered_map<Dim, int64_t> extents{};
  /// The calls of each timed run.
  Profile profile{};
  int runs = 0;

  /// An extent that exists only inside a body counts as 0.
  int64_t operator()(Dim dim) const {
    return dim.evaluate([&](Dim symbol) { return extents.contains(symbol) ? extents.at(symbol) : 0; });
  }
};

Batch nominal_batch(const Plan& plan) {
  constexpr int64_t count = 32;
  constexpr int64_t length = 12;
  Batch batch;
  for (const Plan::Size& size : plan.sizes) {
    if (size.kind == Dim::Kind::symbol) batch.extents[size.dim] = count;
  }
  const auto set_items = [&](Level level, int64_t items) {
    if (level.items().kind() == Dim::Kind::symbol) batch.extents[level.items()] = items;
  };
  for (const Plan::Feed& feed : plan.feeds) {
    const LoD& lod = plan.program.var(plan.values[feed.value].var).type.lod;
    constexpr int64_t most_items = 100'000;  // however deep the nesting
    for (const Level level : lod) set_items(level, std::min(batch(level.groups()) * length, most_items));
  }
  for (const Plan::Call& call : plan.calls) {
    for (const Plan::Measured& measured : call.measures) {
      const Level level = plan.levels[measured.level].level;
      const int64_t bound = batch(plan.sizes[measured.bound].dim);
      const bool at_bound = measured.from_data && bound != NewLevel::unbounded;
      if (measured.sets_items) set_items(level, at_bound ? bound : std::min(bound, batch(level.groups()) * length));
    }
  }
  return batch;
}

Batch timed_batch(const std::shared_ptr<const Plan>& plan, const Scope& scope, const ReportOptions& options) {
  Scope start = scope;
  for (const Plan::Parameter& parameter : plan->parameters) {
    // A writable view would be trained where it is, even through a copy of the Scope.
    const LoDTensor* value = start.find(parameter.name);
    if (value != nullptr && parameter.update != Plan::none) start.set(parameter.name, value->clone());
  }
  Batch batch;
  Scope work = start;
  Executor executor(plan, work, {.threads = options.threads, .profile = &batch.profile});
  start = work;
  executor.run(*options.feeds);  // starts threads and takes memory
  batch.profile.events.clear();
  constexpr int most_runs = 21;
  const auto deadline = Profile::Clock::now() + std::chrono::seconds(1);
  do {
    work = start;
    executor.run(*options.feeds);
  } while (++batch.runs < most_runs && Profile::Clock::now() < deadline);
  for (size_t index = 0; index < plan->sizes.size(); ++index) {
    if (plan->sizes[index].kind == Dim::Kind::symbol)
      batch.extents[plan->sizes[index].dim] = batch.profile.sizes[index];
  }
  return batch;
}

/// Graphviz's time goes on long edges.
bool is_quick_to_lay_out(const Diagram& diagram) {
  int64_t length = 0;
  for (const Diagram::Edge& edge : diagram.edges) length += edge.to - edge.from;
  return diagram.nodes.size() <= 1500 && length <= 15'000;
}

Json graphs(const Program& program, const Plan& plan) {
  Json views = Json::array();
  std::string warned;
  const auto add = [&](const std::string& name, const Diagram& diagram) {
    try {
      views.push_back({{"name", name}, {"svg", to_svg(diagram)}});
    } catch (const Error& error) {
      views.push_back({{"name", name}, {"error", printable(error.what())}});
      if (std::exchange(warned, error.what()) != error.what())
        warn(fmt::format("the report lacks a graph: {}", warned));
    }
  };
  const auto add_both = [&](const std::string& name, const Diagram& diagram) {
    if (!diagram.is_large()) return add(name, diagram);
    add(name + ", by layer", folded(diagram));
    if (is_quick_to_lay_out(diagram)) add(name + ", every op", diagram);
  };
  add_both("Program", diagram_of(program));
  add_both("Compiled", diagram_of(plan));
  return views;
}

/// The last part of the path tells files apart well enough, and fits in a table.
std::string source_line(const OpDesc& op) {
  const std::string where = to_string(op.provenance.where);
  return printable(where.substr(where.rfind('/') + 1));
}

/// In the order of the ops. A feed or a parameter comes just before its first reader, and has that op's line.
Json variables(const Program& program) {
  constexpr std::array kinds{"result", "argument", "feed", "parameter", "state"};
  Json rows = Json::array();
  std::vector<bool> listed(program.var_count());
  const auto add = [&](VarId id, const OpDesc* op) {
    if (listed[index_of(id)]) return;
    listed[index_of(id)] = true;
    const VarDesc& var = program.var(id);
    const bool is_result = op != nullptr && var.kind == VarKind::result;
    rows.push_back({{"name", printable(program.name_of(id))},
                    {"type", shown(var.type)},
                    {"kind", is_result ? role_name(*op) : kinds.at(static_cast<size_t>(var.kind))},
                    {"op", is_result ? printable(op->type()) : ""},
                    {"source", op != nullptr ? source_line(*op) : ""}});
    if (var.kind == VarKind::parameter) rows.back()["elements"] = Batch()(var.type.numel());
  };
  for (const OpDesc& op : program.ops()) {
    for (const VarId id : flatten(op.inputs)) add(id, &op);
    for (const VarId id : flatten(op.outputs)) add(id, &op);
  }
  for (const VarId id : program.block().arguments) add(id, nullptr);
  return rows;
}

/// Adds the calls of a run, with their cost and median time, and the cost of all as a formula.
void add_calls(Json& data, const Plan& plan, const Batch& batch) {
  std::vector<std::vector<double>> times(plan.calls.size());
  for (const Profile::Event& event : batch.profile.events) times[event.call].push_back(event.seconds);
  Json& rows = data["calls"] = Json::array();
  Cost total;
  for (size_t index = plan.stages.front().first_call; index < plan.calls.size(); ++index) {
    const Plan::Call& call = plan.calls[index];
    const Cost cost = call.measures.empty() ? cost_of(plan.program, *call.op) : Cost();
    total += cost;
    const std::vector<VarId> results = flatten(call.op->outputs);
    rows.push_back({{"kernel", printable(call.measures.empty() ? kernel_name(plan, *call.op) : "measure")},
                    {"role", role_name(*call.op)},
                    {"result", results.empty() ? "" : printable(plan.program.name_of(results.front()))},
                    {"source", source_line(*call.op) + " " + printable(derived_from(*call.op).origin)},
                    {"operations", batch(cost.operations)},
                    {"bytes", batch(cost.bytes)}});
    std::ranges::sort(times[index]);
    if (!times[index].empty()) rows.back()["seconds"] = times[index][times[index].size() / 2];
  }
  data["cost"] = {{"operations", shown(total.operations)}, {"bytes", shown(total.bytes)}};
}

Json buffers(const Plan& plan, const Batch& batch) {
  Frame frame(plan, 1, std::nullopt);
  std::ranges::transform(plan.sizes, frame.state.sizes.begin(),
                         [&](const Plan::Size& size) { return batch(size.dim); });
  const std::vector<int64_t> starts = frame.buffer_starts();
  const std::vector<Lifetime> lives = lifetimes(plan);
  std::vector<std::vector<std::string>> names(plan.buffers.size());
  for (const Plan::Value& value : plan.values)
    names[value.buffer].push_back(printable(plan.program.name_of(value.var)));

  const int first_call = plan.stages.front().first_call;
  Json rows = Json::array();
  for (const Plan::Stage& stage : plan.stages) {
    for (const int index : stage.buffers) {
      const int64_t bytes = frame.state.sizes[plan.buffers[index].bytes];
      if (bytes <= 0 || lives[index].last < lives[index].first) continue;
      rows.push_back({{"names", names[index]},
                      {"start", starts[index]},
                      {"bytes", bytes},
                      {"first", lives[index].first - first_call},
                      {"last", lives[index].last - first_call}});
    }
  }
  return rows;
}

}  // namespace

std::string to_report(const Program& program, const Scope& scope, const ReportOptions& options) {
  const std::shared_ptr<const Plan> plan = compile(program, options.compile);
  const Batch batch = options.feeds ? timed_batch(plan, scope, options) : nominal_batch(*plan);
  Json data{{"title", printable(options.title)}, {"ops", program.ops().size()},     {"runs", batch.runs},
            {"graphs", graphs(program, *plan)},  {"variables", variables(program)}, {"buffers", buffers(*plan, batch)}};
  add_calls(data, *plan, batch);
  data["extents"] = Json::array();
  for (const Plan::Size& size : plan->sizes) {
    if (size.kind == Dim::Kind::symbol)
      data["extents"].push_back({{"name", shown(size.dim)}, {"value", batch(size.dim)}});
  }

  constexpr std::string_view mark = "{{data}}";
  const size_t at = report_page.find(mark);
  std::string page(report_page.substr(0, at));
  // Without a `<`, nothing can end the script element that holds the data.
  for (const char c : data.dump()) c == '<' ? page.append("\\u003c") : page += c;
  return page.append(report_page.substr(at + mark.size()));
}

}  // namespace lodc
