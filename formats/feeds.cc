#include "lodc/formats/feeds.h"

#include <cmath>

#include "lodc/formats/json_support.h"
#include "lodc/formats/nested_lists.h"
#include "lodc/formats/npy.h"
#include "lodc/formats/npz.h"
#include "lodc/framework/text/tensor_literal.h"

namespace lodc {
namespace {

constexpr int64_t most_json_items = 100'000'000;

struct JsonLists {
  using Node = Json;

  static bool is_list(const Json& json) { return json.is_array(); }
  static int64_t size(const Json& json) { return std::ssize(json); }
  static const Json& item(const Json& json, int64_t index) { return json[static_cast<size_t>(index)]; }
  static std::string kind(const Json& json) {
    return json.is_string() ? "the string " + quote(json.get<std::string>().substr(0, 40)) : json.type_name();
  }
  static std::optional<LoDTensor> array(const Json&) { return std::nullopt; }

  template <Element T>
  static std::optional<T> number(const Json& json) {
    if (json.is_boolean()) return json.get<bool>();
    if (json.is_number_unsigned()) return convert_exactly<T>(json.get<uint64_t>());
    if (json.is_number_integer()) return convert_exactly<T>(json.get<int64_t>());
    if (json.is_number_float()) return element_from<T>(json.get<double>());
    if (json == "nan" || json == "inf" || json == "-inf") return convert_exactly<T>(std::stod(json.get<std::string>()));
    return std::nullopt;
  }
};

const Type& feed_type(const Program& program, const std::string& name) {
  std::vector<std::string> names;
  for (const VarId feed : program.arguments(VarKind::feed)) {
    if (program.var(feed).name == name) return program.var(feed).type;
    names.push_back(program.var(feed).name);
  }
  fail("the program has no such feed; its feeds are [{}]", fmt::join(names, ", "));
}

TensorMap feeds_from_npz(std::string_view archive, const Program& program) {
  TensorMap feeds = parse_npz(archive);
  for (auto& feed : feeds) {
    with_place(spell(feed.first), [&] {
      LoDTensor& tensor = feed.second;
      const Type& type = feed_type(program, feed.first);
      require(tensor.lod().size() >= type.lod.size(), "the feed is {}, but the archive has no offsets {}.lod{}", type,
              feed.first, tensor.lod().size());
      tensor = as_feed(tensor, type);
    });
  }
  return feeds;
}

}  // namespace

void check_range(double value, DType dtype) {
  // Halfway from the largest float to the next power of two; anything less rounds to a finite float.
  constexpr double first_to_overflow = 0x1.ffffffp127;
  require(dtype != f32 || !std::isfinite(value) || std::abs(value) < first_to_overflow, "f32 cannot hold the value {}",
          value);
}

LoDTensor with_elements(const LoDTensor& tensor, DType dtype) {
  if (tensor.dtype() == f64 && dtype == f32) {
    for (const double value : tensor.values<double>()) check_range(value, dtype);
  }
  return tensor.converted(dtype);
}

LoDTensor as_feed(const LoDTensor& tensor, const Type& type) {
  const bool is_bare = type.rank() > 1 && std::ssize(tensor.dims()) == type.rank() - 1 && type.shape.back() == 1;
  if (!is_bare) return with_elements(tensor, type.dtype);
  Dims dims = tensor.dims();
  dims.push_back(1);
  return with_elements(tensor.reshaped(dims, {tensor.lod().begin(), tensor.lod().end()}), type.dtype);
}

TensorMap read_feeds(const Path& path, const Program& program) {
  const std::string bytes = read_file(path);
  return with_place(path.string(), [&] {
    require(!bytes.starts_with(npy_magic), "it is one array with no name; write an archive with numpy.savez");
    if (bytes.starts_with("PK") || path.extension() == ".npz") return feeds_from_npz(bytes, program);
    TensorMap feeds;
    const Json json = with_place("it is neither an npz archive nor a JSON feed in UTF-8",
                                 [&] { return parse_json_object(bytes, {.values = 2 * most_json_items}); });
    for (const auto& item : json.items()) {
      feeds[item.key()] = with_place(spell(item.key()), [&] {
        return read_nested_lists<JsonLists>(item.value(), feed_type(program, item.key()));
      });
    }
    return feeds;
  });
}

std::string to_json(const TensorMap& tensors) {
  std::vector<std::string> members;
  for (const auto& [name, tensor] : tensors) {
    // Empty lists count too: a tensor of no elements can have any number of them.
    double items = 1;
    for (size_t axis = 0; axis < tensor.dims().size() && tensor.dims()[axis] > 0; ++axis) {
      items *= static_cast<double>(tensor.dims()[axis]);
    }
    require(items <= static_cast<double>(most_json_items), "{} is {}, which is too large for JSON; write it as npz",
            spell(name), describe(tensor));
    const auto number = [&, dtype = tensor.dtype()](const std::string& text) {
      if (dtype == boolean) return std::string(text == "0" ? "false" : "true");
      if (text.ends_with("nan")) return std::string("\"nan\"");
      return text.ends_with("inf") ? '"' + text + '"' : text;
    };
    members.push_back(fmt::format("{}: {}", Json(name).dump(-1, ' ', false, Json::error_handler_t::replace),
                                  to_nested_lists(tensor, "[]", number)));
  }
  return fmt::format("{{{}}}", fmt::join(members, ",\n "));
}

}  // namespace lodc
