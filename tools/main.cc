#include <CLI/CLI.hpp>
#include <charconv>
#include <iostream>

#include "commands.h"

namespace {

using lodc::tools::Arguments;

constexpr int bad_input = 1;
constexpr int bad_usage = 2;

/// A flag that can be repeated, with one value each time.
CLI::Option* add_list(CLI::App& command, const char* name, std::vector<std::string>& values, const char* help) {
  return command.add_option(name, values, help)->allow_extra_args(false);
}

int64_t parse_size(const std::string& text) {
  int64_t size = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, size);
  if (parsed.ec != std::errc() || parsed.ptr != end || size < 0)
    throw CLI::ValidationError("'" + text + "' is not a size");
  return size;
}

void add_bound(Arguments& arguments, const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw CLI::ValidationError("expected NAME=N, such as words.rows=64");
  arguments.max[text.substr(0, equals)] = parse_size(text.substr(equals + 1));
}

void add_shape(Arguments& arguments, const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw CLI::ValidationError("expected NAME=1,3,12,12");
  std::vector<int64_t>& dims = arguments.shapes[text.substr(0, equals)] = {};
  for (const std::string& part : CLI::detail::split(text.substr(equals + 1), ',')) dims.push_back(parse_size(part));
}

std::vector<CLI::Option*> add_compile_flags(CLI::App& command, Arguments& arguments) {
  return {add_list(command, "--fetch", arguments.fetch, "A variable to return; by default, the model's outputs"),
          command.add_option("-O", arguments.level, "0 runs no passes and uses the reference kernels")
              ->check(CLI::Range(0, 3)),
          command.add_flag("--inference", arguments.inference, "Leave out updates, and switch dropout off"),
          add_list(command, "--disable-pass", arguments.disable, "A pass to skip")};
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", "lodc " LODC_VERSION);
    add_list(app_, "--plugin", arguments_.plugins, "A shared library of ops and passes");

    add("shapes", "Print every variable's type", lodc::tools::shapes).add_flag("--json", arguments_.json, "As JSON");

    CLI::App& backward = add("backward", "Add the backward program", lodc::tools::backward);
    backward.add_option("--loss", arguments_.loss, "The variable whose sum to differentiate")->required();
    add_list(backward, "--wrt", arguments_.wrt, "With respect to this; by default, every trainable parameter");
    backward.add_option("-o,--output", arguments_.output, "Save it as a model instead of printing it");

    CLI::App& run = add("run", "Run the model on one batch", lodc::tools::run);
    run.add_option("--feed", arguments_.feed, "An npz archive or a JSON object of nested lists");
    run.add_option("-o,--output", arguments_.output, "An npz or .json file, instead of printing JSON");
    run.add_option("--save", arguments_.save, "Apply the model's updates, and save a checkpoint");
    run.add_option("--threads", arguments_.threads, "By default, every core")->check(CLI::Range(1, 1024));
    run.add_option("--profile", arguments_.profile, "Write a Chrome trace, and print the time of each call");
    run.add_flag("--check-finite", arguments_.check_finite, "Name the first op that makes a NaN or an infinity");
    add_compile_flags(run, arguments_);

    CLI::App& plan = add("plan", "Print the kernel calls, buffers and cost", lodc::tools::plan);
    plan.add_option("--dump-after", arguments_.dump_after, "Print the program after this pass, or after `all`");
    add_compile_flags(plan, arguments_);

    CLI::App& dot = add("dot", "Print the graph for Graphviz, or draw it", lodc::tools::dot);
    dot.add_option("-o,--output", arguments_.output, "To a file, which is SVG if its name ends in .svg");
    dot.add_flag_function(
        "--fold,!--no-fold", [this](int64_t count) { arguments_.fold = count > 0; },
        "Draw layers in place of ops; by default, if there are many");
    CLI::Option* compiled = dot.add_flag("--compiled", arguments_.compiled, "Draw what the passes leave");
    for (CLI::Option* flag : add_compile_flags(dot, arguments_)) flag->needs(compiled);

    CLI::App& report = add("report", "Write a page with the graph, variables, cost and arena", lodc::tools::report);
    report.add_option("-o,--output", arguments_.output, "The HTML file")->required();
    report.add_option("--feed", arguments_.feed, "A batch to take sizes from, and to profile");
    report.add_option("--threads", arguments_.threads, "By default, every core")->check(CLI::Range(1, 1024));
    add_compile_flags(report, arguments_);

    CLI::App& exported =
        add("export", "Write the model as C++ that needs no heap or library", lodc::tools::export_code);
    exported.add_option("-o,--output", arguments_.output, "The folder")->required();
    exported.add_option("--max", bounds_, "NAME=N: the most that an extent can be, or the longest sequence of a level")
        ->each([this](const std::string& text) { add_bound(arguments_, text); });
    exported.add_option("--name", arguments_.name, "Starts the name of each file, function and type")
        ->capture_default_str();
    add_list(exported, "--predict", arguments_.predict, "A variable for a second function, which does not train");
    add_compile_flags(exported, arguments_);

    CLI::App& quantize =
        add("quantize", "Save the model with int8 weights, and print the error", lodc::tools::quantize);
    quantize.add_option("--calibrate", arguments_.calibrate, "Typical batches, each a file as for `run --feed`")
        ->required();
    quantize.add_option("-o,--output", arguments_.output, "The model to write")->required();
    add_list(quantize, "--fetch", arguments_.fetch, "Make this an output");
    add_list(quantize, "--keep", arguments_.keep, "A parameter to leave in f32");
    quantize.add_option("--threads", arguments_.threads, "By default, every core")->check(CLI::Range(1, 1024));

    add("ops", "Print the op reference", lodc::tools::ops, false).add_option("OP", arguments_.ops, "Only these ops");

    CLI::App& convert = add("convert", "Write the model in another format", lodc::tools::convert);
    const auto known_format = [](const std::string& path) -> std::string {
      for (const char* extension : {".lodc", ".lodm", ".safetensors", ".npz"}) {
        if (path.ends_with(extension)) return "";
      }
      if (lodc::tools::names_paddle_model(path)) return "";
      return "it must end in .lodc (text), .lodm (model), .safetensors or .npz (weights), or .pdmodel or / (Paddle)";
    };
    convert
        .add_option("-o,--output,OUT", arguments_.output,
                    ".lodc: text; .lodm: model; .safetensors, .npz: weights; .pdmodel, FOLDER/: Paddle")
        ->required()
        ->check(known_format);
    add_list(convert, "--fetch", arguments_.fetch, "Make this an output");
    convert.add_flag("--inference", arguments_.inference, "Keep only what the outputs need, with dropout off");
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0 || !app_.get_subcommands().empty()) return app_.exit(error) == 0 ? 0 : bad_usage;
      const std::vector<std::string> unknown = app_.remaining();
      std::cerr << (unknown.empty() ? error.what() : unknown.front() + " is not a command") << "\n\n" << app_.help();
      return bad_usage;
    }
    if (std::cout << action_(arguments_) << std::flush) return 0;
    throw std::runtime_error("cannot write to standard output");
  }

 private:
  using Action = std::string (*)(const Arguments&);

  CLI::App& add(const char* name, const char* help, Action action, bool takes_model = true) {
    CLI::App& command = *app_.add_subcommand(name, help)->fallthrough()->callback([this, action] { action_ = action; });
    command.footer("Any command takes --plugin LIB, to load a shared library of ops and passes.");
    if (!takes_model) return command;
    command.add_option("MODEL", arguments_.model, "A program text, a saved model or a Paddle model")->required();
    command.add_option("--params", arguments_.parameters, "A Paddle model's combined parameters, if unusually named");
    command.add_option("--weights", arguments_.weights,
                       "Load parameters by name from a model, safetensors, .npz or Paddle's files");
    add_list(command, "--shape", shapes_, "Pin a feed's shape: NAME=1,3,12,12")->each([this](const std::string& text) {
      add_shape(arguments_, text);
    });
    return command;
  }

  CLI::App app_{"A compiler for ragged tensors", "lodc"};
  Arguments arguments_;
  std::vector<std::string> shapes_;
  std::vector<std::string> bounds_;
  Action action_ = nullptr;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    return CommandLine().run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "lodc: error: " << error.what() << '\n';
    return bad_input;
  }
}
