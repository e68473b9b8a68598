#include "commands.h"

#include <lodc/lodc.h>

#include <nlohmann/json.hpp>

#include "op_reference.h"

namespace lodc::tools {
namespace {

std::vector<Pass> load_plugins(const Arguments& arguments) {
  std::vector<Pass> passes;
  for (const std::string& path : arguments.plugins) std::ranges::move(load_plugin(path), std::back_inserter(passes));
  return passes;
}

/// The model that the arguments name, with their plugins, shapes and weights.
struct Session : Model {
  std::vector<Pass> passes;

  Session(const Arguments& arguments, Weights weights) : passes(load_plugins(arguments)) { load(arguments, weights); }

  void load(const Arguments& arguments, Weights weights) {
    const bool replaced = weights == Weights::required && !arguments.weights.empty();
    static_cast<Model&>(*this) =
        load_model(arguments.model, {.shapes = {arguments.shapes.begin(), arguments.shapes.end()},
                                     .weights = replaced ? Weights::if_present : weights,
                                     .parameter_file = arguments.parameters});
    if (arguments.weights.empty()) return;
    const LoadReport report = load_parameters(arguments.weights, program, scope);
    require(report.mismatched.empty() && !report.loaded.empty(), "{} does not fit the program: {}", arguments.weights,
            report);
    if (!report.complete()) warn(fmt::format("{}: {}", arguments.weights, report));
  }

  /// Also loads the model again, if it needs to know their shapes.
  TensorMap load_feeds(const Arguments& arguments) {
    TensorMap feeds = arguments.feed.empty() ? TensorMap() : read_feeds(arguments.feed, program);
    if (!wants_shapes) return feeds;
    Arguments pinned = arguments;
    for (const auto& [name, feed] : feeds) {
      if (program.find(name + "#0")) pinned.shapes.emplace(name, std::vector(feed.dims().begin(), feed.dims().end()));
    }
    load(pinned, Weights::required);
    return feeds;
  }

  CompileOptions compile_options(const Arguments& arguments) const {
    return {.fetch = {arguments.fetch.begin(), arguments.fetch.end()},
            .inference = arguments.inference,
            .optimize = arguments.level > 0,
            .check_finite = arguments.check_finite,
            .passes = passes,
            .disable = arguments.disable};
  }
};

/// For an output of another kind than the inputs, so that a slip of the hand does not destroy a trained model.
void refuse_to_replace_input(const std::string& output, const Arguments& arguments) {
  const bool from_paddle = is_paddle_model(arguments.model);
  require(!from_paddle || !std::filesystem::is_regular_file(output) || !is_paddle_parameters(output),
          "{} is an input of this command; give the output another name", output);
  const std::string model = from_paddle ? paddle_program_file(arguments.model).string() : arguments.model;
  for (const std::string& input : {model, arguments.weights, arguments.feed}) {
    std::error_code ignored;
    require(!std::filesystem::is_regular_file(input, ignored) || !std::filesystem::equivalent(input, output, ignored),
            "{} is an input of this command; give the output another name", output);
  }
}

/// A first run starts threads, takes memory and packs weights, none of which a profile should show.
void warm_up(Executor& executor, Scope& scope, const TensorMap& feeds, Profile& profile) {
  const Scope before = scope;
  executor.run(feeds);
  scope = before;
  profile.events.clear();
}

std::vector<int> output_ranks(const Program& program) {
  std::vector<int> ranks;
  for (const Output& output : program.default_outputs()) ranks.push_back(program.var(output.var).type.rank());
  return ranks;
}

nlohmann::ordered_json type_as_json(const Type& type) {
  auto shape = nlohmann::ordered_json::array();
  for (const Dim dim : type.shape) dim.is_constant() ? shape.push_back(dim.value()) : shape.push_back(to_string(dim));
  std::vector<std::string> levels;
  std::ranges::transform(type.lod, std::back_inserter(levels), &Level::name);
  return {{"dtype", to_string(type.dtype)}, {"shape", shape}, {"lod", levels}};
}

}  // namespace

std::string shapes(const Arguments& arguments) {
  const Session session(arguments, Weights::skipped);
  const auto text_of = [](const nlohmann::ordered_json& json) {
    return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  std::vector<std::string> lines;
  for (const VarId id : session.program.variables()) {
    const std::string name = session.program.name_of(id);
    const Type& type = session.program.var(id).type;
    lines.push_back(arguments.json ? fmt::format("  {}: {}", text_of(name), text_of(type_as_json(type)))
                                   : fmt::format("{}: {}\n", name, type));
  }
  return arguments.json ? fmt::format("{{\"vars\": {{\n{}\n}}}}\n", fmt::join(lines, ",\n"))
                        : fmt::to_string(fmt::join(lines, ""));
}

std::string backward(const Arguments& arguments) {
  Session session(arguments, arguments.output.empty() ? Weights::skipped : Weights::if_present);
  Program& program = session.program;
  const Output loss = VarRef(arguments.loss).in(program);
  // The seed is credited to the line that makes the loss.
  Location where = Location::in_file(arguments.model, 1);
  for (const OpDesc& op : program.ops()) {
    if (std::ranges::contains(flatten(op.outputs), loss.var)) where = op.provenance.where;
  }
  program.outputs = program.default_outputs();
  const Builder builder(program);
  builder.output(Var(program, loss.var));
  for (const Gradient& gradient :
       append_backward({Var(program, loss.var), where}, {.wrt = {arguments.wrt.begin(), arguments.wrt.end()}})) {
    std::erase_if(program.outputs, [&](const Output& older) { return older.name == gradient.grad.name(); });
    builder.output(gradient.grad);
  }
  if (arguments.output.empty()) return to_string(program);
  if (session.scope.tensors().empty() && session.files.empty()) {
    write_file(arguments.output, to_string(program));
  } else {
    save_checkpoint(arguments.output, program, session.scope, session.files);
  }
  return "";
}

std::string run(const Arguments& arguments) {
  refuse_to_replace_input(arguments.output, arguments);
  refuse_to_replace_input(arguments.profile, arguments);
  if (!looks_like_safetensors(arguments.save)) refuse_to_replace_input(arguments.save, arguments);
  Session session(arguments, Weights::required);
  const TensorMap feeds = session.load_feeds(arguments);
  if (arguments.save.empty()) {  // updates would be lost, and would ask for feeds that the fetches do not need
    session.program.outputs = session.program.default_outputs();
    session.program.updates.clear();
  }
  Profile profile;
  Executor executor(compile(session.program, session.compile_options(arguments)), session.scope,
                    {.threads = arguments.threads, .profile = arguments.profile.empty() ? nullptr : &profile});
  if (!arguments.profile.empty()) warm_up(executor, session.scope, feeds, profile);
  const TensorMap results = executor.run(feeds).by_name();
  require(!results.empty() || !arguments.save.empty(), "{} has no outputs; name a variable with --fetch",
          arguments.model);
  if (arguments.output.ends_with(".json")) {
    write_file(arguments.output, to_json(results) + "\n");
  } else if (!arguments.output.empty()) {
    write_npz(arguments.output, results);
  }
  if (!arguments.profile.empty()) {
    write_file(arguments.profile, to_chrome_trace(profile));
    fmt::print(stderr, "{}", to_string(profile));
  }
  if (!arguments.save.empty()) save_checkpoint(arguments.save, session.program, session.scope, session.files);
  return arguments.output.empty() ? to_json(results) + "\n" : "";
}

std::string plan(const Arguments& arguments) {
  const Session session(arguments, Weights::skipped);
  CompileOptions options = session.compile_options(arguments);
  if (arguments.dump_after.empty()) return to_string(*compile(session.program, options));
  const std::vector<std::string> names = pass_names(options);
  const bool all = arguments.dump_after == "all";
  require(all || std::ranges::contains(names, arguments.dump_after), "no pass {} runs; the passes are {}",
          arguments.dump_after, fmt::join(names, ", "));
  std::string dumps;
  options.dump = [&](const std::string& pass, const std::string& text) {
    if (all || pass == arguments.dump_after) dumps += fmt::format("// after {}\n{}", pass, text);
  };
  compile(session.program, options);
  return dumps;
}

std::string dot(const Arguments& arguments) {
  refuse_to_replace_input(arguments.output, arguments);
  const Session session(arguments, Weights::skipped);
  const Diagram diagram =
      arranged(arguments.compiled ? diagram_of(*compile(session.program, session.compile_options(arguments)))
                                  : diagram_of(session.program),
               {.fold = arguments.fold});
  if (arguments.output.empty()) return to_dot(diagram);
  write_file(arguments.output, arguments.output.ends_with(".svg") ? to_svg(diagram) : to_dot(diagram));
  return "";
}

std::string report(const Arguments& arguments) {
  refuse_to_replace_input(arguments.output, arguments);
  Session session(arguments, arguments.feed.empty() ? Weights::skipped : Weights::required);
  ReportOptions options{
      .compile = session.compile_options(arguments), .title = arguments.model, .threads = arguments.threads};
  if (!arguments.feed.empty()) options.feeds = session.load_feeds(arguments);
  write_file(arguments.output, to_report(session.program, session.scope, options));
  return "";
}

std::string ops(const Arguments& arguments) {
  load_plugins(arguments);
  std::string text = arguments.ops.empty() ? op_reference() : "";
  for (const std::string& type : arguments.ops) text += op_entry(OpRegistry::global().at(type));
  return text;
}

bool names_paddle_model(const std::string& output) {
  return output.ends_with(".pdmodel") || output.ends_with('/') || Path(output).filename() == "__model__";
}

std::string convert(const Arguments& arguments) {
  const Path output = arguments.output;
  Session session(arguments, output.extension() == ".lodc" ? Weights::skipped : Weights::required);
  const std::vector<VarRef> fetch(arguments.fetch.begin(), arguments.fetch.end());
  if (arguments.inference) {
    session.program = for_inference(session.program, fetch);
  } else if (!fetch.empty()) {
    session.program = with_outputs(session.program, fetch);
  }
  if (names_paddle_model(arguments.output)) {
    require(!session.wants_shapes || !arguments.shapes.empty(),
            "{}: a rank in it depends on the sizes of its feeds; give them with --shape", arguments.model);
    initialize(session.program, session.scope);
    save_paddle_model(output, session.program, session.scope);
    return "";
  }
  if (output.extension() == ".lodm") {
    initialize(session.program, session.scope);
    save_checkpoint(output, session.program, session.scope, session.files);
    return "";
  }
  if (looks_like_safetensors(output))
    refuse_to_replace_input(arguments.output, arguments);  // the other formats hold only a part
  if (output.extension() == ".lodc") {
    write_file(output, to_string(session.program));
    return "";
  }
  initialize(session.program, session.scope);
  TensorMap weights;
  for (const VarId id : session.program.arguments(VarKind::parameter)) {
    weights[session.program.var(id).name] = session.scope.get(session.program.var(id).name);
  }
  output.extension() == ".npz" ? write_npz(output, weights) : write_safetensors(output, {weights});
  return "";
}

std::string export_code(const Arguments& arguments) {
  const Session session(arguments, Weights::required);
  require(!session.wants_shapes || !arguments.shapes.empty(),
          "{}: a rank in it depends on the sizes of its feeds; give them with --shape", arguments.model);
  return to_string(export_model(arguments.output, session.program, session.scope,
                                {.max = arguments.max,
                                 .name = arguments.name,
                                 .compile = session.compile_options(arguments),
                                 .predict = {arguments.predict.begin(), arguments.predict.end()}}));
}

std::string quantize(const Arguments& arguments) {
  Arguments each = arguments;
  for (const std::string& path : arguments.calibrate) {
    each.feed = path;
    refuse_to_replace_input(arguments.output, each);
  }
  Session session(arguments, Weights::required);
  if (session.wants_shapes && arguments.shapes.empty()) {
    // The model stays open to any size, unless that would change the rank of what these batches give.
    each.feed = arguments.calibrate.front();
    const std::vector<int> open = output_ranks(session.program);
    session.load_feeds(each);
    if (output_ranks(session.program) == open) {
      session.load(arguments, Weights::required);
    } else {
      warn(fmt::format("a rank in {} depends on the sizes of its feeds, so the result takes only those of {}",
                       arguments.model, each.feed));
    }
  }
  std::vector<TensorMap> batches;
  batches.reserve(arguments.calibrate.size());
  for (const std::string& path : arguments.calibrate) batches.push_back(read_feeds(path, session.program));
  initialize(session.program, session.scope);
  const Quantized result = lodc::quantize(session.program, session.scope, batches,
                                          {.fetch = {arguments.fetch.begin(), arguments.fetch.end()},
                                           .keep = arguments.keep,
                                           .threads = arguments.threads});
  save_checkpoint(arguments.output, result.program, result.scope, session.files);
  return to_string(result.report);
}

}  // namespace lodc::tools
