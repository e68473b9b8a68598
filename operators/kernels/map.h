#pragma once

// Runs a register program over a tensor, one L1-sized tile at a time, so that a chain of element-wise ops reads and
// writes memory once.

#include <algorithm>

#include "lodc/operators/kernels/opcodes.h"

namespace lodc::kernels {

inline constexpr int max_map_rank = 8;
inline constexpr int max_map_registers = 256;
inline constexpr int max_map_operands = 256;
inline constexpr int64_t map_scratch_bytes = 64 << 10;

struct Instruction {
  enum class Step : uint8_t {
    constant,  ///< target = constant
    load,      ///< target = operand
    gather,    ///< target = the rows of operand that `index` picks, or constant where it picks none
    compute,   ///< target = opcode(a, b, c), written straight into operand if there is one
    store,     ///< operand = a, converted
  };
  Step step;
  Opcode opcode = Opcode::copy;
  uint8_t target = 0, a = 0, b = 0, c = 0;
  /// Bit k is set if the operand varies along axis k.
  uint8_t varies = 0xff;
  /// The operand is not of the type that the program computes in.
  bool converts = false;
  ElementType type = ElementType::f32;
  int16_t operand = -1;
  int16_t index = -1;
  double constant = 0;
};

struct MapOperand {
  void* data;
  /// Its number of rows, if it is gathered from.
  int64_t height;
};

/// The last axis is the columns, the one before it the rows, and any others pick a plane.
struct Map {
  const Instruction* code;
  int code_size;
  int registers;
  int rank;
  int64_t dims[max_map_rank];
  MapOperand operands[max_map_operands];

  int64_t columns() const { return dims[rank - 1]; }
  int64_t rows() const { return dims[rank - 2]; }
  int64_t planes() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank - 2; ++axis) count *= dims[axis];
    return count;
  }
};

struct Window {
  int64_t plane, row, rows, column, columns;
};

template <class T>
class MapRunner {
 public:
  MapRunner(const Map& map, const TileFunction<T>* functions) : map_(map), functions_(functions) {
    constexpr int64_t most = 4096 / sizeof(T);
    const int64_t share = map_scratch_bytes / static_cast<int64_t>(sizeof(T)) / map.registers;
    register_size_ = std::min(most, share / max_lanes * max_lanes);
  }

  void run(const Window& window) {
    if (window.columns == 0) return;
    pitch_ = std::min(register_size_, (window.columns + max_lanes - 1) / max_lanes * max_lanes);
    const int64_t height = register_size_ / pitch_;
    for (int64_t r = 0; r < window.rows; r += height) {
      for (int64_t c = 0; c < window.columns; c += pitch_) {
        tile_ = {window.plane, window.row + r, std::min(height, window.rows - r), window.column + c,
                 std::min(pitch_, window.columns - c)};
        for (int k = 0; k < map_.code_size; ++k) execute(map_.code[k]);
      }
    }
  }

 private:
  struct Place {
    int64_t offset, stride;
  };

  /// Where the tile starts in an operand, and how far apart its rows are.
  Place locate(uint8_t varies) const {
    const auto along = [&](int axis) { return (varies >> axis & 1) != 0; };
    const int64_t width = along(map_.rank - 1) ? map_.columns() : 1;
    const int64_t stride = along(map_.rank - 2) ? width : 0;
    int64_t offset = tile_.row * stride + (along(map_.rank - 1) ? tile_.column : 0);
    int64_t step = stride == 0 ? width : width * map_.rows();
    int64_t plane = tile_.plane;
    for (int axis = map_.rank - 3; axis >= 0; plane /= map_.dims[axis--]) {
      if (!along(axis)) continue;
      offset += plane % map_.dims[axis] * step;
      step *= map_.dims[axis];
    }
    return {offset, stride};
  }

  void execute(const Instruction& instruction) {
    T* own = scratch_ + instruction.target * register_size_;
    TileView<T>& target = registers_[instruction.target];
    switch (instruction.step) {
      case Instruction::Step::constant:
        std::fill_n(own, max_lanes, convert<T>(instruction.constant));
        target = {own, 0, 0};
        return;
      case Instruction::Step::load:
        target = load(instruction, own);
        return;
      case Instruction::Step::gather:
        target = gather(instruction, own);
        return;
      case Instruction::Step::compute:
        target = compute(instruction, own);
        return;
      default:
        return store(instruction);
    }
  }

  TileView<T> load(const Instruction& instruction, T* own) const {
    const Place place = locate(instruction.varies);
    const bool spans_columns = (instruction.varies >> (map_.rank - 1) & 1) != 0;
    const void* data = map_.operands[instruction.operand].data;
    if (spans_columns && !instruction.converts) return {static_cast<const T*>(data) + place.offset, place.stride, -1};
    const int64_t rows = place.stride == 0 ? 1 : tile_.rows;
    visit_element(instruction.type, [&]<class Stored>(Stored) {
      for (int64_t r = 0; r < rows; ++r) {
        const Stored* from = static_cast<const Stored*>(data) + place.offset + r * place.stride;
        if (spans_columns) {
          std::transform(from, from + tile_.columns, own + r * pitch_, [](Stored x) { return convert<T>(x); });
        } else {
          std::fill_n(own + r * pitch_, max_lanes, convert<T>(*from));
        }
      }
    });
    return {own, place.stride == 0 ? 0 : pitch_, spans_columns ? -1 : 0};
  }

  TileView<T> gather(const Instruction& instruction, T* own) const {
    const MapOperand& table = map_.operands[instruction.operand];
    const int64_t* index = static_cast<const int64_t*>(map_.operands[instruction.index].data) + tile_.row;
    const T fill = convert<T>(instruction.constant);
    if (std::none_of(index, index + tile_.rows, [&](int64_t row) { return in_range(row, table.height); })) {
      std::fill_n(own, max_lanes, fill);
      return {own, 0, 0};
    }
    for (int64_t r = 0; r < tile_.rows; ++r) {
      if (in_range(index[r], table.height)) {
        std::copy_n(static_cast<const T*>(table.data) + index[r] * map_.columns() + tile_.column, tile_.columns,
                    own + r * pitch_);
      } else {
        std::fill_n(own + r * pitch_, tile_.columns, fill);
      }
    }
    return {own, pitch_, -1};
  }

  TileView<T> compute(const Instruction& instruction, T* own) const {
    Tile<T> tile{
        own,        pitch_,       registers_[instruction.a], registers_[instruction.b], registers_[instruction.c],
        tile_.rows, tile_.columns};
    if (instruction.operand >= 0) {
      const Place place = locate(instruction.varies);
      tile.out = static_cast<T*>(map_.operands[instruction.operand].data) + place.offset;
      tile.out_stride = place.stride;
    }
    functions_[static_cast<int>(instruction.opcode)](tile);
    return {tile.out, tile.out_stride, -1};
  }

  void store(const Instruction& instruction) const {
    const Place place = locate(instruction.varies);
    const TileView<T> from = registers_[instruction.a];
    visit_element(instruction.type, [&]<class Stored>(Stored) {
      for (int64_t r = 0; r < tile_.rows; ++r) {
        Stored* to = static_cast<Stored*>(map_.operands[instruction.operand].data) + place.offset + r * place.stride;
        const T* row = from.data + r * from.stride;
        if (from.mask == 0) {
          std::fill_n(to, tile_.columns, convert<Stored>(*row));
        } else {
          std::transform(row, row + tile_.columns, to, [](T x) { return convert<Stored>(x); });
        }
      }
    });
  }

  const Map& map_;
  const TileFunction<T>* functions_;
  int64_t register_size_;
  int64_t pitch_ = 0;
  Window tile_{};
  TileView<T> registers_[max_map_registers];
  alignas(64) T scratch_[map_scratch_bytes / sizeof(T)];
};

}  // namespace lodc::kernels
