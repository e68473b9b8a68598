#include "lodc/operators/pointwise/broadcast_gradient.h"

#include "lodc/operators/op_support.h"
#include "lodc/operators/pointwise/pointwise.h"

namespace lodc {
namespace {

Shape aligned_shape(const GradOpMaker& maker, const Type& input) {
  const int rank = maker.output("Out").rank();
  Shape shape(broadcast_offset(maker.op(), input, rank), 1);
  shape.insert(shape.end(), input.shape.begin(), input.shape.end());
  shape.resize(rank, 1);
  return shape;
}

}  // namespace

Var aligned_input(const GradOpMaker& maker, std::string_view slot) {
  Var input = maker.input(slot);
  const int rank = maker.output("Out").rank();
  if (broadcast_offset(maker.op(), input.type(), rank) == rank - input.rank()) return input;
  return view(input, aligned_shape(maker, input.type()));
}

void set_broadcast_grad(GradOpMaker& maker, std::string_view slot, const Var& gradient) {
  if (!maker.wants(slot)) return;
  const Type& input = maker.input(slot).type();
  const Shape shape = aligned_shape(maker, input);
  Ints axes;
  for (int axis = 0; axis < gradient.rank(); ++axis) {
    if (shape[axis] == 1 && gradient.dim(axis) != 1) axes.push_back(axis);
  }
  const Var summed = axes.empty() ? gradient : reduce_sum(gradient, axes, input.rank() == gradient.rank());
  const bool fits = summed.shape() == input.shape || (axes.empty() && summed.rank() == input.rank());
  maker.set_input_grad(slot, fits ? summed : view(summed, input.shape, input.lod));
}

}  // namespace lodc
