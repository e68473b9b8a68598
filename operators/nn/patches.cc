#include "lodc/operators/nn/patches.h"

#include "lodc/framework/base/names.h"
#include "lodc/operators/nn/window_support.h"

namespace lodc {
namespace {

Shape columns_shape(const Shape& images, const SlidingWindow& window) {
  require(images.size() == 4, "images must be [batch, channels, height, width], not {}", images);
  return {images[1] * window.taps(), images[0], window.places[0], window.places[1]};
}

OpSchema plane_schema(const char* type, const char* summary, const char* example) {
  return window_schema(OpSchema(type, summary).example(example).input("X", "", floats)).lower([](Lowering& lowering) {
    lowering.sizes = lowering.attr<Shape>("before");
    lowering.params = window_of(lowering);
  });
}

OpSchema im2col_op() {
  return with_float_kernels(
             plane_schema(
                 "im2col",
                 "What a window sees at each place of each image, as [channels * taps, batch, places down, places "
                 "across].",
                 "x = [[[[1, 2, 3]]]]; im2col(x, kernels=[1, 2], places=[1, 3]) -> [[[[1, 2, 3]]], [[[2, 3, 0]]]]")
                 .attr("fill", 0.0, "What it sees outside the image.")
                 .infer([](InferShapeContext& context) {
                   const Type& x = context.input("X");
                   context.set_output("Out", {x.dtype, columns_shape(x.shape, window_of(context))});
                 })
                 .gradient([](GradOpMaker& g) {
                   g.set_input_grad("X", col2im(g.output_grad("Out"), window_of(g), g.input("X").shape()));
                 }),
             [](const KernelContext& k, const auto& machine) { im2col_kernel(k, machine); })
      .trait(portable<SlidingWindow>("patches.h", "im2col_kernel(k, machine)"));
}

OpSchema col2im_op() {
  return with_float_kernels(
             plane_schema(
                 "col2im", "The transpose of `im2col`: each pixel is the sum of the taps that see it.",
                 "x = [[[[1, 2]]], [[[10, 20]]]]; col2im(x, kernels=[1, 2], places=[1, 2], shape=[1, 1, 1, 3]) -> "
                 "[[[[1, 12, 20]]]]")
                 .required_attr("shape", AttrKind::shape, "That of the images.")
                 .infer([](InferShapeContext& context) {
                   const auto& shape = context.attr<Shape>("shape");
                   context.require_same_shape(context.input("X").shape, columns_shape(shape, window_of(context)),
                                              "X and the windows of such images");
                   context.set_output("Out", {context.input("X").dtype, shape});
                 })
                 .cost([](const OpView& op, Cost& cost) { cost.operations = op.input("X").numel(); })
                 .gradient([](GradOpMaker& g) { g.set_input_grad("X", im2col(g.output_grad("Out"), window_of(g))); }),
             [](const KernelContext& k, const auto& machine) { col2im_kernel(k, machine); })
      .trait(portable<SlidingWindow>("patches.h", "col2im_kernel(k, machine)"));
}

void infer_grid_cells(InferShapeContext& context) {
  const auto& shape = context.attr<Shape>("shape");
  require(shape.size() == 3, "shape must be [grids, height, width], not {}", shape);
  check_limits({i64, shape});
  const bool cropped = context.has_input("Sizes");
  if (cropped) context.require_same_shape(context.input("Sizes").shape, {shape[0], 2}, "Sizes and two for each grid");
  const std::string recipe = fmt::format("grid_{:08x}", stable_hash(fmt::format("{}", shape)) >> 32);
  const Level level = cropped ? context.fresh_level("grid", shape[0], product(shape))
                              : context.derived_level(recipe, {}, shape[0], product(shape), true);
  context.set_output("Out", {i64, {level.items()}, {level}});
}

OpSchema grid_cells_op() {
  return OpSchema("grid_cells", "Numbers the cells of equal grids row by row, and makes each grid a sequence.")
      .example("s = i64[[2, 1], [1, 2]]; grid_cells(s, shape=[2, 2, 2]) -> i64[(0, 2), (4, 5)]")
      .input("Sizes", "For each grid, the height and width of the top left part to keep; by default all of it.",
             {.types = {i64}, .optional = true})
      .output("Out")
      .required_attr("shape", AttrKind::shape, "The number of grids, their height and their width.")
      .site()
      .no_gradient("Its result is an index.")
      .infer(infer_grid_cells)
      .lower([](Lowering& lowering) { lowering.sizes = lowering.attr<Shape>("shape"); })
      .measure(measure_grid_cells)
      .kernel(i64, grid_cells_kernel)
      .trait(portable("patches.h", "grid_cells_kernel(k)", "measure_grid_cells(k)"));
}

}  // namespace

void SlidingWindow::check() const {
  constexpr int64_t largest = 1 << 20;
  const auto check_pair = [](const Ints& pair, const char* name) {
    require(pair.size() == 2 && std::ranges::all_of(pair, [](int64_t n) { return n >= 1 && n <= largest; }),
            "{} must be two numbers from 1 to {}, not {}", name, int64_t{largest}, pair);
  };
  check_pair(size, "the window's size");
  check_pair(strides, "strides");
  check_pair(dilations, "dilations");
  require(before.size() == 2 && places.size() == 2, "before and places must each have two entries");
}

std::vector<OpSchema> patch_ops() {
  return {im2col_op(),    col2im_op(),       convolve_op(),  fused_convolve_op(),
          correlate_op(), fold_windows_op(), grid_cells_op()};
}

Var im2col(const Arg& images, const SlidingWindow& window, double fill) {
  return unary("im2col", images, attributes_of(window, {"fill", fill}));
}

Var col2im(const Arg& columns, const SlidingWindow& window, const Shape& shape) {
  return unary("col2im", columns, attributes_of(window, {"shape", shape}));
}

}  // namespace lodc
