#include "lodc/framework/tensor/storage.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "lodc/framework/base/error.h"

namespace lodc {

Storage::Storage(size_t bytes) : size_(bytes) {
  constexpr size_t largest = size_t{1} << 40;
  constexpr size_t huge_page = size_t{2} << 20;
  require(bytes < largest, "cannot allocate {} bytes: the limit for one block of memory is 1 TiB", bytes);
  void* data = nullptr;
  const int status = posix_memalign(&data, bytes >= huge_page ? huge_page : alignment, std::max<size_t>(bytes, 1));
  require(status == 0, "out of memory: cannot allocate {} bytes", bytes);
  data_.reset(static_cast<std::byte*>(data));
#ifdef MADV_HUGEPAGE
  // Lookups in a large table otherwise miss the TLB on nearly every row.
  if (bytes >= huge_page) madvise(data, bytes, MADV_HUGEPAGE);
#endif
}

void Storage::Release::operator()(std::byte* data) const { std::free(data); }

}  // namespace lodc
