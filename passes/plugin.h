#pragma once

#include <string>
#include <vector>

#include "lodc/passes/compile.h"

namespace lodc {

/// Loads a shared library, calls its `lodc_plugin`, and returns the passes that it offers. It stays loaded.
std::vector<Pass> load_plugin(const std::string& path);

}  // namespace lodc

/// What a plugin defines. It registers its ops with `lodc::register_op`, and appends its passes.
extern "C" __attribute__((visibility("default"))) void lodc_plugin(std::vector<lodc::Pass>& passes);
