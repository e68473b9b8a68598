"""Ops that make, move, pick, reduce and multiply.

Where later releases drop a LoD that 1.8 keeps, or keep one that no longer fits the rows, lodc follows 1.8.
"""

from recording import append_op
from single_ops import ALL, BEFORE_3, BOOL, F32, I32, I64, NEW, OLD, RELEASE, constant, each, op_adder, size_of

CASES = {}
op = op_adder(CASES)


def rows(*shape, slot="X"):
    return lambda d: {slot: d.rows(d.lod(low=2, end=4) if d.n == 1 else d.lod(end=3), *shape)}


def dense(*shape, slot="X"):
    return lambda d: {slot: d.floats(d.n, *shape)}


def fixed(*shape):
    return lambda d: {"X": d.floats(*shape)}


def nothing(_):
    return {}


BATCH = dense(2, slot="_x")

op("fill_constant", nothing, *each(shape=[[2, 3]], dtype=[BOOL, I32, I64, F32], value=[2.5]))
op("fill_constant.text", nothing, {"shape": [1], "dtype": I64, "str_value": "123456789012"})
op("fill_constant.infinite", nothing, *each(shape=[[1]], str_value=["inf", "-inf", "0.125"]), only=NEW)
op("fill_constant.rank_zero", nothing, {"shape": [], "value": 2.0}, only=NEW)
op(
    "fill_constant.sizes",
    BATCH,
    {"shape": [-1, -1], "value": 2.0},
    made=lambda v: {"ShapeTensorList": [size_of(v["_x"], 0), constant(3)]},
)
op("fill_constant.shape", nothing, {"value": 2.0}, made=lambda _: {"ShapeTensor": constant(2, 3)})
op("fill_constant.value", lambda d: {"ValueTensor": d.floats(1)}, {"shape": [2, 2]})
op(
    "fill_constant_batch_size_like",
    dense(3, slot="Input"),
    *each(shape=[[2, 4]], input_dim_idx=[0, 1], output_dim_idx=[0, 1], value=[1.5]),
)
op(
    "fill_constant_batch_size_like.lod",
    lambda d: {"Input": d.rows(d.lod(2), 3)},
    *each(shape=[[-1, 2]], input_dim_idx=[0, 1], dtype=[I64], str_value=["7"]),
)
op("fill_zeros_like", rows(2))
op("fill_any_like", rows(2), *each(value=[2.5], dtype=[-1, I64]))
for kind, dtype, values in [("fp32", F32, [0.5, -1.0]), ("int32", I32, [3, -4]), ("int64", I64, [1 << 40, 2])]:
    listed = "values" if RELEASE == "3.3" else kind + "_values"
    op("assign_value." + kind, nothing, {"shape": [2, 1], "dtype": dtype, listed: values})
op("range", nothing, made=lambda _: {"Start": constant(7), "End": constant(-2), "Step": constant(-2)})
op("range.size", BATCH, made=lambda v: {"Start": constant(0), "End": size_of(v["_x"], 0), "Step": constant(1)})
op(
    "range.floats",
    nothing,
    made=lambda _: {k: constant(x, dtype="float32") for k, x in [("Start", 0.5), ("End", 2), ("Step", 0.25)]},
)
# lodc draws other numbers than Paddle, so only ranges that leave no choice can agree.
op("uniform_random", nothing, {"shape": [2, 3], "min": 0.5, "max": 0.500001})
op("uniform_random.diagonal", nothing, {"shape": [2, 2], "diag_num": 2, "diag_step": 2}, refused="diag_")
op("gaussian_random", nothing, {"shape": [2, 3], "mean": 1.5, "std": 1e-7})
op("shape size", rows(3, 2, slot="Input"), wrt="")
op("is_empty", rows(2))

for two in ["", "2"]:
    op(f"reshape{two}", rows(2, 3), *each(shape=[[0, 6], [-1, 6], [-1, 3], [0, 0, 3, 1], [-1]]), lod_in=OLD)
    op(f"transpose{two}", rows(2, 3), *each(axis=[[0, 2, 1], [2, 0, 1]]))
    op(f"squeeze{two}", rows(1, 3, 1), *each(axes=[[1], [-1], [1, 3]]))
    op(f"squeeze{two}.all", fixed(1, 3, 1), *each(axes=[[], [0]]))
    op(f"unsqueeze{two}", rows(3), *each(axes=[[0], [1], [-1], [1, 3], [2, 0]]))
    op(f"flatten{two}", rows(2, 3), *each(axis=[0, 1, 2]))
op(
    "reshape2.sizes",
    dense(2, 3),
    {"shape": [-1, -1, 2]},
    made=lambda v: {"ShapeTensor": [constant(3), size_of(v["X"], 0), constant(2)]},
)
op(
    "reshape2.sizes_of_rows",
    rows(2, 3),
    {"shape": [-1, 6]},
    made=lambda v: {"ShapeTensor": [size_of(v["X"], 0), constant(-1)]},
    lod_in=OLD,
)
op("reshape2.shape", dense(2, 3), {"shape": [-1, 6]}, made=lambda _: {"Shape": constant(-1, 2)})
op("reshape2.rank_zero", fixed(1), {"shape": []}, only=NEW)
op("transpose2.negative", dense(2, 3), {"axis": [0, -1, 1]}, only=NEW)
op("squeeze2.not_one", dense(3, 1), {"axes": [1, 2]}, only=NEW)
op("squeeze2.to_one_number", fixed(1, 1), {"axes": []}, only=NEW)
op("unsqueeze2.tensor", dense(3), made=lambda _: {"AxesTensorList": [constant(1)]}, only=NEW)
op("flatten_contiguous_range", rows(2, 3, 2), *each(start_axis=[0, 1], stop_axis=[1, 2, -1]))


def alike(d):
    lod = d.lod(end=3)
    return {"X": [d.rows(lod, 2), d.rows(lod, 2), d.floats(lod[0][-1], 2)]}


def apart(depth):
    return lambda d: {"X": [d.rows(d.lod(depth, end=3), 2) for _ in range(2)]}


op("concat", alike, *each(axis=[1, -1]))
op("concat.first_without_lod", lambda d: {"X": alike(d)["X"][::-1]}, *each(axis=[0, 1]))
op("concat.sequences", apart(1))
op("concat.nested", apart(2), wrt="")
op("concat.tensor", alike, made=lambda _: {"AxisTensor": constant(1)})
op("stack", alike, *each(axis=[1, -1]))
op("stack.first", lambda d: {"X": [d.floats(d.n, 2), d.floats(d.n, 2)]})
op("unstack", rows(2, 2), *each(axis=[1, -1], num=[2]), outputs="Y:2")
op("unbind", dense(2, 3), {"axis": 1}, outputs="Out:2")
op("split", rows(6), {"num": 3, "axis": 1}, *each(sections=[[1, 2, 3], [1, -1, 2]], axis=[1]), outputs="Out:3")
op("split.rows", fixed(4, 2), {"num": 2}, outputs="Out:2")
op(
    "split.tensors",
    dense(5),
    {"sections": [-1, -1]},
    outputs="Out:2",
    made=lambda _: {"AxisTensor": constant(1), "SectionsTensorList": [constant(2), constant(3)]},
)
op("tile", rows(2), *each(repeat_times=[[1, 2], [2, 1], [3]]))
op("tile.new_axis", dense(2), {"repeat_times": [2, 1, 2]})
op(
    "tile.sizes",
    dense(2),
    {"repeat_times": [-1, -1]},
    made=lambda v: {"repeat_times_tensor": [constant(1), size_of(v["X"], 0)]},
)
op("expand", rows(1, 2), *each(expand_times=[[1, 3, 1], [2, 1, 2]]), lod_in=BEFORE_3)
op(
    "expand.sizes",
    dense(2),
    {"expand_times": [-1, -1]},
    made=lambda v: {"expand_times_tensor": [constant(1), size_of(v["X"], 0)]},
)
op("expand_as", lambda d: {"X": d.floats(d.n, 2), "target_tensor": d.floats(d.n, 4)}, wrt="X")
op("expand_v2", rows(1, 2), {"shape": [-1, 3, 2]})
op("expand_v2.new_axis", dense(1, 2), {"shape": [2, -1, 1, -1]})
op(
    "expand_v2.sizes",
    lambda d: {**BATCH(d), "X": d.floats(1, 3)},
    {"shape": [-1, -1]},
    wrt="X",
    made=lambda v: {"expand_shapes_tensor": [size_of(v["_x"], 0), constant(3)]},
)
op(
    "expand_as_v2",
    lambda d: {"X": d.floats(3), "Y": d.floats(d.n, 3)},
    {"target_shape": [-1, 3]},
    wrt="X",
    gradients_in=["3.3"],
)  # 2.6 gives zeros
op("reverse", rows(2, 3), *each(axis=[[0], [1, 2]]), lod_in=OLD)
op("flip", rows(2, 3), *each(axis=[[0], [1, -1]]), *each(dims=[[0], [1, -1]]))
op("pad", rows(2), *each(paddings=[[0, 0, 1, 2], [1, 0, 0, 1]], pad_value=[0.5]))
op("tril_triu", dense(3, 4), *each(diagonal=[-1, 0, 2], lower=[True, False]))

BLOCKS = rows(4, 3, slot="Input")
op(
    "slice",
    BLOCKS,
    {"axes": [1, 2], "starts": [1, -2], "ends": [3, 1000]},
    {"axes": [0], "starts": [0], "ends": [1]},
    {"axes": [0, 1], "starts": [-1, -9], "ends": [2**31 - 1, -1]},
    {"axes": [1], "starts": [2], "ends": [3], "decrease_axis": [1]},
    {"axes": [0, 1, 2], "starts": [0, 1, 2], "ends": [1, 2, 3], "decrease_axis": [0, 1, 2]},
)
op(
    "slice.last",
    BLOCKS,
    {"axes": [1], "starts": [-1], "ends": [0], "decrease_axis": [1], "infer_flags": [-1]},
    only=NEW,
)
op(
    "slice.sizes",
    lambda d: {**BATCH(d), "Input": d.floats(2, 5)},
    {"axes": [1], "starts": [0], "ends": [-1], "infer_flags": [-1]},
    wrt="Input",
    made=lambda v: {"EndsTensorList": [size_of(v["_x"], 0)]},
)
op(
    "slice.from_the_end",
    lambda d: {**BATCH(d), "Input": d.floats(2, 5)},
    {"axes": [1], "starts": [-1], "ends": [5], "infer_flags": [-1]},
    wrt="Input",
    made=lambda v: {"StartsTensorList": [append_op("scale", {"X": size_of(v["_x"], 0)}, "int32", {"scale": -1.0})]},
)
op(
    "slice.data",
    lambda d: {"Input": d.floats(2, 5), "StartsTensor": d.ints(2, 1, low=-4, dtype="int32")},
    {"axes": [1], "ends": [5], "infer_flags": [-1]},
)
op(
    "slice.tensors",
    dense(4, 3, slot="Input"),
    {"axes": [1, 2], "infer_flags": [-1, -1]},
    made=lambda _: {"StartsTensor": constant(1, 0), "EndsTensor": constant(3, -1)},
)
op(
    "strided_slice",
    dense(5, 3, slot="Input"),
    {"axes": [1, 2], "starts": [0, 1], "ends": [5, 9], "strides": [2, 1], "infer_flags": [1, 1]},
)
# Paddle 1.8 starts a negative stride in the wrong place.
op(
    "strided_slice.backwards",
    dense(5, slot="Input"),
    *each(axes=[[1]], starts=[[4], [-1]], ends=[[0], [-1], [-4], [-9]], strides=[[-2]], infer_flags=[[1]]),
    only=NEW,
)
op(
    "strided_slice.decrease",
    dense(5, 3, slot="Input"),
    {"axes": [1, 2], "starts": [1, 0], "ends": [2, 3], "strides": [1, 2], "infer_flags": [1, 1], "decrease_axis": [1]},
    wrt="",
)
REGION = {"axes": [1], "starts": [1], "ends": [4], "steps": [2]}
op("set_value", lambda d: {"Input": d.floats(d.n, 4, 2), "ValueTensor": d.floats(d.n, 2, 2)}, REGION)
op(
    "set_value.broadcast",
    lambda d: {"Input": d.floats(d.n, 4, 2), "ValueTensor": d.floats(2)},
    REGION,
    {**REGION, "ends": [2], "steps": [1], "decrease_axes": [1]},
)
op(
    "set_value.backwards",
    dense(4, slot="Input"),
    *each(axes=[[1]], starts=[[-1]], ends=[[-1], [-3], [-9]], steps=[[-1]], values=[[0.5]], shape=[[1]]),
    wrt="",
)
op(
    "set_value.new_axes",
    dense(4, slot="Input"),
    {**REGION, "values": [0.5], "shape": [1], "none_axes": [1]},
    refused="none_axes",
)
op(
    "set_value.listed",
    dense(4, 2, slot="Input"),
    {**REGION, "values": [0.5], "shape": [1]},
    {"axes": [1, 2], "starts": [-1, 0], "ends": [0, 1], "steps": [-1, 1], "values": [1.0, 2.0, 3.0], "shape": [3, 1]},
    wrt="",
)


def picks(*shape, dtype="int64"):
    return lambda d: {"X": d.floats(4, 4), "Index": d.ints(4, d.n + 1, *shape, dtype=dtype)}


# With `overwrite`, 1.8 loses the gradients of repeats. Those of 2.6 are wrong along any axis but the first.
op("gather", picks(), {"overwrite": False}, {"axis": 0})
op("gather.axis", picks(), {"axis": 1}, gradients_in=["3.3"])
op("gather.column", picks(1, dtype="int32"), {"overwrite": False})
op("gather.lod", lambda d: {"X": d.rows([[0, 1, 4]], 2), "Index": d.ids(d.lod(), 4, ())}, wrt="", lod_in=OLD)
op("gather.tensor", picks(), made=lambda _: {"Axis": constant(1)}, only=NEW, gradients_in=["3.3"])
op("index_select", picks(), *each(dim=[0, 1, -1]))
op("gather_nd", picks(2))
op("gather_nd.one", lambda d: {"X": d.floats(4, 3, 2), "Index": d.ints(3, 2)}, only=NEW)
op("gather_nd.rows", picks(2, 1))
op("index_sample", lambda d: {"X": d.floats(d.n, 4), "Index": d.ints(4, d.n, 3)})
op("take_along_axis", lambda d: {"Input": d.floats(d.n, 3, 3), "Index": d.ints(3, d.n, 3, 3)}, *each(Axis=[1, 2]))
op(
    "scatter",
    lambda d: {"X": d.floats(5, 2), "Ids": d.state.permutation(5)[: d.n], "Updates": d.floats(d.n, 2)},
    *each(overwrite=[True, False]),
    gradients_in=NEW,  # 1.8 gives one to the rows that were replaced
)
op(
    "scatter.repeats",
    lambda d: {"X": d.floats(3, 2), "Ids": d.ints(3, d.n + 3), "Updates": d.floats(d.n + 3, 2)},
    *each(overwrite=[True, False]),
    wrt="",
)
op("one_hot one_hot_v2", lambda d: {"X": d.ids(d.lod(), 4)}, *each(depth=[4], dtype=[F32, I64]))
op("one_hot.out_of_range", lambda d: {"X": d.ints(6, d.n, 2, 1)}, {"depth": 3, "allow_out_of_range": True})
op("one_hot.tensor one_hot_v2.tensor", lambda d: {"X": d.ints(4, d.n, 1)}, made=lambda _: {"depth_tensor": constant(5)})
op("hash", lambda d: {"X": d.ids(d.lod(), 9)}, {"mod_by": 7}, refused="hash")

REDUCTIONS = [*each(dim=[[0], [1], [-1, 1]], keep_dim=[False, True]), {"reduce_all": True}]
op("reduce_sum reduce_mean reduce_max reduce_min", rows(2, 2), *REDUCTIONS, lod_in=OLD)
op("reduce_sum.all reduce_mean.all reduce_max.all", rows(2, 2), {"reduce_all": True, "keep_dim": True}, wrt="")
op("reduce_prod", rows(2, 2), *each(dim=[[1], [-1, 1]], keep_dim=[False, True]), lod_in=OLD)
op("reduce_prod.batch", dense(2), {"dim": [0]}, refused="fixed size")
op("reduce_sum.vector reduce_mean.vector", dense(), *each(keep_dim=[False, True]))
op(
    "reduce_max.ties reduce_min.ties",
    lambda d: {"X": d.ints(2, d.n, 4, dtype="float32")},
    {"dim": [1]},
    gradients_in=BEFORE_3,
)
op(
    "reduce_sum.integers",
    lambda d: {"X": d.ints(9, d.n, 3, dtype="int32")},
    {"dim": [1]},
    {"dim": [1], "in_dtype": I32, "out_dtype": F32},
)
op("reduce_sum.bools", lambda d: {"X": d.ints(2, d.n, 3, dtype="bool")}, {"dim": [1]}, only=NEW)
op("reduce_all reduce_any", lambda d: {"X": d.ints(2, d.n, 2, 2, dtype="bool")}, *REDUCTIONS)
op("mean squared_l2_norm", rows(3))
op("cumsum", rows(3), *each(axis=[0, -1], exclusive=[False, True], reverse=[False, True]), {"flatten": True})
op("top_k", rows(2, 4), *each(k=[1, 3]))
op("top_k.tensor top_k_v2.tensor", dense(4), made=lambda _: {"K": constant(2)})
op("top_k_v2", rows(3, 4), *each(k=[2], axis=[1, -1], largest=[True, False]))
op("argsort", rows(4), *each(axis=[0, -1], descending=[False, True]), {"stable": True})
op(
    "arg_max arg_min",
    rows(3, 2),
    *each(axis=[0, 1, -1], keepdims=[False, True]),
    {"axis": 1, "dtype": I32},
    {"axis": 0, "flatten": True},
)
op("arg_max.flat", dense(2), {"axis": 0, "flatten": True, "keepdims": True})
op("reduce_sum.rank_zero reduce_max.rank_zero", fixed(), {"dim": []}, only=NEW)
op("arg_max.vector", dense(), {"axis": 0}, only=NEW)
op("arg_max.ties arg_min.ties", lambda d: {"X": d.ints(2, d.n, 5, dtype="float32")}, {"axis": 1})


def pair(left, right):
    """None is the size of the batch."""
    return lambda d: {
        name: d.floats(*[size or d.n for size in shape], low=-1, high=1) for name, shape in [("X", left), ("Y", right)]
    }


for name, x, y in [("matmul", "transpose_X", "transpose_Y"), ("matmul_v2", "trans_x", "trans_y")]:
    op(name, pair([None, 2, 2], [None, 2, 2]), *each(**{x: [False, True], y: [False, True]}), {"alpha": 0.5})
    op(name + ".lod", lambda d: {**rows(3)(d), "Y": d.floats(3, 2)}, lod_in=ALL if name == "matmul" else ["3.3"])
    op(name + ".one_matrix", pair([None, 2, 3], [2, 3]), {y: True}, {x: True})
    op(name + ".matrix_first", pair([2, 3], [None, 3, 2]))
    op(name + ".vector_first", pair([3], [None, 3, 2]))
    op(name + ".vector_last", pair([None, 2, 3], [3]))
    op(name + ".vectors", pair([3], [3]))
op("matmul.outer", pair([3], [2]), {"transpose_X": True, "transpose_Y": True}, only=OLD)
op("matmul.fused", pair([None, 2, 2], [None, 2, 2]), {"Scale_out": 2.0}, only=OLD, refused="Scale_out")
op("matmul_v2.broadcast", pair([None, 1, 2, 3], [1, 2, 3, 2]))
op("bmm", pair([None, 2, 3], [None, 3, 2]))
op("dot", pair([None, 3], [None, 3]))
op("mul", lambda d: {**rows(2, 3)(d), "Y": d.floats(6, 2)})
op("mul.axes", pair([None, 2, 4], [2, 2, 3]), {"x_num_col_dims": 2, "y_num_col_dims": 2})
op(
    "fc",
    lambda d: {**rows(2, 3, slot="Input")(d), "W": d.floats(3, 2), "Bias": d.floats(2)},
    *each(in_num_col_dims=[2], activation_type=["", "relu"]),
)
op(
    "bilinear_tensor_product",
    lambda d: {**pair([None, 2], [None, 3])(d), "Weight": d.floats(2, 2, 3), "Bias": d.floats(1, 2)},
)
op("gather_tree", lambda d: {"Ids": d.ints(9, d.n + 1, 2, 3), "Parents": d.ints(3, d.n + 1, 2, 3)})
