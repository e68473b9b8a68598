// libFuzzer's entry points, one for each reader. Bad input may throw a lodc::Error, and do nothing else.

#include <lodc/formats/npy.h>
#include <lodc/lodc.h>
#include <unistd.h>

#include <fstream>

namespace {

using lodc::Path;

/// Puts the bytes in a file, in a folder of this process's own under the current one.
Path stored(const char* name, std::string_view bytes) {
  static const Path folder = fmt::format("inputs-{}", getpid());
  std::filesystem::create_directory(folder);
  std::ofstream(folder / name, std::ios::binary) << bytes;
  return folder / name;
}

int attempt(const uint8_t* data, size_t size, void (*read)(std::string_view)) {
  try {
    read({reinterpret_cast<const char*>(data), size});
  } catch (const lodc::Error&) {
  }
  return 0;
}

}  // namespace

extern "C" int fuzz_text(const uint8_t* data, size_t size) {
  attempt(data, size, [](std::string_view text) { lodc::parse_tensor(text); });
  return attempt(data, size, [](std::string_view text) { to_string(lodc::parse_program(text)); });
}

/// A program in either of Paddle's formats, and after the mark, its combined parameters.
extern "C" int fuzz_paddle(const uint8_t* data, size_t size) {
  return attempt(data, size, [](std::string_view bytes) {
    constexpr std::string_view mark = "<parameters>";
    const size_t end = bytes.find(mark);
    lodc::LoadOptions options{.weights = lodc::Weights::skipped};
    if (end != std::string_view::npos) options = {.parameter_file = stored("weights", bytes.substr(end + mark.size()))};
    to_string(lodc::load_paddle_model(stored("program", bytes.substr(0, end)), options).program);
  });
}

/// Weights, and the saved models that are built on the format.
extern "C" int fuzz_safetensors(const uint8_t* data, size_t size) {
  return attempt(data, size, [](std::string_view bytes) {
    const Path path = stored("model.lodm", bytes);
    for (const auto& [name, tensor] : lodc::read_safetensors(path, /*map=*/true).tensors) tensor.clone();
    lodc::load_model(path, {.checksum = false});
  });
}

/// Feeds in an archive or in JSON, and a bare array, which no checksum shields from changes.
extern "C" int fuzz_npz(const uint8_t* data, size_t size) {
  return attempt(data, size, [](std::string_view bytes) {
    static const lodc::Program program = lodc::parse_program(
        "feed x: f32[x.rows, 3] over x.0  feed y: i32[y.rows] over (y.0, y.1)  feed z: bool[2, z.columns]");
    if (!bytes.starts_with(lodc::npy_magic)) return void(lodc::read_feeds(stored("feeds", bytes), program));
    lodc::read_npy(bytes.size(), [&](std::span<std::byte> into) {
      std::ranges::copy(std::as_bytes(std::span(bytes.substr(0, into.size()))), into.begin());
      bytes.remove_prefix(into.size());
    });
  });
}
