#pragma once

#include "lodc/formats/export/sources.h"

namespace lodc::aot {

/// Starts each file that an export writes at the top of its folder.
inline constexpr std::string_view export_mark = "/* Written by lodc export.";

/// Puts `files` in `folder`, all or none. Each file or folder at their top replaces one that an earlier export wrote,
/// and anything else of such a name is an error. `main_file` vouches for the folders.
void install_files(const Path& folder, const Files& files, const std::string& main_file);

}  // namespace lodc::aot
