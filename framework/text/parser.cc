#include "lodc/framework/text/parser.h"

#include <limits>
#include <map>

#include "lodc/framework/base/names.h"
#include "lodc/framework/graph/mentions.h"
#include "lodc/framework/ir/builder.h"
#include "lodc/framework/ir/inference.h"
#include "lodc/framework/schema/op_registry.h"
#include "lodc/framework/text/lexer.h"

namespace lodc {
namespace {

using Kind = Attribute::Kind;
using Extents = std::map<std::string, int64_t>;

/// A type whose levels are still names: those of an op's results do not exist until the op does.
struct WrittenType {
  Type type;
  std::vector<std::string> levels;
};

struct WrittenResult {
  std::string name;
  std::optional<WrittenType> type;
};

class Parser {
 public:
  /// `pinned` gives values for extents. With it, the text is one that lodc printed, and its types are out of date.
  Parser(std::string_view text, const std::string& source, std::optional<Extents> pinned = std::nullopt)
      : in_(text, source), pinned_(std::move(pinned)) {}

  Program parse() && {
    require(!in_.at_end(), "{}: the program is empty", in_.source());
    if (in_.accept_keyword("lodc")) {
      const int64_t version = in_.integer();
      require(version == text_format_version, "{}: this lodc reads version {} of the text form, not {}", in_.source(),
              text_format_version, version);
    }
    while (!in_.at_end()) statement();
    return std::move(program_);
  }

 private:
  Location here() const { return Location::in_file(in_.source(), in_.current().line); }

  /// Runs `action`, blaming the current token for what it throws.
  template <class Action>
  auto at(const Lexer::Token& token, const Action& action) {
    try {
      return action();
    } catch (const Error& error) {
      fail("{}: {}", in_.place(token), error.what());
    }
  }

  void statement() {
    const Location where = here();
    if (in_.accept_keyword("seed")) {
      program_.seed = in_.unsigned_integer();
    } else if (in_.accept_keyword("feed")) {
      const std::string name = in_.name();
      in_.expect(':');
      Builder(program_).feed(name, resolve(type()), where);
    } else if (in_.accept_keyword("param")) {
      persistent(VarKind::parameter, true, where);
    } else if (in_.accept_keyword("frozen")) {
      persistent(VarKind::parameter, false, where);
    } else if (in_.accept_keyword("state")) {
      persistent(VarKind::state, false, where);
    } else if (in_.accept_keyword("store")) {
      store(where);
    } else if (in_.accept_keyword("return")) {
      do {
        output();
      } while (in_.accept(','));
    } else {
      op();
    }
  }

  void persistent(VarKind kind, bool trainable, Location where) {
    ParamAttr attr{.name = in_.name(), .trainable = trainable};
    require(!program_.find(attr.name), "{}: there is already a variable {}", where, spell(attr.name));
    in_.expect(':');
    const Type declared = resolve(type());
    if (in_.accept('=')) {
      OpDesc unused{.schema = &schema()};
      attr.initializer = {unused.type(), arguments(unused)};
      require(flatten(unused.inputs).empty(), "{}: an initialiser takes no inputs", where);
    }
    if (in_.accept_keyword("learning_rate")) attr.learning_rate = in_.real();
    if (kind == VarKind::state) {
      Builder(program_).state(attr.name, declared, attr.initializer, where);
    } else {
      Builder(program_).parameter(declared, attr, where);
    }
  }

  void store(Location where) {
    const std::string name = in_.name();
    const VarId target = with_place(where, [&] { return program_.lookup(name + "#0"); });
    in_.expect('=');
    const VarId value = variable();
    require(program_.var(target).persistable() && program_.var(target).type == program_.var(value).type,
            "{}: {} is not a parameter or state of the type {}", where, spell(name), program_.var(value).type);
    std::erase_if(program_.updates, [&](const Update& update) { return update.target == target; });
    if (value != target) program_.updates.push_back({target, value});
  }

  void output() {
    std::string name;
    if (in_.next().is('=')) {
      name = in_.name();
      in_.expect('=');
    }
    const VarId var = variable();
    program_.outputs.push_back({name.empty() ? program_.name_of(var) : name, var});
  }

  std::string versioned_name() {
    const std::string name = in_.name("a variable's name");
    return in_.accept('#') ? fmt::format("{}#{}", name, in_.unsigned_integer()) : name;
  }

  VarId variable() {
    const Lexer::Token token = in_.current();
    const std::string name = versioned_name();
    return at(token, [&] { return program_.lookup(name, program_.cursor.block); });
  }

  const OpSchema& schema() {
    const Lexer::Token token = in_.current();
    const std::string type = in_.name("an op");
    return *at(token, [&] { return &OpRegistry::global().at(type); });
  }

  void op() {
    const Location where = here();
    std::vector<WrittenResult> results;
    do {
      results.push_back({versioned_name(), std::nullopt});
      if (in_.accept(':')) results.back().type = type();
    } while (in_.accept(','));
    in_.expect('=');
    OpDesc op{.schema = &schema(), .provenance = {where}};
    const Attributes given = arguments(op);
    const Provenance claimed = provenance(where);
    if (pinned_) op.provenance = claimed;

    // Mistakes are in the text, wherever the op says that it first came from.
    const auto names = explain_failure(program_, op, [&] {
      op.attributes = op.schema->complete(given);
      return deal_names(infer(program_, op), results);
    });
    const std::vector<VarId> outputs = flatten(program_.append(std::move(op), names).outputs);
    OpDesc& added = program_.block(program_.cursor.block).ops.back();
    for (const NewLevel& made : added.new_levels) levels_.insert_or_assign(made.level.name(), made.level);
    for (size_t k = 0; k < results.size(); ++k) {
      if (!results[k].type || pinned_) continue;
      const Type written = resolve(*results[k].type);
      const Type& inferred = program_.var(outputs[k]).type;
      require(to_string(written) == to_string(inferred), "{}: {} is written as {}, but is {}", title(added),
              spell(results[k].name), written, inferred);
    }
    added.provenance = claimed;
  }

  static std::vector<std::vector<std::string>> deal_names(const Inference& inferred,
                                                          const std::vector<WrittenResult>& results) {
    size_t total = 0;
    for (const auto& slot : inferred.outputs) total += slot.size();
    std::vector<std::vector<std::string>> names(inferred.outputs.size());
    size_t next = 0;
    for (size_t slot = 0; slot < names.size(); ++slot) {
      while (names[slot].size() < inferred.outputs[slot].size() && next < results.size()) {
        names[slot].push_back(results[next++].name);
      }
    }
    require(total == results.size(), "it has {} results, but {} are named", total, results.size());
    return names;
  }

  /// Reads `(...)`, fills the op's inputs and returns the attributes that are given.
  Attributes arguments(OpDesc& op) {
    const OpSchema& schema = *op.schema;
    op.inputs.resize(schema.inputs().size());
    Attributes given;
    size_t position = 0;
    in_.expect('(');
    in_.items_until(')', [&] {
      const Lexer::Token token = in_.current();
      if (!in_.next().is('=')) {
        if (position == op.inputs.size()) in_.unexpected("NAME=VALUE");
        const bool goes_on = schema.inputs()[position].list && !token.is('[');
        variables(op.inputs[position]);
        if (!goes_on) ++position;
        return;
      }
      const std::string name = in_.name();
      in_.expect('=');
      if (schema.has_input(name)) return variables(op.inputs[schema.input_index(name)]);
      require(schema.has_attribute(name), "{}: {} has no input or attribute {}; see `lodc ops {}`", in_.place(token),
              schema.type(), spell(name), schema.type());
      given.push_back({name, attribute(schema.attributes()[schema.attribute_index(name)].kind)});
    });
    return given;
  }

  void variables(std::vector<VarId>& slot) {
    if (!in_.accept('[')) return slot.push_back(variable());
    in_.items_until(']', [&] { slot.push_back(variable()); });
  }

  Provenance provenance(Location where) {
    Provenance result{where};
    const bool part = in_.accept_keyword("part");
    if (!part && in_.accept_keyword("backward")) result.role = Role::backward;
    if (!part && result.role == Role::forward && in_.accept_keyword("update")) result.role = Role::update;
    if (part || result.role != Role::forward) {
      if (!in_.accept_keyword("of")) in_.unexpected("'of'");
      result.origin = in_.name();
    }
    if (in_.accept_keyword("at")) {
      const std::string file = in_.name("a file's name");
      in_.expect(':');
      const uint64_t line = std::min<uint64_t>(in_.unsigned_integer(), std::numeric_limits<int>::max());
      result.where = Location::in_file(file, static_cast<int>(line));
    }
    return result;
  }

  template <class T>
  std::vector<T> list(T (Lexer::*item)()) {
    if (!in_.accept('[')) return {(in_.*item)()};
    std::vector<T> values;
    in_.items_until(']', [&] { values.push_back((in_.*item)()); });
    return values;
  }

  Attribute attribute(Kind kind) {
    switch (kind) {
      case Kind::flag:
        if (in_.current().text != "true" && in_.current().text != "false") in_.unexpected("true or false");
        return in_.name() == "true";
      case Kind::integer:
        return in_.integer();
      case Kind::real:
        return in_.real();
      case Kind::text:
        return in_.name("a string");
      case Kind::integers:
        return list(&Lexer::integer);
      case Kind::reals:
        return list(&Lexer::real);
      case Kind::dtype:
        return dtype();
      case Kind::dim:
        return dim();
      case Kind::shape:
        return shape();
      case Kind::lod:
        return known_levels();
      default:
        return block();
    }
  }

  BlockId block() {
    const Lexer::Nested nested(in_);
    const BlockId outer = program_.cursor.block;
    const BlockId id = program_.cursor.block = program_.add_block(outer);
    // Another block may give other levels the names that these arguments bring. Those that ops make stay known,
    // because a loop's backward block takes them.
    std::vector<std::string> own_levels;
    in_.expect('{');
    in_.expect('(');
    in_.items_until(')', [&] {
      const Lexer::Token token = in_.current();
      VarDesc argument{.name = in_.name(), .type = {}, .kind = VarKind::argument, .block = id};
      in_.expect(':');
      const WrittenType written = type();
      std::ranges::copy_if(written.levels, std::back_inserter(own_levels),
                           [&](const std::string& name) { return !levels_.contains(name); });
      argument.type = resolve(written);
      at(token, [&] { return program_.declare(argument); });
    });
    while (!in_.accept_keyword("return")) op();
    in_.items_until('}', [&] { program_.block(id).results.push_back(variable()); });
    program_.cursor.block = outer;
    for (const std::string& name : own_levels) levels_.erase(name);
    return id;
  }

  DType dtype() {
    const auto parsed = parse_dtype(in_.current().text);
    if (!parsed) in_.unexpected(to_string(storable_types));
    in_.name();
    return *parsed;
  }

  Shape shape() {
    Shape dims;
    in_.expect('[');
    in_.items_until(']', [&] { dims.push_back(dim()); });
    return dims;
  }

  std::vector<std::string> level_names() {
    if (!in_.accept('(')) return {in_.name("a level")};
    std::vector<std::string> names;
    in_.items_until(')', [&] { names.push_back(in_.name("a level")); });
    return names;
  }

  LoD known_levels() {
    const Lexer::Token token = in_.current();
    LoD lod;
    for (const std::string& name : level_names()) {
      require(levels_.contains(name), "{}: there is no level {}", in_.place(token), spell(name));
      lod.push_back(levels_.at(name));
    }
    return lod;
  }

  WrittenType type() {
    const Lexer::Token token = in_.current();
    WrittenType written{{dtype(), shape()}, {}};
    if (in_.accept_keyword("over")) written.levels = level_names();
    at(token, [&] {
      check_limits(written.type);
      require(written.levels.empty() || written.type.rank() > 0, "a type of rank 0 cannot have a LoD");
      require(written.levels.size() <= max_lod_depth, "LoD depth is above the limit of {}", max_lod_depth);
    });
    return written;
  }

  /// A level that has not been named before is one that comes with a feed or an argument.
  Type resolve(const WrittenType& written) {
    Type result = written.type;
    for (auto name = written.levels.rbegin(); name != written.levels.rend(); ++name) {
      const Dim items = result.lod.empty() ? result.dim(0) : result.lod.front().groups();
      result.lod.insert(result.lod.begin(), levels_.emplace(*name, Level::fed(*name, items)).first->second);
    }
    return result;
  }

  Dim dim() {
    const Lexer::Token token = in_.current();
    Dim sum = term();
    for (bool plus = false; (plus = in_.accept('+')) || in_.accept('-');) {
      const Dim other = term();
      sum = at(token, [&] { return plus ? sum + other : sum - other; });
    }
    return sum;
  }

  Dim term() {
    const Lexer::Token token = in_.current();
    Dim result = factor();
    for (bool times = false; (times = in_.accept('*')) || in_.accept('/');) {
      const Dim other = factor();
      result = at(token, [&] { return times ? result * other : result / other; });
    }
    return result;
  }

  Dim factor() {
    const Lexer::Nested nested(in_);
    const Lexer::Token token = in_.current();
    // The sign is read with its number, because the least integer has no opposite.
    if ((token.is('-') ? in_.next() : token).kind == Lexer::Kind::number) return in_.integer();
    if (in_.accept('-')) return factor() * -1;
    if (in_.accept('(')) {
      const Dim inner = dim();
      in_.expect(')');
      return inner;
    }
    const std::string name = in_.name("a size");
    if ((name != "min" && name != "max" && name != "floordiv") || !in_.accept('(')) {
      return pinned_ && pinned_->contains(name) ? pinned_->at(name) : at(token, [&] { return Dim::symbol(name); });
    }
    const Dim a = dim();
    in_.expect(',');
    const Dim b = dim();
    in_.expect(')');
    if (name == "floordiv") return at(token, [&] { return a / b; });
    return at(token, [&] { return name == "min" ? min(a, b) : max(a, b); });
  }

  Lexer in_;
  std::optional<Extents> pinned_;
  Program program_;
  std::map<std::string, Level> levels_;
};

}  // namespace

Program parse_program(std::string_view text, const std::string& source) { return Parser(text, source).parse(); }

Program pin_shapes(const Program& program, const std::map<std::string, Dims>& shapes) {
  Program copy = program;
  Mentions counted;  // a level's count of sequences stays an extent, even where a feed has it as a dimension
  for (const VarId feed : program.arguments(VarKind::feed)) {
    for (const Level level : program.var(feed).type.lod) counted.add(level.groups());
  }
  Extents pinned;
  for (const auto& [name, dims] : shapes) {
    VarDesc& feed = copy.var(copy.lookup(name + "#0"));
    require(feed.kind == VarKind::feed, "{} is not a feed", spell(name));
    const Shape shape(dims.begin(), dims.end());
    require(std::ranges::equal(shape, feed.type.shape, std::not_fn(provably_different)),
            "{} is {}, and cannot have the shape {}", spell(name), feed.type, dims);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim dim = std::exchange(feed.type.shape[axis], shape[axis]);
      if (dim.kind() != Dim::Kind::symbol || counted.symbols.contains(dim)) continue;
      require(pinned.emplace(dim.name(), dims[axis]).first->second == dims[axis], "{} is pinned to two values", dim);
    }
  }
  return Parser(to_string(copy), "<pinned program>", pinned).parse();
}

}  // namespace lodc
