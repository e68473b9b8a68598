// libFuzzer's entry points, one for each reader. Bad input may throw a lodc::Error, and do nothing else.

#include <lodc/formats/npy.h>
#include <lodc/formats/paddle/wire.h>
#include <lodc/lodc.h>
#include <unistd.h>

#include <ctime>
#include <fstream>
#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace {

using lodc::Path;

constexpr std::string_view parameters_mark = "<parameters>";

/// Puts the bytes in a file, in a folder of this process's own under the current one.
Path stored(const char* name, std::string_view bytes) {
  static const Path folder = fmt::format("inputs-{}", getpid());
  std::filesystem::create_directory(folder);
  std::ofstream(folder / name, std::ios::binary) << bytes;
  return folder / name;
}

/// libFuzzer's own limit is on the clock, which a busy machine exceeds.
int attempt(const uint8_t* data, size_t size, void (*read)(std::string_view)) {
  const std::clock_t start = std::clock();
  try {
    read({reinterpret_cast<const char*>(data), size});
  } catch (const lodc::Error&) {  // NOLINT(bugprone-empty-catch): the one way to refuse an input
  }
  lodc::require(std::clock() - start < 5 * CLOCKS_PER_SEC, "the input took over 5 s of CPU time");
  return 0;
}

/// Changes that keep an input well formed, which those of single bytes seldom do.
class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  bool one_in(size_t count) { return below(count) == 0; }

  std::string change_number(std::string text) {
    constexpr const char* digits = "0123456789";
    const size_t begin = std::min(text.find_first_of(digits, below(text.size() + 1)), text.size());
    return text.replace(begin, text.find_first_not_of(digits, begin) - begin, std::to_string(number()));
  }

  std::string change_program(std::string_view bytes) {
    const size_t end = std::min(bytes.find(parameters_mark), bytes.size());
    lodc::paddle::Description program = lodc::paddle::parse_protobuf(bytes.substr(0, end));
    do {
      change_block(pick(program.blocks));
    } while (one_in(2));
    return to_protobuf(program) + std::string(bytes.substr(end));
  }

 private:
  size_t below(size_t count) { return random_() % count; }

  template <class Range>
  std::ranges::range_reference_t<Range> pick(Range& range) {
    lodc::require(!range.empty(), "there is nothing to pick");
    return *std::next(range.begin(), below(range.size()));
  }

  int64_t number() {
    static constexpr std::array<int64_t, 8> extremes{64,        100'000,          1'000'000'000, INT32_MAX,
                                                     INT32_MIN, int64_t{1} << 62, INT64_MAX,     INT64_MIN};
    return one_in(2) ? static_cast<int64_t>(below(12)) - 3 : pick(extremes);
  }

  template <class T>
  void change_list(std::vector<T>& list, const T& item) {
    if (one_in(4)) return list.push_back(item);
    one_in(4) ? list.resize(below(list.size() + 1)) : void(pick(list) = item);
  }

  void change_block(lodc::paddle::Block& block) {
    lodc::paddle::Op& op = pick(block.ops);
    switch (below(12)) {
      case 0:
        return change_list(block.ops, lodc::paddle::Op(pick(block.ops)));
      case 1:
        return change_list(pick(op.inputs).second, pick(block.variables).first);
      case 2:
        return change_list(pick(op.outputs).second, pick(block.variables).first);
      case 3:
        return void(op.attrs.erase(std::string(pick(op.attrs).first)));
      case 4:
        pick(block.variables).second.lod_level = static_cast<int32_t>(number());
        return;
      case 5:
        pick(block.variables).second.element = static_cast<int32_t>(below(7));
        return;
      case 6:
      case 7:
        return change_list(pick(block.variables).second.dims, number());
      default:
        lodc::paddle::Attr& attr = pick(op.attrs).second;
        attr.reals.empty() ? change_list(attr.integers, number()) : change_list(attr.reals, 1.0 * number());
    }
  }

  std::minstd_rand random_;
};

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Mutator mutator(seed);
  const std::string bytes(data, data + size);
  const bool is_protobuf = bytes.starts_with('\n') && bytes.find('\0') < 10;
  try {
    if (mutator.one_in(is_protobuf ? 4 : 2)) return LLVMFuzzerMutate(data, size, most);
    const std::string changed = is_protobuf ? mutator.change_program(bytes) : mutator.change_number(bytes);
    if (changed.size() <= most) return std::ranges::copy(changed, data).out - data;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the change cannot be made or written
  }
  return LLVMFuzzerMutate(data, size, most);
}

extern "C" int fuzz_text(const uint8_t* data, size_t size) {
  attempt(data, size, [](std::string_view text) { lodc::parse_tensor(text); });
  return attempt(data, size, [](std::string_view text) { to_string(lodc::parse_program(text)); });
}

/// A program in either of Paddle's formats, and after the mark, its combined parameters.
extern "C" int fuzz_paddle(const uint8_t* data, size_t size) {
  return attempt(data, size, [](std::string_view bytes) {
    const size_t end = bytes.find(parameters_mark);
    lodc::LoadOptions options{.weights = lodc::Weights::skipped};
    if (end != std::string_view::npos)
      options = {.parameter_file = stored("weights", bytes.substr(end + parameters_mark.size()))};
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
