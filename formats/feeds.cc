#include "lodc/formats/feeds.h"

#include <cmath>

#include "lodc/formats/json_support.h"
#include "lodc/formats/npy.h"
#include "lodc/formats/npz.h"
#include "lodc/framework/text/tensor_literal.h"

namespace lodc {
namespace {

constexpr double most_json_items = 1e8;

/// Fails for a finite number that would become an infinity.
void check_range(double value, DType dtype) {
  // Halfway from the largest float to the next power of two; anything less rounds to a finite float.
  constexpr double first_to_overflow = 0x1.ffffffp127;
  require(dtype != f32 || !std::isfinite(value) || std::abs(value) < first_to_overflow, "f32 cannot hold the value {}",
          value);
}

/// Reads nested lists as a tensor of a known rank and LoD depth.
template <Element T>
class NestedListReader {
 public:
  explicit NestedListReader(const Type& type)
      : type_(type), lod_(type.lod.size(), Offsets{0}), dims_(type.shape.size(), -1) {}

  LoDTensor read(const Json& json) && {
    try {
      visit(json, 0);
    } catch (const Error& error) {
      fail("{}{}", path_.empty() ? "" : fmt::format("at [{}]: ", fmt::join(path_, "][")), error.what());
    }
    if (!lod_.empty()) dims_.front() = lod_.back().back();
    for (size_t axis = 0; axis < dims_.size(); ++axis) {  // no row showed these
      if (dims_[axis] < 0) dims_[axis] = type_.shape[axis].is_constant() ? type_.shape[axis].value() : 0;
    }
    return LoDTensor::from(values_, dims_, lod_);
  }

 private:
  /// The list at depth 0 is the batch, the next ones are sequences, and the rest are the axes of a row.
  void visit(const Json& json, size_t depth) {
    const size_t levels = lod_.size();
    if (depth == levels + dims_.size()) return values_.push_back(number(json));
    // Fluid wraps each id in a list of its own, and people often leave that out.
    const bool bare = !json.is_array() && depth > 0 && depth + 1 == levels + dims_.size() && depth > levels &&
                      type_.shape.back() == 1;
    require(json.is_array() || bare, "expected a list, not {}, since the feed is {}", json.type_name(), type_);
    const int64_t count = bare ? 1 : std::ssize(json);
    if (depth > 0 && depth <= levels) {
      lod_[depth - 1].push_back(lod_[depth - 1].back() + count);
    } else if (depth > 0 || levels == 0) {
      int64_t& dim = dims_[depth - levels];
      require(dim < 0 || dim == count, "this list has {} items, but those beside it have {}; the feed is {}", count,
              dim, type_);
      dim = count;
    }
    if (bare) return visit(json, depth + 1);
    path_.push_back(0);
    for (const Json& item : json) {
      visit(item, depth + 1);
      ++path_.back();
    }
    path_.pop_back();
  }

  T number(const Json& json) const {
    if (json.is_boolean()) return json.get<bool>();
    if (json.is_number_unsigned()) return convert_exactly<T>(json.get<uint64_t>());
    if (json.is_number_integer()) return convert_exactly<T>(json.get<int64_t>());
    if (json.is_number_float()) {
      const double value = json.get<double>();
      check_range(value, type_.dtype);
      require(type_.dtype != i64 || std::abs(value) < 0x1p53,
              "{} may have been rounded; an integer this large must fit i64 and have no decimal point or exponent",
              value);
      return convert_exactly<T>(value);
    }
    if (json == "nan" || json == "inf" || json == "-inf") return convert_exactly<T>(std::stod(json.get<std::string>()));
    fail("expected a number, not {}, since the feed is {}", json.type_name(), type_);
  }

  const Type& type_;
  std::vector<Offsets> lod_;
  std::vector<int64_t> dims_;
  std::vector<T> values_;
  std::vector<size_t> path_;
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
      if (tensor.dtype() == f64) {
        for (const double value : tensor.values<double>()) check_range(value, type.dtype);
      }
      tensor = tensor.converted(type.dtype);
    });
  }
  return feeds;
}

}  // namespace

TensorMap read_feeds(const Path& path, const Program& program) {
  const std::string bytes = read_file(path);
  return with_place(path.string(), [&] {
    require(!bytes.starts_with(npy_magic), "it is one array with no name; write an archive with numpy.savez");
    if (bytes.starts_with("PK") || path.extension() == ".npz") return feeds_from_npz(bytes, program);
    TensorMap feeds;
    const Json json =
        with_place("it is neither an npz archive nor a JSON feed in UTF-8", [&] { return parse_json_object(bytes); });
    for (const auto& item : json.items()) {
      feeds[item.key()] = with_place(spell(item.key()), [&] {
        const Type& type = feed_type(program, item.key());
        return visit_dtype(type.dtype, [&]<class T>(T) { return NestedListReader<T>(type).read(item.value()); });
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
    require(items <= most_json_items, "{} is {}, which is too large for JSON; write it as npz", spell(name),
            describe(tensor));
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
