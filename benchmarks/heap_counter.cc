// Preloaded into lodc-bench and PyTorch alike, it counts the bytes that a process holds from glibc's allocator.
// Resident memory would also count code, huge pages and what the allocator keeps, and miss small rises.

#include <malloc.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>

namespace {

std::atomic<int64_t> held;
std::atomic<int64_t> peak;
std::atomic<int64_t> mark;

/// To align a block to a huge page, glibc may leave up to another behind it, which is never touched and is not counted.
struct Slack {
  std::atomic<void*> block;
  int64_t bytes;
};
std::array<Slack, 256> slacks;
constexpr uintptr_t huge_page = 2 << 20;

int64_t size_of(void* block) { return static_cast<int64_t>(malloc_usable_size(block)); }

void discount_slack(void* block, size_t size) {
  for (Slack& slack : slacks) {
    void* none = nullptr;
    if (!slack.block.compare_exchange_strong(none, block)) continue;
    held -= slack.bytes = size_of(block) - static_cast<int64_t>(size);
    return;
  }
}

void forget_slack(void* block) {
  if (block == nullptr || reinterpret_cast<uintptr_t>(block) % huge_page != 0) return;
  for (Slack& slack : slacks) {
    if (slack.block != block) continue;
    held += slack.bytes;
    slack.block = nullptr;
  }
}

void* counted(void* block) {
  const int64_t now = held += size_of(block);
  int64_t highest = peak;
  while (highest < now && !peak.compare_exchange_weak(highest, now)) {
  }
  return block;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved ones
extern "C" {

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void __libc_free(void*);

void heap_mark() { peak = mark = held.load(); }
/// From the mark to the highest point since.
int64_t heap_rise() { return peak - mark; }

void* malloc(size_t size) noexcept { return counted(__libc_malloc(size)); }
void* calloc(size_t count, size_t size) noexcept { return counted(__libc_calloc(count, size)); }

void* memalign(size_t alignment, size_t size) noexcept {
  void* block = __libc_memalign(alignment, size);
  if (block != nullptr && alignment >= huge_page) discount_slack(block, size);
  return counted(block);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = memalign(alignment, size);
  return *block != nullptr ? 0 : ENOMEM;
}

void* realloc(void* block, size_t size) noexcept {
  const int64_t before = size_of(block);
  void* moved = __libc_realloc(block, size);
  if (moved != nullptr || size == 0) held -= before;
  return counted(moved);
}

void free(void* block) noexcept {
  held -= size_of(block);
  forget_slack(block);
  __libc_free(block);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
