#pragma once

// The headers that travel with an exported model. Only their #include lines change, to relative paths.

#include <map>
#include <set>

#include "lodc/formats/file.h"
#include "lodc/framework/base/location.h"

namespace lodc::aot {

/// Contents by relative path.
using Files = std::map<std::string, std::string>;

class Sources {
 public:
  /// Adds a header and all that it includes, and returns its path among `files`. `header` is as `Exportable` has it.
  std::string add(const std::string& header, Location where = {});
  /// Whether the header at this path, or one that it includes, has `word` in quotes.
  bool quotes(const std::string& path, const std::string& word) const;

  const Files& files() const { return files_; }

 private:
  std::string add_own(std::string header);
  std::string add_file(const Path& file);
  /// `folder` is that of a user's file, and otherwise empty.
  void add_text(const std::string& path, std::string_view text, const Path& folder);

  Files files_;
  std::map<Path, std::string> users_;
  std::map<std::string, std::set<std::string>> includes_;
};

/// The text of one of lodc's headers, which the build puts in the library; empty if it cannot travel.
std::string_view embedded_header(std::string_view header);

}  // namespace lodc::aot
