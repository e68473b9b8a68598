#include "lodc/operators/nn/image.h"

#include "lodc/operators/dense/indexing.h"
#include "lodc/operators/dense/sorting.h"
#include "lodc/operators/nn/layer_support.h"
#include "lodc/operators/nn/window_support.h"

namespace lodc {
namespace {

constexpr const char* images_doc = "[batch, channels, height, width].";

/// Sets where the window stops, given the padding at the top, bottom, left and right.
void place(SlidingWindow& window, const Type& images, const Shape& paddings, Requirements& needs,
           bool ceil_mode = false) {
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t stride = window.strides[axis];
    const Dim before = paddings[size_t{2} * axis];
    const Dim after = paddings[size_t{2} * axis + 1];
    const Dim size = images.dim(2 + axis);
    needs.require_at_most(window.reach(axis), size + before + after,
                          axis == 0 ? "the window's height" : "the window's width");
    Dim places = (size + before + after - window.reach(axis) + (ceil_mode ? stride - 1 : 0)) / stride + 1;
    // Rounding up must not add a window that starts past the image.
    if (ceil_mode && max(after + stride, window.reach(axis)) != window.reach(axis))
      places = min(places, (size + before + (stride - 1)) / stride);
    window.before[axis] = before;
    window.places[axis] = places;
  }
}

void require_paddings(const Ints& paddings) {
  require(std::ranges::all_of(paddings, [](int64_t padding) { return padding >= 0; }),
          "paddings cannot be negative, but are {}", paddings);
}

enum class Padding : uint8_t { given, same, valid };

OpSchema& add_sliding(OpSchema& schema) {
  return schema.attr("strides", Ints{1, 1})
      .attr("paddings", Ints{0, 0}, "For the height and the width; or top, bottom, left and right.")
      .choice("padding_algorithm", {"EXPLICIT", "SAME", "VALID"},
              "Use `paddings`; or pad so that each size is divided by its stride, rounding up; or do not pad.");
}

/// Top, bottom, left and right.
Shape paddings_of(const OpAttributes& op, const Type& images, const SlidingWindow& window) {
  const auto algorithm = op.choice<Padding>("padding_algorithm");
  if (algorithm == Padding::valid) return {0, 0, 0, 0};
  if (algorithm == Padding::given) {
    const auto& given = op.attr<Ints>("paddings");
    require(given.size() == 2 || given.size() == 4, "paddings must be two numbers or four, not {}", given);
    require_paddings(given);
    return given.size() == 4 ? Shape(given.begin(), given.end()) : Shape{given[0], given[0], given[1], given[1]};
  }
  Shape paddings;
  for (int axis = 0; axis < 2; ++axis) {
    const Dim size = images.dim(2 + axis);
    const int64_t stride = window.strides[axis];
    const Dim total = max((size - 1) / stride * stride + window.reach(axis) - size, 0);
    paddings.insert(paddings.end(), {total / 2, total - total / 2});
  }
  return paddings;
}

void expand_conv2d(Expansion& e) {
  const Var x = e.input("Input");
  const Var filter = e.input("Filter");
  require_images(x.type());
  const int64_t groups = e.attr<int64_t>("groups");
  require_filters(e, x.type(), filter.type(), groups);
  SlidingWindow window{
      {filter.dim(2).value(), filter.dim(3).value()}, e.attr<Ints>("strides"), e.attr<Ints>("dilations")};
  window.check();
  place(window, x.type(), paddings_of(e, x.type(), window), e);
  const Var out = apply_filters(x, filter, window, groups);
  e.set_output("Output", view(out, out.shape(), x.lod()));
}

OpSchema conv2d_op() {
  OpSchema schema("conv2d", "Slides filters over images, without flipping them.");
  return add_sliding(schema)
      .example("x = [[[[1, 2, 3], [4, 5, 6]]]]; w = [[[[1, 0], [0, 10]]]]; conv2d(x, w) -> [[[[51, 62]]]]")
      .onnx("Conv")
      .input("Input", images_doc, floats)
      .input("Filter", "[filters, channels / groups, height, width].", floats)
      .output("Output", "Has a channel for each filter, and the LoD of Input.")
      .attr("dilations", Ints{1, 1})
      .attr("groups", 1, "Channels and filters are dealt into this many groups that do not meet.")
      .expand(expand_conv2d);
}

class PoolWindows {
 public:
  PoolWindows(const OpVars& op, Requirements& needs)
      : x_(op.input("X")),
        maximum_(op.attr<std::string>("pooling_type") == "max"),
        global_(op.attr<bool>("global_pooling")),
        window_{op.attr<Ints>("ksize"), op.attr<Ints>("strides")} {
    require_images(x_.type());
    needs.require_at_most(1, x_.dim(2) * x_.dim(3), "an image cannot be empty: the number of its windows");
    if (global_) {
      window_.places = {1, 1};
      return;
    }
    window_.check();
    const Shape paddings = paddings_of(op, x_.type(), window_);
    for (size_t side = 0; side < paddings.size(); ++side)
      needs.require_at_most(paddings[side], window_.size[side / 2] - 1, "a padding");
    place(window_, x_.type(), paddings, needs, op.attr<bool>("ceil_mode"));
    const bool overhangs = op.attr<bool>("ceil_mode") || paddings != Shape(4, 0);
    uneven_ = overhangs && op.attr<bool>("exclusive");
  }

  Var pooled() const {
    const Var folded = !global_   ? fold_windows(x_, window_, maximum_)
                       : maximum_ ? reduce_max(planes(), {1})
                                  : reduce_sum(planes(), {1});
    return view(maximum_ ? folded : folded / counts(), {x_.dim(0), x_.dim(1), window_.places[0], window_.places[1]},
                x_.lod());
  }

  Var gradient(const Var& incoming) const {
    const Var d = view(incoming, global_ ? Shape{planes().dim(0), 1} : incoming.shape());
    const Var spread = !global_   ? unfold_windows(maximum_ ? d : d / counts(), x_, window_, maximum_)
                       : maximum_ ? to_first_maximum(d, planes(), 1)
                                  : broadcast_to(d / counts(), planes().shape());
    return view(spread, x_.shape(), x_.lod());
  }

 private:
  Var planes() const { return view(x_, {x_.dim(0) * x_.dim(1), x_.dim(2) * x_.dim(3)}); }

  Var counts() const {
    if (!uneven_) return extent(Builder(x_), global_ ? x_.dim(2) * x_.dim(3) : window_.taps(), x_.dtype());
    return fold_windows(fill_constant(Builder(x_), {1, 1, x_.dim(2), x_.dim(3)}, x_.dtype(), 1), window_, false);
  }

  Var x_;
  bool maximum_;
  bool global_;
  /// Windows differ in how many pixels they average.
  bool uneven_ = false;
  SlidingWindow window_;
};

OpSchema pool2d_op() {
  OpSchema schema("pool2d", "The maximum or the average of each window of each channel.");
  return add_sliding(schema)
      .example(
          "x = [[[[1, 2, 3], [4, 9, 6]]]]; pool2d(x, ksize=[2, 2], strides=[2, 2], ceil_mode=true) -> [[[[9, 6]]]]")
      .input("X", images_doc, floats)
      .output("Out", "Has the LoD of X.")
      .choice("pooling_type", {"max", "avg"}, "Of equal maxima, the first gets the gradient.")
      .attr("ksize", Ints{}, "The window's height and width. Each must be more than its padding.")
      .attr("global_pooling", false, "The window is the whole image.")
      .attr("exclusive", true, "An average divides by the pixels that the window covers, not by its whole size.")
      .attr("ceil_mode", false, "Keep a last window that hangs over the edge, if it starts inside the image.")
      .expand([](Expansion& e) { e.set_output("Out", PoolWindows(e, e).pooled()); })
      .gradient([](GradOpMaker& g) {
        Requirements known_from_the_op;
        g.set_input_grad("X", PoolWindows(g, known_from_the_op).gradient(g.output_grad("Out")));
      });
}

/// How many places the window stops at, down and across, within the real size of each image.
Var real_places(Expansion& e, const SlidingWindow& window, const Ints& paddings) {
  const auto& shrink = e.attr<Ints>("out_stride");
  require(shrink.size() == 2 && shrink[0] >= 1 && shrink[1] >= 1, "out_stride must be two positive numbers, not {}",
          shrink);
  e.require_same_shape(e.input("Y").shape(), {e.input("X").dim(0), 2}, "Y and two sizes for each image");
  const auto pair = [&](const Ints& values) { return constant(e.builder(), LoDTensor::from(values).converted(f64)); };
  const Var sizes = -floor(-cast(e.input("Y"), f64) / pair(shrink));
  const Var room = sizes + pair({paddings[0], paddings[1]}) + pair({paddings[2], paddings[3]}) - pair(window.size);
  // An image that is smaller than the window has no places, but a negative size stays wrong.
  return cast(where(sizes >= 0, relu(floor(room / pair(window.strides)) + 1), -1), i64);
}

void expand_im2sequence(Expansion& e) {
  const Var x = e.input("X");
  require_images(x.type());
  const auto& paddings = e.attr<Ints>("paddings");
  require(paddings.size() == 4, "paddings must be top, left, bottom and right, not {}", paddings);
  require_paddings(paddings);
  SlidingWindow window{e.attr<Ints>("kernels"), e.attr<Ints>("strides")};
  window.check();
  place(window, x.type(), {paddings[0], paddings[2], paddings[1], paddings[3]}, e);

  const Shape grids{x.dim(0), window.places[0], window.places[1]};
  const Var sizes = e.has_input("Y") ? real_places(e, window, paddings) : Var();
  const Var cells =
      e.builder().append_op("grid_cells", {{"Sizes", sizes}}, {{"shape", grids}, {"site", e.attr<int64_t>("site")}});
  const Var rows = transpose(view(im2col(x, window), {x.dim(1) * window.taps(), product(grids)}), {1, 0});
  e.set_output("Out", sizes ? take_rows(rows, cells) : view(rows, rows.shape(), cells.lod()));
}

OpSchema im2sequence_op() {
  return OpSchema("im2sequence", "A sequence for each image, with a row for each place of a window.")
      .example(
          "x = [[[[1, 2, 3]]], [[[4, 5, 6]]]]; im2sequence(x, kernels=[1, 2]) -> [([1, 2], [2, 3]), ([4, 5], [5, 6])]")
      .input("X", images_doc, floats)
      .input("Y", "[batch, 2]: the real height and width of each image, which limit its places.",
             {.types = number_types, .optional = true, .differentiable = false})
      .output("Out", "Has one level. A row runs over the channels, then down the window, then across it.")
      .required_attr("kernels", AttrKind::integers, "The window's height and width.")
      .attr("strides", Ints{1, 1})
      .attr("paddings", Ints{0, 0, 0, 0}, "Top, left, bottom and right.")
      .attr("out_stride", Ints{1, 1}, "Y is divided by these, rounding up.")
      .site()
      .expand(expand_im2sequence);
}

Var pool2d(const Arg& images, const char* type, const Ints& size, const Pool2dOptions& options) {
  return unary("pool2d", images,
               {{"pooling_type", type},
                {"ksize", size},
                {"global_pooling", size.empty()},
                {"strides", options.strides.empty() ? size : options.strides},
                {"paddings", options.paddings},
                {"ceil_mode", options.ceil_mode},
                {"exclusive", options.exclusive}});
}

}  // namespace

std::vector<OpSchema> image_ops() { return {conv2d_op(), pool2d_op(), im2sequence_op()}; }

Var conv2d(const Arg& images, const Var& filter, const Conv2dOptions& options) {
  return append_op("conv2d", {{"Input", images}, {"Filter", filter}},
                   {{"strides", options.strides},
                    {"paddings", options.paddings},
                    {"dilations", options.dilations},
                    {"groups", options.groups}},
                   images.where);
}

Var conv2d(const Arg& images, int64_t filters, const Ints& size, const Conv2dOptions& options,
           const LayerOptions& layer_options) {
  const Layer layer(images, "conv2d", layer_options.name);
  const Type type = with_place(images.where, [&] {
    require_images(images.type());
    SlidingWindow{size, options.strides, options.dilations}.check();
    const int64_t channels = images.dim(1).value();
    require(options.groups >= 1 && channels % options.groups == 0 && filters % options.groups == 0,
            "{} channels and {} filters do not make {} equal groups", channels, filters, options.groups);
    return Type{is_float(images.dtype()) ? images.dtype() : f32,
                {filters, channels / options.groups, size[0], size[1]}};
  });
  const double fan_in = static_cast<double>(max(type.numel(1, 4), 1).value());
  Var out =
      conv2d(images, layer.parameter("w", type, layer_options.weight, init::normal(0, std::sqrt(2 / fan_in))), options);
  if (layer_options.bias)
    out =
        elementwise_add(out, layer.parameter("b", {type.dtype, {filters}}, *layer_options.bias, init::constant(0)), 1);
  return layer.finish(out, {.activation = layer_options.activation, .bias = std::nullopt});
}

Var max_pool2d(const Arg& images, const Ints& size, const Pool2dOptions& options) {
  return pool2d(images, "max", size, options);
}

Var avg_pool2d(const Arg& images, const Ints& size, const Pool2dOptions& options) {
  return pool2d(images, "avg", size, options);
}

Var im2sequence(const Arg& images, const Ints& size, const Im2SequenceOptions& options) {
  return append_op("im2sequence", {{"X", images}, {"Y", options.real_sizes}},
                   {{"kernels", size},
                    {"strides", options.strides},
                    {"paddings", options.paddings},
                    {"out_stride", options.out_stride}},
                   images.where);
}

}  // namespace lodc
