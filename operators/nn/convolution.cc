#include "lodc/operators/dense/slicing.h"
#include "lodc/operators/nn/padded_bands.h"

namespace lodc {
namespace {

/// A task is a band of one group of one image.
template <class T>
void convolve_kernel(const KernelContext& k, const Machine<T>& machine) {
  const Operand filter = k.input(1);
  const ResultOperand out = k.output(0);
  if (out.numel() == 0) return;
  const auto& loops = kernels::convolution_kernels<T>(machine.device == Device::cpu);
  const int64_t groups = k.attr<int64_t>("groups");
  const kernels::FilterBank bank{filter.dim(0) / groups, filter.width(), out.numel(2, 4)};
  const int64_t bands = (out.dim(2) + PaddedBands::band_rows - 1) / PaddedBands::band_rows;
  const PaddedBands images(k);
  images.for_each_task(machine, out.dim(0) * groups * bands, out.numel() * filter.width(), [&](int64_t task, T* room) {
    const int64_t group = task / bands;  // counted over all the images
    const int64_t row = task % bands * PaddedBands::band_rows;
    loops.convolve(images.pad(machine, group * filter.dim(1), row, room), bank,
                   filter.data<T>() + group % groups * bank.count * bank.filter_stride,
                   out.data<T>() + group * bank.count * bank.map_stride + row * out.dim(3));
  });
}

/// A task is one channel of all the images, so no two add to the same weight.
template <class T>
void correlate_kernel(const KernelContext& k, const Machine<T>& machine) {
  const Operand maps = k.input(1);
  const ResultOperand out = k.output(0);
  if (out.numel() == 0) return;
  std::ranges::fill(out.values<T>(), T{0});
  if (maps.numel() == 0) return;
  const auto& loops = kernels::convolution_kernels<T>(machine.device == Device::cpu);
  const kernels::FilterBank bank{out.dim(0) / k.attr<int64_t>("groups"), out.width(), maps.numel(2, 4)};
  const int64_t channels = k.input(0).dim(1);
  const PaddedBands images(k);
  images.for_each_task(machine, channels, maps.numel() * out.width(), [&](int64_t channel, T* room) {
    const int64_t first = channel / out.dim(1) * bank.count;
    T* weights = out.data<T>() + first * bank.filter_stride + channel % out.dim(1) * out.numel(2, 4);
    for (int64_t image = 0; image < maps.dim(0); ++image) {
      const T* own = maps.data<T>() + image * maps.width() + first * bank.map_stride;
      for (int64_t row = 0; row < maps.dim(2); row += PaddedBands::band_rows)
        loops.correlate(images.pad(machine, image * channels + channel, row, room), bank, own + row * maps.dim(3),
                        weights);
    }
  });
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

/// The gradient of the second input of either op is the other op, on the same images.
void set_other_gradient(GradOpMaker& g, const char* slot, const char* other_op, const char* other_slot) {
  const Var d = append_op(other_op, {{"X", g.input("X")}, {other_slot, g.output_grad("Out")}},
                          attributes_of(window_of(g), {"groups", g.attr<int64_t>("groups")}));
  g.set_input_grad(slot, view(d, g.input(slot).shape(), g.input(slot).lod()));
}

OpSchema convolution_schema(const char* type, const char* summary, const char* example) {
  return window_schema(OpSchema(type, summary).example(example).input("X", "[batch, channels, height, width].", floats))
      .attr("groups", 1);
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
  return with_float_kernels(
      convolution_schema(
          "convolve", "The product of filters with what `im2col` gives, without making that. `conv2d` runs on it.",
          "x = [[[[1, 2, 3]]]]; w = [[[[1, 10]]]]; convolve(x, w, kernels=[1, 2], places=[1, 3]) -> [[[[21, 32, 3]]]]")
          .input("Filter", "[filters, channels / groups, height, width].", floats)
          .infer([](InferShapeContext& context) {
            context.set_output("Out", maps_type(context, context.input("Filter")));
          })
          .cost([](const OpView& op, Cost& cost) {
            cost.operations = op.output("Out").numel() * op.input("Filter").numel(1, 4) * 2;
          })
          .gradient([](GradOpMaker& g) {
            set_other_gradient(g, "Filter", "correlate", "Maps");
            set_images_gradient(g, g.output_grad("Out"), g.input("Filter"));
          })
          .lower([](Lowering& lowering) {
            const Type& out = lowering.output("Out");
            PaddedBands::lower(lowering, lowering.input("Filter").dim(1),
                               out.dim(0) * lowering.attr<int64_t>("groups") * PaddedBands::count(out.dim(2)));
          }),
      [](const KernelContext& k, const auto& machine) { convolve_kernel(k, machine); });
}

OpSchema correlate_op() {
  return with_float_kernels(
      convolution_schema(
          "correlate", "The gradient of `convolve`'s filters: for each tap, the sum of its pixels times Maps.",
          "x = [[[[1, 2, 3]]]]; m = [[[[1, 10]]]]; correlate(x, m, kernels=[1, 2], places=[1, 2]) -> [[[[21, 32]]]]")
          .input("Maps", "[batch, filters, places down, places across].", floats)
          .infer(infer_correlate)
          .cost([](const OpView& op, Cost& cost) {
            cost.operations = op.input("Maps").numel() * op.output("Out").numel(1, 4) * 2;
          })
          .gradient([](GradOpMaker& g) {
            set_other_gradient(g, "Maps", "convolve", "Filter");
            set_images_gradient(g, g.input("Maps"), g.output_grad("Out"));
          })
          .lower([](Lowering& lowering) { PaddedBands::lower(lowering, 1, lowering.input("X").dim(1)); }),
      [](const KernelContext& k, const auto& machine) { correlate_kernel(k, machine); });
}

Var apply_filters(const Arg& images, const Var& filter, const SlidingWindow& window, int64_t groups) {
  // `convolve` lays its vectors along rows. For short rows, and where there is no copy to save, one product over the
  // whole batch is faster.
  constexpr int64_t shortest_row = 12;
  const Dim across = window.places[1];
  if (window.taps() > 1 && (!across.is_constant() || across.value() >= shortest_row))
    return append_op("convolve", {{"X", images}, {"Filter", filter}}, attributes_of(window, {"groups", groups}));
  const Var out = matmul(grouped(filter, groups), grouped(im2col(images, window), groups));
  return swap_first_axes(view(out, {filter.dim(0), images.dim(0), window.places[0], across}));
}

}  // namespace lodc
