#pragma once

// Stands in for framework/runtime/kernel_context.h in an exported model: the same calls, on constant tables.

#include <algorithm>
#include <cstddef>
#include <span>

#include "lodc/formats/export/device/error.h"
#include "lodc/framework/base/random_bits.h"
#include "lodc/framework/types/element.h"

namespace lodc {

inline constexpr int max_rank = 8;

enum class Device : uint8_t { reference, cpu };

// There is one thread.

constexpr int useful_threads(int, int64_t) { return 1; }
constexpr int threads_for(int, int64_t) { return 1; }

template <class Body>
void parallel_ranges(int, int64_t count, const Body& body) {
  if (count > 0) body(int64_t{0}, count);
}

template <class Body>
void parallel_for(int threads, int64_t count, int64_t, const Body& body) {
  parallel_ranges(threads, count, body);
}

/// An address as a pointer to elements. It hides the address from the optimiser: GCC 12 works out one place in the
/// arena from another, by way of a null pointer, and then drops the loop as dead.
template <class T>
T* elements(void* address) {
  asm("" : "+r"(address));
  return static_cast<T*>(address);
}

template <class T>
const T* elements(const void* address) {
  return elements<T>(const_cast<void*>(address));
}

// The tables.

template <class T>
using Table = std::initializer_list<T>;

/// A level's offsets in the run at hand.
using LevelOffsets = std::span<const int64_t>;

/// A size that no batch changes.
template <int64_t Size>
inline constexpr int64_t fixed = Size;

struct Tensor {
  DType dtype;
  /// Its address, or for an input, where that is kept.
  const void* data = nullptr;
  const void* const* given = nullptr;
  Table<const int64_t*> shape{};
  Table<const LevelOffsets*> lod{};
};

struct Call {
  struct Slot {
    const char* name;
    Table<const Tensor*> tensors;
  };
  struct Attribute {
    const char* name;
    const void* value;
  };

  const char* op;
  Table<Slot> inputs{};
  Table<Slot> outputs{};
  Table<const int64_t*> sizes{};
  Table<const LevelOffsets*> levels{};
  Table<Attribute> attributes{};
  const void* params = nullptr;
  void* scratch = nullptr;
};

/// Room for the offsets that an op measures.
class NewOffsets {
 public:
  NewOffsets(void* room, int64_t most_sequences, int64_t sequences)
      : offsets_(elements<int64_t>(room)), most_(most_sequences) {
    resize(sequences);
    std::fill_n(offsets_, size_, 0);
  }

  std::span<int64_t> offsets() const { return {offsets_, size_}; }

  void resize(int64_t sequences) {
    if (sequences < 0 || sequences > most_)
      stop(Status::too_large, Failure::place, "it makes {} sequences, but the bound is {}", {sequences, most_});
    size_ = static_cast<size_t>(sequences) + 1;
  }

 private:
  int64_t* offsets_;
  int64_t most_;
  size_t size_ = 0;
};

/// What the random numbers of the run at hand follow from.
struct Draws {
  static inline uint64_t seed;
  static inline uint64_t step;
};

// What a kernel sees.

class OperandShape {
 public:
  explicit OperandShape(const Tensor& tensor) : tensor_(&tensor) {}

  DType dtype() const { return tensor_->dtype; }
  int rank() const { return static_cast<int>(tensor_->shape.size()); }
  int64_t dim(int axis) const { return *tensor_->shape.begin()[axis < 0 ? axis + rank() : axis]; }
  int64_t numel() const { return numel(0, rank()); }
  int64_t numel(int begin, int end) const {
    int64_t count = 1;
    for (int axis = begin; axis < end; ++axis) count *= *tensor_->shape.begin()[axis];
    return count;
  }
  int64_t width() const { return numel(1, rank()); }

  int lod_level() const { return static_cast<int>(tensor_->lod.size()); }
  LevelOffsets offsets(int level = -1) const { return *tensor_->lod.begin()[level < 0 ? level + lod_level() : level]; }

 protected:
  void* address() const { return const_cast<void*>(tensor_->given != nullptr ? *tensor_->given : tensor_->data); }

 private:
  const Tensor* tensor_;
};

template <bool Writable>
class BasicOperand : public OperandShape {
 public:
  template <class T>
  using Access = std::conditional_t<Writable, T, const T>;

  using OperandShape::OperandShape;

  template <class T>
  Access<T>* data() const {
    return elements<T>(address());
  }
  template <class T>
  std::span<Access<T>> values() const {
    return {data<T>(), static_cast<size_t>(numel())};
  }
};
using Operand = BasicOperand<false>;
using ResultOperand = BasicOperand<true>;

class KernelContext {
 public:
  explicit KernelContext(const Call& call) : call_(call) {
    Failure::place = call.op;
    Failure::blame = Status::bad_value;
  }

  /// The context of the op's `measure` kernel.
  KernelContext measuring(NewOffsets* made) const {
    KernelContext copy = *this;
    copy.made_ = made;
    return copy;
  }

  Operand input(int slot, int index = 0) const { return Operand(*call_.inputs.begin()[slot].tensors.begin()[index]); }
  Operand input(std::string_view slot, int index = 0) const { return input(find(call_.inputs, slot), index); }
  ResultOperand output(int slot, int index = 0) const {
    return ResultOperand(*call_.outputs.begin()[slot].tensors.begin()[index]);
  }
  ResultOperand output(std::string_view slot, int index = 0) const { return output(find(call_.outputs, slot), index); }
  int input_count(int slot) const { return static_cast<int>(call_.inputs.begin()[slot].tensors.size()); }
  int input_count(std::string_view slot) const { return input_count(find(call_.inputs, slot)); }
  int output_count(int slot) const { return static_cast<int>(call_.outputs.begin()[slot].tensors.size()); }
  int output_count(std::string_view slot) const { return output_count(find(call_.outputs, slot)); }

  template <class Action>
  void for_each_operand(const Action& action) const {
    for (const Call::Slot& slot : call_.inputs) {
      for (const Tensor* tensor : slot.tensors) action(Operand(*tensor));
    }
    for (const Call::Slot& slot : call_.outputs) {
      for (const Tensor* tensor : slot.tensors) action(ResultOperand(*tensor));
    }
  }

  template <class T>
  const T& attr(std::string_view name) const {
    static_assert(std::is_trivially_copyable_v<T>, "read a list or a string as lodc::Ints, Reals or String");
    return *static_cast<const T*>(call_.attributes.begin()[find(call_.attributes, name)].value);
  }

  int64_t size(int index) const { return *call_.sizes.begin()[index]; }
  LevelOffsets offsets(int index) const { return *call_.levels.begin()[index]; }
  template <class Params>
  const Params& params() const {
    require(call_.params != nullptr, "its Exportable does not name the type of its params");
    return *static_cast<const Params*>(call_.params);
  }
  template <class T>
  T* scratch() const {
    return elements<T>(call_.scratch);
  }

  std::span<int64_t> new_offsets(int index = 0) const { return made_[index].offsets(); }
  void set_new_offsets(int index, LevelOffsets offsets) const {
    made_[index].resize(std::ssize(offsets) - 1);
    std::copy(offsets.begin(), offsets.end(), new_offsets(index).begin());
  }

  /// Ops share one for each type, since none runs between another's measuring and its kernel.
  template <class T>
  T& workspace() const {
    static constinit T kept{};
    return kept;
  }

  uint64_t random_key() const { return site_key(Draws::seed, Draws::step, attr<int64_t>("site")); }

  void stop_if_cancelled() const {}

  static constexpr int threads() { return 1; }
  template <class Body>
  void parallel_for(int64_t count, int64_t, const Body& body) const {
    parallel_ranges(1, count, body);
  }

 private:
  template <class Entry>
  static int find(const Table<Entry>& entries, std::string_view name) {
    for (const Entry& entry : entries) {
      if (name == entry.name) return static_cast<int>(&entry - entries.begin());
    }
    fail("no slot or attribute {} was exported", name);
  }

  const Call& call_;
  NewOffsets* made_ = nullptr;
};

}  // namespace lodc
