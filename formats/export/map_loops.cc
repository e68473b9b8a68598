#include "lodc/formats/export/map_loops.h"

#include "lodc/operators/exportable.h"
#include "lodc/operators/pointwise/region.h"

namespace lodc::aot {
namespace {

using kernels::Instruction;

struct OpcodeFacts {
  const char* name;
  size_t arity;
};
#define LODC_FACTS(name, arity, integers, scalar, vector) OpcodeFacts{#name, arity},
constexpr std::array opcode_facts{LODC_OPCODES(LODC_FACTS)};
#undef LODC_FACTS

class MapWriter {
 public:
  MapWriter(const Plan& plan, const Plan::Call& call, Symbols& symbols)
      : plan_(plan),
        call_(call),
        symbols_(symbols),
        map_(std::any_cast<const RegionCode&>(call.params)),
        type_(c_type(map_.compute)),
        registers_(map_.registers + 1) {
    for (const auto& slot : call.inputs) operands_.insert(operands_.end(), slot.begin(), slot.end());
    inputs_ = std::ssize(operands_);
    for (const auto& slot : call.outputs) operands_.insert(operands_.end(), slot.begin(), slot.end());
  }

  std::string text() {
    std::string loops;
    std::string ends;
    for (int axis = 0; axis < map_.rank; ++axis) {
      if (size(axis) == 1) continue;
      head_ += fmt::format("  const auto size{} = static_cast<Index>({});\n", axis, symbols_.expression(size(axis)));
      loops += fmt::format("{0}for (Index i{1} = 0; i{1} < size{1}; ++i{1}) {{\n", indent_, axis);
      ends.insert(0, indent_ + "}\n");
      indent_ += "  ";
    }
    for (size_t position = 0; position < map_.code.size(); ++position) write(position);
    return head_ + loops + body_ + ends;
  }

 private:
  Dim size(int axis) const { return plan_.sizes[call_.sizes[axis]].dim; }

  std::string pointer(int operand) {
    const bool is_input = operand < inputs_;
    std::string name = fmt::format("{}{}", is_input ? "x" : "y", is_input ? operand : operand - inputs_);
    if (!declared_.insert(operand).second) return name;
    const Plan::Value& value = plan_.values[operands_[operand]];
    head_ += fmt::format("  {0}{1}* const {2} = elements<{1}>({3});  // {4}\n", is_input ? "const " : "",
                         c_type(value.dtype), name, symbols_.address(value.buffer),
                         comment(symbols_.name_of(operands_[operand])));
    return name;
  }

  /// As MapRunner::locate finds it.
  std::string element(const Instruction& instruction) {
    std::vector<std::string> terms;
    std::string stride;
    for (int axis = map_.rank; axis-- > 0;) {
      const bool varies = (instruction.varies >> axis & 1) != 0 && size(axis) != 1;
      if (varies) terms.insert(terms.begin(), fmt::format("i{}{}", axis, stride));
      if (axis == map_.rank - 1 && instruction.pitch != 0) {
        stride = fmt::format(" * {}", instruction.pitch);
      } else if (varies) {
        stride.insert(0, fmt::format(" * size{}", axis));
      }
    }
    if (instruction.column != 0 || terms.empty()) terms.push_back(fmt::to_string(instruction.column));
    return fmt::format("{}[{}]", pointer(instruction.operand), fmt::join(terms, " + "));
  }

  std::string number(double value) const {
    return visit_dtype(map_.compute, [&]<class T>(T) {
      const std::string text = detail::literal_of(kernels::convert<T>(value));
      return std::is_integral_v<T> ? fmt::format("{}{{{}}}", type_, text) : text;
    });
  }

  std::string gathered(const Instruction& instruction) {
    const std::string row = fmt::format("{}[{}]", pointer(instruction.index), size(0) == 1 ? "0" : "i0");
    const Dim height = type_of(plan_, operands_[instruction.operand]).dim(0);
    return fmt::format("kernels::in_range({0}, {1}) ? {2}[{0}{3}] : {4}", row, symbols_.expression(height),
                       pointer(instruction.operand), size(1) == 1 ? "" : " * size1 + i1", number(instruction.constant));
  }

  static std::vector<uint8_t> arguments(const Instruction& instruction) {
    if (instruction.step == Instruction::Step::store) return {instruction.a};
    if (instruction.step != Instruction::Step::compute) return {};
    const std::array all{instruction.a, instruction.b, instruction.c};
    return {all.begin(), all.begin() + opcode_facts.at(static_cast<size_t>(instruction.opcode)).arity};
  }

  std::string value_of(const Instruction& instruction) {
    if (instruction.step == Instruction::Step::gather) return gathered(instruction);
    if (instruction.step == Instruction::Step::load)
      return instruction.converts ? fmt::format("convert<{}>({})", type_, element(instruction)) : element(instruction);
    if (instruction.step == Instruction::Step::store)
      return fmt::format("convert<{}>({})", c_type(static_cast<DType>(instruction.type)), registers_[instruction.a]);
    if (instruction.opcode == kernels::Opcode::copy) return registers_[instruction.a];
    return fmt::format("apply<Opcode::{}>({})", opcode_facts.at(static_cast<size_t>(instruction.opcode)).name,
                       listed(arguments(instruction), [&](uint8_t index) { return registers_[index]; }));
  }

  bool is_read(size_t position) const {
    const uint8_t target = map_.code[position].target;
    for (const Instruction& later : std::span(map_.code).subspan(position + 1)) {
      if (std::ranges::contains(arguments(later), target)) return true;
      if (later.target == target) break;
    }
    return false;
  }

  void write(size_t position) {
    const Instruction& instruction = map_.code[position];
    if (instruction.step == Instruction::Step::constant)
      return void(registers_[instruction.target] = number(instruction.constant));
    std::string value = value_of(instruction);
    if (is_read(position)) {
      std::string& name = registers_[instruction.target] = fmt::format("r{}", position);
      body_ += fmt::format("{}const {} {} = {};\n", indent_, type_, name, std::exchange(value, name));
    }
    if (instruction.operand >= inputs_) body_ += fmt::format("{}{} = {};\n", indent_, element(instruction), value);
  }

  const Plan& plan_;
  const Plan::Call& call_;
  Symbols& symbols_;
  const RegionCode& map_;
  std::string type_;
  /// Values: the inputs, and then the results.
  std::vector<int> operands_;
  int64_t inputs_ = 0;
  std::set<int> declared_;
  /// What each holds at this point.
  std::vector<std::string> registers_;
  std::string indent_ = "  ";
  std::string head_;
  std::string body_;
};

}  // namespace

bool is_map(const Plan::Call& call) { return call.params.type() == typeid(RegionCode); }

std::string map_loops(const Plan& plan, const Plan::Call& call, Symbols& symbols) {
  return MapWriter(plan, call, symbols).text();
}

}  // namespace lodc::aot
