#include "lodc/passes/plugin.h"

#include <dlfcn.h>

namespace lodc {

std::vector<Pass> load_plugin(const std::string& path) {
  // Without a slash, dlopen would search the system's folders instead of this one.
  const std::string file = !path.contains('/') ? "./" + path : path;
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    fail("cannot load the plugin {}", dlerror());  // NOLINT(concurrency-mt-unsafe): it is per thread
  auto* entry = reinterpret_cast<decltype(&lodc_plugin)>(dlsym(library, "lodc_plugin"));
  require(entry != nullptr, "{} is not a lodc plugin: it does not define lodc_plugin", path);
  std::vector<Pass> passes;
  with_place(path, [&] { entry(passes); });
  return passes;
}

}  // namespace lodc
