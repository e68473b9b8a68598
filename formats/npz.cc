#include "lodc/formats/npz.h"

#include <zip.h>

#include <deque>

#include "lodc/formats/npy.h"
#include "lodc/framework/base/names.h"

namespace lodc {
namespace {

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

constexpr std::string_view extension = ".npy";

Source source_of(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  require(source != nullptr, "out of memory");
  return source;
}

Archive open_archive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  require(archive != nullptr, "it is damaged, or is not an npz archive ({})", reason);
  zip_source_keep(source.get());  // the archive has taken one reference
  return archive;
}

LoDTensor read_member(zip_t* archive, const zip_stat_t& member, size_t archive_bytes) {
  constexpr uint64_t best_compression = 1100;  // deflate's limit is 1032 to 1
  require(member.size / best_compression <= archive_bytes, "it claims {} bytes, which the file cannot hold",
          member.size);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, member.index, 0), zip_fclose);
  require(file != nullptr, "cannot open it: {}", zip_strerror(archive));
  const auto read = [&](std::span<std::byte> into) {
    const zip_int64_t count = zip_fread(file.get(), into.data(), into.size());
    require(count >= 0, "it is damaged: {}", zip_file_strerror(file.get()));
    return static_cast<size_t>(count);
  };
  LoDTensor tensor =
      read_npy(member.size, [&](std::span<std::byte> into) { require(read(into) == into.size(), "it is cut short"); });
  std::byte more{};
  require(read({&more, 1}) == 0, "it is longer than the archive says");  // libzip tests the checksum at the end
  return tensor;
}

std::string level_name(const std::string& name, size_t level) { return fmt::format("{}.lod{}", name, level); }

void attach_levels(TensorMap& arrays) {
  for (auto& [name, tensor] : arrays) {
    std::vector<Offsets> lod;
    // These sort after the tensor itself, so erasing them leaves the loop's place alone.
    while (const auto level = arrays.extract(level_name(name, lod.size()))) {
      require(level.mapped().dims().size() == 1, "{} must be a vector of offsets, not {}", level.key(),
              describe(level.mapped()));
      lod.push_back(with_place(level.key(), [&] { return level.mapped().converted(i64).to_vector<int64_t>(); }));
    }
    with_place(spell(name), [&, &target = tensor] { target.set_lod(std::move(lod)); });
  }
}

}  // namespace

TensorMap parse_npz(std::string_view archive_bytes) {
  require(!archive_bytes.empty(), "it is empty");
  const Source source = source_of(archive_bytes);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  TensorMap arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t member;
    require(zip_stat_index(archive.get(), index, 0, &member) == 0, "it is damaged: {}", zip_strerror(archive.get()));
    std::string name = member.name;
    if (name.ends_with(extension)) name.resize(name.size() - extension.size());
    require(!arrays.contains(name), "it has two arrays named {}", spell(name));
    arrays[name] = with_place("the array " + spell(name),
                              [&] { return read_member(archive.get(), member, archive_bytes.size()); });
  }
  attach_levels(arrays);
  return arrays;
}

TensorMap read_npz(const Path& path) {
  const std::string bytes = read_file(path);
  return with_place(path.string(), [&] { return parse_npz(bytes); });
}

void write_npz(const Path& path, const TensorMap& tensors) {
  with_place(path.string(), [&] {
    require(!tensors.empty(), "there is nothing to write");
    std::deque<std::string> members;  // libzip reads them when the archive closes
    const Source memory = source_of({});
    Archive archive = open_archive(memory, ZIP_TRUNCATE);
    const auto add = [&](const std::string& name, const LoDTensor& array) {
      Source member = source_of(members.emplace_back(to_npy(array)));
      const zip_int64_t index =
          zip_file_add(archive.get(), (name + std::string(extension)).c_str(), member.get(), ZIP_FL_ENC_GUESS);
      require(index >= 0, "cannot add {}: {}", spell(name), zip_strerror(archive.get()));
      std::ignore = member.release();
      zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
    };
    for (const auto& [name, tensor] : tensors) {
      add(name, tensor);
      for (size_t k = 0; k < tensor.lod().size(); ++k) add(level_name(name, k), LoDTensor::from(tensor.lod()[k]));
    }
    if (zip_close(archive.get()) != 0) fail("cannot write it: {}", zip_strerror(archive.get()));
    std::ignore = archive.release();

    AtomicFile file(path);
    require(zip_source_open(memory.get()) == 0, "out of memory");
    std::vector<std::byte> chunk(1 << 20);
    for (zip_int64_t count = 0; (count = zip_source_read(memory.get(), chunk.data(), chunk.size())) != 0;) {
      require(count > 0, "out of memory");
      file.write({chunk.data(), static_cast<size_t>(count)});
    }
    file.commit();
  });
}

}  // namespace lodc
