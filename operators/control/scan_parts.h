#pragma once

// A scan has four kinds of input and four of result, and the gradient of each kind of input is that kind of result.
// That is why the gradient of a scan is another scan.

#include "lodc/operators/control/block_support.h"

namespace lodc {

/// A list for each kind, in the order of the op's slots and of its body's arguments and results.
template <class T>
struct ScanParts {
  /// Carried from step to step: initial states in, final states out.
  std::vector<T> states{};
  /// One item for each step.
  std::vector<T> steps{};
  /// One for each sequence: read at every step, or summed over its steps.
  std::vector<T> context{};
  /// One in all: read whole, or summed over every step.
  std::vector<T> whole{};

  std::array<std::vector<T>*, 4> kinds() { return {&states, &steps, &context, &whole}; }
  std::array<const std::vector<T>*, 4> kinds() const { return {&states, &steps, &context, &whole}; }
  std::vector<T> all() const { return joined({states, steps, context, whole}); }

  /// `items` cut into lists as long as these.
  template <class U>
  ScanParts<U> deal(std::vector<U> items) const {
    Dealer<U> dealer(std::move(items));
    return {dealer.take(states.size()), dealer.take(steps.size()), dealer.take(context.size()), dealer.rest()};
  }
};

inline ScanParts<Var> scan_slots(Program& program, const Slots& slots) {
  return {vars_of(program, slots[0]), vars_of(program, slots[1]), vars_of(program, slots[2]),
          vars_of(program, slots[3])};
}

struct ScanSpec {
  /// Down to the level that is walked.
  LoD lod;
  bool reverse = false;
  bool rewind = false;
  ScanParts<Var> inputs;
  /// What the body sees of each input.
  ScanParts<Type> arguments;
};

/// The attributes, inputs and argument types of an existing scan.
ScanSpec scan_spec(const OpVars& scan);

/// Adds a scan, and returns its results. Outer variables that `body` reads become further whole inputs.
ScanParts<Var> append_scan(const ScanSpec& spec, const std::function<ScanParts<Var>(const ScanParts<Var>&)>& body);

/// The extent that counts the sequences in a step.
inline Dim step_rows(const Program& program, const Block& body) {
  return program.var(body.arguments.front()).type.dim(0);
}

/// True if `type` is a row for each of `rows`, with no LoD, and the shape of a row does not depend on `rows`.
bool has_plain_rows(const Type& type, Dim rows);
/// True if the op does not depend on `rows` at all.
bool is_invariant(const Program& program, const OpDesc& op, Dim rows);
/// True if each row of each result follows from that row of the inputs with `rows`, and from all of the other inputs.
bool is_row_wise(const Program& program, const OpDesc& op, Dim rows);

/// True if the body gives the same results when it takes its rows a few at a time, once its totals are added up.
bool can_part_rows(const Program& program, const Block& body, size_t totals);

/// Adds the lowering rule and the kernel.
OpSchema with_scan_kernel(OpSchema schema);

}  // namespace lodc
