#include "lodc/operators/portable/convolution.h"
#include "lodc/operators/dense/indexing.h"
#include "lodc/operators/dense/slicing.h"
#include "lodc/operators/dense/sorting.h"
#include "lodc/operators/nn/window_support.h"
#include "lodc/operators/portable/quantized.h"
#include "lodc/operators/quantized/quantized.h"

namespace lodc {
namespace {

using kernels::Activation;
using kernels::Fold;

/// Asks for room for each of `workers` threads to pad so many channels.
void lower_bands(Lowering& lowering, Dim channels, Dim workers) {
  constexpr int64_t most_workers = 64;  // the room is settled before the thread count is
  constexpr int64_t cached = 16 << 10;
  constexpr int64_t fewest_places = 192;
  const SlidingWindow window = window_of(lowering);
  const Type& x = lowering.input("X");
  const bool in_place = window.is_one_pixel() && window.places == Shape{x.dim(2), x.dim(3)};
  const Dim width = max(window.places[1], 1);
  const Dim copies = channels * PaddedBands::phases(window) * window.size[1];
  const Dim rows =
      min(window.places[0], max(cached / copies / width - PaddedBands::halo(window), fewest_places / width + 2));
  // An odd number of cache lines, so that the copies fall into different sets.
  const Dim copy =
      in_place ? 0
               : PaddedBands::whole_vectors((rows + PaddedBands::halo(window)) * width / 2) * 2 + kernels::max_lanes;
  workers = in_place ? most_workers : min(workers, most_workers);
  lowering.sizes = {window.before[0], window.before[1], window.places[0], window.places[1], channels, rows, copy,
                    workers};
  lowering.scratch_bytes = PaddedBands::whole_vectors(channels * window.taps()) * sizeof(int64_t) +
                           workers * copies * copy * size_of(x.dtype);
}

/// Int8 filters have no kernel of their own for that.
bool is_depthwise(const OpView& op) {
  const Type& filter = op.input("Filter");
  return filter.dim(0) == op.attr<int64_t>("groups") && filter.dim(1) == 1 && filter.dtype != i8;
}

WindowParams lower_convolve(Lowering& lowering) {
  WindowParams p{window_of(lowering), {}, lowering.attr<int64_t>("groups")};
  const Type& filter = lowering.input("Filter");
  if (is_depthwise(lowering)) {
    p.fold = Fold::sum;
    lowering.sizes = p.window.before;
  } else {
    constexpr int64_t least_share = 2048;
    lower_bands(lowering, filter.dim(1), lowering.output("Out").numel() / least_share + 1);
  }
  return p;
}

/// The scratch memory of one thread that pads so many channels.
Dim room_for_one_band(const OpView& op, Dim channels) {
  Lowering alone(op.program(), op.op(), Device::reference);
  lower_bands(alone, channels, 1);
  return alone.scratch_bytes;
}

Type maps_type(InferShapeContext& context, const Type& filter) {
  const Type& x = context.input("X");
  const SlidingWindow window = window_of(context);
  require_images(x);
  require_filters(context, x, filter, context.attr<int64_t>("groups"));
  context.require_same_shape({filter.dim(2), filter.dim(3)}, {window.size[0], window.size[1]}, "a filter and kernels");
  return {x.dtype, {x.dim(0), filter.dim(0), window.places[0], window.places[1]}};
}

void infer_correlate(InferShapeContext& context) {
  const Type& maps = context.input("Maps");
  const SlidingWindow window = window_of(context);
  const Dim channels = context.input("X").dim(1) / std::max<int64_t>(context.attr<int64_t>("groups"), 1);
  const Type filter{maps.dtype, {maps.dim(1), channels, window.size[0], window.size[1]}};
  context.require_same_shape(maps_type(context, filter).shape, maps.shape, "the places of the windows and Maps");
  context.set_output("Out", filter);
}

/// A matrix for each group, whose rows are those of `v`.
Var grouped(const Var& v, int64_t groups) {
  const Dim columns = v.type().numel(1, v.rank());
  return view(v, groups == 1 ? Shape{v.dim(0), columns} : Shape{groups, v.dim(0) / groups, columns});
}

Var swap_first_axes(const Var& v) {
  if (v.dim(0) != 1 && v.dim(1) != 1) return transpose(v, {1, 0, 2, 3});
  return view(v, {v.dim(1), v.dim(0), v.dim(2), v.dim(3)});
}

/// With a stride of 1, the gradient of the images is a convolution too, with the filters turned round.
Var apply_turned_filters(const Var& maps, const Var& filter, SlidingWindow window, int64_t groups,
                         const Shape& images) {
  const Dim each = filter.dim(0) / groups;
  const Var turned = slice(view(filter, {groups, each, filter.dim(1), window.taps()}), 3, to_end, to_start, -1);
  for (int axis = 0; axis < 2; ++axis) {
    window.before[axis] = window.reach(axis) - 1 - window.before[axis];
    window.places[axis] = images[2 + axis];
  }
  const Shape shape{groups * filter.dim(1), each, window.size[0], window.size[1]};
  return apply_filters(maps, view(transpose(turned, {0, 2, 1, 3}), shape), window, groups);
}

void set_images_gradient(GradOpMaker& g, const Var& maps, const Var& filter) {
  const Var x = g.input("X");
  const SlidingWindow window = window_of(g);
  const int64_t groups = g.attr<int64_t>("groups");
  if (window.strides == Ints{1, 1})
    return g.set_input_grad("X",
                            view(apply_turned_filters(maps, filter, window, groups, x.shape()), x.shape(), x.lod()));
  const Var columns = matmul(grouped(filter, groups), grouped(swap_first_axes(maps), groups), true);
  const Shape shape{x.dim(1) * window.taps(), x.dim(0), window.places[0], window.places[1]};
  g.set_input_grad("X", view(col2im(view(columns, shape), window, x.shape()), x.shape(), x.lod()));
}

Var correlate(const Var& images, const Var& maps, const SlidingWindow& window, int64_t groups) {
  // `correlate` lays its vectors along a map, and takes the taps of one channel at a time. For small maps, and for one
  // tap, a product over the whole batch is faster.
  constexpr int64_t fewest_places = 144;
  const Dim places = product(window.places);
  if (window.taps() > 1 && (!places.is_constant() || places.value() >= fewest_places))
    return append_op("correlate", {{"X", images}, {"Maps", maps}}, attributes_of(window, {"groups", groups}));
  return matmul(grouped(swap_first_axes(maps), groups), grouped(im2col(images, window), groups), false, true);
}

void set_gradient(GradOpMaker& g, const char* slot, const Var& elements) {
  g.set_input_grad(slot, view(elements, g.input(slot).shape(), g.input(slot).lod()));
}

void infer_finished_maps(InferShapeContext& context, const Type& filter) {
  const Type maps = maps_type(context, filter);
  for (const std::string slot : {"Scale", "Shift", "Addend", "Alpha"}) {
    if (!context.has_input(slot)) continue;
    context.require_same_dtype(maps, context.input(slot));
    context.require_same_shape(context.input(slot).shape, slot == "Addend" ? maps.shape : Shape{maps.dim(1)},
                               slot + " and the maps");
  }
  const auto activation = context.choice<Activation>("activation");
  const auto& constants = context.attr<Reals>("constants");
  const size_t count = activation == Activation::gate ? 4 : activation == Activation::clip ? 2 : 0;
  require(constants.size() == count, "its activation takes {} constants, not {}", count, constants.size());
  require(count == 0 || constants[0] <= constants[1], "the lower bound must not be above the upper");
  require(context.has_input("Alpha") == (activation == Activation::leak), "a leak, and nothing else, needs Alpha");
  context.set_output("Out", maps);
}

void expand_finished_maps(Expansion& e, const Var& filter) {
  const auto& [scales, shifts, addend, alpha, activation, constants] = finishing_of(e);
  Var x = apply_filters(e.input("X"), filter, window_of(e), e.attr<int64_t>("groups"));
  if (scales) x = elementwise_mul(x, scales, 1);
  if (shifts) x = elementwise_add(x, shifts, 1);
  if (addend) x = x + view(addend, x.shape());
  if (activation == "clip") x = clip(x, constants[0], constants[1]);
  if (activation == "gate") x = x * clip(scale(x, constants[2], constants[3]), constants[0], constants[1]);
  e.set_output("Out", alpha ? where(x > 0, x, elementwise_mul(x, alpha, 1)) : x);
}

OpSchema convolution_schema(const char* type, const char* summary, const char* example) {
  return window_schema(OpSchema(type, summary).example(example).input("X", "[batch, channels, height, width].", floats))
      .attr("groups", 1);
}

void count_filtering(const OpView& op, Cost& cost) {
  cost.operations = op.output("Out").numel() * op.input("Filter").numel(1, 4) * 2;
}

Exportable with_one_band(const Exportable& rule) {
  return rule.with(&Exportable::scratch_bytes, [](const OpView& op) {
    return is_depthwise(op) ? 0 : room_for_one_band(op, op.input("Filter").dim(1));
  });
}

OpSchema filtering_schema(const char* type, const char* summary, const char* example) {
  return with_float_kernels(convolution_schema(type, summary, example)
                                .input("Filter", "[filters, channels / groups, height, width].", floats)
                                .cost(count_filtering),
                            [](const KernelContext& k, const auto& machine) { convolve_kernel(k, machine); })
      .trait(with_one_band(portable<WindowParams>("convolution.h", "convolve_kernel(k, machine)")));
}

/// Adds the inputs and attributes of FinishingSteps, and the lowering rule.
OpSchema with_finishing(OpSchema schema) {
  constexpr SlotOptions optional{.types = float_types, .optional = true};
  return schema.input("Scale", "One for each filter, as are Shift and Alpha.", optional)
      .input("Shift", "", optional)
      .input("Addend", "Has the shape of Out.", optional)
      .input("Alpha", "", optional)
      .choice(
          "activation", {"none", "clip", "leak", "gate"},
          "Of y: y itself; clip(y, low, high); y if it is positive, otherwise Alpha * y; or y * clip(a * y + b, low, "
          "high).")
      .attr("constants", Reals{}, "Those of low, high, a and b that the activation has.")
      .lower([](Lowering& lowering) {
        WindowParams p = lower_convolve(lowering);
        p.activation = lowering.choice<Activation>("activation");
        std::ranges::copy(lowering.attr<Reals>("constants"), p.constants.begin());
        lowering.params = std::move(p);
      });
}

}  // namespace

void require_filters(Requirements& needs, const Type& images, const Type& filter, int64_t groups) {
  require(filter.rank() == 4, "Filter must be [filters, channels / groups, height, width]");
  require(groups >= 1, "groups must be at least 1, not {}", groups);
  needs.require_same_dtype(images, filter);
  needs.require_equal(images.dim(1), filter.dim(1) * groups, "the channels of Input and those of Filter times groups");
  needs.require_equal(filter.dim(0), filter.dim(0) / groups * groups, "the filters and those that make equal groups");
}

OpSchema convolve_op() {
  return filtering_schema("convolve",
                          "The product of filters with what `im2col` gives, without making that. `conv2d` runs on it.",
                          "x = [[[[1, 2, 3]]]]; w = [[[[1, 10]]]]; convolve(x, w, kernels=[1, 2], places=[1, 3]) -> "
                          "[[[[21, 32, 3]]]]")
      .infer([](InferShapeContext& context) { context.set_output("Out", maps_type(context, context.input("Filter"))); })
      .gradient([](GradOpMaker& g) {
        set_gradient(g, "Filter",
                     correlate(g.input("X"), g.output_grad("Out"), window_of(g), g.attr<int64_t>("groups")));
        set_images_gradient(g, g.output_grad("Out"), g.input("Filter"));
      })
      .lower([](Lowering& lowering) { lowering.params = lower_convolve(lowering); });
}

OpSchema fused_convolve_op() {
  return with_finishing(
             filtering_schema(
                 "fused_convolve",
                 "An activation of `convolve` * Scale + Shift + Addend, worked out before the sums are stored.",
                 "x = [[[[1, 2]]]]; w = [[[[3]]]]; s = [2]; fused_convolve(x, w, s, kernels=[1, 1], "
                 "places=[1, 2], activation=\"clip\", constants=[0, 10]) -> [[[[6, 10]]]]"))
      .infer([](InferShapeContext& context) { infer_finished_maps(context, context.input("Filter")); })
      .differentiate_as([](Expansion& e) { expand_finished_maps(e, e.input("Filter")); });
}

OpSchema quantized_convolve_op() {
  OpSchema schema = convolution_schema("quantized_convolve",
                                       "`fused_convolve` with int8 filters, whose scales are Scale. What the window "
                                       "sees at one place is rounded as a row is for `quantized_matmul`.",
                                       "x = [[[[0.4, 255], [10, 0]]]]; w = i8[[[[1, 2], [3, 4]]]]; s = [0.5]; "
                                       "quantized_convolve(x, w, s, kernels=[2, 2], "
                                       "places=[1, 1]) -> [[[[270]]]]");
  schema
      .input("Filter",
             "[filters, channels / groups, height, width]. The size of each is a multiple of 4, up to 16,384.",
             {.types = {i8}})
      .cost(count_filtering);
  return with_kernels<float>(
             with_finishing(schema),
             [](const KernelContext& k, const Machine<float>& machine) { quantized_convolve_kernel(k, machine); })
      .input("Balance", "A factor for each pixel that a filter sees.",
             {.types = {f32}, .optional = true, .differentiable = false})
      .infer([](InferShapeContext& context) {
        const Type& filter = context.input("Filter");
        infer_finished_maps(context, filter.with_dtype(f32));
        const Dim depth = filter.numel(1, 4);
        require(filter.numel().is_constant() && depth.is_constant() && fits_quantized_filter(depth.value()),
                "a filter cannot have {} weights", depth);
        require(!context.has_input("Balance") || context.input("Balance").shape == Shape{depth},
                "Balance must have a number for each weight of a filter");
      })
      .differentiate_as([](Expansion& e) {
        const Shape& shape = e.input("Filter").shape();
        const Var filter = dequantize(e.input("Filter"), fill_constant(e.builder(), {shape[0]}, f32, 1));
        expand_finished_maps(
            e, e.has_input("Balance") ? filter * view(e.input("Balance"), {shape[1], shape[2], shape[3]}) : filter);
      })
      .trait(with_one_band(portable<WindowParams>("quantized.h", "quantized_convolve_kernel(k, machine)")));
}

OpSchema fold_windows_op() {
  return with_float_kernels(
             window_schema(
                 OpSchema("fold_windows", "Folds the pixels that a window covers in each channel. `pool2d` runs on it.")
                     .example("x = [[[[1, 2, 3]]]]; fold_windows(x, kernels=[1, 2], places=[1, 3]) -> [[[[3, 5, 3]]]]")
                     .input("X", "[batch, channels, height, width].", floats))
                 .choice("fold", {"sum", "max"}, "Of equal maxima, the first gets the gradient.")
                 .infer([](InferShapeContext& context) {
                   const Type& x = context.input("X");
                   require_images(x);
                   const Shape places = window_of(context).places;
                   context.set_output("Out", {x.dtype, {x.dim(0), x.dim(1), places[0], places[1]}});
                 })
                 .cost([](const OpView& op, Cost& cost) {
                   cost.operations = op.output("Out").numel() * window_of(op).taps();
                 })
                 .gradient([](GradOpMaker& g) {
                   const bool maximum = g.choice<Fold>("fold") == Fold::max;
                   set_gradient(g, "X", unfold_windows(g.output_grad("Out"), g.input("X"), window_of(g), maximum));
                 })
                 .lower([](Lowering& lowering) {
                   lowering.sizes = lowering.attr<Shape>("before");
                   lowering.params = WindowParams{window_of(lowering), lowering.choice<Fold>("fold")};
                 }),
             [](const KernelContext& k, const auto& machine) { fold_windows_kernel(k, machine); })
      .trait(portable<WindowParams>("convolution.h", "fold_windows_kernel(k, machine)"));
}

OpSchema correlate_op() {
  return with_float_kernels(
             convolution_schema("correlate",
                                "The gradient of `convolve`'s filters: for each tap, the sum of its pixels times Maps.",
                                "x = [[[[1, 2, 3]]]]; m = [[[[1, 10]]]]; correlate(x, m, kernels=[1, 2], places=[1, "
                                "2]) -> [[[[21, 32]]]]")
                 .input("Maps", "[batch, filters, places down, places across].", floats)
                 .infer(infer_correlate)
                 .cost([](const OpView& op, Cost& cost) {
                   cost.operations = op.input("Maps").numel() * op.output("Out").numel(1, 4) * 2;
                 })
                 .gradient([](GradOpMaker& g) {
                   set_gradient(
                       g, "Maps",
                       apply_filters(g.input("X"), g.output_grad("Out"), window_of(g), g.attr<int64_t>("groups")));
                   set_images_gradient(g, g.input("Maps"), g.output_grad("Out"));
                 })
                 .lower([](Lowering& lowering) {
                   lower_bands(lowering, 1, lowering.input("X").dim(1));
                   lowering.params = WindowParams{window_of(lowering), {}, lowering.attr<int64_t>("groups")};
                 }),
             [](const KernelContext& k, const auto& machine) { correlate_kernel(k, machine); })
      .trait(portable<WindowParams>("convolution.h", "correlate_kernel(k, machine)")
                 .with(&Exportable::scratch_bytes, [](const OpView& op) { return room_for_one_band(op, 1); }));
}

Var apply_filters(const Arg& images, const Var& filter, const SlidingWindow& window, int64_t groups) {
  // `convolve` lays its vectors along a map. If that is tiny, one product over the whole batch is faster.
  constexpr int64_t fewest_places = 8;
  const Dim places = product(window.places);
  if (!places.is_constant() || places.value() >= fewest_places || (groups > 1 && filter.dim(1) == 1))
    return append_op("convolve", {{"X", images}, {"Filter", filter}}, attributes_of(window, {"groups", groups}));
  const bool sees_whole_image = places == 1 && window.before == Shape{0, 0} && window.dilations == Ints{1, 1} &&
                                images.dim(2) == window.size[0] && images.dim(3) == window.size[1];
  if (sees_whole_image && groups == 1)
    return view(matmul(grouped(images, 1), grouped(filter, 1), false, true), {images.dim(0), filter.dim(0), 1, 1});
  const Var out = matmul(grouped(filter, groups), grouped(im2col(images, window), groups));
  return swap_first_axes(view(out, {filter.dim(0), images.dim(0), window.places[0], window.places[1]}));
}

Var fold_windows(const Arg& images, const SlidingWindow& window, bool maximum) {
  return unary("fold_windows", images, attributes_of(window, {"fold", maximum ? "max" : "sum"}));
}

Var unfold_windows(const Var& gradient, const Var& images, const SlidingWindow& window, bool maximum) {
  const Shape planes{images.dim(0) * images.dim(1), 1, images.dim(2), images.dim(3)};
  const Var d = view(gradient, {1, planes[0], window.places[0], window.places[1]});
  const Var seen = im2col(view(images, planes), window, -std::numeric_limits<double>::infinity());
  return col2im(maximum ? to_first_maximum(d, seen, 0) : broadcast_to(d, seen.shape()), window, planes);
}

Var to_first_maximum(const Var& gradient, const Var& values, int axis) {
  Shape along(values.rank(), 1);
  along[axis] = values.dim(axis);
  return where(equal(view(arange(Builder(values), along[axis]), along), arg_max(values, axis, true)), gradient, 0);
}

FinishingSteps finishing_of(const OpVars& convolution) {
  if (convolution.op().type() == "convolve") return {};
  return {convolution.input("Scale"),
          convolution.input("Shift"),
          convolution.input("Addend"),
          convolution.input("Alpha"),
          convolution.attr<std::string>("activation"),
          convolution.attr<Reals>("constants")};
}

Var convolve_and_finish(const OpVars& convolution, const FinishingSteps& steps) {
  Attributes attributes = attributes_of(window_of(convolution), {"groups", convolution.attr<int64_t>("groups")});
  attributes.insert(attributes.end(), {{"activation", steps.activation}, {"constants", steps.constants}});
  Inputs inputs{{"X", convolution.input("X")}, {"Filter", convolution.input("Filter")},
                {"Scale", steps.scale},        {"Shift", steps.shift},
                {"Addend", steps.addend},      {"Alpha", steps.alpha}};
  if (convolution.op().type() != "quantized_convolve") return append_op("fused_convolve", inputs, attributes);
  inputs.emplace_back("Balance", convolution.input("Balance"));
  return append_op("quantized_convolve", inputs, attributes);
}

}  // namespace lodc
