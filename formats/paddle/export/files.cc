// Puts the files of a Paddle model in place.

#include <random>

#include "lodc/formats/paddle.h"
#include "lodc/formats/paddle/export/exporter.h"
#include "lodc/formats/paddle/wire.h"
#include "lodc/framework/base/names.h"
#include "lodc/framework/graph/prune.h"

namespace lodc {
namespace {

namespace fs = std::filesystem;
using paddle::Names;

/// Files that join a folder only when all are whole.
class Staging {
 public:
  explicit Staging(const Path& folder)
      : folder_(folder),
        made_(fs::create_directory(folder)),
        temporary_(folder / fmt::format(".lodc-{:08x}.tmp", std::random_device()())) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(temporary_, ignored);
    if (made_) fs::remove(folder_, ignored);  // only if it is still empty
  }

  void add(const std::string& name, const std::function<void(AtomicFile&)>& write) {
    require(is_inside(name) && Path(name).has_filename() && !std::ranges::contains(paddle::combined_file_names, name) &&
                !fs::is_directory(folder_ / name) && !fs::exists(temporary_ / name),
            "{} cannot be a file in it", quote(name));
    fs::create_directories((temporary_ / name).parent_path());
    with_place(quote(name), [&] {
      AtomicFile file(temporary_ / name);
      write(file);
      file.commit();
    });
    names_.push_back(name);
  }

  /// The last file added is the program. The old one goes first, so that it is never beside new parameters.
  void commit(const Names& stale) {
    for (const std::string& name : names_) fs::create_directories((folder_ / name).parent_path());
    fs::remove(folder_ / names_.back());
    for (const std::string& name : stale) {
      if (is_inside(name) && fs::is_regular_file(folder_ / name)) fs::remove(folder_ / name);
    }
    for (const std::string& name : names_) fs::rename(temporary_ / name, folder_ / name);
  }

 private:
  /// False too if a link on the way leads out.
  bool is_inside(const std::string& name) const {
    if (!paddle::stays_in_folder(name)) return false;
    const Path parent = fs::weakly_canonical((folder_ / name).parent_path());
    return *parent.lexically_relative(fs::canonical(folder_)).begin() != "..";
  }

  Path folder_;
  bool made_;
  Path temporary_;
  Names names_;
};

/// Sorted, as a combined file is.
TensorMap parameter_values(const paddle::Block& block, const Program& program, const Scope& scope) {
  TensorMap values;
  for (const auto& [name, variable] : block.variables) {
    if (!variable.persistable || variable.kind != paddle::Kind::tensor) continue;
    const LoDTensor* value = scope.find(name);
    require(value != nullptr, "the Scope has no value for {}; train, load or initialize first", spell(name));
    const Type& type = program.var(program.lookup(name + "#0")).type;
    require(value->dtype() == type.dtype && value->dims() == constant_dims(type.shape),
            "{} is {} in the program, but its value is {}", spell(name), type, describe(*value));
    values[name] = value->reshaped(Dims(variable.dims));
  }
  return values;
}

/// The parameter files of the model that a folder has now.
Names old_parameter_files(const Path& folder) {
  Names names(paddle::combined_file_names.begin(), paddle::combined_file_names.end());
  if (!fs::exists(folder / "__model__")) {
    for (const std::string& name : names)
      require(!fs::is_regular_file(folder / name), "its file {} would be taken for the new model's parameters", name);
    return {};
  }
  const paddle::Description old = with_place("the __model__ that is there",
                                             [&] { return paddle::parse_protobuf(read_file(folder / "__model__")); });
  for (const paddle::Block& block : old.blocks) {
    for (const auto& [name, variable] : block.variables) {
      if (variable.persistable && variable.kind == paddle::Kind::tensor) names.push_back(name);
    }
  }
  return names;
}

void write_model(const Path& path, const std::string& program, const TensorMap& values) {
  const bool combined = path.extension() == ".pdmodel";
  const bool names_file = combined || path.filename() == "__model__";
  const Path folder = !names_file ? path : path.has_parent_path() ? path.parent_path() : ".";
  const std::string stem = path.stem().string();
  require(!combined || !fs::exists(folder / (stem + ".json")), "{}.json would be left with the new model's parameters",
          stem);
  const Names stale = combined ? Names{stem + ".pdiparams.info"} : old_parameter_files(folder);
  Staging staging(folder);
  if (combined) {
    staging.add(stem + ".pdiparams", [&](AtomicFile& file) {
      for (const auto& [name, value] : values) paddle::write_record(file, value);
    });
  } else {
    for (const auto& each : values)
      staging.add(each.first, [&](AtomicFile& file) { paddle::write_record(file, each.second); });
  }
  staging.add(combined ? path.filename().string() : "__model__", [&](AtomicFile& file) { file.write(program); });
  staging.commit(stale);
}

}  // namespace

void save_paddle_model(const Path& path, const Program& program, const Scope& scope,
                       const std::vector<VarRef>& outputs) {
  with_place(path.string(), [&] {
    require(!outputs.empty() || !program.outputs.empty() || program.updates.empty(), "name the outputs to save");
    const Program inference = for_inference(program, outputs);
    const paddle::Description description = paddle::Exporter(inference).run();
    try {
      // The copy of the Scope is one version, whatever other threads do.
      write_model(path, to_protobuf(description),
                  parameter_values(description.blocks.front(), inference, Scope(scope)));
    } catch (const fs::filesystem_error& error) {
      fail("cannot write it: {}", error.code().message());
    }
  });
}

}  // namespace lodc
