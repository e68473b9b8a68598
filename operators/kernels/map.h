#pragma once

// Runs a register program over a tensor, one L1-sized tile at a time, so that a chain of element-wise ops reads and
// writes memory once.

#include <algorithm>

#include "lodc/operators/kernels/conversion.h"
#include "lodc/operators/kernels/opcodes.h"

namespace lodc::kernels {

inline constexpr int max_map_rank = 8;
inline constexpr int max_map_registers = 256;
inline constexpr int max_map_operands = 256;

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
  /// If `pitch` is not 0, the operand is a wider matrix with that many columns, and the map has those from `column` on.
  int32_t pitch = 0;
  int32_t column = 0;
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
  /// The first so many instructions each set a register of their own to one number for the whole map.
  int uniforms;
  int rank;
  int64_t dims[max_map_rank];
  bool gathers;
  Conversion convert;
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
    // All the registers together should leave room in the first-level cache for the operands, and must fit the scratch.
    constexpr int64_t cached = (20 << 10) / sizeof(T);
    const int64_t varying = map.registers - map.uniforms;
    while (register_size_ > 4 * repeats && varying * register_size_ > cached) register_size_ /= 2;
    while (varying * register_size_ + map.uniforms * repeats > scratch_size) register_size_ /= 2;
    for (int k = 0; k < map.uniforms; ++k) {
      const Instruction& instruction = map.code[k];
      T value = convert<T>(instruction.constant);
      if (instruction.step == Instruction::Step::load) {
        visit_element(instruction.type, [&]<class Stored>(Stored) {
          value = convert<T>(static_cast<const Stored*>(map.operands[instruction.operand].data)[instruction.column]);
        });
      }
      registers_[k] = repeated(value, scratch_ + k * repeats);
    }
  }

  void run(const Window& window) {
    if (window.columns == 0) return;
    pitch_ = std::min(register_size_, (window.columns + max_lanes - 1) / max_lanes * max_lanes);
    int64_t height = window.rows * pitch_ <= register_size_ ? window.rows : register_size_ / pitch_;
    if (map_.gathers && pitch_ >= 4 * repeats) height = 1;  // one row is read where it lies
    for (int64_t r = 0; r < window.rows; r += height) {
      for (int64_t c = 0; c < window.columns; c += pitch_) {
        tile_ = {window.plane, window.row + r, std::min(height, window.rows - r), window.column + c,
                 std::min(pitch_, window.columns - c)};
        for (int k = map_.uniforms; k < map_.code_size; ++k) execute(map_.code[k]);
      }
    }
  }

 private:
  static constexpr int64_t scratch_size = max_map_registers * repeats;

  struct Place {
    int64_t offset, stride;
  };

  bool spans_columns(const Instruction& instruction) const { return (instruction.varies >> (map_.rank - 1) & 1) != 0; }

  /// Where the tile starts in an operand, and how far apart its rows are.
  Place locate(const Instruction& instruction) const {
    const auto along = [&](int axis) { return (instruction.varies >> axis & 1) != 0; };
    const int64_t own_width = spans_columns(instruction) ? map_.columns() : 1;
    const int64_t width = instruction.pitch != 0 ? instruction.pitch : own_width;
    const int64_t stride = along(map_.rank - 2) ? width : 0;
    int64_t offset = tile_.row * stride + instruction.column + (spans_columns(instruction) ? tile_.column : 0);
    if (map_.rank == 2) return {offset, stride};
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
    T* own = scratch_ + map_.uniforms * repeats + (instruction.target - map_.uniforms) * register_size_;
    TileView<T>& target = registers_[instruction.target];
    if (instruction.step == Instruction::Step::compute) {
      target = compute(instruction, own);
    } else if (instruction.step == Instruction::Step::load) {
      target = load(instruction, own);
    } else if (instruction.step == Instruction::Step::gather) {
      target = gather(instruction, own);
    } else {
      store(instruction);
    }
  }

  /// One value for each row, or with a stride of 0 one for all.
  TileView<T> spread(const T* values, int64_t stride, T* own) const {
    const TileView<T> column{values, stride, 0};
    functions_[spread_rows](
        {own, pitch_, column, column, column, stride == 0 ? 1 : tile_.rows, std::min(pitch_, repeats)});
    return {own, stride == 0 ? 0 : pitch_, 0};
  }
  TileView<T> repeated(T value, T* own) const { return spread(&value, 0, own); }

  TileView<T> load(const Instruction& instruction, T* own) const {
    const Place place = locate(instruction);
    if (instruction.converts) return convert_rows(instruction, place, own);
    const T* first = static_cast<const T*>(map_.operands[instruction.operand].data) + place.offset;
    if (!spans_columns(instruction)) return spread(first, place.stride, own);
    return {first, place.stride, -1};
  }

  [[gnu::noinline]] TileView<T> convert_rows(const Instruction& instruction, Place place, T* own) const {
    const int64_t rows = place.stride == 0 ? 1 : tile_.rows;
    visit_element(instruction.type, [&]<class Stored>(Stored) {
      for (int64_t r = 0; r < rows; ++r) {
        const Stored* from =
            static_cast<const Stored*>(map_.operands[instruction.operand].data) + place.offset + r * place.stride;
        if (spans_columns(instruction)) {
          map_.convert(instruction.type, from, tile_.columns, element_type_of<T>, own + r * pitch_);
        } else {
          repeated(convert<T>(*from), own + r * pitch_);
        }
      }
    });
    return {own, place.stride == 0 ? 0 : pitch_, spans_columns(instruction) ? -1 : 0};
  }

  [[gnu::noinline]] TileView<T> gather(const Instruction& instruction, T* own) const {
    const MapOperand& table = map_.operands[instruction.operand];
    const int64_t* index = static_cast<const int64_t*>(map_.operands[instruction.index].data) + tile_.row;
    const auto row_at = [&](int64_t r) {
      return static_cast<const T*>(table.data) + index[r] * map_.columns() + tile_.column;
    };
    const int64_t ahead = std::max<int64_t>(4, tile_.rows);
    for (int64_t r = ahead; r < std::min(ahead + tile_.rows, map_.rows() - tile_.row); ++r) {
      if (in_range(index[r], table.height)) prefetch<false>(row_at(r), 0, tile_.columns);
    }
    const T fill = convert<T>(instruction.constant);
    if (std::none_of(index, index + tile_.rows, [&](int64_t row) { return in_range(row, table.height); }))
      return repeated(fill, own);
    if (tile_.rows == 1) return {row_at(0), 0, -1};
    for (int64_t r = 0; r < tile_.rows; ++r) {
      if (in_range(index[r], table.height)) {
        std::copy_n(row_at(r), tile_.columns, own + r * pitch_);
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
      const Place place = locate(instruction);
      tile.out = static_cast<T*>(map_.operands[instruction.operand].data) + place.offset;
      tile.out_stride = place.stride;
    }
    functions_[static_cast<int>(instruction.opcode)](tile);
    return {tile.out, tile.out_stride, -1};
  }

  [[gnu::noinline]] void store(const Instruction& instruction) const {
    const Place place = locate(instruction);
    const TileView<T> from = registers_[instruction.a];
    visit_element(instruction.type, [&]<class Stored>(Stored) {
      for (int64_t r = 0; r < tile_.rows; ++r) {
        Stored* to = static_cast<Stored*>(map_.operands[instruction.operand].data) + place.offset + r * place.stride;
        const T* row = from.data + r * from.stride;
        if (from.mask == 0) {
          std::fill_n(to, tile_.columns, convert<Stored>(*row));
        } else {
          map_.convert(element_type_of<T>, row, tile_.columns, instruction.type, to);
        }
      }
    });
  }

  const Map& map_;
  const TileFunction<T>* functions_;
  int64_t register_size_ = 4096 / sizeof(T);
  int64_t pitch_ = repeats;
  Window tile_{};
  TileView<T> registers_[max_map_registers];
  alignas(64) T scratch_[scratch_size];
};

}  // namespace lodc::kernels
