#include "lodc/formats/export/sources.h"

#include <sstream>

namespace lodc::aot {
namespace {

/// The header that takes the place of one that needs the library.
std::string stand_in(const std::string& header) {
  static const std::map<std::string, std::string> table{{"lodc/framework/base/error.h", "error.h"},
                                                        {"lodc/framework/runtime/kernel_context.h", "kernel_context.h"},
                                                        {"lodc/operators/nn/patches.h", "sliding_window.h"},
                                                        {"lodc/operators/portable/context.h", "context.h"},
                                                        {"lodc/operators/op_support.h", "context.h"},
                                                        {"lodc/lodc.h", "context.h"}};
  return table.contains(header) ? "lodc/formats/export/device/" + table.at(header) : header;
}

/// What a line includes, after its opening quote or bracket; empty for any other line.
std::string included_by(const std::string& line) {
  const size_t open = line.find_first_of("\"<");
  if (open == std::string::npos) return "";
  std::string directive = line.substr(0, open);
  std::erase_if(directive, [](char c) { return c == ' ' || c == '\t'; });
  return directive == "#include" ? line.substr(open, line.find_first_of("\">", open + 1) - open) : "";
}

}  // namespace

std::string Sources::add(const std::string& header, Location where) {
  if (header.starts_with("lodc/")) return add_own(header);
  return add_file(Path(where.file != nullptr ? where.file : "").parent_path() / header);
}

std::string Sources::add_own(std::string header) {
  header = stand_in(header);
  std::string path = header.substr(header.find('/') + 1);
  if (files_.contains(path)) return path;
  const std::string_view text = embedded_header(header);
  require(!text.empty(), "{} needs the lodc library, so it cannot travel with a model", header);
  add_text(path, text, {});
  return path;
}

std::string Sources::add_file(const Path& file) {
  const std::string text = read_file(file);
  const auto [entry, is_new] = users_.try_emplace(std::filesystem::canonical(file));
  if (!is_new) return entry->second;
  std::string name = file.filename().string();
  std::ranges::replace_if(name, [](char c) { return c <= ' ' || c > '~' || c == '"' || c == '\\' || c == '?'; }, '_');
  while (files_.contains("custom/" + name)) name.insert(0, "other_");
  entry->second = "custom/" + name;
  with_place(file.string(),
             [&, &path = entry->second, &real = entry->first] { add_text(path, text, real.parent_path()); });
  return entry->second;
}

void Sources::add_text(const std::string& path, std::string_view text, const Path& folder) {
  std::string& copy = files_[path];
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line); copy += line + '\n') {
    const std::string included = included_by(line);
    if (included.empty()) continue;
    const std::string header = included.substr(1);
    const bool is_own = header.starts_with("lodc/");
    // Any other is the compiler's to find.
    if (!is_own && (included.front() != '"' || !std::filesystem::is_regular_file(folder / header))) continue;
    const std::string other = is_own ? add_own(header) : add_file(folder / header);
    includes_[path].insert(other);
    line = fmt::format("#include \"{}\"", Path(other).lexically_relative(Path(path).parent_path()).generic_string());
  }
}

bool Sources::quotes(const std::string& path, const std::string& word) const {
  std::set<std::string> seen{path};
  for (std::vector<std::string> left{path}; !left.empty();) {
    const std::string next = std::move(left.back());
    left.pop_back();
    if (files_.at(next).find('"' + word + '"') != std::string::npos) return true;
    if (!includes_.contains(next)) continue;
    for (const std::string& other : includes_.at(next)) {
      if (!other.starts_with("formats/") && seen.insert(other).second) left.push_back(other);
    }
  }
  return false;
}

}  // namespace lodc::aot
