// Compiling, running, saving and loading.

#include <lodc/formats/picture.h>
#include <lodc/formats/report.h>
#include <lodc/framework/base/names.h>

#include <ctime>
#include <mutex>
#include <thread>

#include "support.h"

namespace lodc::python {
namespace {

using Refs = std::vector<VarOrName>;
using Files = std::map<std::string, nb::bytes>;

/// The passes of the plugins that have been loaded.
std::vector<Pass>& plugin_passes() {
  static auto* const passes = new std::vector<Pass>();  // never destroyed, as a plugin may be unloaded first
  return *passes;
}

template <class Action>
auto without_gil(const Action& action) {
  const nb::gil_scoped_release released;
  return action();
}

LoDTensor named_feed(std::string_view name, nb::handle value, const Type& type, Lenders& lenders) {
  try {
    return feed_from(value, type, lenders);
  } catch (const Error& error) {
    fail("the feed {}: {}", spell(name), error.what());
  }
}

std::string_view name_of(nb::handle key) {
  if (Var var; nb::try_cast(key, var)) return var.desc().name;
  if (!nb::isinstance<nb::str>(key)) throw nb::type_error("a feed is named by a str or a Var");
  return nb::cast<std::string_view>(key);
}

ReadFeeds read_feeds(const Plan& plan, const std::optional<nb::dict>& mapping, const nb::dict& named) {
  const size_t count = (mapping ? mapping->size() : 0) + named.size();
  ReadFeeds read;
  read.lenders.reserve(3 * count);
  read.tensors.reserve(count);
  read.feeds.reserve(count);
  const auto add_all = [&](const nb::dict& given) {
    for (const auto [key, value] : given) {
      require(read.tensors.size() < count, "the feeds changed while they were read");
      const std::string_view name = name_of(key);
      read.lenders.push_back(nb::borrow(key));
      const auto wanted = std::ranges::find(plan.feeds, name, &Plan::Feed::name);
      // The Executor skips a feed that this plan does not need, and refuses an unknown one.
      read.tensors.push_back(
          wanted == plan.feeds.end()
              ? LoDTensor()
              : named_feed(name, value, plan.program.var(plan.values[wanted->value].var).type, read.lenders));
      read.feeds.emplace_back(name, read.tensors.back());
    }
  };
  if (mapping) add_all(*mapping);
  add_all(named);
  return read;
}

/// Looks for Ctrl-C now and then, during a run without the GIL. Python's handler runs only once the run has let go of
/// the Scope, so that it may save a checkpoint.
class InterruptWatch {
 public:
  void start() {
    thread_ = std::this_thread::get_id();
    due_ = now() + period;
    seen_ = false;
  }
  bool poll() {
    if (std::this_thread::get_id() != thread_ || now() < due_) return false;
    const nb::gil_scoped_acquire held;
    due_ = now() + period;
    return seen_ = seen_ || PyOS_InterruptOccurred() != 0;
  }
  bool seen() const { return seen_; }

 private:
  static constexpr int64_t period = 100;
  /// In milliseconds, from the clock that is quickest to read.
  static int64_t now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  }

  std::thread::id thread_;
  int64_t due_ = 0;
  bool seen_ = false;
};

class PythonExecutor {
 public:
  PythonExecutor(const SharedPlan& shared, Scope* scope, int threads, bool profile)
      : scope_(scope == nullptr ? nb::cast(Scope()) : nb::find(scope)) {
    const ExecutorOptions options{
        .threads = threads, .profile = profile ? &profile_ : nullptr, .cancelled = [this] { return watch_.poll(); }};
    without_gil([&, &values = nb::cast<Scope&>(scope_)] { executor_.emplace(shared.plan, values, options); });
  }

  Results run(const std::optional<nb::dict>& mapping, const nb::kwargs& named) {
    const ReadFeeds read = read_feeds(executor_->plan(), mapping, named);
    for (;;) {
      if (std::optional<Results> results = without_gil([&] { return attempt(read.feeds); })) return *std::move(results);
      PyErr_SetInterrupt();
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
  }

  Scope& scope() const { return nb::cast<Scope&>(scope_); }
  std::string profile() {
    return without_gil([&] {
      const std::lock_guard lock(busy_);
      return to_string(profile_);
    });
  }

 private:
  /// Nothing if Ctrl-C stopped it, in which case it changed nothing.
  std::optional<Results> attempt(const std::vector<Feed>& feeds) {
    const std::lock_guard lock(busy_);
    watch_.start();
    try {
      return executor_->run(feeds);
    } catch (const Error&) {
      if (!watch_.seen()) throw;
      return std::nullopt;
    }
  }

  nb::object scope_;
  Profile profile_;
  InterruptWatch watch_;
  std::mutex busy_;
  std::optional<Executor> executor_;
};

void bind_scope(nb::module_& module) {
  const auto snapshot = [](const Scope& scope) { return without_gil([&] { return scope; }); };
  const auto names = [=](const Scope& self) {
    std::vector<std::string> all;
    for (const Scope copy = snapshot(self); const auto& entry : copy.tensors()) all.push_back(entry.first);
    return all;
  };
  nb::class_<Scope>(module, "Scope", "The values of parameters by name. Reading or writing one copies it.")
      .def(nb::init<>())
      .def_rw("step", &Scope::step, "How many runs have drawn random numbers.")
      .def("keys", names)
      .def(
          "__iter__", [=](const Scope& self) { return nb::iter(nb::cast(names(self))); },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[str]"))
      .def("__len__", [=](const Scope& self) { return names(self).size(); })
      .def(
          "__contains__",
          [=](const Scope& self, std::string_view name) { return snapshot(self).find(name) != nullptr; }, "name"_a)
      .def(
          "__getitem__",
          [=](const Scope& self, const std::string& name) {
            const Scope copy = snapshot(self);
            if (copy.find(name) == nullptr) throw nb::key_error(name.c_str());
            return to_python(copy.get(name).clone());
          },
          nb::sig("def __getitem__(self, name: str, /) -> numpy.ndarray"))
      .def(
          "__setitem__",
          [=](Scope& self, const std::string& name, nb::handle array) {
            Lenders lenders;
            LoDTensor value = array_from(array, lenders).clone();
            if (const Scope copy = snapshot(self); copy.find(name) != nullptr)
              value = with_elements(value, copy.get(name).dtype());
            without_gil([&] { self.set(name, std::move(value)); });
          },
          "name"_a, "array"_a, "It must have the shape of any value that is there, and takes its element type.")
      .def("__delitem__", &Scope::erase, "name"_a, WithoutGil())
      .def("copy", snapshot, "A snapshot, which is cheap until either side is trained.")
      .def(
          "initialize",
          [](Scope& self, const Program& program) { without_gil([&, copy = program] { initialize(copy, self); }); },
          "program"_a,
          "Gives each parameter that has no value its first. An Executor does this for those that it uses.")
      .def(
          "_borrow",
          [](Scope& self, const std::string& name, nb::handle array) {
            Lenders lenders;
            LoDTensor view = array_from(array, lenders);
            require(lenders.front().is(array), "{} must be a contiguous array of one of lodc's types", spell(name));
            view.rebind(view.dtype(), Dims(view.dims()), view.data(), true);
            without_gil([&] { self.set(name, view); });
          },
          "name"_a, "array"_a, "Trains the array where it is. The caller keeps it alive.");
}

void bind_executor(nb::module_& module) {
  nb::class_<SharedPlan>(module, "Plan", "A compiled program, for batches of every shape. Threads may share it.")
      .def("__str__", [](const SharedPlan& self) { return to_string(*self.plan); })
      .def(
          "to_svg", [](const SharedPlan& self, std::optional<bool> fold) { return to_svg(*self.plan, {.fold = fold}); },
          "fold"_a = nb::none(), "The graph after the passes, with fused regions boxed.")
      .def("_repr_svg_", [](const SharedPlan& self) { return to_svg(*self.plan); });
  module.def(
      "compile",
      [](const Program& program, const Refs& fetch, bool inference, bool optimize, bool check_finite,
         const std::vector<std::string>& disable) {
        return SharedPlan{
            compile(program, {references(fetch), inference, optimize, check_finite, plugin_passes(), disable})};
      },
      "program"_a, "fetch"_a = nb::tuple(), nb::kw_only(), "inference"_a = false, "optimize"_a = true,
      "check_finite"_a = false, "disable"_a = nb::tuple(),
      "`fetch` is what a run returns, by default the program's outputs. `inference` leaves out updates and dropout. "
      "`check_finite` names the first op that makes a NaN or an infinity.");
  module.def(
      "load_plugin",
      [](const Path& path) { std::ranges::move(load_plugin(path.string()), std::back_inserter(plugin_passes())); },
      "path"_a, "Its ops appear in `lodc.ops`, and its passes run in every later `compile`.");

  nb::class_<Results>(module, "Results",
                      "What a run fetched, by position, name or Var: arrays, or Raggeds, that you own.")
      .def("__len__", &Results::size)
      .def(
          "__getitem__",
          [](const Results& self, const std::variant<int64_t, Var, std::string>& key) {
            const auto* place = std::get_if<int64_t>(&key);
            const auto count = static_cast<int64_t>(self.size());
            if (place != nullptr && (*place < -count || *place >= count))
              throw nb::index_error("there is no such result");
            return to_python(place != nullptr ? self[(*place + count) % count]
                                              : std::visit([&](const auto& each) { return self[each]; }, key));
          },
          nb::sig("def __getitem__(self, key: int | str | Var, /) -> typing.Any"))
      .def(
          "__iter__",
          [](const Results& self) {
            nb::list all;
            for (const LoDTensor& tensor : self.tensors()) all.append(to_python(tensor));
            return nb::iter(all);
          },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[typing.Any]"));

  nb::class_<PythonExecutor>(module, "Executor",
                             "Runs a Plan on a Scope. Threads that share one take turns; give each its own.")
      .def(nb::init<const SharedPlan&, Scope*, int, bool>(), "plan"_a, "scope"_a.none() = nb::none(), nb::kw_only(),
           "threads"_a = 0, "profile"_a = false)
      .def("run", &PythonExecutor::run, "feeds"_a = nb::none(), "named"_a,
           nb::sig("def run(self, feeds: dict[typing.Any, typing.Any] | None = None, **named: typing.Any) -> Results"),
           "Runs one batch without the GIL. A run that fails, or that Ctrl-C stops, changes nothing.")
      .def_prop_ro("scope", &PythonExecutor::scope)
      .def("profile", &PythonExecutor::profile, "With `profile=True`, a table of the calls so far, slowest first.");

  module.def(
      "report",
      [](const Program& program, Scope* scope, const std::optional<nb::dict>& feeds, const Refs& fetch, bool inference,
         const std::string& title) {
        ReportOptions options{
            .compile = {.fetch = references(fetch), .inference = inference, .passes = plugin_passes()}, .title = title};
        Lenders lenders;
        if (feeds) options.feeds = feeds_from(*feeds, program, lenders);
        return to_report(program, scope == nullptr ? Scope() : without_gil([&] { return *scope; }), options);
      },
      "program"_a, "scope"_a.none() = nb::none(), "feeds"_a = nb::none(), nb::kw_only(), "fetch"_a = nb::tuple(),
      "inference"_a = false, "title"_a = "",
      "One self-contained HTML page: the graph, variables, cost and arena, and with `feeds` a profile.");

  // For lodc.mpi, whose binding is a module of its own.
  const nb::class_<ReadFeeds> feeds_class(module, "_Feeds");
  module.def(
      "_read_feeds",
      [](const SharedPlan& plan, const std::optional<nb::dict>& mapping, const nb::dict& named) {
        return read_feeds(*plan.plan, mapping, named);
      },
      "plan"_a, "mapping"_a.none(), "named"_a);
  const nb::class_<CompileOptions> options_class(module, "_CompileOptions");
  module.def("_compile_options", [](const Refs& fetch, bool inference, bool optimize, bool check_finite) {
    return CompileOptions{references(fetch), inference, optimize, check_finite, plugin_passes()};
  });

  module.def("_convert", [](nb::handle value, const Var& feed) {
    Lenders lenders;
    return to_python(named_feed(feed.name(), value, feed.type(), lenders).clone());
  });
  module.def("_check_offsets", [](nb::handle offsets, int64_t items) {
    Lenders lenders;
    check_offsets(array_from(offsets, lenders).values<int64_t>(), items);
  });
}

StringMap strings_of(const Files& files) {
  StringMap strings;
  for (const auto& [name, bytes] : files) strings[name] = {bytes.c_str(), bytes.size()};
  return strings;
}

void bind_files(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_ro("program", &Model::program)
      .def_ro("scope", &Model::scope)
      .def_prop_ro(
          "files",
          [](const Model& self) {
            Files files;
            for (const auto& [name, text] : self.files) files.emplace(name, nb::bytes(text.data(), text.size()));
            return files;
          },
          "Your own, such as a vocabulary.");
  module.def(
      "load_model",
      [](const Path& path, const std::map<std::string, Ints>& shapes, bool map, bool weights,
         const std::optional<Path>& parameter_file) {
        return load_model(path, {.map = map,
                                 .shapes = {shapes.begin(), shapes.end()},
                                 .weights = weights ? Weights::required : Weights::skipped,
                                 .parameter_file = parameter_file.value_or(Path())});
      },
      "path"_a, nb::kw_only(), "shapes"_a = nb::dict(), "map"_a = false, "weights"_a = true,
      "parameter_file"_a = nb::none(), WithoutGil(),
      "Reads a saved model, a program text, or a Paddle model, whose parameters `weights=False` leaves unread. "
      "`shapes` pins feeds.");

  // Each of these works on copies, since other threads may go on building and training.
  const auto snapshot = [](const Scope& scope) { return without_gil([&] { return scope; }); };
  module.def(
      "save_checkpoint",
      [=](const Path& path, const Program& program, const Scope& scope, const Files& files) {
        without_gil([&, copy = program, strings = strings_of(files)] { save_checkpoint(path, copy, scope, strings); });
      },
      "path"_a, "program"_a, "scope"_a, "files"_a = nb::dict(),
      "Writes the program, its parameters and its optimiser state, atomically.");
  module.def(
      "save_inference_model",
      [=](const Path& path, const Program& program, const Scope& scope, const Refs& outputs, const Files& files) {
        save_inference_model(path, program, snapshot(scope), references(outputs), strings_of(files));
      },
      "path"_a, "program"_a, "scope"_a, "outputs"_a = nb::tuple(), "files"_a = nb::dict(),
      "The same for only what gives `outputs`, in inference mode.");
  module.def(
      "save_paddle_model",
      [=](const Path& path, const Program& program, const Scope& scope, const Refs& outputs) {
        save_paddle_model(path, program, snapshot(scope), references(outputs));
      },
      "path"_a, "program"_a, "scope"_a, "outputs"_a = nb::tuple(),
      "Writes a `.pdmodel` with its `.pdiparams`, or else a folder for Paddle 1.8.");

  nb::class_<ExportReport>(module, "ExportReport", "The memory that an exported model needs, and its bounds.")
      .def_ro("arena_bytes", &ExportReport::arena_bytes)
      .def_ro("constant_bytes", &ExportReport::constant_bytes)
      .def_ro("trained_bytes", &ExportReport::trained_bytes)
      .def_ro("max", &ExportReport::max)
      .def("__str__", [](const ExportReport& self) { return to_string(self); });
  module.def(
      "export_model",
      [=](const Path& folder, const Program& program, const Scope& scope, const Refs& fetch,
          const std::map<std::string, int64_t>& max, const std::string& name, bool inference, const Refs& predict) {
        const CompileOptions options{.fetch = references(fetch), .inference = inference, .passes = plugin_passes()};
        return export_model(folder, program, snapshot(scope), {max, name, options, references(predict)});
      },
      "folder"_a, "program"_a, "scope"_a, "fetch"_a = nb::tuple(), nb::kw_only(), "max"_a = nb::dict(),
      "name"_a = "model", "inference"_a = false, "predict"_a = nb::tuple(),
      "Writes C++ that needs no heap or library. `max` bounds extents, and the sequences of levels, by name.");

  nb::class_<LoadReport>(module, "LoadReport")
      .def_ro("loaded", &LoadReport::loaded)
      .def_ro("missing", &LoadReport::missing)
      .def_ro("unused", &LoadReport::unused)
      .def_ro("mismatched", &LoadReport::mismatched)
      .def("__str__", [](const LoadReport& self) { return to_string(self); });
  module.def(
      "load_parameters",
      [](const Path& path, const Program& program, Scope& scope, bool strict) {
        return without_gil([&, copy = program] {
          Scope loaded = scope;
          LoadReport report = load_parameters(path, copy, loaded);
          require(!strict || report.complete(), "{} does not fit the program: {}", path.string(), report);
          scope = std::move(loaded);
          return report;
        });
      },
      "path"_a, "program"_a, "scope"_a, nb::kw_only(), "strict"_a = true,
      "Loads by name from a model, safetensors, npz or Paddle's files. Unless `strict` is off, every parameter must be "
      "there.");
}

}  // namespace

TensorMap feeds_from(const nb::dict& given, const Program& program, Lenders& lenders) {
  TensorMap feeds;
  for (const auto [key, value] : given) {
    const std::string name(name_of(key));
    feeds[name] = named_feed(name, value, program.var(program.lookup(name + "#0")).type, lenders);
  }
  return feeds;
}

void bind_running(nb::module_& module) {
  bind_scope(module);
  bind_executor(module);
  bind_files(module);
}

}  // namespace lodc::python
