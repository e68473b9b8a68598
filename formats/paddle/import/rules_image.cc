// Convolution, pooling, resizing and normalisation.

#include "lodc/formats/paddle/import/rules.h"
#include "lodc/operators/nn/patches.h"
#include "lodc/operators/ops.h"

namespace lodc::paddle {
namespace {

bool is_channels_last(Call& call, const char* attribute) { return call.attr<std::string>(attribute, "NCHW") == "NHWC"; }

/// Runs `op`, which takes channels first, on images in the layout that the op names.
Var on_images(Call& call, const char* attribute, const Var& x, const std::function<Var(const Var&)>& op) {
  require(x.rank() == 4, "it needs images of rank 4, not {}", x);
  return is_channels_last(call, attribute) ? transpose(op(transpose(x, {0, 3, 1, 2})), {0, 2, 3, 1}) : op(x);
}

void conv2d_rule(Call& call) {
  Attributes attributes;
  if (call.attr<std::string>("padding_algorithm", "") == "SAME") {  // Paddle then does not dilate
    call.ignore({"dilations"});
    attributes.push_back({"dilations", Ints{1, 1}});
  }
  const auto convolve = [&](const Var& x) -> Var { return call.append("conv2d", {{"Input", x}}, attributes); };
  call.set("Output", on_images(call, "data_format", call.input("Input"), convolve));
}

Ints pair_of(Call& call, const char* name, int64_t fallback) {
  Ints pair = call.attr<Ints>(name, {});
  if (pair.empty()) return {fallback, fallback};
  require(pair.size() == 2, "its {} must have two sizes", name);
  return pair;
}

/// Top, bottom, left and right.
Ints explicit_paddings(Call& call) {
  const auto algorithm = call.attr<std::string>("padding_algorithm", "EXPLICIT");
  require(algorithm == "EXPLICIT" || algorithm == "VALID", "lodc cannot honour its attribute padding_algorithm = {}",
          quote(algorithm));
  const Ints given = call.attr<Ints>("paddings", {0, 0});
  require(given.size() == 2 || given.size() == 4, "its paddings must have two or four sizes");
  return algorithm == "VALID" ? Ints(4, 0) : given.size() == 4 ? given : Ints{given[0], given[0], given[1], given[1]};
}

/// Each pixel is multiplied by the filters, and the patches that this gives are added up.
Var spread_filters(Call& call, const Var& x) {
  const Var filter = call.input("Filter");
  const int64_t groups = call.attr<int64_t>("groups", 1);
  require(filter.rank() == 4 && groups > 0, "it cannot apply {} in {} groups", filter, groups);
  const Ints paddings = explicit_paddings(call);
  const SlidingWindow window{{filter.dim(2).value(), filter.dim(3).value()},
                             pair_of(call, "strides", 1),
                             pair_of(call, "dilations", 1),
                             {paddings[0], paddings[2]},
                             {x.dim(2), x.dim(3)}};
  window.check();
  const Ints extra = pair_of(call, "output_padding", 0);
  const Shape given = call.attr<Shape>("output_size", {});
  Shape shape{x.dim(0), filter.dim(1) * groups};
  for (size_t axis = 0; axis < 2; ++axis) {
    const Dim reached = (window.places[axis] - 1) * window.strides[axis] + window.reach(static_cast<int>(axis));
    shape.push_back(given.size() == 2 ? given[axis]
                                      : reached - paddings[2 * axis] - paddings[2 * axis + 1] + extra[axis]);
  }
  const Var pixels =
      view(transpose(without_lod(x), {1, 0, 2, 3}), {groups, x.dim(1) / groups, x.dim(0) * x.dim(2) * x.dim(3)});
  const Var patches = matmul(view(filter, {groups, filter.dim(0) / groups, filter.type().numel(1, 4)}), pixels, true);
  return col2im(view(patches, {shape[1] * window.taps(), x.dim(0), x.dim(2), x.dim(3)}), window, shape);
}

void conv2d_transpose(Call& call) {
  call.set("Output",
           on_images(call, "data_format", call.input("Input"), std::bind_front(spread_filters, std::ref(call))));
}

Var adaptive_pool(Call& call, Var x, const std::string& kind) {
  constexpr int64_t most_cells = 64;
  const Ints cells = call.attr("global_pooling", false) ? Ints{1, 1} : pair_of(call, "ksize", 1);
  require(cells[0] > 0 && cells[1] > 0, "its ksize must be positive");
  call.ignore({"ksize", "strides", "paddings", "padding_algorithm", "ceil_mode", "exclusive"});
  const auto pool = [&](const Var& part, const Ints& window) -> Var {
    return append_op("pool2d", {{"X", part}},
                     {{"pooling_type", kind},
                      {"global_pooling", window.empty()},
                      {"ksize", window},
                      {"strides", window.empty() ? Ints{1, 1} : window}});
  };
  if (cells == Ints{1, 1}) return pool(x, {});
  const auto divides = [&](int k) { return x.dim(k + 2).is_constant() && x.dim(k + 2).value() % cells[k] == 0; };
  if (divides(0) && divides(1)) return pool(x, {x.dim(2).value() / cells[0], x.dim(3).value() / cells[1]});

  for (const int axis : {2, 3}) {
    const int64_t count = cells[axis - 2];
    require(count <= most_cells, "lodc pools adaptively to at most {} uneven cells a side, not {}", most_cells, count);
    std::vector<Var> strips;
    for (int64_t k = 0; k < count; ++k) {
      const Var strip = slice(x, axis, x.dim(axis) * k / count, (x.dim(axis) * (k + 1) + count - 1) / count);
      strips.push_back(kind == "max" ? reduce_max(strip, {axis}, true) : reduce_mean(strip, {axis}, true));
    }
    x = concat(strips, axis);
  }
  return x;
}

Var pool(Call& call, const Var& x) {
  const bool averages = call.attr<std::string>("pooling_type") == "avg";
  if (call.attr("adaptive", false)) {
    // Paddle's own layers use max_pool2d_with_index for this, and its pool2d gets it wrong.
    require(averages, "lodc cannot honour its attribute adaptive for a maximum");
    return adaptive_pool(call, x, "avg");
  }
  if (call.attr("global_pooling", false) || call.attr<std::string>("padding_algorithm", "") == "SAME") {
    return call.append("pool2d", {{"X", x}});
  }
  // Paddle's count of places rounds towards zero, so it keeps one window that is a little larger than the image.
  const Ints around = explicit_paddings(call);
  Ints overhang(4, 0);
  for (const int axis : {0, 1}) {
    const Dim lacking = pair_of(call, "ksize", 1)[axis] - x.dim(axis + 2) - around[2L * axis] - around[2L * axis + 1];
    if (lacking.is_constant() && lacking.value() < pair_of(call, "strides", 1)[axis])
      overhang[2L * axis + 1] = std::max<int64_t>(lacking.value(), 0);
  }
  // From Paddle 2 on, an average that counts the padding still leaves out what hangs over it.
  const bool hangs = call.attr("ceil_mode", false) || overhang != Ints(4, 0);
  if (hangs && averages && !call.attr("exclusive", true) && !is_before(call, 2)) {
    return call.append("pool2d", {{"X", pad(x, {0, 0, 0, 0, around[0], around[1], around[2], around[3]})}},
                       {{"paddings", overhang}, {"padding_algorithm", "EXPLICIT"}, {"exclusive", true}});
  }
  if (overhang == Ints(4, 0)) return call.append("pool2d", {{"X", x}});
  std::ranges::transform(overhang, around, overhang.begin(), std::plus());
  return call.append("pool2d", {{"X", x}}, {{"paddings", overhang}, {"padding_algorithm", "EXPLICIT"}});
}

Var max_pool(Call& call, const Var& x) {
  return call.attr("adaptive", false) ? adaptive_pool(call, x, "max") : call.append("pool2d");
}

Var maxout(Call& call, const Var& x) {
  const int axis = x.type().axis(call.attr<int64_t>("axis", 1));
  const int64_t groups = call.attr<int64_t>("groups");
  require(groups > 0, "its groups must be positive");
  Shape shape = x.shape();
  shape[axis] = shape[axis] / groups;
  shape.insert(shape.begin() + axis + 1, groups);
  return reduce_max(view(x, shape), {axis + 1});
}

/// `paddings` has what goes before and after each axis in turn.
Var padded(Call& call, Var x, const Shape& paddings, const char* value) {
  const auto mode = call.attr<std::string>("mode", "constant");
  const double fill = call.attr(value, 0.0);
  if (mode == "constant") return pad(x, paddings, fill);
  require(mode == "reflect" || mode == "edge" || mode == "replicate", "lodc cannot honour its attribute mode = {}",
          quote(mode));
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim before = paddings[2L * axis];
    const Dim size = before + x.dim(axis) + paddings[2L * axis + 1];
    if (size == x.dim(axis)) continue;
    const Var last = extent(call.builder(), x.dim(axis) - 1);
    const Var place = arange(call.builder(), size) - extent(call.builder(), before);
    const Var inside = elementwise_min(elementwise_max(place, scalar_like(place, 0)), last);
    x = gather(x, mode == "reflect" ? inside * 2 - place : inside, axis);
  }
  return x;
}

Var pad_sides(Call& call, const Var& x) {
  const bool is_3d = call.op().type == "pad3d";
  Shape sides = call.sizes("paddings", {"Paddings"});
  require(x.rank() == (is_3d ? 5 : 4) && std::ssize(sides) == 2L * (x.rank() - 2), "it cannot pad {} by {}", x, sides);
  if (is_3d) std::swap_ranges(sides.begin(), sides.begin() + 2, sides.end() - 2);  // it lists the width first
  sides.insert(sides.begin(), 2, 0);
  sides.insert(call.attr<std::string>("data_format", "NCHW").ends_with('C') ? sides.end() : sides.begin(), 2, 0);
  return padded(call, x, sides, is_3d ? "value" : "pad_value");
}

/// One axis of an image, at another size. Paddle works the places out in f32. `scale` is 0 if they follow from sizes.
Var resized(Call& call, const Var& x, int axis, Dim size, double scale) {
  const Builder builder = call.builder();
  const bool corners = call.attr("align_corners", true);
  const bool centres = call.attr<int64_t>("align_mode", 1) == 0 && !corners;
  const Dim corner = corners ? 1 : 0;
  const Var ratio = scale > 0 && !corners
                        ? fill_constant(builder, {}, f32, 1 / scale)
                        : extent(builder, x.dim(axis) - corner, f32) / extent(builder, max(size - corner, 1), f32);
  const Var steps = cast(arange(builder, size), f32);
  const auto pixels = [&](const Var& place) {
    return gather(x, elementwise_min(cast(place, i64), extent(builder, x.dim(axis) - 1)), axis);
  };
  if (call.op().type.starts_with("nearest")) return pixels(steps * ratio + (corners ? 0.5 : 0));

  // Paddle takes the first pixel for an axis of one, wherever its centre is.
  const Var place =
      centres ? relu((steps + 0.5) * ratio * extent(builder, min(size - 1, 1), f32) - 0.5) : steps * ratio;
  const Var low = pixels(place);
  return low + elementwise_mul(pixels(place + 1) - low, cast(place - floor(place), x.dtype()), axis);
}

Var interpolate(Call& call, const Var& x) {
  const std::string& type = call.op().type;
  const std::string method = type.substr(0, type.find('_'));
  require(call.attr("interp_method", method) == method, "its interp_method must be {}", method);
  call.ignore({"out_d"});
  Shape sizes = call.sizes("", {"SizeTensor", "OutSize"});
  const Shape listed{call.attr<Dim>("out_h", 0), call.attr<Dim>("out_w", 0)};
  Reals scales = call.attr<Reals>("scale", {});
  if (call.has("Scale")) scales = {call.real("scale", "Scale", 0)};
  scales.resize(2, scales.empty() ? 0 : scales.front());
  for (int axis = 0; axis < 2 && sizes.size() < 2; ++axis) {
    // A float is a whole number over a power of two.
    constexpr int64_t unit = 1 << 24;
    const Dim in = x.dim(axis + 2);
    const double scale = scales[axis];
    sizes.push_back(scale <= 0                   ? listed[axis]
                    : scale == std::floor(scale) ? in * convert_exactly<int64_t>(scale)
                                                 : in * convert_exactly<int64_t>(std::ceil(scale * unit)) / unit);
  }
  if (!type.ends_with("_v2") || call.has("SizeTensor")) scales = {0, 0};
  return resized(call, resized(call, x, 3, sizes[1], scales[1]), 2, sizes[0], scales[0]);
}

/// A rule from X to Out, in either layout.
Rule of_images(const char* layout, Var (*op)(Call&, const Var&)) {
  return of_x(
      [=](Call& call, const Var& x) { return on_images(call, layout, x, std::bind_front(op, std::ref(call))); });
}

void batch_norm_rule(Call& call) {
  const bool always_trains = call.attr("trainable_statistics", false);
  const bool is_test = call.attr("is_test", false) && !always_trains;
  const bool frozen = call.attr("use_global_stats", false);
  // Paddle 2 sets both for inference, and training mode must be able to undo that.
  const bool global = frozen && !is_test;
  const OpResult result = call.append("batch_norm", {},
                                      {{"is_test", is_test},
                                       {"use_global_stats", global},
                                       {"data_layout", is_channels_last(call, "data_layout") ? "NHWC" : "NCHW"}});
  call.set("Y", result["Y"]);
  for (const std::string slot : {"Mean", "Variance"})
    call.set(slot + "Out", is_test || frozen ? call.input(slot) : result[slot + "Out"]);
}

/// `x` times Scale plus Bias, where the op has them, for each channel.
Var scaled_channels(Call& call, Var x, int axis) {
  if (call.has("Scale")) x = elementwise_mul(x, call.input("Scale"), axis);
  return call.has("Bias") ? elementwise_add(x, call.input("Bias"), axis) : x;
}

void group_norm(Call& call) {
  const auto normalize = [&](const Var& x) {
    const Dim groups = call.op().type == "group_norm" ? call.attr<Dim>("groups") : x.dim(1);
    require(!groups.is_constant() || groups.value() > 0, "its groups must be positive");
    const Var rows = view(x, {x.dim(0) * groups, x.dim(1) / groups * x.type().numel(2, x.rank())});
    return scaled_channels(call, view(layer_norm(rows, {}, {}, 1, call.attr("epsilon", 1e-5)), x.shape(), x.lod()), 1);
  };
  const Var x = call.input("X");
  call.set("Y", is_channels_last(call, "data_layout") ? on_images(call, "data_layout", x, normalize) : normalize(x));
}

Var local_response_norm(Call& call, const Var& x) {
  const int64_t width = call.attr<int64_t>("n", 5);
  const Var squares = view(square(x), {x.dim(0), 1, x.dim(1), x.dim(2) * x.dim(3)});
  const Var means = append_op("pool2d", {{"X", squares}},
                              {{"pooling_type", "avg"},
                               {"exclusive", false},
                               {"ksize", Ints{width, 1}},
                               {"paddings", Ints{(width - 1) / 2, width / 2, 0, 0}}});
  const Var divisor =
      scale(view(means, x.shape()), call.attr("alpha", 1e-4) * static_cast<double>(width), call.attr("k", 2.0));
  return x * pow(divisor, -call.attr("beta", 0.75));
}

void dropout_rule(Call& call) {
  call.ignore({"seed", "fix_seed", "Seed"});
  call.become("dropout");
}

}  // namespace

Rules image_rules() {
  Rules rules;
  add(rules, "conv2d depthwise_conv2d", conv2d_rule);
  add(rules, "conv2d_transpose depthwise_conv2d_transpose", conv2d_transpose);
  add(rules, "pool2d", of_images("data_format", pool));
  add(rules, "max_pool2d_with_index", of_images("data_format", max_pool));
  add(rules, "maxout", of_x(maxout));
  add(rules, "im2sequence", same_name);
  add(rules, "pad2d pad3d", of_x(pad_sides));
  add(rules, "nearest_interp nearest_interp_v2 bilinear_interp bilinear_interp_v2",
      of_images("data_layout", interpolate));

  add(rules, "batch_norm", batch_norm_rule);
  add(rules, "layer_norm", same_name);
  add(rules, "group_norm instance_norm", group_norm);
  add(rules, "affine_channel", of_x([](Call& call, const Var& x) {
        return scaled_channels(call, x, is_channels_last(call, "data_layout") ? x.rank() - 1 : 1);
      }));
  add(rules, "lrn", of_images("data_format", local_response_norm));
  add(rules, "dropout", dropout_rule);
  return rules;
}

}  // namespace lodc::paddle
