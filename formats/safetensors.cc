#include "lodc/formats/safetensors.h"

#include "lodc/formats/json_support.h"
#include "lodc/formats/stored_type.h"

namespace lodc {
namespace {

constexpr uint64_t length_bytes = sizeof(uint64_t);
/// The reference implementation's limit.
constexpr uint64_t longest_header = 100'000'000;
constexpr std::string_view metadata_key = "__metadata__";
constexpr std::string_view file_prefix = "@file/";

struct Entry {
  std::string name;
  const StoredType* type;
  Dims dims;
  int64_t begin;
  int64_t end;
};

std::vector<int64_t> whole_numbers(const Json& list) {
  require(list.is_array() && std::ranges::all_of(list, &Json::is_number_unsigned), "{} is not a list of sizes",
          list.dump());
  return list.get<std::vector<int64_t>>();
}

Entry parse_entry(const std::string& name, const Json& json, bool keep_i8) {
  const auto dtype = json.at("dtype").get<std::string>();
  const auto type = std::ranges::find(stored_types(), dtype, &StoredType::safetensors);
  require(type != stored_types().end(), "lodc cannot read the type {}", quote(dtype));
  const std::vector<int64_t> offsets = whole_numbers(json.at("data_offsets"));
  const Dims dims = whole_numbers(json.at("shape"));
  require(offsets.size() == 2 && offsets[0] >= 0 &&
              offsets[1] == checked_add(offsets[0], checked_multiply(dims.numel(), type->bytes)),
          "the bytes {} do not hold {}{}", offsets, dtype, dims);
  return {name, keep_i8 && dtype == stored_type(i8).safetensors ? &stored_type(i8) : &*type, dims, offsets[0],
          offsets[1]};
}

Safetensors read_from(InputFile& file, bool map, bool keep_i8) {
  uint64_t header_bytes = 0;
  file.read(0, std::as_writable_bytes(std::span(&header_bytes, 1)));
  require(header_bytes <= longest_header, "it is not a safetensors file, or its first bytes are damaged");
  const std::string text = file.read_text(length_bytes, header_bytes);
  const Json header = with_place("its header is damaged", [&] { return parse_json_object(text); });

  Safetensors contents;
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    with_place("the header entry " + quote(item.key()), [&] {
      translating_json_errors([&] {
        if (item.key() != metadata_key) return entries.push_back(parse_entry(item.key(), item.value(), keep_i8));
        if (!item.value().is_null()) contents.metadata = item.value().get<StringMap>();
      });
    });
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  int64_t end = 0;
  for (const Entry& entry : entries) {
    require(std::exchange(end, entry.end) == entry.begin, "the bytes of {} overlap others or follow a gap",
            spell(entry.name));
  }
  const uint64_t start = length_bytes + header_bytes;
  require(file.size() == start + end, "it is {}: it has {} bytes, and its header describes {}",
          file.size() < start + end ? "cut short" : "too long", file.size(), start + end);

  const std::shared_ptr<const std::byte> mapping = map ? file.map() : nullptr;
  for (const Entry& entry : entries) {
    if (entry.name.starts_with(file_prefix)) {
      contents.files[entry.name.substr(file_prefix.size())] =
          file.read_text(start + entry.begin, entry.end - entry.begin);
      continue;
    }
    contents.tensors[entry.name] = with_place("the tensor " + spell(entry.name), [&] {
      if (map && entry.type->widen == nullptr && (start + entry.begin) % entry.type->bytes == 0) {
        return LoDTensor::read_only(entry.type->dtype, entry.dims, {mapping, mapping.get() + start + entry.begin});
      }
      return read_tensor(*entry.type, entry.dims,
                         [&](std::span<std::byte> into) { file.read(start + entry.begin, into); });
    });
  }
  return contents;
}

void write_to(AtomicFile& file, const Safetensors& contents) {
  Json header = Json::object();
  std::vector<std::span<const std::byte>> parts;
  size_t end = 0;
  const auto add = [&](const std::string& name, std::string_view dtype, const Dims& dims,
                       std::span<const std::byte> bytes) {
    header[name] = {{"dtype", dtype},
                    {"shape", std::vector(dims.begin(), dims.end())},
                    {"data_offsets", {end, end + bytes.size()}}};
    end += parts.emplace_back(bytes).size();
  };
  // Widest elements first, so that each tensor is aligned in the file.
  for (const int64_t width : {8, 4, 1}) {
    for (const auto& [name, tensor] : contents.tensors) {
      require(name != metadata_key && !name.starts_with(file_prefix), "the name {} is reserved", quote(name));
      require(tensor.lod().empty(), "{} has a LoD, which safetensors cannot hold", spell(name));
      if (size_of(tensor.dtype()) != width) continue;
      add(name, stored_type(tensor.dtype()).safetensors, tensor.dims(), {tensor.data(), tensor.bytes()});
    }
  }
  for (const auto& [name, bytes] : contents.files) {
    add(std::string(file_prefix) + name, "U8", {std::ssize(bytes)}, std::as_bytes(std::span(bytes)));
  }
  if (!contents.metadata.empty()) header[metadata_key] = contents.metadata;

  std::string text =
      with_place("names must be UTF-8", [&] { return translating_json_errors([&] { return header.dump(); }); });
  text.resize((text.size() + length_bytes + 63) / 64 * 64 - length_bytes, ' ');
  const uint64_t header_bytes = text.size();
  require(header_bytes <= longest_header, "its header would be longer than the format's limit of {} bytes",
          longest_header);
  file.write(std::as_bytes(std::span(&header_bytes, 1)));
  file.write(text);
  for (const auto part : parts) file.write(part);
}

}  // namespace

Safetensors read_safetensors(const Path& path, bool map, bool keep_i8) {
  return with_place(path.string(), [&] {
    InputFile file(path);
    return read_from(file, map, keep_i8);
  });
}

void write_safetensors(const Path& path, const Safetensors& contents) {
  with_place(path.string(), [&] {
    AtomicFile file(path);
    write_to(file, contents);
    file.commit();
  });
}

bool looks_like_safetensors(const Path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;  // a pipe cannot be read twice
  return with_place(path.string(), [&] {
    InputFile file(path);
    // The high half of the header's length is zero.
    return file.size() >= length_bytes && file.read_text(4, 4) == std::string(4, '\0');
  });
}

}  // namespace lodc
