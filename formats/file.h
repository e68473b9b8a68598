#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace lodc {

using Path = std::filesystem::path;

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

/// Errors give the reason alone; the caller adds the path.
class InputFile {
 public:
  explicit InputFile(const Path& path);

  uint64_t size() const { return size_; }
  /// Fails if the file ends first.
  void read(uint64_t offset, std::span<std::byte> into);
  std::string read_text(uint64_t offset, uint64_t bytes);
  /// The whole file as read-only memory, which lasts as long as the pointer or any that shares it.
  std::shared_ptr<const std::byte> map();

 private:
  std::unique_ptr<std::FILE, FileCloser> file_;
  uint64_t size_ = 0;
};

/// A new file that takes the place of `path` only once it is whole and on the disk. Until then, and if anything
/// fails, what was at `path` stays.
class AtomicFile {
 public:
  explicit AtomicFile(const Path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  Path path_;
  Path temporary_;
  std::unique_ptr<std::FILE, FileCloser> file_;
};

/// The whole of a file or pipe, up to 2 GiB.
std::string read_file(const Path& path);
void write_file(const Path& path, std::string_view contents);

}  // namespace lodc
