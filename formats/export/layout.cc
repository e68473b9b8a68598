#include "lodc/formats/export/layout.h"

#include "lodc/operators/control/scan_parts.h"
#include "lodc/operators/exportable.h"
#include "lodc/passes/lower/lower.h"

namespace lodc::aot {
namespace {

constexpr int64_t entry_bytes = sizeof(int64_t);
/// Far above any device's memory, and far enough below 2^63 that the sizes of all buffers can be added up.
constexpr int64_t largest_buffer = int64_t{1} << 40;

int64_t aligned(int64_t bytes) { return (std::min(bytes, largest_buffer) + 7) / 8 * 8; }

/// Lays out the block of one call.
class CallPlanner {
 public:
  CallPlanner(const Plan& plan, const Plan::Call& call, const Bounds& bounds, CallLayout& layout)
      : op_(plan.program, *call.op), call_(call), bounds_(bounds), layout_(layout) {}

  void run() {
    const std::string& type = call_.op->type();
    if (type == "scan") return scan();
    if (type == "cond") return cond();
    if (type == "while" || type == "while_grad") return loop(type == "while_grad");
    const auto* rule = call_.op->schema->find_trait<Exportable>();
    if (rule == nullptr || rule->work_lists == nullptr) return;
    const auto [count, entries] = rule->work_lists(op_);
    layout_.list_entries = bounds_.most(entries);
    take(multiply_sizes(layout_.list_entries, count * entry_bytes));
  }

 private:
  int64_t take(int64_t bytes) { return std::exchange(layout_.bytes, layout_.bytes + aligned(bytes)); }

  std::vector<Type> arguments(const char* block) const { return op_.types(op_.block(block).arguments); }

  /// Each of these slots' variables, as the one source of an argument.
  std::vector<std::vector<Type>> sources(std::initializer_list<const char*> slots) const {
    std::vector<std::vector<Type>> all;
    for (const char* slot : slots) {
      for (const Type& type : op_.inputs(slot)) all.push_back({type});
    }
    return all;
  }

  void add_body(const Bounds& inner) {
    const Plan& plan = *call_.bodies.at(layout_.bodies.size()).plan;
    layout_.bytes =
        std::max(layout_.bytes, layout_.bodies.emplace_back(std::make_unique<Layout>(plan, inner, true))->bytes);
  }

  void add_room(const Bounds& inner, const Type& type, bool has_values = true) {
    RoomLayout& room = layout_.rooms.emplace_back();
    std::vector<std::string> bounds;
    for (const Level level : type.lod) {
      room.entries = add_sizes(room.entries, add_sizes(inner.most(level.groups()), 1));
      bounds.push_back(fmt::format("{} <= {}", level.groups(), inner.most(level.groups())));
    }
    if (type.rank() > 0 && !type.dim(0).is_constant())
      bounds.push_back(fmt::format("{} <= {}", type.dim(0), inner.most(type.dim(0))));
    room.bounds = fmt::to_string(fmt::join(bounds, ", "));
    room.bytes = has_values ? inner.most_bytes(type) : 0;
    room.data = take(room.bytes);
    room.offsets = take(multiply_sizes(room.entries, entry_bytes));
  }

  void scan() {
    const Block& body = op_.block("body");
    const std::vector<Type> taken = arguments("body");
    const size_t dealt = taken.size() - call_.op->input("Whole").size();
    const bool has_sequences =
        std::ranges::any_of(std::span(taken).first(dealt), [](const Type& type) { return !type.lod.empty(); });
    // One sequence at a time needs the least memory, and is no slower without vector code.
    const bool apart = !has_sequences && can_part_rows(op_.program(), body, call_.op->output("Total").size());
    layout_.width = apart ? 1 : std::max<int64_t>(1, bounds_.most(op_.attr<LoD>("lod").back().groups()));

    Bounds inner = bounds_.inside(taken, sources({"Init", "X", "Context", "Whole"}));
    inner.limit(step_rows(op_.program(), body), layout_.width);
    for (const Type& type : std::span(taken).first(dealt)) {
      if (!type.lod.empty()) inner.limit(type.lod.front().groups(), layout_.width);
      inner.limit_items(type.lod);
    }
    add_body(inner);
    layout_.order = take(multiply_sizes(layout_.width, entry_bytes));
    const size_t states = call_.op->input("Init").size();
    for (size_t k = 0; k < dealt; ++k) add_room(inner, taken[k], k < states || layout_.width > 1);
    for (size_t k = 0; k < states; ++k) add_room(inner, taken[k]);
  }

  void cond() {
    for (const char* branch : {"if_true", "if_false"}) add_body(bounds_.inside(arguments(branch), sources({"X"})));
  }

  void loop(bool backward) {
    // Unless the user bounds the body's own extents, no value is larger on the way than at either end.
    std::vector<std::vector<Type>> ends = sources({"Init", "Whole"});
    const std::vector<Type> last = op_.types(backward ? call_.op->input("OutGrad") : call_.op->output("Out"));
    for (size_t k = 0; k < last.size(); ++k) ends[k].push_back(last[k]);
    const std::vector<Type> taken = arguments("body");
    const Bounds inner = bounds_.inside(taken, ends);
    add_body(inner);
    if (backward) {
      // A gradient is as large as its value.
      std::vector<std::vector<Type>> alike;
      alike.reserve(taken.size() + last.size());
      for (size_t k = 0; k < taken.size() + last.size(); ++k) alike.push_back({taken[k % taken.size()]});
      add_body(inner.inside(arguments("backward"), alike));
    }
    for (size_t k = 0; k < 2 * last.size() * layout_.bodies.size(); ++k) add_room(inner, taken[k / 2 % last.size()]);
  }

  OpView op_;
  const Plan::Call& call_;
  const Bounds& bounds_;
  CallLayout& layout_;
};

/// By level, the last call during which its offsets may be read.
std::vector<int> last_uses(const Plan& plan) {
  std::vector<int> last(plan.levels.size());
  const auto use = [&](int level, int call) { last[level] = std::max(last[level], call); };
  const auto use_value = [&](int value, int call) {
    for (const int level : plan.values[value].lod) use(level, call);
  };
  for (int index = 0; index < std::ssize(plan.calls); ++index) {
    const Plan::Call& call = plan.calls[index];
    for (const auto& slot : joined({call.inputs, call.outputs})) {
      for (const int value : slot) use_value(value, index);
    }
    for (const int level : call.levels) use(level, index);
    for (const Plan::Measured& measured : call.measures) use(measured.level, index);
    for (const Plan::Body& body : call.bodies) {
      for (const auto& imported : body.levels) use(imported.first, index);
    }
  }
  for (const Plan::Stage& stage : plan.stages) {
    for (const Plan::Comparison& check : stage.checks) {
      for (const int side : {check.left, check.right}) {
        if (check.of_levels) use(side, stage.first_call);
      }
    }
  }
  for (const Plan::Fetch& fetch : plan.fetches) use_value(fetch.value, static_cast<int>(plan.calls.size()));
  return last;
}

/// By buffer, the most that any call writes to it. A constant that nothing overwrites stays in ROM, and has -1.
std::vector<int64_t> written_bytes(const Layout& layout) {
  const Plan& plan = layout.plan;
  std::vector<int64_t> bytes(plan.buffers.size(), Plan::none);
  for (const Plan::Call& call : std::span(plan.calls).subspan(layout.first_call)) {
    if (call.op->type() == "assign_value") continue;
    for (const auto& slot : call.outputs) {
      for (const int value : slot) {
        int64_t& most = bytes[plan.values[value].buffer];
        most = std::max(most, layout.bounds.most_bytes(type_of(plan, value)));
      }
    }
    if (call.scratch == Plan::none) continue;
    const auto* rule = call.op->schema->find_trait<Exportable>();
    const bool has_own = rule != nullptr && rule->scratch_bytes != nullptr;
    bytes[call.scratch] = layout.bounds.most(has_own ? rule->scratch_bytes(OpView(plan.program, *call.op))
                                                     : plan.sizes[plan.buffers[call.scratch].bytes].dim);
  }
  for (const Plan::Parameter& parameter : plan.parameters) bytes[plan.values[parameter.value].buffer] = Plan::none;
  return bytes;
}

}  // namespace

Layout::Layout(const Plan& given, Bounds known, bool prepares)
    : plan(given),
      bounds(std::move(known)),
      first_call(prepares ? 0 : plan.stages.front().first_call),
      starts(plan.buffers.size(), Plan::none),
      calls(plan.calls.size()) {
  for (size_t next = 1; next < plan.stages.size(); ++next)
    bounds.add_levels(plan, plan.calls[plan.stages[next].first_call - 1], plan.stages[next]);

  std::vector<Lifetime> lives;
  std::vector<int64_t> sizes;
  std::vector<int64_t*> places;
  const auto add = [&](int64_t size, Lifetime life, int64_t& place) {
    place = 0;
    if (size == 0) return;
    lives.push_back(life);
    sizes.push_back(aligned(size));
    places.push_back(&place);
  };

  const std::vector<Lifetime> buffer_lives = lifetimes(plan);
  const std::vector<int64_t> written = written_bytes(*this);
  for (size_t buffer = 0; buffer < written.size(); ++buffer) {
    if (written[buffer] != Plan::none) add(written[buffer], buffer_lives[buffer], starts[buffer]);
  }

  const std::vector<int> level_ends = last_uses(plan);
  for (int index = first_call; index < std::ssize(plan.calls); ++index) {
    const int first = index;
    const std::vector<Plan::Measured>& measures = plan.calls[first].measures;
    if (!measures.empty()) ++index;
    CallLayout& call = calls[index];
    CallPlanner(plan, plan.calls[index], bounds, call).run();
    add(call.bytes, {first, index}, call.start);
    call.levels.resize(measures.size());
    for (size_t k = 0; k < measures.size(); ++k) {
      const int64_t entries = add_sizes(bounds.most(plan.levels[measures[k].level].level.groups()), 1);
      add(multiply_sizes(entries, entry_bytes),
          {first, measures[k].sets_offsets ? level_ends[measures[k].level] : first}, call.levels[k]);
    }
  }

  const std::vector<int64_t> offsets = tightest_offsets(lives, sizes);
  for (size_t k = 0; k < offsets.size(); ++k) {
    *places[k] = offsets[k];
    bytes = std::max(bytes, offsets[k] + sizes[k]);
  }
}

}  // namespace lodc::aot
