#include "lodc/formats/npy.h"

#include <charconv>

#include "lodc/formats/stored_type.h"
#include "lodc/framework/base/names.h"
#include "lodc/operators/kernels/strided.h"

namespace lodc {
namespace {

/// The text after `'key':` in the header, which is a Python dictionary.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t begin = colon == std::string_view::npos ? colon : header.find_first_not_of(' ', colon + 1);
  require(begin != std::string_view::npos, "its header has no {}", key);
  return header.substr(begin);
}

Dims parse_shape(std::string_view text) {
  require(text.starts_with('(') && text.contains(')'), "its shape is damaged");
  text = text.substr(1, text.find(')') - 1);
  Dims dims;
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    int64_t dim = 0;
    const auto [end, status] = std::from_chars(text.data() + at, text.data() + text.size(), dim);
    require(status == std::errc(), "its shape is damaged");
    dims.push_back(dim);
    at = end - text.data();
  }
  return dims;
}

/// `stored` has the dimensions of the array, and its elements with the first axis varying fastest.
LoDTensor from_fortran_order(const LoDTensor& stored) {
  const Dims& dims = stored.dims();
  if (dims.size() < 2 || stored.numel() == 0) return stored;
  std::vector<kernels::BoxAxis> axes;
  for (int64_t before = 1; const int64_t dim : dims) {
    axes.push_back({dim, before, stored.numel() / before / dim});
    before *= dim;
  }
  LoDTensor result(stored.dtype(), dims);
  visit_dtype(stored.dtype(), [&]<class T>(T) {
    kernels::copy_kernels<T>(true).copy_box(stored.values<T>().data(), axes.data(), static_cast<int>(axes.size()),
                                            result.mutable_values<T>().data());
  });
  return result;
}

}  // namespace

LoDTensor read_npy(uint64_t bytes, const std::function<void(std::span<std::byte>)>& read) {
  const auto take = [&](size_t count) {
    require(count <= bytes, "it is cut short");
    std::string text(count, '\0');
    read(std::as_writable_bytes(std::span(text)));
    bytes -= count;
    return text;
  };
  const std::string start = take(npy_magic.size() + 2);
  require(start.starts_with(npy_magic), "it is not a NumPy array");
  const std::string length = take(start[npy_magic.size()] == 1 ? 2 : 4);
  size_t header_bytes = 0;
  std::ranges::copy(length, reinterpret_cast<char*>(&header_bytes));
  require(header_bytes <= 1 << 16, "its header is too long");
  const std::string header = take(header_bytes);

  std::string_view descr = field(header, "descr").substr(1);
  descr = descr.substr(0, descr.find_first_of("'\""));
  require(descr != "|O", "it holds Python objects; store ragged data as flat values, with offsets in NAME.lod0");
  const auto type = std::ranges::find(stored_types(), descr.size() > 1 ? descr.substr(1) : "?", &StoredType::numpy);
  require(type != stored_types().end(), "its type, {}, is not a float, integer or bool", quote(descr));
  const Dims dims = parse_shape(field(header, "shape"));
  require(static_cast<uint64_t>(checked_multiply(dims.numel(), type->bytes)) == bytes,
          "its {} bytes do not hold the shape {}", bytes, dims);

  const LoDTensor stored = read_tensor(*type, dims, [&](std::span<std::byte> into) {
    read(into);
    for (auto element = into.begin(); descr.front() == '>' && element != into.end(); element += type->bytes) {
      std::reverse(element, element + type->bytes);
    }
  });
  return field(header, "fortran_order").starts_with("True") ? from_fortran_order(stored) : stored;
}

std::string to_npy(const LoDTensor& tensor) {
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{})}}",
                                   size_of(tensor.dtype()) == 1 ? '|' : '<', stored_type(tensor.dtype()).numpy,
                                   fmt::join(tensor.dims(), ", "), tensor.dims().size() == 1 ? "," : "");
  constexpr size_t before_header = npy_magic.size() + 4;
  header.resize((before_header + header.size() + 64) / 64 * 64 - before_header, ' ');
  header.back() = '\n';
  std::string file(npy_magic);
  file += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return file + header + std::string(std::string_view(reinterpret_cast<const char*>(tensor.data()), tensor.bytes()));
}

}  // namespace lodc
