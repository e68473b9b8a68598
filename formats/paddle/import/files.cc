// Finds and reads the files of a Paddle model.

#include "lodc/formats/paddle.h"
#include "lodc/formats/paddle/import/translator.h"
#include "lodc/formats/paddle/wire.h"
#include "lodc/framework/base/names.h"

namespace lodc {
namespace {

namespace fs = std::filesystem;
using paddle::Names;

constexpr uint64_t largest_program = uint64_t{128} << 20;

bool is_file(const Path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

Path with_suffix(Path path, const char* suffix) { return path += suffix; }

Names files_in(const Path& folder) {
  Names names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (is_file(entry.path())) names.push_back(entry.path().filename().string());
  }
  require(!error, "{}: cannot list it: {}", folder.string(), error.message());
  std::ranges::sort(names);
  return names;
}

std::string first_bytes(const Path& path) {
  constexpr uint64_t enough = 256;
  return with_place(path.string(), [&] {
    InputFile file(path);
    return file.read_text(0, std::min(file.size(), enough));
  });
}

/// A program's first field is block 0, which starts with its index, 0, and its parent's. No text has a zero byte.
bool begins_as_protobuf(std::string_view bytes) {
  return bytes.starts_with('\x0a') &&
         bytes.substr(0, 10).find(std::string_view("\x08\x00\x10", 3)) != std::string_view::npos;
}

bool begins_as_tensor(std::string_view bytes) { return bytes.starts_with(std::string_view("\0\0\0\0", 4)); }

paddle::Description read_description(const Path& path) {
  return with_place(path.string(), [&] {
    InputFile file(path);
    require(file.size() <= largest_program, "it is larger than the limit of {} MB for a program",
            largest_program >> 20);
    const std::string bytes = file.read_text(0, file.size());
    require(!begins_as_tensor(bytes), "it holds parameters, not a program");
    const bool is_json = !begins_as_protobuf(bytes) && (path.extension() == ".json" || bytes.starts_with('{'));
    paddle::Description description = is_json ? paddle::parse_pir(bytes) : paddle::parse_protobuf(bytes);
    paddle::parameters_read(description);  // checks the blocks while the file is the place to blame
    return description;
  });
}

/// The file of a variable that is saved apart.
Path file_of(const Path& folder, const std::string& name) {
  require(paddle::stays_in_folder(name), "{}: the variable {} would be a file outside it", folder.string(),
          quote(name));
  return folder / name;
}

/// Calls `take` with each of the tensors that a file holds end to end, which must be as many as `names`.
void read_records(const Path& path, const Names& names,
                  const std::function<void(const std::string&, LoDTensor)>& take) {
  with_place(path.string(), [&] {
    require(is_file(path), "there is no such file");
    InputFile file(path);
    require(!begins_as_protobuf(file.read_text(0, std::min<uint64_t>(file.size(), 16))),
            "it holds a program, not parameters");
    uint64_t offset = 0;
    for (const std::string& name : names) {
      require(offset < file.size(), "it ends before the parameter {}; it is cut short, or belongs to another model",
              spell(name));
      with_place("the parameter " + spell(name), [&] { take(name, paddle::read_record(file, offset)); });
    }
    require(offset == file.size(), "{} bytes are left after its {} tensors; it belongs to another model",
            file.size() - offset, names.size());
  });
}

class ParameterReader {
 public:
  ParameterReader(const paddle::Description& source, const Path& program) : source_(source), program_(program) {
    for (const paddle::Block& block : source.blocks) {
      for (const auto& [name, variable] : block.variables) {
        if (variable.persistable && variable.kind == paddle::Kind::tensor) saved_.emplace(name, &variable);
      }
    }
  }

  TensorMap read(const LoadOptions& options) && {
    const paddle::NameSet needed = paddle::parameters_read(source_);
    if (needed.empty()) return {};
    const Path folder = program_.has_parent_path() ? program_.parent_path() : ".";
    const auto take = [&](const std::string& name, LoDTensor value) { this->take(name, std::move(value)); };
    const Path combined = options.parameter_file.empty() ? combined_file(folder) : options.parameter_file;
    if (is_file(combined) || !options.parameter_file.empty()) {
      Names names;
      for (const auto& each : saved_) names.push_back(each.first);
      read_records(combined, names, take);
    } else if (std::ranges::any_of(needed, [&](const std::string& name) { return is_file(file_of(folder, name)); })) {
      for (const std::string& name : needed) read_records(file_of(folder, name), {name}, take);
    } else {
      require(options.weights == Weights::if_present, "{}: its parameters are missing: there is no {}, and no file {}",
              program_.string(), combined.filename().string(), quote(*needed.begin()));
    }
    return std::move(values_);
  }

 private:
  /// The first of the usual names that is there, or else the most usual.
  Path combined_file(const Path& folder) const {
    const Path own = Path(program_).replace_extension(".pdiparams");
    if (program_.extension() == ".pdmodel" || program_.extension() == ".json") {
      if (is_file(own)) return own;
    }
    for (const char* name : paddle::combined_file_names) {
      if (is_file(folder / name) && !saved_.contains(name)) return folder / name;
    }
    return program_.has_extension() ? own : folder / "__params__";
  }

  void take(const std::string& name, LoDTensor value) {
    const paddle::Variable& declared = *saved_.at(name);
    const DType dtype = paddle::stored_element(declared.element).dtype;
    const auto fits = [](int64_t declared_size, int64_t size) { return declared_size < 0 || declared_size == size; };
    // A declaration with no dimensions says nothing, and a scalar may be saved as [1].
    const bool open = declared.dims.empty() && (value.numel() == 1 || !source_.has_rank_zero);
    require((open || std::ranges::equal(declared.dims, value.dims(), fits)) &&
                (value.dtype() == dtype || (is_float(dtype) && is_float(value.dtype()))),
            "the program declares {}{}, but the file has {}; they belong to different models", dtype, declared.dims,
            describe(value));
    value.set_lod({});
    values_[name] = std::move(value);
  }

  const paddle::Description& source_;
  const Path& program_;
  /// Sorted, as a combined file is.
  std::map<std::string, const paddle::Variable*> saved_;
  TensorMap values_;
};

}  // namespace

bool is_paddle_model(const Path& path) {
  if (!is_file(path))
    return is_folder(path) || is_file(with_suffix(path, ".pdmodel")) || is_file(with_suffix(path, ".json"));
  const Path extension = path.extension();
  return extension == ".pdmodel" || extension == ".pdiparams" || extension == ".json" ||
         path.filename() == "__model__" || begins_as_protobuf(first_bytes(path));
}

// Of `NAME.pdmodel` and `NAME.json`, which hold one model, the first is taken.
Path paddle_program_file(const Path& path) {
  if (is_file(path))
    return path.extension() == ".pdiparams" ? paddle_program_file(Path(path).replace_extension()) : path;
  for (const char* suffix : {".pdmodel", ".json"}) {
    if (is_file(with_suffix(path, suffix))) return with_suffix(path, suffix);
  }
  require(is_folder(path), "{}: there is no such file or folder, nor a .pdmodel or .json of that name", path.string());
  if (is_file(path / "__model__")) return path / "__model__";
  Names found = files_in(path);
  std::erase_if(found, [&](const std::string& name) {
    if (!name.ends_with(".json")) return name != "model" && !name.ends_with(".pdmodel");
    return is_file((path / name).replace_extension(".pdmodel")) ||
           first_bytes(path / name).find("\"base_code\"") == std::string::npos;
  });
  require(!found.empty(),
          "{}: it has no Paddle program (__model__, .pdmodel or .json); load parameters alone by name into a program",
          path.string());
  require(found.size() == 1, "{}: it has several programs, so name one: {}", path.string(), fmt::join(found, ", "));
  return path / found.front();
}

bool is_paddle_parameters(const Path& path) {
  return is_folder(path) ||
         (is_file(path) && (path.extension() == ".pdiparams" || begins_as_tensor(first_bytes(path))));
}

Model load_paddle_model(const Path& path, const LoadOptions& options) {
  const Path file = paddle_program_file(path);
  const paddle::Description source = read_description(file);
  with_place(file.string(), [&] { paddle::refuse_unsupported_ops(source); });
  const TensorMap values =
      options.weights == Weights::skipped ? TensorMap() : ParameterReader(source, file).read(options);
  return paddle::Translator(source, file.string()).run(options, values);
}

TensorMap read_paddle_parameters(const Path& path, const Program& program, std::vector<std::string>& others) {
  TensorMap values;
  const auto take = [&](const std::string& name, const LoDTensor& value) {
    // Paddle keeps a bias as [1, n] where lodc's layers have [n].
    const Dims wanted = constant_dims(program.var(program.lookup(name + "#0")).type.shape);
    const auto without_ones = [](const Dims& dims) {
      std::vector<int64_t> rest(dims.begin(), dims.end());
      std::erase(rest, 1);
      return rest;
    };
    values[name] = value.reshaped(without_ones(wanted) == without_ones(value.dims()) ? wanted : value.dims());
  };
  Names names;
  for (const VarId id : program.block().arguments) {
    const VarDesc& var = program.var(id);
    if (is_folder(path) ? var.persistable() : var.kind == VarKind::parameter) names.push_back(var.name);
  }
  std::ranges::sort(names);
  if (!is_folder(path)) {
    read_records(path, names, take);
    return values;
  }
  for (const std::string& name : names) {
    if (is_file(file_of(path, name))) read_records(file_of(path, name), {name}, take);
  }
  others = files_in(path);
  std::erase_if(others, [&](const std::string& name) {
    return values.contains(name) || !begins_as_tensor(first_bytes(path / name));
  });
  return values;
}

}  // namespace lodc
