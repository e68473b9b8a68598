#include "lodc/formats/paddle/wire.h"

#include "lodc/framework/base/names.h"
#include "program.pb.h"

namespace lodc::paddle {
namespace {

/// Two bytes of a file can stand for a hundred in memory, so parsing has a budget.
constexpr size_t most_parsed_bytes = size_t{128} << 20;
thread_local size_t parsed_bytes = 0;

void* allocate_within_budget(size_t bytes) {
  parsed_bytes += bytes;
  require(parsed_bytes <= most_parsed_bytes, "its program would take more than the limit of {} MB of memory",
          most_parsed_bytes >> 20);
  return ::operator new(bytes);
}

bool parse(google::protobuf::MessageLite& message, std::string_view bytes) {
  // Apart, because ParseFromArray prints about a missing field.
  return message.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size())) && message.IsInitialized();
}

void add_scalar(Attr& attr, const proto::Scalar& scalar) {
  constexpr int flag = 1;
  constexpr int integer = 2;
  constexpr int real = 3;
  require(scalar.type() >= flag && scalar.type() <= real, "it has a complex number");
  if (scalar.type() == real) return attr.reals.push_back(scalar.real());
  attr.integers.push_back(scalar.type() == integer ? scalar.integer() : static_cast<int64_t>(scalar.flag()));
}

Attr from_proto(const proto::Attribute& from) {
  Attr attr{static_cast<AttrType>(from.type())};
  const auto all = [](auto& list, const auto& values) { list.assign(values.begin(), values.end()); };
  using enum AttrType;
  // clang-format off
  switch (attr.type) {
    case one_int: attr.integers = {from.one_int()}; break;
    case one_long: attr.integers = {from.one_long()}; break;
    case one_bool: attr.integers = {from.one_bool()}; break;
    case one_block: attr.integers = {from.one_block()}; break;
    case one_float: attr.reals = {from.one_float()}; break;
    case one_double: attr.reals = {from.one_double()}; break;
    case one_string: attr.texts = {from.one_string()}; break;
    case one_var: attr.texts = {from.one_var()}; break;
    case one_scalar: add_scalar(attr, from.one_scalar()); break;
    case ints: all(attr.integers, from.ints()); break;
    case longs: all(attr.integers, from.longs()); break;
    case bools: all(attr.integers, from.bools()); break;
    case blocks: all(attr.integers, from.blocks()); break;
    case floats: all(attr.reals, from.floats()); break;
    case doubles: all(attr.reals, from.doubles()); break;
    case strings: all(attr.texts, from.strings()); break;
    case vars: all(attr.texts, from.vars()); break;
    case scalars: for (const proto::Scalar& scalar : from.scalars()) add_scalar(attr, scalar); break;
    default: fail("it has the unknown type {}", from.type());
  }
  // clang-format on
  require(attr.integers.empty() || attr.reals.empty(), "it mixes integers and floats");
  return attr;
}

void to_proto(const Attr& attr, proto::Attribute& to) {
  to.set_type(static_cast<int32_t>(attr.type));
  const auto narrow = [](int64_t value) { return convert_exactly<int32_t>(value); };
  using enum AttrType;
  // clang-format off
  switch (attr.type) {
    case one_int: to.set_one_int(narrow(attr.integers.at(0))); break;
    case one_long: to.set_one_long(attr.integers.at(0)); break;
    case one_bool: to.set_one_bool(attr.integers.at(0) != 0); break;
    case one_block: to.set_one_block(narrow(attr.integers.at(0))); break;
    case one_float: to.set_one_float(static_cast<float>(attr.reals.at(0))); break;
    case one_string: to.set_one_string(attr.texts.at(0)); break;
    case ints: for (const int64_t value : attr.integers) to.add_ints(narrow(value)); break;
    case longs: for (const int64_t value : attr.integers) to.add_longs(value); break;
    case floats: for (const double value : attr.reals) to.add_floats(static_cast<float>(value)); break;
    case strings: for (const std::string& value : attr.texts) to.add_strings(value); break;
    default: fail("lodc does not write attributes of the type {}", static_cast<int>(attr.type));
  }
  // clang-format on
}

using ProtoSlots = google::protobuf::RepeatedPtrField<proto::Slot>;

SlotMap from_proto(const ProtoSlots& from) {
  SlotMap slots;
  for (const proto::Slot& slot : from) {
    if (!slot.variables().empty()) slots[slot.name()].assign(slot.variables().begin(), slot.variables().end());
  }
  return slots;
}

void to_proto(const SlotMap& slots, ProtoSlots& to) {
  for (const auto& [name, variables] : slots) {
    proto::Slot& slot = *to.Add();
    slot.set_name(name);
    for (const std::string& variable : variables) slot.add_variables(variable);
  }
}

Op from_proto(const proto::Op& from) {
  Op op{from.type(), from_proto(from.inputs()), from_proto(from.outputs())};
  for (const proto::Attribute& attribute : from.attributes()) {
    if (attribute.name() == "op_callstack") continue;  // most of a file's bytes
    op.attrs[attribute.name()] =
        with_place(fmt::format("the attribute {} of {}", spell(attribute.name()), spell(op.type)),
                   [&] { return from_proto(attribute); });
  }
  return op;
}

Variable from_proto(const proto::Variable& from) {
  const proto::LoDTensor& type = from.type().has_array() ? from.type().array() : from.type().tensor();
  return {.kind = static_cast<Kind>(from.type().kind()),
          .element = type.tensor().element(),
          .dims = {type.tensor().dims().begin(), type.tensor().dims().end()},
          .lod_level = type.lod_level(),
          .persistable = from.persistable(),
          .frozen = from.stop_gradient() && !from.is_parameter()};
}

void to_proto(const Variable& variable, proto::Variable& to) {
  to.set_persistable(variable.persistable);
  to.mutable_type()->set_kind(static_cast<int32_t>(variable.kind));
  if (variable.kind != Kind::tensor && variable.kind != Kind::tensor_array) return;
  proto::LoDTensor& type =
      variable.kind == Kind::tensor ? *to.mutable_type()->mutable_tensor() : *to.mutable_type()->mutable_array();
  type.set_lod_level(variable.lod_level);
  type.mutable_tensor()->set_element(variable.element);
  for (const int64_t dim : variable.dims) type.mutable_tensor()->add_dims(dim);
}

template <class T>
T read_number(InputFile& file, uint64_t& offset) {
  T value{};
  file.read(offset, std::as_writable_bytes(std::span(&value, 1)));
  offset += sizeof(T);
  return value;
}

template <class T>
void write_number(AtomicFile& file, T value) {
  file.write(std::as_bytes(std::span(&value, 1)));
}

}  // namespace

Description parse_protobuf(std::string_view bytes) {
  google::protobuf::ArenaOptions options;
  options.block_alloc = allocate_within_budget;
  options.block_dealloc = [](void* block, size_t) { ::operator delete(block); };
  parsed_bytes = 0;
  google::protobuf::Arena arena(options);
  auto& from = *google::protobuf::Arena::CreateMessage<proto::Program>(&arena);
  require(parse(from, bytes) && !from.blocks().empty(), "it is not a Paddle program, or it is damaged or cut short");

  const int64_t version = from.version().number();
  // Builds from source have no number.
  Description program{.version = version,
                      .has_rank_zero = version >= 2'005'000 || (version == 0 && from.has_op_versions())};
  for (const proto::Block& block : from.blocks()) {
    Block& added = program.blocks.emplace_back(Block{block.parent()});
    for (const proto::Variable& variable : block.variables()) added.variables[variable.name()] = from_proto(variable);
    for (const proto::Op& op : block.ops()) added.ops.push_back(from_proto(op));
  }
  return program;
}

std::string to_protobuf(const Description& program) {
  proto::Program to;
  to.mutable_version()->set_number(program.version);
  for (const Block& block : program.blocks) {
    proto::Block& added = *to.add_blocks();
    added.set_index(to.blocks_size() - 1);
    added.set_parent(block.parent);
    for (const auto& [name, variable] : block.variables) {
      proto::Variable& each = *added.add_variables();
      each.set_name(name);
      to_proto(variable, each);
    }
    for (const Op& op : block.ops) {
      proto::Op& each = *added.add_ops();
      each.set_type(op.type);
      to_proto(op.inputs, *each.mutable_inputs());
      to_proto(op.outputs, *each.mutable_outputs());
      for (const auto& [name, attr] : op.attrs) {
        proto::Attribute& attribute = *each.add_attributes();
        attribute.set_name(name);
        to_proto(attr, attribute);
      }
    }
  }
  return to.SerializeAsString();
}

LoDTensor read_record(InputFile& file, uint64_t& offset) {
  const auto require_tensor = [](bool holds) { require(holds, "it is not a Paddle tensor, or it is damaged"); };
  const auto require_room = [&](uint64_t bytes) {
    require(bytes <= file.size() - offset, "it is cut short: {} more bytes are declared, and {} are left", bytes,
            file.size() - offset);
  };
  require_tensor(read_number<uint32_t>(file, offset) == 0);
  const auto depth = read_number<uint64_t>(file, offset);
  require_tensor(depth <= max_lod_depth);
  std::vector<Offsets> lod(depth);
  for (Offsets& level : lod) {
    const auto bytes = read_number<uint64_t>(file, offset);
    require_room(bytes);
    level.resize(bytes / sizeof(int64_t));
    file.read(std::exchange(offset, offset + bytes), std::as_writable_bytes(std::span(level)));
  }
  require_tensor(read_number<uint32_t>(file, offset) == 0);
  constexpr uint32_t longest_header = 1024;
  const auto header_bytes = read_number<uint32_t>(file, offset);
  proto::Tensor header;
  require_tensor(header_bytes <= longest_header && parse(header, file.read_text(offset, header_bytes)));
  offset += header_bytes;

  const StoredType& type = stored_element(header.element());
  const Dims dims(std::span(header.dims().data(), header.dims().size()));
  const uint64_t bytes = checked_multiply(dims.numel(), type.bytes);
  require_room(bytes);
  LoDTensor tensor = read_tensor(type, dims, [&](std::span<std::byte> into) { file.read(offset, into); });
  offset += bytes;
  tensor.set_lod(std::move(lod));
  return tensor;
}

void write_record(AtomicFile& file, const LoDTensor& tensor) {
  write_number<uint32_t>(file, 0);
  write_number<uint64_t>(file, tensor.lod().size());
  for (const Offsets& level : tensor.lod()) {
    write_number<uint64_t>(file, level.size() * sizeof(int64_t));
    file.write(std::as_bytes(std::span(level)));
  }
  proto::Tensor header;
  header.set_element(element_number(tensor.dtype()));
  for (const int64_t dim : tensor.dims()) header.add_dims(dim);
  const std::string header_bytes = header.SerializeAsString();
  write_number<uint32_t>(file, 0);
  write_number(file, static_cast<uint32_t>(header_bytes.size()));
  file.write(header_bytes);
  file.write({tensor.data(), tensor.bytes()});
}

}  // namespace lodc::paddle
