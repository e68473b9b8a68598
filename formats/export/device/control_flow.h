#pragma once

// Runs the sub-blocks of `scan`, `cond` and `while` in an exported model: on one thread, and in memory of a fixed size.

#include "lodc/formats/export/device/steps.h"

namespace lodc {

struct Body {
  void (*code)();
  /// One for each argument. `code` takes copies, so they may be set anew while the results are being read.
  Input* inputs;
  Table<const Tensor*> results;

  void run(uint64_t pass) const {
    const uint64_t step = Draws::step;
    const char* place = Failure::place;
    Draws::step = random_bits(step, pass);
    code();
    Draws::step = step;
    Failure::place = place;
  }
  Operand result(int index) const { return Operand(*results.begin()[index]); }
};

/// Memory for a copy of a tensor.
struct Room {
  void* data = nullptr;
  int64_t bytes = 0;
  /// For all its levels, one after another.
  void* offsets = nullptr;
  int64_t entries = 0;
  /// The bounds that it was made for.
  const char* bounds = "";

  void check(int64_t bytes_used, int64_t entries_used) const {
    if (bytes_used > bytes || entries_used > entries)
      stop(Status::too_large, Failure::place, "a value outgrows its bounds, {}", {bounds});
  }
};

inline int64_t row_bytes(const OperandShape& tensor) { return tensor.width() * size_of(tensor.dtype()); }
inline int64_t bytes_of(const OperandShape& tensor) { return tensor.numel() * size_of(tensor.dtype()); }

inline void point_at(const Operand& tensor, Input& input) {
  input.data = tensor.data<std::byte>();
  for (int axis = 0; axis < tensor.rank(); ++axis) input.dims[axis] = tensor.dim(axis);
  for (int level = 0; level < tensor.lod_level(); ++level) input.lod[level] = tensor.offsets(-1 - level);
}

inline void point_at_slot(const KernelContext& k, int slot, Input* inputs) {
  for (int index = 0; index < k.input_count(slot); ++index) point_at(k.input(slot, index), inputs[index]);
}

inline void store_result(const void* from, int64_t count, const ResultOperand& to) {
  require(count == to.numel(), "a result of its body has {} elements, not {}", count, to.numel());
  copy_bytes(from, bytes_of(to), to.data<std::byte>());
}

inline void clear_slot(const KernelContext& k, int slot) {
  for (int index = 0; index < k.output_count(slot); ++index)
    std::fill_n(k.output(slot, index).data<std::byte>(), bytes_of(k.output(slot, index)), std::byte{0});
}

inline void add_floats(DType dtype, const void* from, int64_t bytes, void* to) {
  const auto add = [&]<class T>(T one) {
    kernels::reference::add_scaled(elements<T>(from), one, bytes / size_of(dtype), elements<T>(to));
  };
  dtype == f32 ? add(1.0F) : add(1.0);
}

/// Adds the results from `first` on to those of an output slot.
inline void add_totals(const KernelContext& k, int slot, const Body& body, int first) {
  for (int index = 0; index < k.output_count(slot); ++index) {
    const ResultOperand total = k.output(slot, index);
    const Operand term = body.result(first + index);
    require(term.numel() == total.numel(), "a result of its body has the wrong size");
    add_floats(total.dtype(), term.data<std::byte>(), bytes_of(total), total.data<std::byte>());
  }
}

inline void run_cond(const KernelContext& k, const Body& if_true, const Body& if_false) {
  const Body& body = *k.input(0).data<bool>() ? if_true : if_false;
  point_at_slot(k, 1, body.inputs);
  body.run(0);
  for (int index = 0; index < k.output_count(0); ++index)
    store_result(body.result(index).data<std::byte>(), body.result(index).numel(), k.output(0, index));
}

struct Scan {
  const Body& body;
  bool reverse;
  bool rewind;
  /// How many sequences go side by side: all, or if the body treats rows apart, one. `order` has room for so many.
  int64_t width;
  void* order;
  /// For each argument and each result of the body, how many levels it has.
  Table<int> argument_depths;
  Table<int> result_depths;
  /// One for each argument but the whole ones, and then a second for each state.
  Table<Room> rooms;
};

class ScanRunner {
 public:
  ScanRunner(const KernelContext& k, const Scan& scan)
      : k_(k),
        scan_(scan),
        inputs_(scan.body.inputs),
        offsets_(k.offsets(0)),
        order_(elements<int64_t>(scan.order)),
        states_(k.input_count(states)) {}

  void run() {
    for (int kind = states, first = 0; kind <= whole; first += k_.input_count(kind++))
      point_at_slot(k_, kind, inputs_ + first);
    for (int index = 0; index < states_; ++index)  // for the empty sequences
      store_result(inputs_[index].data, k_.input(states, index).numel(), k_.output(states, index));
    clear_slot(k_, context);
    clear_slot(k_, whole);
    for (int64_t first = 0; first < sequences(offsets_); first += scan_.width)
      run_together(first, std::min(scan_.width, sequences(offsets_) - first));
  }

 private:
  enum Kind { states, steps, context, whole };

  int64_t length(int64_t sequence) const { return offsets_[sequence + 1] - offsets_[sequence]; }

  /// The item, or else the sequence, of the running sequence at this place.
  int64_t unit(Kind kind, int64_t place) const {
    const int64_t sequence = order_[place];
    if (kind != steps) return sequence;
    return scan_.reverse ? offsets_[sequence + 1] - 1 - time_ : offsets_[sequence] + time_;
  }

  /// The first row of a unit that lies `depth` levels above the rows.
  static int64_t first_row(const OperandShape& tensor, int depth, int64_t unit) {
    for (int level = -depth; level < 0; ++level) unit = tensor.offsets(level)[unit];
    return unit;
  }

  /// A new state may be an old one of another number, so states are written beside where they are read.
  std::byte* state_rows(int index) const {
    return elements<std::byte>(scan_.rooms.begin()[flipped_ ? scan_.rooms.size() - states_ + index : index].data);
  }

  void run_together(int64_t first, int64_t count) {
    for (int64_t next = 0; next < count; ++next) {  // longest first
      int64_t place = next;
      for (; place > 0 && length(order_[place - 1]) < length(first + next); --place) order_[place] = order_[place - 1];
      order_[place] = first + next;
    }
    const int64_t longest = length(order_[0]);
    for (int64_t pass = 0; pass < longest; ++pass) {
      time_ = scan_.rewind ? longest - 1 - pass : pass;
      int64_t running = running_;
      while (running < count && length(order_[running]) > time_) ++running;
      while (length(order_[running - 1]) <= time_) --running;
      if (running != running_) set_running(running);
      step();
    }
    set_running(0);
  }

  /// Loads the states of sequences that start, and stores those of sequences that end.
  void set_running(int64_t count) {
    for (int index = 0; index < states_; ++index) {
      const int64_t bytes = row_bytes(k_.input(states, index));
      for (int64_t at = running_; at < count; ++at)
        copy_bytes(k_.input(states, index).data<std::byte>() + order_[at] * bytes, bytes,
                   state_rows(index) + at * bytes);
      for (int64_t at = count; at < running_; ++at)
        copy_bytes(state_rows(index) + at * bytes, bytes,
                   k_.output(states, index).data<std::byte>() + order_[at] * bytes);
    }
    running_ = count;
    if (count > 0) deal(context, states_ + k_.input_count(steps));
  }

  void deal(Kind kind, int argument) const {
    for (int index = 0; index < k_.input_count(kind); ++index, ++argument) {
      const Operand from = k_.input(kind, index);
      const int depth = scan_.argument_depths.begin()[argument];
      const Room& room = scan_.rooms.begin()[argument];
      const int64_t bytes = row_bytes(from);
      Input& input = inputs_[argument];
      const int64_t entries = pick_offsets(kind, from, depth, room, input);
      input.data = room.data;
      input.dims[0] = 0;
      for (int64_t at = 0; at < running_; ++at) {
        const int64_t begin = first_row(from, depth, unit(kind, at));
        const int64_t rows = first_row(from, depth, unit(kind, at) + 1) - begin;
        if (running_ == 1) {
          input.data = from.data<std::byte>() + begin * bytes;
        } else {
          room.check((input.dims[0] + rows) * bytes, entries);
          copy_bytes(from.data<std::byte>() + begin * bytes, rows * bytes,
                     elements<std::byte>(room.data) + input.dims[0] * bytes);
        }
        input.dims[0] += rows;
      }
    }
  }

  /// Gives `input` the levels within the running units, and returns how many entries they have.
  int64_t pick_offsets(Kind kind, const Operand& from, int depth, const Room& room, Input& input) const {
    int64_t* const entries = elements<int64_t>(room.offsets);
    int64_t used = 0;
    const auto append = [&](int64_t offset) {
      room.check(0, used + 1);
      entries[used++] = offset;
    };
    for (int level = -depth; level < 0; ++level) {
      const int64_t start = used;
      append(0);
      for (int64_t at = 0; at < running_; ++at) {
        int64_t begin = unit(kind, at);
        int64_t end = begin + 1;
        for (int above = -depth; above < level; ++above) {
          begin = from.offsets(above)[begin];
          end = from.offsets(above)[end];
        }
        for (int64_t s = begin; s < end; ++s)
          append(entries[used - 1] + from.offsets(level)[s + 1] - from.offsets(level)[s]);
      }
      input.lod[-1 - level] = {entries + start, entries + used};
    }
    return used;
  }

  /// Puts the results of one kind in the places of the running units, or adds them there.
  void gather(Kind kind, int result) const {
    for (int index = 0; index < k_.output_count(kind); ++index, ++result) {
      const ResultOperand out = k_.output(kind, index);
      const int depth = scan_.result_depths.begin()[result];
      const int64_t width = row_bytes(out);
      const std::byte* from = scan_.body.result(result).data<std::byte>();
      const std::byte* last = from + bytes_of(scan_.body.result(result));
      for (int64_t at = 0; at < running_; ++at) {
        const int64_t begin = first_row(out, depth, unit(kind, at));
        const int64_t bytes = (first_row(out, depth, unit(kind, at) + 1) - begin) * width;
        require(bytes <= last - from, "a result of its body is too small");
        std::byte* to = out.data<std::byte>() + begin * width;
        kind == steps ? copy_bytes(from, bytes, to) : add_floats(out.dtype(), from, bytes, to);
        from += bytes;
      }
    }
  }

  void step() {
    for (int index = 0; index < states_; ++index) {
      inputs_[index].data = state_rows(index);
      inputs_[index].dims[0] = running_;
    }
    deal(steps, states_);
    scan_.body.run(time_);
    gather(steps, states_);
    gather(context, states_ + k_.output_count(steps));
    add_totals(k_, whole, scan_.body, states_ + k_.output_count(steps) + k_.output_count(context));
    flipped_ = !flipped_;
    for (int index = 0; index < states_; ++index)
      copy_bytes(scan_.body.result(index).data<std::byte>(), bytes_of(scan_.body.result(index)), state_rows(index));
  }

  const KernelContext& k_;
  const Scan& scan_;
  Input* inputs_;
  LevelOffsets offsets_;
  int64_t* order_;
  int states_;
  int64_t running_ = 0;
  int64_t time_ = 0;
  bool flipped_ = false;
};

struct Loop {
  enum Slot { cond_slot, init_slot, whole_slot, seed_slot };

  const Body& body;
  /// Two for each carried value, which take turns.
  Table<Room> rooms;

  int carried() const { return static_cast<int>(rooms.size() / 2); }

  /// Copies the results from `first` on, and has `inputs` point at the copies.
  void carry(int first, uint64_t pass, Input* inputs) const {
    for (int index = 0; index < carried(); ++index) {
      const Operand result = body.result(first + index);
      const Room& room = rooms.begin()[2 * index + pass % 2];
      point_at(result, inputs[index]);
      room.check(bytes_of(result), 0);
      copy_bytes(result.data<std::byte>(), bytes_of(result), room.data);
      inputs[index].data = room.data;
      int64_t used = 0;
      for (LevelOffsets& level : std::span(inputs[index].lod, result.lod_level())) {
        int64_t* copy = elements<int64_t>(room.offsets) + used;
        room.check(0, used += std::ssize(level));
        level = {copy, std::copy(level.begin(), level.end(), copy)};
      }
    }
  }

  /// Returns the number of passes, and leaves the carried values in the body's inputs.
  uint64_t run(const KernelContext& k, uint64_t most_passes = UINT64_MAX) const {
    point_at_slot(k, init_slot, body.inputs);
    point_at_slot(k, whole_slot, body.inputs + carried());
    uint64_t pass = 0;
    for (bool again = *k.input(cond_slot).data<bool>(); again && pass < most_passes; ++pass) {
      body.run(pass);
      again = *body.result(0).data<bool>();
      carry(1, pass, body.inputs);
    }
    return pass;
  }

  /// Runs the loop, and gives the levels of the values whose rows vary.
  void measure(const KernelContext& k, Table<int> varying) const {
    run(k);
    int made = 0;
    for (const int index : varying) {
      const Input& value = body.inputs[index];
      const int depth = k.input(init_slot, index).lod_level();
      k.new_offsets(made++).back() = depth == 0 ? value.dims[0] : sequences(value.lod[depth - 1]);
      for (int level = depth; level-- > 0;) k.set_new_offsets(made++, value.lod[level]);
    }
  }

  void store(const KernelContext& k, const Input* values) const {
    for (int index = 0; index < carried(); ++index) {
      int64_t count = 1;
      for (int axis = 0; axis < k.output(0, index).rank(); ++axis) count *= values[index].dims[axis];
      store_result(values[index].data, count, k.output(0, index));
    }
  }
};

/// Nothing bounds the passes, so there can be no stack of their values. Each pass's are worked out from the start.
inline void run_while_grad(const KernelContext& k, const Loop& forward, const Loop& backward) {
  const int arguments = forward.carried() + k.input_count(Loop::whole_slot);
  Input* gradients = backward.body.inputs + arguments;
  point_at_slot(k, Loop::seed_slot, gradients);
  clear_slot(k, 1);
  for (uint64_t pass = forward.run(k); pass-- > 0;) {
    forward.run(k, pass);
    std::copy_n(forward.body.inputs, arguments, backward.body.inputs);
    backward.body.run(pass);
    add_totals(k, 1, backward.body, backward.carried());
    backward.carry(0, pass, gradients);
  }
  backward.store(k, gradients);
}

}  // namespace lodc
