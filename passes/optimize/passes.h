#pragma once

// The passes over a Program. compile.cc gives their order.

#include "lodc/framework/ir/program.h"

namespace lodc {

/// Replaces composite ops by their expansions until only primitives are left.
void expand_composites(Program& program);
/// The same, but it leaves the ops that are not `wanted`.
void expand_composites_where(Program& program, bool (*wanted)(const OpDesc&));
/// Drops the ops that no output or update needs.
void remove_dead_code(Program& program);
/// Drops ops that change nothing, and merges pairs that one op can do.
void simplify(Program& program);
/// Runs small ops whose inputs are all constants now.
void fold_constants(Program& program);
/// Keeps one of each set of ops with the same type, inputs and attributes.
void merge_common_subexpressions(Program& program);
/// Joins a convolution to the scales, shifts, sum and activation that alone read it.
void fuse_convolutions(Program& program);
/// Moves out of each scan the products that need no state and the sums that give weight gradients, so that each is one
/// large product, and drops the scan's unused inputs and results.
void hoist_from_scans(Program& program);
/// Moves out of each `while` the ops that give the same in every pass.
void hoist_from_loops(Program& program);
/// Has each scan give the values of its steps that its gradient would otherwise work out again.
void keep_scan_values(Program& program);
/// Has the ops before a max pool, and their gradients, work on only the elements that it picks.
void narrow_to_maxima(Program& program);
/// Has products that follow a lookup, and their gradients, work on each distinct id once.
void project_distinct_ids(Program& program);
/// Writes a product of windows of looked-up rows as a sum over a product of those rows. `quantize` does so first,
/// since `project_distinct_ids` cannot split a window that is rounded as a whole.
void split_window_products(Program& program);
/// Packs the matrices that many products read: those of a scan's steps or a loop's passes, and weights that no run
/// changes.
void pack_weights(Program& program);
/// Keeps the gradient of a lookup from becoming a tensor the size of its table.
void keep_gradients_sparse(Program& program);
/// Has pooling, gathers and scatters read rows through an index instead of from a gathered copy.
void fuse_lookups(Program& program);
/// Has the pointwise ops that read a view of a matrix product work on the matrix, so that they can be its epilogue.
void flatten_epilogues(Program& program);
/// Groups pointwise ops into `fused_map`s.
void fuse_pointwise(Program& program);
/// Joins a matrix product to the pointwise ops that alone read it.
void fuse_epilogues(Program& program);

}  // namespace lodc
