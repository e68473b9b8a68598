#include "lodc/formats/export/plan_writer.h"

#include "lodc/formats/export/map_loops.h"
#include "lodc/framework/base/names.h"
#include "lodc/operators/exportable.h"

namespace lodc::aot {
namespace {

bool runs_known_blocks(const OpDesc& op) {
  return op.type() == "scan" || op.type() == "cond" || op.type() == "while" || op.type() == "while_grad";
}

bool is_copy(const OpDesc& op) { return op.schema->is_alias() || op.type() == "assign_value"; }

/// As `title`, with no folders of the machine that exports.
std::string short_title(OpDesc op) {
  Location& where = op.provenance.where;
  const std::string file = Path(where.file != nullptr ? where.file : "").filename().string();
  if (where.file != nullptr) where.file = file.c_str();
  return title(op);
}

/// A check's words, after the title of its op.
std::string check_text(const std::string& what) {
  const size_t folder = what.rfind('/', what.find(':'));
  return cpp_literal(folder == std::string::npos ? what : what.substr(folder + 1));
}

/// Replaces each whole word `from`.
std::string with_word(const std::string& code, std::string_view from, const std::string& to) {
  const auto in_word = [](char c) { return c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0; };
  std::string text;
  for (auto begin = code.begin(); begin != code.end();) {
    const auto end = in_word(*begin) ? std::find_if_not(begin, code.end(), in_word) : begin + 1;
    const std::string word(std::exchange(begin, end), end);
    text += word == from ? to : word;
  }
  return text;
}

/// The type and the value; empty for a kind that no kernel can read.
std::pair<std::string, std::string> attribute_literal(const Attribute& attribute) {
  if (const auto* flag = attribute.get_if<bool>()) return {"bool", cpp_literal(*flag)};
  if (const auto* integer = attribute.get_if<int64_t>()) return {"int64_t", cpp_literal(*integer)};
  if (const auto* real = attribute.get_if<double>()) return {"double", cpp_literal(*real)};
  if (const auto* text = attribute.get_if<std::string>()) return {"String", cpp_literal(*text)};
  if (const auto* list = attribute.get_if<std::vector<int64_t>>()) return {"Ints", cpp_literal(*list)};
  if (const auto* list = attribute.get_if<std::vector<double>>()) return {"Reals", cpp_literal(*list)};
  if (const auto* dtype = attribute.get_if<DType>()) return {"DType", detail::literal_of(*dtype)};
  return {};
}

}  // namespace

std::vector<std::string> ops_that_stay(const Plan& plan, int first_call) {
  std::vector<std::string> titles;
  for (const Plan::Call& call : std::span(plan.calls).subspan(first_call)) {
    const OpDesc& op = *call.op;
    const auto* rule = op.schema->find_trait<Exportable>();
    const bool has_kernel = rule != nullptr && call.bodies.empty() && (op.new_levels.empty() || !rule->measure.empty());
    if (!has_kernel && !is_map(call) && !is_copy(op) && !runs_known_blocks(op)) titles.push_back(title(op));
    for (const Plan::Body& body : call.bodies)
      std::ranges::move(ops_that_stay(*body.plan, 0), std::back_inserter(titles));
  }
  return titles;
}

PlanWriter::PlanWriter(Unit& unit, const Layout& layout, Symbols& symbols, std::string name)
    : unit_(unit), layout_(layout), plan_(layout.plan), symbols_(symbols), name_(std::move(name)) {}

std::string PlanWriter::declare_inputs(std::vector<int> places, size_t count) {
  places_ = std::move(places);
  inputs_ = name_ + "_inputs";
  if (count > 0) unit_.variables += fmt::format("Input {}[{}];\n", inputs_, count);
  return count > 0 ? inputs_ : "nullptr";
}

std::string PlanWriter::learn(Dim extent, int stage, const std::string& value) {
  return fmt::format("  {} = bounded({}, {}, {});\n", symbols_.declare(extent, stage), value,
                     layout_.bounds.most(extent), cpp_literal(extent.name()));
}

std::string PlanWriter::check_lengths(int level) {
  const Level named = plan_.levels[level].level;
  const int64_t longest = layout_.bounds.stated_longest(named);
  if (longest == unbounded) return "";
  return fmt::format("  check_lengths({}, {}, {});\n", symbols_.level(level), longest, cpp_literal(named.name()));
}

std::string PlanWriter::bind_feeds() {
  std::string text;
  for (size_t k = 0; k < plan_.feeds.size(); ++k) {
    const Plan::Feed& feed = plan_.feeds[k];
    const Plan::Value& value = plan_.values[feed.value];
    text += fmt::format("  {} = {}.data;\n", symbols_.declare_feed(feed), input(k));
    for (size_t axis = 0; axis < value.shape.size(); ++axis) {
      if (feed.sets_dim[axis]) text += learn(dim(value.shape[axis]), 0, fmt::format("{}.dims[{}]", input(k), axis));
    }
    for (size_t level = 0; level < value.lod.size(); ++level) {
      const std::string given = fmt::format("{}.lod[{}]", input(k), value.lod.size() - 1 - level);
      if (feed.sets_level[level]) text += fmt::format("  {} = {};\n", symbols_.level(value.lod[level]), given);
      if (feed.sets_groups[level])
        text += learn(dim(plan_.levels[value.lod[level]].groups), 0, "sequences(" + given + ")");
    }
  }
  return text;
}

std::string PlanWriter::compare_feeds(bool from_caller) {
  std::string sizes;
  std::string contents;
  std::string levels;
  for (size_t k = 0; k < plan_.feeds.size(); ++k) {
    const Plan::Feed& feed = plan_.feeds[k];
    const Plan::Value& value = plan_.values[feed.value];
    const std::string what = cpp_literal(fmt::format("{} must be {}", spell(feed.name), type_of(plan_, feed.value)));
    const auto compare = [&](const std::string& given, int size) {
      sizes += fmt::format("  check_equal({}, {}, {});\n", given, symbols_.expression(dim(size)), what);
    };
    for (size_t axis = 0; axis < value.shape.size(); ++axis) {
      // A sub-block's constant sizes were checked when it was built, unless a loop changes them.
      if (!feed.sets_dim[axis] && (from_caller || axis == 0 || !dim(value.shape[axis]).is_constant()))
        compare(fmt::format("{}.dims[{}]", input(k), axis), value.shape[axis]);
    }
    for (size_t level = 0; level < value.lod.size(); ++level) {
      const std::string given = fmt::format("{}.lod[{}]", input(k), value.lod.size() - 1 - level);
      if (!feed.sets_groups[level]) compare("sequences(" + given + ")", plan_.levels[value.lod[level]].groups);
      levels += feed.sets_level[level]
                    ? check_lengths(value.lod[level])
                    : fmt::format("  check_equal({}, {}, {});\n", given, symbols_.level(value.lod[level]),
                                  cpp_literal(fmt::format("{} must have the offsets of {}", spell(feed.name),
                                                          plan_.levels[value.lod[level]].level)));
    }
    if (!from_caller) continue;
    contents += fmt::format("  check_input({}, {}, {}, {}, arena);\n", input(k), value.shape.size(), value.lod.size(),
                            cpp_literal(feed.name));
  }
  return sizes + contents + levels;
}

std::string PlanWriter::checks(const Plan::Stage& stage) {
  std::string text;
  for (const Plan::Comparison& check : stage.checks) {
    const auto side = [&](int index) {
      return check.of_levels ? symbols_.level(index) : symbols_.expression(dim(index));
    };
    text += fmt::format("  check_equal({}, {}, {});\n", side(check.left), side(check.right), check_text(check.what));
  }
  for (const int size : stage.sizes) {
    if (!plan_.sizes[size].is_dimension || layout_.bounds.range(dim(size)).low >= 0) continue;
    text +=
        fmt::format("  check_dimension({}, {});\n", symbols_.expression(dim(size)), cpp_literal(to_string(dim(size))));
  }
  return text;
}

std::string PlanWriter::write(bool from_caller, const std::function<void()>& after_calls) {
  std::string text = bind_feeds();
  std::vector<std::string> stages(1);
  for (int index = layout_.first_call; index < std::ssize(plan_.calls); ++index) {
    const bool measures = !plan_.calls[index].measures.empty();
    write_call(measures ? ++index : index, measures ? static_cast<int>(stages.size()) : Plan::none, stages);
  }
  if (after_calls) after_calls();
  text += compare_feeds(from_caller);
  for (int stage = 0; stage < std::ssize(stages); ++stage)
    text += symbols_.assignments(stage) + checks(plan_.stages[stage]) + stages[stage];
  return text;
}

std::string PlanWriter::add_function(const char* kind, int index, const std::string& body) {
  if (body.empty()) return "";
  const std::string name = unit_.names.make(fmt::format("{}_{}{}_", name_, kind, index), plan_.calls[index].op->type());
  unit_.code += fmt::format("[[gnu::noinline]] void {}() {{\n{}}}\n", name, body);
  return fmt::format("  {}();\n", name);
}

std::string PlanWriter::add_measure(int index, int next_stage, const std::string& context,
                                    const std::string& statement) {
  const std::vector<Plan::Measured>& measures = plan_.calls[index - 1].measures;
  std::string rooms;
  std::string results;
  for (size_t k = 0; k < measures.size(); ++k) {
    const Plan::Measured& measured = measures[k];
    const Level level = plan_.levels[measured.level].level;
    rooms += fmt::format("{}{{{}, {}, {}}}", k > 0 ? ", " : "", symbols_.place(layout_.calls[index].levels[k]),
                         layout_.bounds.most(level.groups()),
                         measured.has_groups ? symbols_.expression(level.groups()) : "0");
    if (measured.sets_items) results += learn(level.items(), next_stage, fmt::format("made[{}].offsets().back()", k));
    const std::string offsets = fmt::format("checked_level(made[{}].offsets(), {}, {})", k,
                                            symbols_.expression(level.groups()), symbols_.expression(level.items()));
    const std::string name = symbols_.level(measured.level);
    results += measured.sets_offsets
                   ? fmt::format("  {} = {};\n{}", name, offsets, check_lengths(measured.level))
                   : fmt::format("  check_equal({}, {}, \"two ops must make one level alike\");\n", name, offsets);
  }
  return add_function("measure", index,
                      fmt::format("  const KernelContext call({});\n  NewOffsets made[] = {{{}}};\n"
                                  "  const KernelContext k = call.measuring(made);\n{}{}",
                                  context, rooms, statement, results));
}

std::string PlanWriter::write_copy(const Plan::Call& call) {
  const int result = call.outputs[0][0];
  const int buffer = plan_.values[result].buffer;
  if (layout_.starts[buffer] == Plan::none) return "";  // a constant that is read where it lies
  const std::string from = call.op->schema->is_alias()
                               ? symbols_.address(plan_.values[call.inputs[0][0]].buffer)
                               : unit_.add_array(symbols_.name_of(result), listed_value(call), false);
  return fmt::format("  copy_bytes({}, {}, {});\n", from, symbols_.expression(type_of(plan_, result).bytes()),
                     symbols_.address(buffer));
}

void PlanWriter::write_call(int index, int next_stage, std::vector<std::string>& stages) {
  const Plan::Call& call = plan_.calls[index];
  const OpDesc& op = *call.op;
  if (is_map(call) || is_copy(op)) {
    const std::string body = is_map(call) ? map_loops(plan_, call, symbols_) : write_copy(call);
    if (!body.empty())
      unit_.code += fmt::format("\n// {}\n", comment(is_map(call) ? kernel_name(plan_, op) : op.type()));
    stages.back() += add_function("step", index, body);
    return;
  }
  const std::string table = fmt::format("{}_call{}", name_, index);
  const Statements statements = call.bodies.empty() ? kernel_statements(index) : block_statements(index);
  unit_.code += "\n";
  // Measuring declares the new extents, which the table needs; but its function must come after the table.
  const size_t start = unit_.code.size();
  if (next_stage != Plan::none) {
    stages.back() += add_measure(index, next_stage, table, statements.measure);
    stages.emplace_back();
  }
  unit_.code.insert(start, call_table(index));
  if (!statements.kernel.empty())
    stages.back() +=
        add_function("step", index, fmt::format("  const KernelContext k({});\n{}", table, statements.kernel));
}

std::string PlanWriter::call_table(int index) {
  const Plan::Call& call = plan_.calls[index];
  const OpSchema& schema = *call.op->schema;
  const std::string name = fmt::format("{}_call{}", name_, index);
  std::string constants;
  std::string members = fmt::format("    .op = {},\n", cpp_literal(short_title(*call.op)));
  const auto add_list = [&](const char* member, const std::string& items) {
    if (!items.empty()) members += fmt::format("    .{} = {{{}}},\n", member, items);
  };
  const auto slots = [&](const std::vector<SlotSpec>& specs, const std::vector<std::vector<int>>& values) {
    return listed(specs, [&](const SlotSpec& spec) {
      return fmt::format("{{{}, {{{}}}}}", cpp_literal(spec.name),
                         listed(values[&spec - specs.data()], [&](int value) { return symbols_.tensor(value); }));
    });
  };
  add_list("inputs", slots(schema.inputs(), call.inputs));
  add_list("outputs", slots(schema.outputs(), call.outputs));
  add_list("sizes", listed(call.sizes, [&](int size) { return symbols_.size_pointer(dim(size)); }));
  add_list("levels", listed(call.levels, [&](int level) { return "&" + symbols_.level(level); }));
  if (const auto* rule = schema.find_trait<Exportable>()) {
    const std::string header = unit_.include(rule->header, rule->where);
    std::vector<std::string> attributes;
    for (size_t k = 0; k < schema.attributes().size(); ++k) {
      const std::string& attribute = schema.attributes()[k].name;
      const auto [type, value] = attribute_literal(call.op->attributes[k]);
      if (type.empty() || !(unit_.sources.quotes(header, attribute) || (attribute == "site" && schema.is_random())))
        continue;
      const std::string constant = unit_.names.make(name + "_", attribute);
      constants += fmt::format("constexpr {} {} = {};\n", type, constant, value);
      attributes.push_back(fmt::format("{{{}, &{}}}", cpp_literal(attribute), constant));
    }
    add_list("attributes", fmt::to_string(fmt::join(attributes, ", ")));
    if (rule->params != nullptr) {
      const std::string constant = unit_.names.make(name + "_", "params");
      constants += fmt::format("constexpr auto {} = {};\n", constant, rule->params(call.params));
      members += fmt::format("    .params = &{},\n", constant);
    }
  }
  if (call.scratch != Plan::none) members += fmt::format("    .scratch = {},\n", symbols_.address(call.scratch));
  return fmt::format("{}constexpr Call {}{{\n{}}};\n", constants, name, members);
}

PlanWriter::Statements PlanWriter::kernel_statements(int index) {
  const Plan::Call& call = plan_.calls[index];
  const Exportable& rule = *call.op->schema->find_trait<Exportable>();
  with_place(title(*call.op), [&] {
    unit_.include(rule.header, rule.where);
    require(rule.params != nullptr || !call.params.has_value(), "its Exportable must name the type of its params");
  });
  unit_.uses_tiles = unit_.uses_tiles || rule.uses_tiles;
  const int first = (call.inputs.empty() || call.inputs[0].empty() ? call.outputs : call.inputs)[0][0];
  const auto statement = [&](const std::string& code) {
    if (code.empty()) return code;
    return fmt::format(
        "  {};\n", with_word(with_word(code, "machine", "machine_for<T>(k)"), "T", c_type(plan_.values[first].dtype)));
  };
  Statements statements{statement(rule.kernel), statement(rule.measure)};
  if (const CallLayout& block = layout_.calls[index]; rule.work_lists != nullptr) {
    (call.op->new_levels.empty() ? statements.kernel : statements.measure)
        .insert(0, fmt::format("  WorkList::provide({}, {});\n", symbols_.place(block.start), block.list_entries));
  }
  return statements;
}

std::string PlanWriter::add_body(int index, size_t which, const char* attribute) {
  const Plan::Body& body = plan_.calls[index].bodies[which];
  const Layout& layout = *layout_.calls[index].bodies[which];
  const std::string name = fmt::format("{}_{}{}", name_, attribute, index);
  for (const VarId argument : OpView(plan_.program, *plan_.calls[index].op).block(attribute).arguments) {
    const Type& type = plan_.program.var(argument).type;
    unit_.most_axes = std::max(unit_.most_axes, type.rank());
  }
  for (const VarId input : flatten(plan_.calls[index].op->inputs))
    unit_.most_levels = std::max(unit_.most_levels, static_cast<int>(plan_.program.var(input).type.lod.size()));

  Symbols symbols(unit_, layout, symbols_.base() + layout_.calls[index].start);
  symbols.import_from(symbols_, body);
  PlanWriter writer(unit_, layout, symbols, name);
  std::vector<int> places(body.plan->feeds.size());
  for (int argument = 0; argument < std::ssize(body.feeds); ++argument) {
    if (body.feeds[argument] != Plan::none) places[body.feeds[argument]] = argument;
  }
  const std::string inputs = writer.declare_inputs(places, body.feeds.size());
  std::string results;
  const std::string statements = writer.write(false, [&] {
    results = listed(body.plan->fetches, [&](const Plan::Fetch& fetch) { return symbols.tensor(fetch.value); });
  });
  unit_.code += fmt::format("\nvoid {0}_code() {{\n{1}}}\nconstexpr Body {0}{{{0}_code, {2}, {{{3}}}}};\n", name,
                            statements, inputs, results);
  return name;
}

std::string PlanWriter::room_table(int index, size_t first, size_t count) const {
  const CallLayout& block = layout_.calls[index];
  std::string text;
  for (const RoomLayout& room : std::span(block.rooms).subspan(first, count)) {
    text += fmt::format("\n    {{{}, {}, {}, {}, {}}},", symbols_.place(block.start + room.data), room.bytes,
                        symbols_.place(block.start + room.offsets), room.entries, cpp_literal(room.bounds));
  }
  return text;
}

PlanWriter::Statements PlanWriter::block_statements(int index) {
  unit_.include("lodc/formats/export/device/control_flow.h");
  const Plan::Call& call = plan_.calls[index];
  const OpView op(plan_.program, *call.op);
  const CallLayout& block = layout_.calls[index];
  if (call.op->type() == "cond") {
    const std::string if_true = add_body(index, 0, "if_true");
    return {fmt::format("  run_cond(k, {}, {});\n", if_true, add_body(index, 1, "if_false"))};
  }
  if (call.op->type() == "scan") {
    const auto depths = [&](const std::vector<VarId>& vars) {
      return listed(op.types(vars), [](const Type& type) { return type.lod.size(); });
    };
    const std::string body = add_body(index, 0, "body");
    unit_.code += fmt::format(
        "constexpr Scan {0}_scan{{.body = {0}, .reverse = {1}, .rewind = {2}, .width = {3}, .order = {4},\n"
        "    .argument_depths = {{{5}}}, .result_depths = {{{6}}}, .rooms = {{{7}}}}};\n",
        body, op.attr<bool>("reverse"), op.attr<bool>("rewind"), block.width, symbols_.place(block.start + block.order),
        depths(op.block("body").arguments), depths(op.block("body").results), room_table(index, 0, block.rooms.size()));
    return {fmt::format("  ScanRunner(k, {}_scan).run();\n", body)};
  }
  const auto add_loop = [&](size_t which, const char* attribute) {
    const std::string body = add_body(index, which, attribute);
    const size_t rooms = block.rooms.size() / block.bodies.size();
    unit_.code +=
        fmt::format("constexpr Loop {0}_loop{{{0}, {{{1}}}}};\n", body, room_table(index, which * rooms, rooms));
    return body + "_loop";
  };
  const std::string loop = add_loop(0, "body");
  if (call.op->type() == "while_grad")
    return {fmt::format("  run_while_grad(k, {}, {});\n", loop, add_loop(1, "backward"))};
  const auto& varying = std::any_cast<const std::vector<size_t>&>(call.params);
  const std::string store = fmt::format("  {0}.store(k, {0}.body.inputs);\n", loop);
  if (varying.empty()) return {fmt::format("  {}.run(k);\n{}", loop, store)};
  return {store, fmt::format("  {}.measure(k, {{{}}});\n", loop, fmt::join(varying, ", "))};
}

}  // namespace lodc::aot
