// What lodc/mpi.py is made of. The types that it shares with the rest of the package are bound there.

#include <lodc/distributed/distributed.h>

#include "../binding/support.h"

namespace lodc::python {
namespace {

using Files = std::map<std::string, nb::bytes>;

class RankExecutor {
 public:
  RankExecutor(const Program& program, CompileOptions compile_options, Scope& scope, int threads, int64_t bucket_bytes,
               const std::vector<std::string>& shared_feeds, const std::vector<std::string>& example_wise,
               bool profile) {
    // A copy, since other threads may go on building.
    const Program copy = with_outputs(program, std::exchange(compile_options.fetch, {}));
    const nb::gil_scoped_release released;
    executor.emplace(copy, compile_options, scope,
                     mpi::Options{threads, bucket_bytes, shared_feeds, example_wise, profile ? &calls : nullptr});
  }

  Profile calls;
  std::optional<mpi::Executor> executor;
};

void bind_executor(nb::module_& module) {
  using Names = const std::vector<std::string>&;
  nb::class_<RankExecutor>(module, "Executor")
      .def(nb::init<const Program&, CompileOptions, Scope&, int, int64_t, Names, Names, bool>(), nb::keep_alive<1, 4>())
      .def(
          "run", [](RankExecutor& self, const ReadFeeds& read) { return self.executor->run(read.feeds); }, WithoutGil())
      .def(
          "run_shard", [](RankExecutor& self, const ReadFeeds& read) { return self.executor->run_shard(read.feeds); },
          WithoutGil())
      .def(
          "fail_step", [](RankExecutor& self, const std::string& reason) { self.executor->fail_step(reason); },
          WithoutGil())
      .def("plan", [](const RankExecutor& self) { return SharedPlan{self.executor->plan()}; })
      .def("bytes_sent", [](const RankExecutor& self) { return self.executor->bytes_sent(); })
      .def("profile", [](const RankExecutor& self) { return to_string(self.calls); });
}

void bind_checkpoints(nb::module_& module) {
  module.def("broadcast", mpi::broadcast, WithoutGil());
  module.def("save_checkpoint", [](const Path& path, const Program& program, const Scope& scope, const Files& files) {
    StringMap strings;
    for (const auto& [name, bytes] : files) strings[name] = {bytes.c_str(), bytes.size()};
    const Program own = program;  // NOLINT(performance-unnecessary-copy-initialization): as above
    const nb::gil_scoped_release released;
    mpi::save_checkpoint(path, own, scope, strings);
  });
  module.def("resume", [](const Path& path, const Program& program, Scope& scope) -> std::optional<Files> {
    const std::optional<StringMap> strings = [&, copy = program] {
      const nb::gil_scoped_release released;
      return mpi::resume(path, copy, scope);
    }();
    if (!strings) return std::nullopt;
    Files files;
    for (const auto& [name, text] : *strings) files.emplace(name, nb::bytes(text.data(), text.size()));
    return files;
  });
}

}  // namespace
}  // namespace lodc::python

NB_MODULE(_mpi, module) {
  namespace python = lodc::python;
  module.def("rank", lodc::mpi::rank, python::WithoutGil());
  module.def("size", lodc::mpi::size, python::WithoutGil());
  module.def("deal", [](const python::Ints& lengths, int ranks) { return lodc::mpi::deal(lengths, ranks); });
  python::bind_executor(module);
  python::bind_checkpoints(module);
}
