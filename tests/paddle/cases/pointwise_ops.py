"""Ops that work on each element apart."""

import numpy as np

from single_ops import ALL, BEFORE_3, BOOL, F32, F64, I32, I64, NEW, OLD, constant, each, op_adder
from tensors import Ragged

CASES = {}
op = op_adder(CASES)


def rows(**limits):
    return lambda d: {"X": d.rows(d.lod(low=0), 3, **limits)}


def kinks(d):
    return {"X": d.ints(3, d.n, 5, low=-2, dtype="float32")}


ANY, WIDE, POSITIVE = rows(), rows(low=-8, high=8), rows(low=0.25, high=3)

op("share_data", ANY, lod_in=OLD)
op("assign square exp sin cos erf sign floor ceil relu sigmoid tanh softsign logsigmoid silu", ANY)
op("abs", ANY, lod_in=OLD)  # Paddle 2 drops the LoD
op("sqrt rsqrt reciprocal log log1p", POSITIVE)
op("abs.zeros sign.zeros relu.zeros", kinks)
op("leaky_relu.zeros", kinks, gradients_in=OLD)  # later, the slope at 0 is 1
op("pow", POSITIVE, *each(factor=[1.0, 2.0, -0.5, 0.0]))
op("pow.negative", ANY, *each(factor=[2.0, 3.0]))
op("pow.tensor", POSITIVE, {"factor": 3.0}, made=lambda _: {"FactorTensor": constant(1.5, dtype="float32")})
op("clip", ANY, {"min": -0.5, "max": 1.0})
op("clip.tensor", ANY, {"min": -0.5, "max": 1.0}, made=lambda _: {"Max": constant(0.25, dtype="float32")})
op("clip.varying", lambda d: {**ANY(d), "Max": d.floats(1, low=0)}, {"min": -1.0, "max": 1.0}, refused="Max")
op("leaky_relu elu", ANY, {}, {"alpha": 0.3})
op("softplus", WIDE, {}, {"beta": 2.0}, {"beta": 0.5, "threshold": 1.0})
op("gelu", ANY, *each(approximate=[False, True]))
op("hard_sigmoid", WIDE, {}, {"slope": 0.25, "offset": 0.25})
op("swish relu6 hard_swish", WIDE)
# Paddle 2.6 still reads files with these attributes, but ignores them.
op("swish.beta", ANY, {"beta": 1.5}, only=OLD)
op("relu6.threshold", WIDE, {"threshold": 2.0}, only=OLD)
op("hard_swish.limits", WIDE, {"threshold": 4.0, "scale": 4.0, "offset": 2.0}, only=OLD)
# Paddle's gradients for these are not those of its own results.
op("hard_swish.scale", WIDE, {"scale": 5.0}, only=OLD, wrt="")
op("leaky_relu.steep elu.steep", ANY, {"alpha": 1.5}, gradients_in=NEW)
op("soft_relu.threshold mish.threshold", ANY, {"threshold": 1.0}, wrt="")
op("brelu", WIDE, {}, {"t_min": -1.0, "t_max": 2.0})
op("soft_relu mish", WIDE)
op("stanh", ANY, {}, {"scale_a": 0.5, "scale_b": 2.0})
op("thresholded_relu", ANY, {}, {"threshold": -0.5}, {"value": 0.25})

for mode, shape in [("all", [1]), ("channel", [3]), ("element", [1, 3, 2, 2])]:
    op(f"prelu.{mode}", lambda d, s=shape: {"X": d.floats(d.n, 3, 2, 2), "Alpha": d.floats(*s)}, {"mode": mode})
op(
    "prelu.channels_last",
    lambda d: {"X": d.floats(d.n, 2, 2, 3), "Alpha": d.floats(3)},
    {"mode": "channel", "data_format": "NHWC"},
)

op("scale", ANY, *each(scale=[-1.5], bias=[0.0, 0.5], bias_after_scale=[True, False]))
op("scale.integers", lambda d: {"X": d.ids(d.lod(), 9)}, {}, {"scale": 3.0, "bias": -1.0}, {"scale": 2.5, "bias": 1.5})
op(
    "scale.tensor",
    lambda d: {**ANY(d), "ScaleTensor": d.floats(1)},
    *each(scale=[3.0], bias=[0.5], bias_after_scale=[True, False]),
    wrt="",
)
op("increment", lambda d: {"X": d.floats(1)}, {}, {"step": -2.5})
op("increment.integers", lambda d: {"X": d.ints(9, 1)}, {"step": 2.0})
op("cast", WIDE, *each(in_dtype=[F32], out_dtype=[BOOL, I32, I64, F32]))
op("cast.to_double", WIDE, {"in_dtype": F32, "out_dtype": F64})
op("cast.integers", lambda d: {"X": d.ids(d.lod(), 3, low=-2)}, *each(in_dtype=[I64], out_dtype=[BOOL, I32, F32]))


def operands(left, right, low=-2):
    """None is the size of the batch."""
    return lambda d: {
        name: d.floats(*[d.n if size is None else size for size in shape], low=low) + np.float32(shift)
        for name, shape, shift in [("X", left, 0), ("Y", right, 1 / 512)]  # no ties
    }


def grouped_apart(low, x_has_lod=True):
    """The same rows, under different LoDs."""

    def inputs(d):
        x = d.rows(d.lod(), 3, low=low)
        return {
            "X": x if x_has_lod else x.values,
            "Y": Ragged(d.floats(*x.values.shape, low=low) + np.float32(1 / 512), [[0, len(x.values)]]),
        }

    return inputs


for kind, low in [("add", -2), ("sub", -2), ("mul", -2), ("max", -2), ("min", -2), ("div", 0.5), ("pow", 0.5)]:
    name = "elementwise_" + kind
    op(name + ".lod", grouped_apart(low))
    op(name + ".lod_of_y", grouped_apart(low, x_has_lod=False))
    right = OLD if kind in ("max", "min", "pow") else ALL  # their gradients lost the axis in 2.x
    op(name + ".axis", operands([None, 2, 2], [2], low), *each(axis=[-1, 1, 2]), gradients_in=right)
    op(name + ".rows", operands([None, 3], [None], low), {"axis": 0}, gradients_in=right)
    op(name + ".both_ways", operands([None, 1, 3], [None, 2, 1], low))
    # Paddle 1.8's power swaps these operands.
    op(name + ".larger_y", operands([3], [None, 3], low), *each(axis=[-1, 1]), only=NEW if kind == "pow" else ALL)
op("elementwise_add.trailing_ones", operands([None, 3, 2], [3, 1]), {"axis": 1})
op("elementwise_mul.scalar", operands([None, 3], [1]))
op("elementwise_mul.rank_zero", operands([None, 3], []), only=NEW)
# Paddle 3 shares a gradient out between ties, and passes one at the ends of a clip.
op(
    "elementwise_max.ties elementwise_min.ties",
    lambda d: {name: d.ints(2, d.n, 4, dtype="float32") for name in "XY"},
    gradients_in=BEFORE_3,
)
op(
    "clip.ends",
    kinks,
    {"min": -1.0, "max": 1.0},
    gradients_in=BEFORE_3,
)


def integers(d):
    return {"X": d.ints(9, d.n, 4, low=-9), "Y": d.ints(5, 4, low=1) * np.array([1, -1, 1, -1])}


op(" ".join(f"elementwise_{kind}.integers" for kind in ["add", "sub", "mul", "div", "max", "min"]), integers)
op("elementwise_mod elementwise_floordiv", integers)
op(
    "elementwise_div.large elementwise_floordiv.large elementwise_mod.large",
    lambda d: {"X": d.ints(1 << 62, d.n, 4), "Y": d.ints(99, 4, low=1)},
)
op("elementwise_mod.floats", operands([None, 4], [4]), wrt="")


def three(d):
    lod = d.lod()
    return {"X": [d.rows(lod, 2), d.floats(lod[0][-1], 2), Ragged(d.floats(lod[0][-1], 2), [[0, lod[0][-1]]])]}


op("sum", three)
op("sum.first_without_lod", lambda d: {"X": three(d)["X"][1:]})
op("sum.one", lambda d: {"X": three(d)["X"][:1]})

for name in "less_than less_equal greater_than greater_equal equal not_equal".split():
    op(name, lambda d: {"X": d.ids(d.lod(), 3, [3], dtype="float32"), "Y": d.ints(3, 3, dtype="float32")})
    op(name + ".integers", lambda d: {"X": d.ints(3, d.n, 3), "Y": d.ints(3, d.n, 3)}, {"force_cpu": True})
op("less_than.axis", lambda d: {"X": d.ints(3, d.n, 2, 2), "Y": d.ints(3, 2)}, {"axis": 1}, only=OLD)


def truths(d):
    lod = d.lod()
    return {name: d.ids(lod, 2, [3], dtype="bool") for name in "XY"}


op("logical_and logical_or logical_xor", truths)
op("logical_and.broadcast", lambda d: {"X": truths(d)["X"], "Y": d.ints(2, 3, dtype="bool")}, only=NEW)
op("bitwise_and.integers", integers, refused="bool")
op("logical_not", lambda d: {"X": truths(d)["X"]})
op("where", lambda d: {"Condition": d.ints(2, d.n, 3, dtype="bool"), **operands([None, 3], [None, 3])(d)})

UPSCALE = {"dropout_implementation": "upscale_in_train"}
op("dropout.inference", ANY, *[{"is_test": True, "dropout_prob": 0.25, **more} for more in ({}, UPSCALE)], wrt="")
op("dropout.all_or_none", ANY, *[{"dropout_prob": chance, **more} for chance in (0.0, 1.0) for more in ({}, UPSCALE)])
