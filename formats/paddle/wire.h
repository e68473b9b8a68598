#pragma once

// Paddle's programs and tensors as bytes. Errors give the reason alone; the caller adds the path.

#include "lodc/formats/file.h"
#include "lodc/formats/paddle/description.h"

namespace lodc::paddle {

/// `__model__` or `.pdmodel`.
Description parse_protobuf(std::string_view bytes);
std::string to_protobuf(const Description& program);

/// Paddle 3's `.json`, with its ops under the names and slots that they have in the older format.
Description parse_pir(std::string_view text);

/// The names under which a file of combined parameters is looked for beside `__model__`.
inline constexpr std::array combined_file_names{"__params__", "params", "__parameters__"};

/// Whether a variable's name can be that of its file. It may have folders in it, but never leads out.
inline bool stays_in_folder(const std::string& name) {
  const Path relative(name);
  return !name.empty() && !name.contains('\0') && relative.is_relative() &&
         !std::ranges::contains(relative, Path(".."));
}

/// Reads the tensor that starts at `offset`, and moves that past it.
LoDTensor read_record(InputFile& file, uint64_t& offset);
void write_record(AtomicFile& file, const LoDTensor& tensor);

}  // namespace lodc::paddle
