#include "lodc/formats/file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <random>

#include "lodc/framework/base/error.h"

namespace lodc {
namespace {

void check(bool succeeded, const char* action) {
  if (!succeeded) fail("cannot {}: {}", action, std::generic_category().message(errno));
}

}  // namespace

InputFile::InputFile(const Path& path) : file_(std::fopen(path.c_str(), "rb")) {
  check(file_ != nullptr, "open it");
  std::error_code error;
  size_ = std::filesystem::file_size(path, error);
  require(!error, "cannot read it: {}", error.message());
}

void InputFile::read(uint64_t offset, std::span<std::byte> into) {
  if (into.empty()) return;
  check(fseeko(file_.get(), static_cast<off_t>(offset), SEEK_SET) == 0, "read it");
  const size_t count = std::fread(into.data(), 1, into.size(), file_.get());
  check(std::ferror(file_.get()) == 0, "read it");
  require(count == into.size(), "it is cut short");
}

std::string InputFile::read_text(uint64_t offset, uint64_t bytes) {
  require(bytes <= size_ && offset <= size_ - bytes, "it is cut short");
  std::string text(bytes, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

std::shared_ptr<const std::byte> InputFile::map() {
  void* start = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fileno(file_.get()), 0);
  check(start != MAP_FAILED, "map it");  // NOLINT(performance-no-int-to-ptr)
  return {static_cast<const std::byte*>(start), [start, size = size_](const std::byte*) { munmap(start, size); }};
}

AtomicFile::AtomicFile(const Path& path) {
  std::error_code error;
  const auto old = std::filesystem::status(path, error);
  if (std::filesystem::exists(old) && !std::filesystem::is_regular_file(old)) {
    // A pipe or device is written as it is; renaming over it would destroy it.
    file_.reset(std::fopen(path.c_str(), "wb"));
    check(file_ != nullptr, "write it");
    return;
  }
  path_ = std::filesystem::exists(old) ? std::filesystem::canonical(path) : path;  // through a link, not over it
  const Path temporary = path_.parent_path() / fmt::format(".lodc-{:08x}.tmp", std::random_device()());
  file_.reset(std::fopen(temporary.c_str(), "wbx"));
  check(file_ != nullptr, "write it");
  temporary_ = temporary;
  if (std::filesystem::exists(old)) std::filesystem::permissions(temporary_, old.permissions(), error);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size(), "write it");
}

void AtomicFile::commit() {
  check(std::fflush(file_.get()) == 0, "write it");
  if (temporary_.empty()) return;
  check(fsync(fileno(file_.get())) == 0, "write it");
  check(std::rename(temporary_.c_str(), path_.c_str()) == 0, "replace it");
  temporary_.clear();
}

std::string read_file(const Path& path) {
  return with_place(path.string(), [&] {
    constexpr size_t largest = size_t{2} << 30;
    const std::unique_ptr<std::FILE, FileCloser> file(std::fopen(path.c_str(), "rb"));
    check(file != nullptr, "open it");
    std::string text;
    std::array<char, 1 << 16> chunk{};
    while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
      text.append(chunk.data(), count);
      require(text.size() <= largest, "it is larger than the limit of 2 GiB");
    }
    check(std::ferror(file.get()) == 0, "read it");
    return text;
  });
}

void write_file(const Path& path, std::string_view contents) {
  with_place(path.string(), [&] {
    AtomicFile file(path);
    file.write(contents);
    file.commit();
  });
}

}  // namespace lodc
