#include <unordered_set>

#include "lodc/framework/graph/mentions.h"
#include "lodc/operators/control/scan_parts.h"
#include "lodc/operators/pointwise/pointwise.h"

namespace lodc {
namespace {

bool mentions(const Type& type, Dim rows) {
  Mentions mentioned;
  mentioned.add(type);
  return mentioned.symbols.contains(rows);
}

/// For an op whose results have plain rows, and whose inputs either have them or do not depend on them.
bool treats_rows_apart(const OpView& op, Dim rows) {
  const std::string& type = op.op().type();
  const auto has_rows = [&](const char* slot) { return has_plain_rows(op.input(slot), rows); };
  if (op.op().schema->find_trait<Pointwise>() != nullptr) {
    const int rank = op.output("Out").rank();
    return std::ranges::all_of(op.types(flatten(op.op().inputs)), [&](const Type& input) {
      return !mentions(input, rows) || broadcast_offset(op.op(), input, rank) == 0;
    });
  }
  if (type == "matmul") return op.input("X").rank() > 2 || (!op.attr<bool>("transpose_X") && !has_rows("Y"));
  if (type == "packed_matmul") return !op.attr<bool>("transpose_X") && !has_rows("Y");
  if (type == "quantized_matmul" || type == "take_quantized_rows") return true;  // their weights have constant shapes
  if (type == "take_rows") return !has_rows("X");
  if (type == "checked_index") return op.attr<Dim>("step") == 0 && op.attr<Dim>("limit").is_constant();
  if (type == "softmax" || type == "log_softmax") return op.input("X").rank() > 1;
  if (type == "split" || type == "concat") return op.input("X").axis(op.attr<int64_t>("axis")) > 0;
  if (type == "transpose") return op.attr<std::vector<int64_t>>("axis").front() == 0;
  if (type == "layer_norm") return op.attr<int64_t>("begin_norm_axis") != 0 && op.input("X").rank() > 1;
  if (type == "square_root_divide" || type == "view" || type == "stop_gradient") return has_rows("X");
  // A reduction over the rows would not have kept them.
  return type == "reduce_sum" || type == "reduce_max" || type == "reduce_min";
}

}  // namespace

bool has_plain_rows(const Type& type, Dim rows) {
  return type.rank() > 0 && type.lod.empty() && type.dim(0) == rows && !mentions(type.with_rows(1), rows);
}

bool is_invariant(const Program& program, const OpDesc& op, Dim rows) {
  Mentions mentioned;
  mentioned.add(program, op);
  for (const VarId input : flatten(op.inputs)) mentioned.add(program.var(input).type);
  return !op.schema->is_random() && !op.schema->has_bodies() && !mentioned.symbols.contains(rows);
}

bool is_row_wise(const Program& program, const OpDesc& op, Dim rows) {
  const OpView view(program, op);
  const auto plain = [&](const Type& type) { return has_plain_rows(type, rows); };
  const auto fits = [&](const Type& type) { return plain(type) || (!mentions(type, rows) && type.lod.empty()); };
  return op.checks.empty() && !op.schema->expands(view) &&
         std::ranges::all_of(view.types(flatten(op.outputs)), plain) &&
         std::ranges::all_of(view.types(flatten(op.inputs)), fits) && treats_rows_apart(view, rows);
}

bool can_part_rows(const Program& program, const Block& body, size_t totals) {
  const Dim rows = step_rows(program, body);
  std::unordered_set<VarId> sums;  // over the rows
  const auto is_sum = [&](VarId var) { return sums.contains(var); };
  for (const OpDesc& op : body.ops) {
    const std::vector<VarId> inputs = flatten(op.inputs);
    const auto has_rows = [&](const char* slot) {
      return has_plain_rows(program.var(op.input(slot).front()).type, rows);
    };
    if (std::ranges::any_of(inputs, is_sum)) {
      if (!std::ranges::all_of(inputs, is_sum) || (op.type() != "view" && op.type() != "sum")) return false;
      sums.insert(op.outputs[0][0]);
    } else if (op.type() == "layer_norm_grad" && op.checks.empty() && has_rows("X") &&
               op.attr<int64_t>("begin_norm_axis") > 0) {
      sums.insert({op.output("ScaleGrad").front(), op.output("BiasGrad").front()});
    } else if (!is_row_wise(program, op, rows) && !is_invariant(program, op, rows)) {
      return false;
    }
  }
  const auto first_total = body.results.end() - static_cast<ptrdiff_t>(totals);
  return std::none_of(body.results.begin(), first_total, is_sum) &&
         std::all_of(first_total, body.results.end(), is_sum);
}

}  // namespace lodc
