#pragma once

#include <map>
#include <string>
#include <string_view>

#include "lodc/framework/ir/program.h"
#include "lodc/framework/tensor/dims.h"

namespace lodc {

/// The version in the `lodc N` line that starts a program text.
inline constexpr int text_format_version = 1;

/// Reads the text form. Errors point into `source`, as do ops that name no source line of their own.
Program parse_program(std::string_view text, const std::string& source = "<text>");

/// The program with these feeds' shapes fixed, and every type inferred afresh.
Program pin_shapes(const Program& program, const std::map<std::string, Dims>& shapes);

}  // namespace lodc
