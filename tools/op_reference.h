#pragma once

#include <lodc/framework/schema/op_schema.h>

#include <string>

namespace lodc::tools {

/// One op's section of the reference, in Markdown.
std::string op_entry(const OpSchema& schema);

/// Every registered op, by family. This is docs/ops.md.
std::string op_reference();

}  // namespace lodc::tools
