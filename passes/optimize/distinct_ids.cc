// In text, two fifths of a batch's ids are repeats. A product of looked-up rows needs each distinct row once, and its
// results are then gathered; its gradients first add up the terms of each id. A window of looked-up rows is a sum of
// such products, one for each place in the window.

#include <numeric>
#include <unordered_map>

#include "lodc/operators/basic_ops.h"
#include "lodc/operators/pointwise/pointwise.h"
#include "lodc/operators/quantized/quantized.h"
#include "lodc/passes/optimize/passes.h"
#include "lodc/passes/optimize/scan_copy.h"

namespace lodc {
namespace {

/// The least weights for which the product saves more than hashing and gathering cost.
constexpr int64_t least_weights = 64 * 64;
constexpr int64_t longest_window = 8;

struct Distinct {
  Var ids;
  /// For each of the lookup's rows, its place in `ids`.
  Var slots;
};

/// A matrix whose rows are each one looked-up row, or a window of them side by side.
struct Lookup {
  Var table;
  Var index;
  double fill;
  /// Only an int8 table has one.
  Var scale{};
  Var windows{};

  int64_t length() const { return windows ? windows.dim(1).value() : 1; }
};

class Projection {
 public:
  /// The result, or an empty Var if the op stays as it is.
  Var rewritten(Rewriter& r) {
    r_ = &r;
    if (r.is("matmul")) return r.attr<bool>("transpose_X") ? weight_gradient() : product();
    if (r.is("quantized_matmul")) return quantized_product();
    if (r.is("take_rows")) return picked_terms();
    if (r.is("scatter_rows")) return table_gradient();
    return r.op().schema->find_trait<Pointwise>() != nullptr ? before_gather() : Var();
  }

  /// A product of windows as a sum of terms from a product of their rows, if that is worth doing by distinct ids.
  Var split_by_place(Rewriter& r) {
    r_ = &r;
    const auto lookup = weighed_lookup();
    if (!lookup || !lookup->windows || r.attr<bool>("transpose_X") || r.attr<bool>("transpose_Y")) return {};
    return product_by_place(source(r.input("X"), "take_rows")->input("X"), places_for(lookup->windows));
  }

  /// Has each step gather its own rows, so that they never all exist.
  void gather_in_steps(Rewriter& r) {
    r_ = &r;
    ScanCopy copy(r);
    std::vector<Var> tables(copy.spec.inputs.steps.size());
    for (size_t k = 0; k < tables.size(); ++k) {
      const auto gather = own_gather(copy.spec.inputs.steps[k]);
      Type& argument = copy.spec.arguments.steps[k];
      if (!gather || !argument.lod.empty()) continue;
      tables[k] = gather->input("X");
      copy.spec.inputs.steps[k] =
          view(gather->input("Index"), gather->input("Index").shape(), copy.spec.inputs.steps[k].lod());
      argument = {i64, {argument.dim(0)}};
    }
    if (std::ranges::none_of(tables, &Var::operator bool)) return;
    copy.adapt_arguments = [&](ScanParts<Var>& in) {
      for (size_t k = 0; k < tables.size(); ++k)
        in.steps[k] = tables[k] ? take_rows(tables[k], in.steps[k]) : in.steps[k];
    };
    copy.replace();
  }

 private:
  /// The op that gives `var`, looking through views. With `alone`, only if nothing else reads any of these.
  std::optional<OpVars> source(Var var, std::string_view type, bool alone = false) const {
    for (;; var = r_->producer(var)->input("X")) {
      if (alone && r_->uses(var) != 1) return std::nullopt;
      if (!r_->producer(var, "view")) return r_->producer(var, type);
    }
  }

  /// The same, if that op gives this very shape.
  std::optional<OpVars> same_shaped(const Var& var, std::string_view type, bool alone = false) const {
    auto op = source(var, type, alone);
    return op && op->output("Out").shape() == var.shape() ? op : std::nullopt;
  }

  /// A gather from distinct rows, so one that misses none.
  std::optional<OpVars> own_gather(const Var& var) const {
    auto gather = same_shaped(var, "take_rows");
    if (!gather) return std::nullopt;
    Var index = gather->input("Index");
    while (const auto relabelling = r_->producer(index, "view")) index = relabelling->input("X");
    const auto found = r_->producer(index, "distinct_ids");
    const bool is_own = found && found->output("Slots").id() == index.id() && gather->input("Index").rank() == 1 &&
                        found->output("Out").dim(0) == gather->input("X").dim(0);
    return is_own ? gather : std::nullopt;
  }

  static bool is_window(const Var& index) {
    return index.rank() == 2 && index.dim(1).is_constant() && index.dim(1).value() > 1 &&
           index.dim(1).value() <= longest_window;
  }

  static bool is_worthwhile(const Var& weights) {
    return weights.rank() == 2 && weights.type().numel().is_constant() &&
           weights.type().numel().value() >= least_weights;
  }

  std::optional<Lookup> lookup_in(const Var& x) const {
    const auto quantized = source(x, "take_quantized_rows");
    const auto gather = quantized ? quantized : source(x, "take_rows");
    if (!gather || x.rank() != 2 || gather->input("X").rank() != 2) return std::nullopt;
    const Var index = gather->input("Index");
    if (index.rank() == 0 || index.dim(0) != x.dim(0) || index.dim(0).is_constant()) return std::nullopt;
    const double fill = quantized ? 0 : gather->attr<double>("fill");
    if (index.rank() == 1 && source(index, "checked_index"))
      return Lookup{gather->input("X"), index, fill, quantized ? gather->input("Scale") : Var()};
    auto rows = is_window(index) && fill == 0 ? lookup_in(gather->input("X")) : std::nullopt;
    if (!rows || rows->windows) return std::nullopt;
    rows->windows = index;
    return rows;
  }

  /// What the current product multiplies by its Y.
  std::optional<Lookup> weighed_lookup() const {
    return is_worthwhile(r_->input("Y")) ? lookup_in(r_->input("X")) : std::nullopt;
  }

  const Distinct& distinct(const Var& index) {
    Distinct& found = distinct_[index.id()];
    if (!found.ids) {
      const OpResult result = append_op("distinct_ids", {{"Index", index}});
      found = {result["Out"], result["Slots"]};
    }
    return found;
  }

  Var distinct_rows(const Lookup& lookup) {
    const Var ids = distinct(lookup.index).ids;
    return lookup.scale ? take_quantized_rows(lookup.table, lookup.scale, ids)
                        : take_rows(lookup.table, ids, lookup.fill);
  }

  /// Where each of a row's `length` terms is, among those of all rows. `rows` is a column, or has one for each term.
  Var term_index(const Var& rows, int64_t length) const {
    std::vector<int64_t> steps(length);
    std::iota(steps.begin(), steps.end(), 0);
    return rows * static_cast<double>(length) + constant(r_->builder(), LoDTensor::from(steps));
  }

  /// For each place in a window, where its term is.
  std::vector<Var> places_for(const Var& windows) const {
    const int64_t length = windows.dim(1).value();
    std::vector<Var> parts = split(term_index(windows, length), static_cast<int>(length), 1);
    for (Var& part : parts) part = view(part, {part.dim(0)});
    return parts;
  }

  /// The same, among the terms of the distinct ids.
  std::vector<Var> places(const Lookup& lookup) {
    const Var slots = distinct(lookup.index).slots;
    return lookup.windows ? places_for(take_rows(slots, lookup.windows, -1)) : std::vector{slots};
  }

  /// Blocks of rows, as blocks of columns; or, from `stacked` false, back again.
  static Var rearranged(const Var& matrix, int64_t blocks, bool stacked) {
    if (blocks == 1) return matrix;
    const Dim rows = matrix.dim(0);
    const Dim columns = matrix.dim(1);
    const Var swapped =
        transpose(view(matrix, stacked ? Shape{blocks, rows / blocks, columns} : Shape{rows, blocks, columns / blocks}),
                  {1, 0, 2});
    return view(swapped, stacked ? Shape{rows / blocks, columns * blocks} : Shape{rows * blocks, columns / blocks});
  }

  /// For each distinct id, the sum of the rows of `d` that it met at each place in the window, side by side.
  Var summed_by_id(const Var& d, const Lookup& lookup) {
    const Dim count = distinct(lookup.index).ids.dim(0);
    Var total;
    for (const Var& index : places(lookup)) total = scatter_rows(d, index, count * lookup.length(), {.base = total});
    return view(total, {count, d.dim(1) * lookup.length()});
  }

  /// The current product, from one of `rows` with the weights of each place.
  Var product_by_place(const Var& rows, std::vector<Var> places) const {
    const int64_t length = std::ssize(places);
    const Var wide = matmul(rows, rearranged(r_->input("Y"), length, true), false, r_->attr<bool>("transpose_Y"),
                            r_->attr<double>("alpha"));
    const Var terms = view(wide, {wide.dim(0) * length, wide.dim(1) / length});
    for (Var& part : places) part = take_rows(terms, view(part, part.shape(), r_->output("Out").lod()));
    return length == 1 ? places.front() : sum(places);
  }

  Var product() {
    const auto lookup = weighed_lookup();
    if (!lookup || (lookup->windows && r_->attr<bool>("transpose_Y"))) return {};
    const Var rows = distinct_rows(*lookup);
    return product_by_place(rows, places(*lookup));
  }

  /// The terms that `split_by_place` picks can come straight from the product of the distinct rows.
  Var picked_terms() const {
    const Var terms = r_->input("X");
    const auto gather = terms.rank() == 2 ? source(terms, "take_rows") : std::nullopt;
    if (!gather || !own_gather(gather->output("Out")) || r_->attr<double>("fill") != 0) return {};
    const Var wide = gather->input("X");
    if (wide.rank() != 2 || !wide.dim(1).is_constant() || !terms.dim(1).is_constant() || terms.dim(1) == 0) return {};
    const auto [length, rest] = std::div(wide.dim(1).value(), terms.dim(1).value());
    if (length < 2 || length > longest_window || rest != 0) return {};
    const Var slots = gather->input("Index");
    const Var index = view(term_index(view(slots, {slots.dim(0), 1}), length), {terms.dim(0)});
    return take_rows(view(wide, {wide.dim(0) * length, terms.dim(1)}), take_rows(index, r_->input("Index"), -1));
  }

  /// A window is rounded as a whole, so its product is no sum of products of its rows.
  Var quantized_product() {
    const auto lookup = weighed_lookup();
    if (!lookup || lookup->windows) return {};
    const Var slots = distinct(lookup->index).slots;
    return take_rows(quantized_matmul(distinct_rows(*lookup), r_->input("Y"), r_->input("Scale"), r_->input("Balance")),
                     view(slots, slots.shape(), r_->output("Out").lod()));
  }

  Var weight_gradient() {
    const auto lookup = is_worthwhile(r_->output("Out")) ? lookup_in(r_->input("X")) : std::nullopt;
    if (!lookup || r_->attr<bool>("transpose_Y")) return {};
    const Var wide =
        matmul(distinct_rows(*lookup), summed_by_id(r_->input("Y"), *lookup), true, false, r_->attr<double>("alpha"));
    return rearranged(wide, lookup->length(), false);
  }

  static bool is_plain_scatter(const OpVars& op) { return flatten(op.op().inputs).size() == 2; }

  /// The sum for each distinct id of the rows of `d`, with the products that gave them moved behind it. Empty if there
  /// are none.
  Var gradient_by_id(const Var& d, Lookup lookup) {
    if (const auto total = same_shaped(d, "sum", true)) {
      std::vector<Var> terms;
      for (const Var& term : total->inputs("X")) terms.push_back(gradient_by_id(term, lookup));
      if (std::ranges::none_of(terms, &Var::operator bool)) return {};
      for (size_t k = 0; k < terms.size(); ++k)
        terms[k] = terms[k] ? terms[k] : summed_by_id(total->input("X", k), lookup);
      return sum(terms);
    }
    auto product = same_shaped(d, "matmul", true);
    if (const auto scatter = same_shaped(d, "scatter_rows", true);
        scatter && is_plain_scatter(*scatter) && is_window(scatter->input("Index"))) {
      lookup.windows = scatter->input("Index");
      product = source(scatter->input("Rows"), "matmul", true);
      if (product && (!product->attr<bool>("transpose_Y") || product->output("Out").dim(0) != lookup.windows.dim(0)))
        return {};
    }
    if (!product || product->attr<bool>("transpose_X") || !is_worthwhile(product->input("Y"))) return {};
    return matmul(summed_by_id(product->input("X"), lookup), rearranged(product->input("Y"), lookup.length(), true),
                  false, product->attr<bool>("transpose_Y"), product->attr<double>("alpha"));
  }

  Var table_gradient() {
    const Var index = r_->input("Index");
    if (!distinct_.contains(index.id()) || !is_plain_scatter(*r_) || r_->input("Rows").rank() != 2) return {};
    const Var rows = gradient_by_id(r_->input("Rows"), {{}, index, 0});
    return rows ? scatter_rows(rows, distinct(index).ids, r_->attr<Dim>("height")) : Var();
  }

  /// Adding a bias, or any such op on gathered rows and on values that all rows share, can come before the gather.
  Var before_gather() {
    std::vector<Var> inputs = vars_of(r_->program(), flatten(r_->op().inputs));
    if (inputs.empty() || r_->output("Out").shape() != inputs.front().shape() ||
        r_->op().schema->has_attribute("shape"))
      return {};
    const auto gather = own_gather(inputs.front());
    const auto is_shared = [&](const Var& var) {
      return var.rank() <= 2 && var.lod().empty() &&
             (var.rank() == 0 || broadcast_offset(r_->op(), var.type(), 2) == 1 || var.dim(0) == 1);
    };
    if (!gather || inputs.front().rank() != 2 || !std::all_of(inputs.begin() + 1, inputs.end(), is_shared)) return {};
    inputs.front() = gather->input("X");
    return take_rows(r_->builder().clone_op(r_->op(), inputs), gather->input("Index"));
  }

  Rewriter* r_ = nullptr;
  std::unordered_map<VarId, Distinct> distinct_;
};

}  // namespace

void project_distinct_ids(Program& program) {
  const auto has = [&](std::string_view type) { return std::ranges::contains(program.ops(), type, &OpDesc::type); };
  if (!has("checked_index") || !(has("matmul") || has("quantized_matmul"))) return;
  Projection projection;
  const bool changed = rewrite(program, [&](Rewriter& r) {
    if (r.is("scan")) return projection.gather_in_steps(r);
    if (const Var result = projection.rewritten(r))
      r.replace(view(result, r.output("Out").shape(), r.output("Out").lod()));
  });
  if (!changed) return;
  merge_common_subexpressions(program);
  remove_dead_code(program);
}

void split_window_products(Program& program) {
  Projection projection;
  rewrite(program, [&](Rewriter& r) {
    if (const Var result = r.is("matmul") ? projection.split_by_place(r) : Var()) r.replace(result);
  });
}

}  // namespace lodc
