#include "lodc/formats/model.h"

#include <zlib.h>

#include <charconv>

#include "lodc/formats/npz.h"
#include "lodc/formats/paddle.h"
#include "lodc/framework/base/names.h"
#include "lodc/framework/graph/prune.h"
#include "lodc/framework/text/parser.h"

namespace lodc {
namespace {

// A saved model is a safetensors file with these keys in its metadata.
constexpr const char* version_key = "lodc.version";
constexpr const char* program_key = "lodc.program";
constexpr const char* step_key = "lodc.step";
constexpr const char* checksum_key = "lodc.checksum";

const std::string& entry(const Safetensors& contents, const char* key) {
  const auto found = contents.metadata.find(key);
  require(found != contents.metadata.end(), "it is damaged: its metadata has no {}", key);
  return found->second;
}

std::string checksum(const Safetensors& contents) {
  uLong crc = 0;
  const auto add = [&](std::string_view label, const void* data, size_t bytes) {
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(label.data()), label.size());
    if (bytes > 0) crc = crc32_z(crc, static_cast<const Bytef*>(data), bytes);
  };
  for (const char* key : {program_key, step_key}) add(key, entry(contents, key).data(), entry(contents, key).size());
  for (const auto& [name, tensor] : contents.tensors) add(name, tensor.data(), tensor.bytes());
  for (const auto& [name, bytes] : contents.files) add(name, bytes.data(), bytes.size());
  return fmt::format("{:08x}", crc);
}

void check_saved_model(const Safetensors& contents, const LoadOptions& options) {
  const std::string& version = entry(contents, version_key);
  require(version == std::to_string(model_format_version), "it has format version {}, and this lodc reads up to {}",
          quote(version), model_format_version);
  require(!options.checksum || checksum(contents) == entry(contents, checksum_key),
          "it is damaged: its contents do not match their checksum");
}

uint64_t saved_step(const Safetensors& contents) {
  const std::string& text = entry(contents, step_key);
  uint64_t step = 0;
  require(std::from_chars(text.data(), text.data() + text.size(), step).ec == std::errc(),
          "it is damaged: its step is {}", quote(text));
  return step;
}

bool is_saved_model(const Safetensors& contents) {
  return contents.metadata.contains(version_key) || contents.metadata.contains(checksum_key);
}

std::string mismatch(const VarDesc& var, const LoDTensor& value) {
  if (value.dtype() == var.type.dtype && value.dims() == constant_dims(var.type.shape)) return "";
  return fmt::format("{} is {} in the program, but its value is {}", spell(var.name), var.type, describe(value));
}

void save(const Path& path, const Program& program, const Scope& current, const StringMap& files, bool needs_all) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): one version, whatever other threads do
  const Scope scope = current;
  Safetensors contents{.metadata = {{version_key, std::to_string(model_format_version)},
                                    {program_key, to_string(program)},
                                    {step_key, std::to_string(scope.step)}},
                       .files = files};
  for (const VarId id : program.block().arguments) {
    const VarDesc& var = program.var(id);
    if (!var.persistable()) continue;
    const LoDTensor* value = scope.find(var.name);
    require(value != nullptr || (var.initializer && !needs_all),
            "{}: the Scope has no value for {}; train, load or initialize first", path.string(), spell(var.name));
    if (value == nullptr) continue;
    require(mismatch(var, *value).empty(), "{}: {}", path.string(), mismatch(var, *value));
    contents.tensors[var.name] = *value;
  }
  contents.metadata[checksum_key] = checksum(contents);
  write_safetensors(path, contents);
}

Model load_own_model(const Path& path, const LoadOptions& options) {
  if (!looks_like_safetensors(path)) return {parse_program(read_file(path), path.string()), {}, {}};
  Safetensors contents = read_safetensors(path, options.map, true);
  return with_place(path.string(), [&] {
    require(is_saved_model(contents), "it holds weights but no program; load it by name into a program");
    check_saved_model(contents, options);
    Model model{parse_program(entry(contents, program_key), "<program>"), {}, std::move(contents.files)};
    model.scope.step = saved_step(contents);
    for (auto& [name, value] : contents.tensors) {
      const VarDesc& var = model.program.var(model.program.lookup(name + "#0"));
      require(var.persistable() && mismatch(var, value).empty(), "its tensor {} does not fit its program", spell(name));
      model.scope.set(name, std::move(value));
    }
    return model;
  });
}

/// True if weights of one type load as the other. Readers may have widened i8 to i32.
bool are_alike(DType a, DType b) {
  constexpr DTypeSet narrow{i8, i32};
  return (is_float(a) && is_float(b)) || (narrow.contains(a) && narrow.contains(b));
}

/// The names of tensors that were left unread go to `unused`.
Safetensors read_weights(const Path& path, const Program& program, bool map, std::vector<std::string>& unused) {
  if (path.extension() == ".npz") return {read_npz(path)};
  if (is_paddle_parameters(path)) return {read_paddle_parameters(path, program, unused)};
  return read_safetensors(path, map, true);
}

}  // namespace

Model load_model(const Path& path, const LoadOptions& options) {
  if (is_paddle_model(path)) return load_paddle_model(path, options);
  Model model = load_own_model(path, options);
  if (!options.shapes.empty()) model.program = pin_shapes(model.program, options.shapes);
  return model;
}

void save_checkpoint(const Path& path, const Program& program, const Scope& scope, const StringMap& files) {
  save(path, program, scope, files, false);
}

void save_inference_model(const Path& path, const Program& program, const Scope& scope,
                          const std::vector<VarRef>& outputs, const StringMap& files) {
  require(!outputs.empty() || !program.outputs.empty() || program.updates.empty(), "{}: name the outputs to save",
          path.string());
  Scope fresh = scope;
  fresh.step = 0;
  save(path, for_inference(program, outputs), fresh, files, true);
}

LoadReport load_parameters(const Path& path, const Program& program, Scope& scope, const LoadOptions& options) {
  LoadReport report;
  Safetensors contents = read_weights(path, program, options.map, report.unused);
  Scope loaded = scope;
  if (is_saved_model(contents)) {
    with_place(path.string(), [&] {
      check_saved_model(contents, options);
      loaded.step = saved_step(contents);
    });
  }
  for (const VarId id : program.block().arguments) {
    const VarDesc& var = program.var(id);
    if (!var.persistable()) continue;
    auto found = contents.tensors.extract(var.name);
    if (found.empty()) {
      // Optimiser state is missing from every inference model, and rightly starts afresh.
      if (var.kind == VarKind::parameter) report.missing.push_back(var.name);
      continue;
    }
    LoDTensor value = std::move(found.mapped());
    if (are_alike(value.dtype(), var.type.dtype))
      value = with_place(fmt::format("{}: {}", path.string(), spell(var.name)),
                         [&] { return value.converted(var.type.dtype); });
    if (const std::string difference = mismatch(var, value); !difference.empty()) {
      report.mismatched.push_back(difference);
      continue;
    }
    loaded.set(var.name, std::move(value));
    report.loaded.push_back(var.name);
  }
  for (const auto& left : contents.tensors) report.unused.push_back(left.first);
  scope = std::move(loaded);
  return report;
}

std::string to_string(const LoadReport& report) {
  std::string text = fmt::format("loaded {} tensors", report.loaded.size());
  if (!report.missing.empty()) text += fmt::format("\nnot in the file: {}", fmt::join(report.missing, ", "));
  if (!report.unused.empty()) text += fmt::format("\nnot in the program: {}", fmt::join(report.unused, ", "));
  for (const std::string& difference : report.mismatched) text += "\nnot loaded: " + difference;
  return text;
}

}  // namespace lodc
