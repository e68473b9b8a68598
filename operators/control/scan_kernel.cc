#include "lodc/framework/runtime/body_runner.h"
#include "lodc/operators/control/scan_parts.h"
#include "lodc/operators/op_support.h"

namespace lodc {
namespace {

enum Kind { states, steps, context, whole };

struct ScanParams {
  bool reverse;
  bool rewind;
  /// For each of the body's arguments and results, how many levels it has.
  ScanParts<int> argument_depths;
  ScanParts<int> result_depths;
  /// A step has sequences as well as rows.
  bool has_sequences = false;
  /// What a row costs, in the units of `parallel_for`; 0 unless threads may take sequences apart from each other.
  int64_t row_work = 0;
  /// Pairs of a step input and a whole input, of which the body takes the rows that the first names.
  std::vector<std::pair<int, int>> lookups{};
};

void lower_scan(Lowering& lowering) {
  const Block& body = lowering.block("body");
  const auto depths = [&](const Slots& slots, const std::vector<VarId>& vars) {
    std::vector<int> all;
    for (const Type& type : lowering.types(vars)) all.push_back(static_cast<int>(type.lod.size()));
    return ScanParts<VarId>{slots[states], slots[steps], slots[context], slots[whole]}.deal(all);
  };
  ScanParams params{lowering.attr<bool>("reverse"), lowering.attr<bool>("rewind"),
                    depths(lowering.op().inputs, body.arguments), depths(lowering.op().outputs, body.results)};
  for (const int depth : joined({params.argument_depths.steps, params.argument_depths.context}))
    params.has_sequences |= depth > 0;
  if (lowering.device != Device::reference && !params.has_sequences &&
      can_part_rows(lowering.program(), body, params.result_depths.whole.size())) {
    params.row_work = 100 + block_cost(lowering, "body", [](Dim) { return Dim(1); }).operations.value() / 20;
  }
  const ScanParts<VarId> arguments = params.argument_depths.deal(body.arguments);
  for (const OpDesc& op : body.ops) {
    if (op.type() != "take_rows" || params.has_sequences || lowering.type(op.input("Index").front()).rank() != 1)
      continue;
    const auto index = std::ranges::find(arguments.steps, op.input("Index").front());
    const auto table = std::ranges::find(arguments.whole, op.input("X").front());
    if (index != arguments.steps.end() && table != arguments.whole.end())
      params.lookups.emplace_back(index - arguments.steps.begin(), table - arguments.whole.begin());
  }
  if (lowering.device != Device::reference) lowering.threads_used = level_of(lowering).groups();
  lowering.levels = {level_of(lowering)};
  lowering.params = std::move(params);
}

/// The rows of one unit of a tensor: a row, or a sequence `depth` levels above the rows.
template <bool Writable>
std::pair<int64_t, int64_t> rows_of(const BasicOperand<Writable>& tensor, int depth, int64_t unit) {
  std::pair range(unit, unit + 1);
  for (int level = -depth; level < 0; ++level)
    range = {tensor.offsets(level)[range.first], tensor.offsets(level)[range.second]};
  return range;
}

template <bool Writable>
int64_t row_bytes(const BasicOperand<Writable>& tensor) {
  return tensor.width() * size_of(tensor.dtype());
}

template <bool Writable>
int64_t bytes_of(const BasicOperand<Writable>& tensor) {
  return tensor.numel() * size_of(tensor.dtype());
}

/// Grows to the largest size asked for.
class Buffer {
 public:
  std::byte* reserve(int64_t bytes) {
    if (storage_.data() == nullptr || storage_.size() < static_cast<size_t>(bytes)) storage_ = Storage(bytes);
    return storage_.data();
  }
  std::byte* data() const { return storage_.data(); }

 private:
  Storage storage_;
};

/// Takes some of a scan's sequences from their first step to their last, with no word to any other thread.
class alignas(128) Worker {
 public:
  /// Longest first.
  std::vector<int64_t> sequences;

  /// Sizes what the worker keeps by the whole batch, so that a batch dealt differently allocates nothing.
  void prepare(const KernelContext& k, int threads) {
    params_ = &k.params<ScanParams>();
    const int64_t count = std::ssize(k.offsets(0)) - 1;
    sequences.clear();
    sequences.reserve(count);
    items_.reserve(count);
    body_.attach(k, 0, threads);
    totals_.resize(k.output_count(whole));
    for (int index = 0; index < k.output_count(whole); ++index)
      std::fill_n(totals_[index].reserve(bytes_of(k.output(whole, index))), bytes_of(k.output(whole, index)),
                  std::byte{0});
    inputs_.resize(k.input_count(states) + k.input_count(steps) + k.input_count(context));
    int argument = 0;
    for (const Kind kind : {states, steps, context, whole}) {
      for (int index = 0; index < k.input_count(kind); ++index, ++argument) {
        const Operand input = k.input(kind, index);
        body_.set(argument, input);
        if (kind == whole) continue;
        Input& dealt = inputs_[argument];
        dealt.data = input.data<std::byte>();
        dealt.row_bytes = row_bytes(input);
        dealt.rows.reserve(count * dealt.row_bytes);
        if (kind == states) dealt.next_rows.reserve(count * dealt.row_bytes);
      }
    }
    outputs_.clear();
    for (int index = 0; index < k.output_count(steps); ++index)
      outputs_.push_back({k.output(steps, index).data<std::byte>(), row_bytes(k.output(steps, index))});
    lookups_.clear();
    for (const auto& [index, table] : params_->lookups) {
      const Operand rows = k.input(whole, table);
      lookups_.push_back(
          {k.input(steps, index).values<int64_t>(), rows.data<std::byte>(), rows.dim(0), row_bytes(rows)});
    }
    if (count <= most_sequences_ || params_->has_sequences) return;
    most_sequences_ = count;
    for (int dealt = 0; dealt < std::ssize(inputs_); ++dealt) body_.set_rows(dealt, nullptr, count);
    body_.reserve();
  }

  void run(const KernelContext& k) {
    const ScanParams& params = *params_;
    const auto offsets = k.offsets(0);
    const auto length = [&](int64_t position) {
      return offsets[sequences[position] + 1] - offsets[sequences[position]];
    };
    const int64_t longest = sequences.empty() ? 0 : length(0);
    running_ = 0;
    for (int64_t pass = 0; pass < longest; ++pass) {
      const int64_t time = params.rewind ? longest - 1 - pass : pass;
      int64_t count = running_;
      while (count < std::ssize(sequences) && length(count) > time) ++count;
      while (length(count - 1) <= time) --count;
      if (count != running_) set_running(k, count);
      items_.clear();
      for (const int64_t s : std::span(sequences).first(count))
        items_.push_back(params.reverse ? offsets[s + 1] - 1 - time : offsets[s] + time);
      if (!params.has_sequences) prefetch_rows(k, params.reverse == params.rewind ? 1 : -1);
      step(k, time);
    }
    set_running(k, 0);
  }

  void add_totals(const KernelContext& k) const {
    for (int index = 0; index < k.output_count(whole); ++index) {
      const ResultOperand total = k.output(whole, index);
      add_floats(total.dtype(), totals_[index].data(), bytes_of(total), total.data<std::byte>());
    }
  }

 private:
  struct Input {
    const std::byte* data = nullptr;
    int64_t row_bytes = 0;
    Buffer rows;
    /// A new state may be an old one of another number, so states are written beside where they are read.
    Buffer next_rows;
    LoDTensor sequences;
    std::vector<Offsets> lod;
  };

  /// What this step writes and the next one reads. A step's rows lie far apart, and often in another core's cache.
  void prefetch_rows(const KernelContext& k, int64_t direction) const {
    for (int index = 0; index < k.input_count(steps); ++index) {
      const Input& input = inputs_[k.input_count(states) + index];
      for (const int64_t item : items_)
        kernels::prefetch<false>(input.data, (item + direction) * input.row_bytes, input.row_bytes);
    }
    for (const auto& [ids, table, height, bytes] : lookups_) {
      for (const int64_t item : items_) {
        if (kernels::in_range(item + direction, std::ssize(ids)) && kernels::in_range(ids[item + direction], height))
          kernels::prefetch<false>(table, ids[item + direction] * bytes, bytes);
      }
    }
    for (const auto& [data, bytes] : outputs_) {
      for (const int64_t item : items_) kernels::prefetch<true>(data, item * bytes, bytes);
    }
  }

  /// Loads the states of sequences that start, and stores those of sequences that end.
  void set_running(const KernelContext& k, int64_t count) {
    const int state_count = k.input_count(states);
    for (int index = 0; index < state_count; ++index) {
      const Input& state = inputs_[index];
      for (int64_t at = running_; at < count; ++at) {
        std::copy_n(state.data + sequences[at] * state.row_bytes, state.row_bytes,
                    state.rows.data() + at * state.row_bytes);
      }
      for (int64_t at = count; at < running_; ++at) {
        std::copy_n(state.rows.data() + at * state.row_bytes, state.row_bytes,
                    k.output(states, index).data<std::byte>() + sequences[at] * state.row_bytes);
      }
    }
    running_ = count;
    if (count > 0) deal(k, context, state_count + k.input_count(steps), std::span(sequences).first(count));
  }

  /// Gives the body these units of each input of one kind.
  void deal(const KernelContext& k, Kind kind, int first_argument, std::span<const int64_t> units) {
    const std::vector<int>& depths = *params_->argument_depths.kinds()[kind];
    for (int index = 0; index < std::ssize(depths); ++index) {
      const int argument = first_argument + index;
      Input& input = inputs_[argument];
      if (!body_.reads(argument)) continue;
      if (depths[index] > 0) {
        pick_sequences(k.input(kind, index), depths[index], units, input);
        body_.set(argument, input.sequences);
      } else if (units.size() == 1) {
        body_.set_rows(argument, input.data + units.front() * input.row_bytes, 1);
      } else {
        std::byte* to = input.rows.data();
        for (const int64_t unit : units) to = std::copy_n(input.data + unit * input.row_bytes, input.row_bytes, to);
        body_.set_rows(argument, input.rows.data(), std::ssize(units));
      }
    }
  }

  static void pick_sequences(const Operand& from, int depth, std::span<const int64_t> units, Input& into) {
    into.lod.resize(depth);
    for (Offsets& offsets : into.lod) offsets.assign(1, 0);
    for (const int64_t unit : units) {
      std::pair range(unit, unit + 1);
      for (int level = 0; level < depth; ++level) {
        const auto source = from.offsets(level - depth);
        Offsets& offsets = into.lod[level];
        for (int64_t s = range.first; s < range.second; ++s)
          offsets.push_back(offsets.back() + source[s + 1] - source[s]);
        range = {source[range.first], source[range.second]};
      }
    }
    Dims dims = from.dims();
    dims.set_rows(into.lod.back().back());
    into.sequences.resize(from.dtype(), dims);
    into.sequences.assign_lod(depth, [&](size_t level) -> const Offsets& { return into.lod[level]; });
    std::byte* to = into.sequences.mutable_data();
    for (const int64_t unit : units) {
      const auto [begin, end] = rows_of(from, depth, unit);
      to = std::copy(into.data + begin * into.row_bytes, into.data + end * into.row_bytes, to);
    }
  }

  /// Puts the results of one kind in the places of these units, or adds them there.
  void gather(const KernelContext& k, Kind kind, int first_result, std::span<const int64_t> units) const {
    const std::vector<int>& depths = *params_->result_depths.kinds()[kind];
    for (int index = 0; index < std::ssize(depths); ++index) {
      const Operand result = body_.result(first_result + index);
      const std::byte* from = result.data<std::byte>();
      if (kind == steps && depths[index] == 0) {
        const auto [data, bytes] = outputs_[index];
        require(bytes_of(result) == std::ssize(units) * bytes, "a result of its body has the wrong size");
        for (const int64_t unit : units) std::copy_n(std::exchange(from, from + bytes), bytes, data + unit * bytes);
        continue;
      }
      const ResultOperand out = k.output(kind, index);
      const int64_t width = row_bytes(out);
      const std::byte* last = from + bytes_of(result);
      for (const int64_t unit : units) {
        const auto [begin, end] = rows_of(out, depths[index], unit);
        const int64_t bytes = (end - begin) * width;
        require(bytes <= last - from, "a result of its body is too small");
        std::byte* to = out.data<std::byte>() + begin * width;
        kind == steps ? void(std::copy_n(from, bytes, to)) : add_floats(out.dtype(), from, bytes, to);
        from += bytes;
      }
    }
  }

  void step(const KernelContext& k, int64_t time) {
    const int state_count = k.input_count(states);
    for (int index = 0; index < state_count; ++index) body_.set_rows(index, inputs_[index].rows.data(), running_);
    deal(k, steps, state_count, items_);
    body_.run(time);

    gather(k, steps, state_count, items_);
    const int first_sum = state_count + k.output_count(steps);
    gather(k, context, first_sum, std::span(sequences).first(running_));
    for (int index = 0; index < k.output_count(whole); ++index) {
      const ResultOperand total = k.output(whole, index);
      const Operand term = body_.result(first_sum + k.output_count(context) + index);
      require(term.numel() == total.numel(), "a result of its body has the wrong size");
      add_floats(total.dtype(), term.data<std::byte>(), bytes_of(total), totals_[index].data());
    }
    for (int index = 0; index < state_count; ++index) {
      Input& state = inputs_[index];
      std::copy_n(body_.result(index).data<std::byte>(), running_ * state.row_bytes, state.next_rows.data());
      std::swap(state.rows, state.next_rows);
    }
  }

  struct Output {
    std::byte* data;
    int64_t row_bytes;
  };
  struct Lookup {
    std::span<const int64_t> ids;
    const std::byte* table;
    int64_t height, row_bytes;
  };

  const ScanParams* params_ = nullptr;
  BodyRunner body_;
  /// Those with an item for each step.
  std::vector<Output> outputs_;
  std::vector<Lookup> lookups_;
  /// By argument, for all but the whole ones.
  std::vector<Input> inputs_;
  /// Over this worker's steps.
  std::vector<Buffer> totals_;
  std::vector<int64_t> items_;
  int64_t running_ = 0;
  int64_t most_sequences_ = 0;
};

/// Gives each worker a run of neighbouring sequences, so that it gets much the same rows as its thread has in the
/// kernels before and after the scan.
void deal_sequences(std::span<const int64_t> offsets, std::span<Worker> workers) {
  const int64_t count = std::ssize(offsets) - 1;
  const auto length = [&](int64_t s) { return offsets[s + 1] - offsets[s]; };
  // Each step reads all the weights, which costs about as much as a few more rows, and the longest sets the steps.
  constexpr int64_t rows_in_a_step = 3;
  const auto end_of_run = [&](int64_t begin, int64_t most) {
    int64_t end = begin;
    for (int64_t longest = 0; end < count; ++end) {
      longest = std::max(longest, length(end));
      if (offsets[end + 1] - offsets[begin] + longest * rows_in_a_step > most) break;
    }
    return end;
  };
  const auto is_too_little = [&](int64_t most) {
    int64_t end = 0;
    for (size_t part = 0; part < workers.size(); ++part) end = end_of_run(end, most);
    return end < count;
  };
  int64_t most = offsets.back() * (rows_in_a_step + 1);
  for (int64_t least = 0; workers.size() > 1 && least < most;) {
    const int64_t middle = (least + most) / 2;
    is_too_little(middle) ? void(least = middle + 1) : void(most = middle);
  }
  int64_t next = 0;
  for (Worker& worker : workers) {
    for (const int64_t end = end_of_run(next, most); next < end; ++next) worker.sequences.push_back(next);
    std::ranges::sort(worker.sequences, {}, [&](int64_t s) { return std::pair(-length(s), s); });
  }
}

void start_results(const KernelContext& k) {
  for (const Kind kind : {states, context, whole}) {
    for (int index = 0; index < k.output_count(kind); ++index) {
      const ResultOperand out = k.output(kind, index);
      const int64_t bytes = bytes_of(out);
      if (kind == states) {
        std::copy_n(k.input(states, index).data<std::byte>(), bytes, out.data<std::byte>());  // for the empty sequences
      } else {
        std::fill_n(out.data<std::byte>(), bytes, std::byte{0});
      }
    }
  }
}

void scan_kernel(const KernelContext& k) {
  const auto offsets = k.offsets(0);
  start_results(k);
  const int64_t work = offsets.back() * k.params<ScanParams>().row_work;
  const auto parts = static_cast<int>(std::clamp<int64_t>(std::ssize(offsets) - 1, 1, threads_for(k.threads(), work)));
  auto& kept = k.workspace<std::vector<Worker>>();
  if (std::ssize(kept) < parts) kept.resize(parts);
  const std::span workers(kept.data(), parts);
  for (Worker& worker : workers) worker.prepare(k, parts == 1 ? k.threads() : 1);
  deal_sequences(offsets, workers);
  parallel_ranges(parts, parts, [&](int64_t part, int64_t) { workers[part].run(k); });
  for (const Worker& worker : workers) worker.add_totals(k);
}

}  // namespace

OpSchema with_scan_kernel(OpSchema schema) {
  return schema.runs_blocks().lower(lower_scan).kernel(any_type, scan_kernel);
}

}  // namespace lodc
