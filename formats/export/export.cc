#include "lodc/formats/export.h"

#include "lodc/formats/export/entry_point.h"
#include "lodc/formats/export/folder.h"
#include "lodc/formats/export/plan_writer.h"
#include "lodc/framework/base/names.h"
#include "lodc/framework/graph/mentions.h"
#include "lodc/framework/graph/rewriter.h"
#include "lodc/framework/runtime/executor.h"
#include "lodc/operators/control/block_support.h"
#include "lodc/operators/dense/product.h"
#include "lodc/operators/quantized/quantized.h"

namespace lodc {
namespace aot {
namespace {

/// A plan, and its place in the arena.
struct Compiled {
  std::shared_ptr<const Plan> plan;
  std::unique_ptr<Layout> layout;
};

bool has_scan(const Plan& plan) {
  return std::ranges::any_of(plan.calls, [](const Plan::Call& call) {
    return call.op->type() == "scan" ||
           std::ranges::any_of(call.bodies, [](const Plan::Body& body) { return has_scan(*body.plan); });
  });
}

/// Without the work that is there for vector code and caches, and that would only cost memory.
CompileOptions for_small_device(CompileOptions options) {
  options.disable.insert(options.disable.end(),
                         {"distinct_ids", "flatten_epilogues", "pack_weights", "fuse_epilogues"});
  const auto split = [](Rewriter& r) {
    if (!r.is("fused_matmul") && !r.is("fused_quantized_matmul")) return;
    const Var product = r.is("fused_matmul") ? plain_product(r) : plain_quantized_product(r);
    r.replace(r.builder().inline_block(r.attr<BlockId>("body"), joined<Var>({{product}, r.inputs("Extra")})));
  };
  options.passes.push_back(
      {.name = "split_epilogues", .run = [split](Program& program) { rewrite(program, split); }, .after = "expand"});
  return options;
}

void require_exportable(const Plan& plan, int first_call) {
  const std::vector<std::string> titles = ops_that_stay(plan, first_call);
  const std::set<std::string> distinct(titles.begin(), titles.end());
  require(distinct.empty(), "these ops have no Exportable trait, so their kernels cannot travel:\n  {}",
          fmt::join(distinct, "\n  "));
}

/// `trained` are parameters that another entry point changes, so that nothing can be worked out from them ahead.
Compiled compile_and_lay_out(const Program& program, const CompileOptions& options, StatedBounds& stated,
                             const std::set<std::string>& trained) {
  const std::shared_ptr<const Plan> plan = compile(program, options);
  const bool prepares = std::ranges::any_of(plan->parameters, [&](const Plan::Parameter& parameter) {
    return parameter.is_prepared && trained.contains(parameter.name);
  });
  require_exportable(*plan, prepares ? 0 : plan->stages.front().first_call);
  Bounds bounds(stated);
  bounds.add_feeds(*plan);
  Compiled compiled{plan, std::make_unique<Layout>(*plan, std::move(bounds), prepares)};
  return compiled;
}

/// Whether moving work out of a scan, or keeping its values, saves memory depends on the sizes. So it tries.
Compiled compile_smallest(const Program& program, const CompileOptions& given, StatedBounds& stated,
                          const std::set<std::string>& trained = {}) {
  CompileOptions options = for_small_device(given);
  Compiled best = compile_and_lay_out(program, options, stated, trained);
  if (!options.optimize || !has_scan(*best.plan) || !stated.missing.empty()) return best;
  for (const char* pass : {"keep_scan_values", "hoist_from_scans"}) {
    options.disable.emplace_back(pass);
    Compiled other = compile_and_lay_out(program, options, stated, trained);
    if (other.layout->bytes < best.layout->bytes && stated.missing.empty()) best = std::move(other);
    stated.missing.clear();
  }
  return best;
}

/// A bound may be on something that the program has and these outputs do not need, but not on nothing.
void check_bounds(const Program& program, const StatedBounds& stated) {
  Mentions mentioned;
  for (const VarId var : program.variables()) mentioned.add(program.var(var).type);
  for (const OpDesc& op : program.ops()) mentioned.add(program, op);
  std::vector<std::string> names = stated.missing;
  for (const Dim extent : mentioned.symbols) names.insert(names.end(), {extent.name(), to_string(extent)});
  for (const Level level : mentioned.levels) names.insert(names.end(), {level.name(), to_string(level)});
  std::ranges::sort(names);
  for (const auto& [name, most] : stated.max) {
    require(stated.used.contains(name) || std::ranges::binary_search(names, name),
            "there is no extent or level {} to bound{}", spell(name), suggestion(name, names));
  }
  const std::set<std::string> missing(stated.missing.begin(), stated.missing.end());
  require(missing.empty(), "the arena's size depends on extents that nothing bounds; state a maximum for {}",
          fmt::join(missing, ", "));
}

void check_options(const ExportOptions& options) {
  const std::string& name = options.name;
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  require(!name.empty() && letters.find(name.front()) != std::string_view::npos && !name.ends_with('_') &&
              !name.contains("__") && name.find_first_not_of(std::string(letters) + "0123456789_") == std::string::npos,
          "a model's name must be a letter and then letters, digits and single underscores, not {}", quote(name));
  for (const auto& [bounded, most] : options.max)
    require(most >= 0 && most < unbounded, "the bound of {} cannot be {}", spell(bounded), most);
  require(!options.compile.check_finite, "an exported model cannot check that every value is finite");
}

void add_input_bounds(const Layout& layout, std::map<std::string, int64_t>& max) {
  const auto add = [&](const std::string& name, int64_t most) {
    int64_t& entry = max.try_emplace(name, most).first->second;
    entry = std::min(entry, most);
  };
  for (const Dim extent : fed_extents(layout.plan)) add(extent.name(), layout.bounds.most(extent));
  for (const Plan::Feed& feed : layout.plan.feeds) {
    for (const Level level : type_of(layout.plan, feed.value).lod) add(level.name(), layout.bounds.longest(level));
  }
}

constexpr const char* header_text = R"({mark} Do not edit it. */

#ifndef {NAME}_H_INCLUDED
#define {NAME}_H_INCLUDED

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The static memory that holds every value of a run. */
#define {NAME}_ARENA_BYTES {arena}

/* A batch past any of these is refused. For a level, it is the length of a sequence. */
{bounds}
#ifdef __cplusplus
extern "C" {{
#endif

/* A call that fails leaves the weights and the struct of outputs as they were. */
typedef enum {name}_status {{
  {NAME}_OK,
  {NAME}_BAD_ARGUMENT, /* a null pointer, or an input that lies in the arena */
  {NAME}_TOO_LARGE,    /* an input, or something that follows from it, is past its bound */
  {NAME}_BAD_OFFSETS,  /* they do not rise from 0 to the number of items, or two levels differ that must not */
  {NAME}_BAD_SHAPE,    /* a size is not the model's, or two inputs disagree on one */
  {NAME}_BAD_VALUE,    /* an op refused its data, such as an id outside its table */
  {NAME}_NOT_FINITE    /* a gradient holds a NaN or an infinity */
}} {name}_status;

/* Why the last call failed, in words; empty if it did not. */
const char* {name}_error(void);

/* Sequence i of `count` holds the items from offsets[i] up to offsets[i + 1]. Levels go outermost first. */
typedef struct {name}_level {{
  const int64_t* offsets;
  int64_t count;
}} {name}_level;

/* Make one call at a time. Outputs point into the arena or the inputs, and last until the next call. */
{declarations}
#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr const char* state_declaration = R"(
/* What {name}_run trains. To save or restore it, copy the bytes. */
typedef struct {name}_parameter {{
  const char* name;
  void* values;
  size_t bytes;
}} {name}_parameter;

#define {NAME}_PARAMETER_COUNT {count}
extern const {name}_parameter {name}_parameters[{NAME}_PARAMETER_COUNT];
)";

constexpr const char* source_text = R"({mark} Do not edit it. */

#include "{name}.h"

#if __cplusplus < 202002L
#error "compile this as C++20"
#endif

// Unoptimised, libstdc++ would add assertions that need its library.
#define _GLIBCXX_NO_ASSERTIONS
#if defined(__GNUC__) && __GNUC__ >= 13 && !defined(__clang__)
// It takes the span that an operand gives for a part of that operand.
#pragma GCC diagnostic ignored "-Wdangling-reference"
#endif

#define LODC_EXPORTED
#define LODC_MOST_AXES {axes}
#define LODC_MOST_LEVELS {levels}
#define LODC_USES_TILES {tiles}
// A namespace of its own, so that it shares nothing with lodc or another model, even one of the same name that is
// loaded from another library.
#define lodc {name}_{digest:08x}

{includes}
// Define this to place the arena, as with __attribute__((section(".dtcm"))).
#ifndef {NAME}_ARENA_ATTRIBUTES
#define {NAME}_ARENA_ATTRIBUTES
#endif

namespace lodc {{
namespace {{

#include "{name}_weights.h"

alignas(8) [[maybe_unused]] std::byte arena[{NAME}_ARENA_BYTES] {NAME}_ARENA_ATTRIBUTES;

{variables}
{tensors}{code}
}}  // namespace
}}  // namespace lodc

const char* {name}_error(void) {{ return lodc::Failure::message.text(); }}

{definitions})";

/// Adds what the caller needs to save and restore a model that changes as it runs.
void add_state(const std::string& name, Parameters& parameters, std::optional<uint64_t> step, EntryPoint& text) {
  if (!parameters.trained().empty()) {
    text.declaration += fmt::format(fmt::runtime(state_declaration), fmt::arg("name", name),
                                    fmt::arg("NAME", upper_case(name)), fmt::arg("count", parameters.trained().size()));
    text.definition += fmt::format("\nconst {0}_parameter {0}_parameters[] = {{\n", name);
    for (const std::string& parameter : parameters.trained()) {
      text.definition += fmt::format("    {{{}, lodc::{}, {}}},\n", cpp_literal(parameter), parameters.array(parameter),
                                     parameters.value(parameter).bytes());
    }
    text.definition += "};\n";
  }
  if (!step) return;
  text.declaration += fmt::format("\n/* How many runs have drawn random numbers. */\nextern uint64_t {}_step;\n", name);
  text.definition += fmt::format("\nuint64_t {}_step = {}U;\n", name, *step);
}

Files assemble_files(const std::string& name, const Unit& unit, const EntryPoint& interface,
                     const ExportReport& report) {
  const std::string upper = upper_case(name);
  Identifiers macros;
  std::string bounds;
  for (const auto& [bounded, most] : report.max)
    bounds += fmt::format("#define {} {} /* {} */\n", macros.make(upper + "_MAX_", upper_case(bounded)), most,
                          comment(bounded));
  std::string includes;
  for (const std::string& path : unit.includes) includes += fmt::format("#include \"{}_kernels/{}\"\n", name, path);

  Files files;
  files[name + ".h"] = fmt::format(fmt::runtime(header_text), fmt::arg("mark", export_mark), fmt::arg("name", name),
                                   fmt::arg("NAME", upper), fmt::arg("arena", report.arena_bytes),
                                   fmt::arg("bounds", bounds), fmt::arg("declarations", interface.declaration));
  files[name + ".cc"] = fmt::format(
      fmt::runtime(source_text), fmt::arg("mark", export_mark), fmt::arg("name", name), fmt::arg("NAME", upper),
      fmt::arg("axes", unit.most_axes), fmt::arg("levels", unit.most_levels), fmt::arg("tiles", unit.uses_tiles),
      fmt::arg("includes", includes), fmt::arg("digest", stable_hash(unit.weights + unit.tensors + unit.code) >> 32),
      fmt::arg("variables", unit.variables), fmt::arg("tensors", unit.tensors), fmt::arg("code", unit.code),
      fmt::arg("definitions", interface.definition));
  files[name + "_weights.h"] = fmt::format("{} Only {}.cc includes it. */\n{}", export_mark, name, unit.weights);
  for (const auto& [path, text] : unit.sources.files()) files[fmt::format("{}_kernels/{}", name, path)] = text;
  return files;
}

}  // namespace
}  // namespace aot

ExportReport export_model(const Path& folder, const Program& program, const Scope& scope,
                          const ExportOptions& options) {
  aot::check_options(options);
  aot::StatedBounds stated{options.max};
  std::vector<aot::Compiled> entries;
  entries.push_back(aot::compile_smallest(program, options.compile, stated));
  std::set<std::string> trained;
  for (const Plan::Parameter& parameter : entries.front().plan->parameters) {
    if (parameter.update != Plan::none) trained.insert(parameter.name);
  }
  require(!entries.front().plan->fetches.empty() || !trained.empty(), "the program has no outputs to export");
  if (!options.predict.empty()) {
    CompileOptions inference = options.compile;
    inference.fetch = options.predict;
    inference.inference = true;
    entries.push_back(aot::compile_smallest(program, inference, stated, trained));
  }
  aot::check_bounds(program, stated);

  ExportReport report{.arena_bytes = 8, .max = {}};
  Scope values = scope;
  bool is_random = false;
  for (const aot::Compiled& entry : entries) {
    const Executor initializes(entry.plan, values);
    report.arena_bytes = std::max(report.arena_bytes, entry.layout->bytes);
    aot::add_input_bounds(*entry.layout, report.max);
    is_random = is_random || entry.plan->is_random;
  }
  require(report.arena_bytes <= std::numeric_limits<int32_t>::max(),
          "these bounds need an arena of at least {} bytes, and no static array can have 2 GiB; lower them",
          report.arena_bytes);

  aot::Unit unit;
  unit.include("lodc/formats/export/device/steps.h");
  aot::Parameters parameters(unit, values, trained);
  const std::string& name = options.name;
  aot::EntryPoint interface = aot::write_entry_point(unit, *entries.front().layout, parameters, name, "run", name);
  if (entries.size() > 1) {
    const auto predict =
        aot::write_entry_point(unit, *entries[1].layout, parameters, name, "predict", name + "_predict");
    interface.declaration += "\n" + predict.declaration;
    interface.definition += "\n" + predict.definition;
  }
  aot::add_state(name, parameters, is_random ? std::optional(values.step) : std::nullopt, interface);
  report.constant_bytes = unit.constant_bytes;
  report.trained_bytes = unit.trained_bytes;
  aot::install_files(folder, aot::assemble_files(name, unit, interface, report), name + ".h");
  return report;
}

std::string to_string(const ExportReport& report) {
  std::string text =
      fmt::format("arena: {} bytes\nconstant weights: {} bytes\n", report.arena_bytes, report.constant_bytes);
  if (report.trained_bytes > 0) text += fmt::format("trained weights: {} bytes\n", report.trained_bytes);
  for (const auto& [name, most] : report.max) text += fmt::format("{} <= {}\n", spell(name), most);
  return text;
}

}  // namespace lodc
