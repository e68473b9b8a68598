#include "lodc/distributed/collective_ops.h"

#include <cstring>

#include "lodc/distributed/exchange.h"
#include "lodc/framework/schema/infer_shape_context.h"
#include "lodc/framework/schema/lowering.h"
#include "lodc/framework/schema/op_registry.h"

namespace lodc::mpi {
namespace {

constexpr const char* after_backward = "It is added after the backward pass.";
constexpr SlotOptions summed_terms{.types = number_types, .list = true};

void gives_ticket(InferShapeContext& context) { context.set_output("Ticket", {i64}); }

void costs_nothing(const OpView&, Cost& cost) { cost = {}; }

void check_terms(InferShapeContext& context) {
  for (const Type& x : context.inputs("X")) {
    context.require_same_dtype(context.input("X"), x);
    require(x.numel().is_constant(), "only a tensor of a fixed shape can be added up over the ranks, not {}", x);
  }
}

void roll_call_kernel(const KernelContext& k) {
  constexpr int64_t samples = 8;
  uint64_t digest = 0;
  for (int input = 0; input < k.input_count(0); ++input) {
    const Operand x = k.input(0, input);
    for (int64_t sample = 0; sample < samples && x.numel() > 0; ++sample) {
      uint64_t bits = 0;
      std::memcpy(&bits, x.data<std::byte>() + x.numel() * sample / samples * size_of(x.dtype()), size_of(x.dtype()));
      digest = random_bits(digest, bits);
    }
  }
  // How a kernel splits a sum depends on whether the run has used threads yet, which must not depend on the shard.
  const Task nothing = [](const void*, int) {};
  if (k.threads() > 1) run_tasks(1, nothing, nullptr);
  Exchange::current().roll_call(digest);
  *k.output(0).data<int64_t>() = 0;
}

OpSchema roll_call_op() {
  return OpSchema("roll_call", "Fails unless every rank has come for this step, and a sample of X is the same on all.")
      .input("X", "The parameters.", {.types = storable_types, .list = true, .optional = true})
      .output("Ticket")
      .no_gradient(after_backward)
      .infer(gives_ticket)
      .cost(costs_nothing)
      .kernel(storable_types, roll_call_kernel);
}

OpSchema all_reduce_start_op() {
  return OpSchema("all_reduce_start", "Sends X as one message, and does not wait for the sums.")
      .input("X", "", summed_terms)
      .output("Ticket", "For the `all_reduce` that waits.")
      .no_gradient(after_backward)
      .infer([](InferShapeContext& context) {
        check_terms(context);
        gives_ticket(context);
      })
      .kernel(number_types,
              [](const KernelContext& k) { *k.output(0).data<int64_t>() = Exchange::current().start_sum(k); });
}

OpSchema all_reduce_progress_op() {
  return OpSchema("all_reduce_progress", "Lets MPI move the messages on, which it does only while it is called.")
      .output("Ticket")
      .no_gradient(after_backward)
      .infer(gives_ticket)
      .cost(costs_nothing)
      .kernel(i64, [](const KernelContext& k) {
        Exchange::current().progress();
        *k.output(0).data<int64_t>() = 0;
      });
}

OpSchema all_reduce_op() {
  return OpSchema("all_reduce", "The sum of each of X over the ranks, with the same bits on all.")
      .input("X", "", summed_terms)
      .input("Ticket", "From the `all_reduce_start` that has already sent X.", {.types = {i64}, .optional = true})
      .output("Out", "", {.list = true})
      .no_gradient(after_backward)
      .infer([](InferShapeContext& context) {
        check_terms(context);
        for (const Type& x : context.inputs("X")) context.set_output("Out", x);
      })
      .lower([](Lowering& lowering) {
        for (size_t k = 0; k < lowering.op().input("X").size(); ++k) lowering.overwrites.push_back({k, k});
      })
      .kernel(number_types, [](const KernelContext& k) {
        Exchange& exchange = Exchange::current();
        exchange.finish_sum(k.input_count(1) > 0 ? *k.input(1).data<int64_t>() : exchange.start_sum(k), k);
      });
}

OpSchema all_gather_rows_op() {
  return OpSchema("all_gather_rows", "The indices and rows of every rank in turn, less those whose index is negative.")
      .input("Index", "A vector.", {.types = {i64}})
      .input("Rows", "A row for each index.")
      .output("IndexOut")
      .output("RowsOut")
      .site()
      .no_gradient(after_backward)
      .infer([](InferShapeContext& context) {
        const Type& rows = context.input("Rows");
        require(context.input("Index").rank() == 1 && rows.rank() >= 1, "Index must be a vector, and Rows have rows");
        require(rows.numel(1, rows.rank()).is_constant(), "only rows of a fixed shape can be gathered, not {}", rows);
        context.require_equal(context.input("Index").dim(0), rows.dim(0), "the lengths of Index and Rows");
        const Dim count = context.fresh_level("gathered", 1, NewLevel::unbounded).items();
        context.set_output("IndexOut", {i64, {count}});
        context.set_output("RowsOut", rows.with_rows(count));
      })
      .measure([](const KernelContext& k) {
        k.new_offsets()[1] = Exchange::current().gather(k.input(0).values<int64_t>(), k.input(1).data<std::byte>());
      })
      .kernel(i64, [](const KernelContext& k) {
        Exchange::current().take_gathered(k.output(0).data<int64_t>(), k.output(1).data<std::byte>());
      });
}

}  // namespace

void register_collective_ops() {
  static std::once_flag once;
  std::call_once(once, [] {
    for (const auto schema :
         {roll_call_op, all_reduce_start_op, all_reduce_progress_op, all_reduce_op, all_gather_rows_op})
      register_op(schema());
  });
}

Var all_reduce(const Var& x) { return append_op("all_reduce", {{"X", x}}); }

GatheredRows all_gather_rows(const Var& index, const Var& rows) {
  const OpResult result = append_op("all_gather_rows", {{"Index", index}, {"Rows", rows}});
  return {result["IndexOut"], result["RowsOut"]};
}

}  // namespace lodc::mpi
