#include "lodc/formats/export/folder.h"

#include <random>

namespace lodc::aot {
namespace {

namespace fs = std::filesystem;

bool is_exported(const Path& file) {
  if (!fs::is_regular_file(file)) return false;
  InputFile input(file);
  return input.size() >= export_mark.size() && input.read_text(0, export_mark.size()) == export_mark;
}

/// A hidden folder, removed with whatever is left in it.
class Staging {
 public:
  explicit Staging(const Path& parent) : path_(parent / fmt::format(".lodc-{:08x}.tmp", std::random_device()())) {
    require(fs::create_directory(path_), "{} is in the way", path_.string());
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  Path operator/(const Path& name) const { return path_ / name; }

 private:
  Path path_;
};

void write_all(const Path& folder, const Files& files) {
  for (const auto& [path, text] : files) {
    fs::create_directories((folder / path).parent_path());
    write_file(folder / path, text);
  }
}

/// Makes every move, or else undoes those that it made.
void move_all(const std::vector<std::pair<Path, Path>>& moves) {
  size_t made = 0;
  try {
    for (; made < moves.size(); ++made) fs::rename(moves[made].first, moves[made].second);
  } catch (const fs::filesystem_error&) {
    for (std::error_code ignored; made-- > 0;) fs::rename(moves[made].second, moves[made].first, ignored);
    throw;
  }
}

void create_folder(const Path& folder, const Files& files) {
  // The highest folder that is missing appears whole.
  const Path whole = fs::weakly_canonical(fs::absolute(folder));
  Path top = whole;
  while (!fs::exists(top.parent_path())) top = top.parent_path();
  const Staging staging(top.parent_path());
  write_all(staging / whole.lexically_relative(top.parent_path()), files);
  fs::rename(staging / top.filename(), top);
}

void update_folder(const Path& folder, const Files& files, const std::string& main_file) {
  require(fs::is_directory(folder), "it is not a folder");
  std::set<std::string> entries;
  for (const auto& file : files) entries.insert(file.first.substr(0, file.first.find('/')));
  const Staging staging(folder);
  std::vector<std::pair<Path, Path>> moves;
  for (const std::string& entry : entries) {
    if (fs::exists(fs::symlink_status(folder / entry))) {
      require(is_exported(folder / (files.contains(entry) ? entry : main_file)),
              "{} is not from an earlier export; move it, or give the model another name", entry);
      moves.emplace_back(folder / entry, staging / ("old_" + entry));
    }
    moves.emplace_back(staging / "new" / entry, folder / entry);
  }
  write_all(staging / "new", files);
  move_all(moves);
}

}  // namespace

void install_files(const Path& folder, const Files& files, const std::string& main_file) {
  require(!folder.empty(), "the folder to export to has no name");
  with_place(folder.string(), [&] {
    try {
      fs::exists(folder) ? update_folder(folder, files, main_file) : create_folder(folder, files);
    } catch (const fs::filesystem_error& error) {
      fail("cannot write it: {}", error.code().message());
    }
  });
}

}  // namespace lodc::aot
