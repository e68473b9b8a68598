"""Layers, losses, metrics and optimisers."""

import numpy as np

from single_ops import ALL, BEFORE_3, NEW, OLD, constant, each, op_adder, size_of
from tensors import Ragged

CASES = {}
op = op_adder(CASES)


def rows(d, *shape, **limits):
    return d.rows(d.lod(end=3), *shape, **limits)


op(
    "lookup_table lookup_table_v2",
    lambda d: {"W": d.floats(4, 2), "Ids": d.ids(d.lod(2, low=0), 4)},
    *each(padding_idx=[-1, 0, 3]),
    {"remote_prefetch": True},
)
op(
    "lookup_table.padded lookup_table_v2.padded",
    lambda d: {"W": d.floats(4, 2), "Ids": d.ints(4, d.n, 2, 1)},
    {"is_sparse": True},
    wrt="",
)
op(
    "lookup_table.distributed",
    lambda d: {"W": d.floats(4, 2), "Ids": d.ints(4, d.n, 1)},
    {"is_distributed": True},
    refused="is_distributed",
)
op("lookup_table_v2.int32", lambda d: {"W": d.floats(4, 2), "Ids": d.ints(4, d.n, dtype="int32")}, only=NEW)
op("softmax log_softmax", lambda d: {"X": rows(d, 2, 3)}, *each(axis=[-1, 0, 1]))
op("norm", lambda d: {"X": rows(d, 2, 3)}, *each(axis=[1, -1], epsilon=[1e-10, 0.25]))
op(
    "p_norm",
    lambda d: {"X": rows(d, 3)},
    *each(porder=[1.0, 2.0, 3.0], axis=[1], keepdim=[False, True]),
    {"asvector": True},
)
op("p_norm.limits", lambda d: {"X": d.floats(d.n, 3)}, *each(porder=[float("inf"), float("-inf")]), only=NEW)
op("p_norm.zeros", lambda d: {"X": d.ints(2, d.n, 2, dtype="float32")}, *each(porder=[0.0, 2.0]), wrt="", only=NEW)
op("clip_by_norm", lambda d: {"X": rows(d, 3)}, *each(max_norm=[1.0, 100.0]))
op("cos_sim", lambda d: {"X": d.floats(d.n, 3), "Y": d.floats(d.n, 3)})
op("cos_sim.one_row", lambda d: {"X": rows(d, 3), "Y": d.floats(1, 3)})
op("add_position_encoding", lambda d: {"X": d.floats(d.n, d.number(1, 4), 4)}, {}, {"alpha": 0.5, "beta": 2.0})
op("add_position_encoding.lod", lambda d: {"X": d.rows(d.lod(), 6)}, {"alpha": 0.5, "beta": 2.0}, wrt="")


def affine(d, channels):
    return {"Scale": d.floats(channels), "Bias": d.floats(channels)}


def statistics(*shape):
    return lambda d: {
        "X": d.floats(d.n + 2, *shape),
        **affine(d, 2),
        "Mean": d.floats(2),
        "Variance": d.floats(2, low=0.5),
    }


LAYOUTS = ["NCHW", "NHWC"]
RUNNING = {"MeanOut": "Mean", "VarianceOut": "Variance"}
op("layer_norm", lambda d: {"X": rows(d, 2, 3), **affine(d, 6)}, {}, {"epsilon": 0.0009})
op("layer_norm.bare", lambda d: {"X": rows(d, 2, 3)}, *each(begin_norm_axis=[1, 2]))
TRAINING = [*each(data_layout=LAYOUTS, momentum=[0.75], epsilon=[0.0009]), {"use_global_stats": True}]
op("batch_norm", statistics(2, 2, 2), *TRAINING, updates=RUNNING, outputs="Y", wrt="X Scale Bias")
op("batch_norm.matrix", statistics(2), updates=RUNNING, outputs="Y", wrt="X Scale Bias")
op("batch_norm.statistics", statistics(2, 2, 2), *TRAINING, updates=RUNNING, outputs="MeanOut VarianceOut", wrt="")
op(
    "batch_norm.inference",
    statistics(2, 2, 2),
    *each(is_test=[True], data_layout=LAYOUTS, trainable_statistics=[False, True]),
    updates=RUNNING,
    wrt="",
)
op("batch_norm.fused", statistics(2), {"fuse_with_relu": True}, updates=RUNNING, refused="fuse_with_relu")
op("affine_channel", lambda d: {"X": d.floats(d.n, 2, 2, 2), **affine(d, 2)}, *each(data_layout=LAYOUTS))
op("group_norm", lambda d: {"X": d.floats(d.n, 4, 2, 2), **affine(d, 4)}, *each(groups=[1, 2], epsilon=[0.125]))
op(
    "group_norm.channels_last",
    lambda d: {"X": d.floats(d.n, 2, 2, 4), **affine(d, 4)},
    {"groups": 2, "data_layout": "NHWC"},
    wrt="",
)
op("instance_norm", lambda d: {"X": d.floats(d.n, 2, 2, 3), **affine(d, 2)}, {"epsilon": 0.0009})


def images(d, channels=2, low=4):
    return d.floats(min(d.n, 2), channels, d.number(low, low + 2), d.number(low, low + 2), low=-1, high=1)


def last(d):
    return images(d).transpose(0, 2, 3, 1).copy()


def filters(*shape, image=images):
    return lambda d: {"Input": image(d), "Filter": d.floats(*shape, low=-1, high=1)}


op(
    "conv2d",
    filters(1, 2, 3, 2),
    {},
    {"strides": [2, 1], "paddings": [1, 0]},
    {"strides": [2, 2], "paddings": [0, 1, 2, 0], "dilations": [1, 2]},
    {"strides": [2, 3], "padding_algorithm": "SAME", "dilations": [2, 2]},
    {"strides": [2, 2], "padding_algorithm": "VALID", "paddings": [1, 1]},
)
op("conv2d.groups depthwise_conv2d", filters(4, 1, 3, 3), {"groups": 2, "strides": [2, 2], "paddings": [1, 1]})
op(
    "depthwise_conv2d_transpose",
    filters(2, 1, 2, 2, image=lambda d: images(d, low=2)),
    {"groups": 2, "strides": [2, 1]},
    only=NEW,
    wrt="",
)
op("conv2d.channels_last", filters(1, 2, 3, 2, image=last), {"data_format": "NHWC", "paddings": [0, 1]})
op(
    "conv2d_transpose.size",
    lambda d: {"Input": d.floats(d.n, 2, 2, 2), "Filter": d.floats(2, 1, 2, 2)},
    *each(strides=[[2, 2]], output_size=[[5, 4]], data_format=LAYOUTS),
)
op("conv2d.bias", lambda d: {**filters(1, 2, 3, 2)(d), "Bias": d.floats(1)}, refused="Bias")
op("conv2d.fused", filters(1, 2, 3, 2), {"fuse_activation": "relu"}, refused="fuse_activation")
op(
    "conv2d_transpose",
    filters(2, 1, 2, 3, image=lambda d: images(d, low=2)),
    {},
    {"strides": [2, 1], "paddings": [0, 1]},
    {"groups": 2, "dilations": [2, 1], "paddings": [1, 0, 1, 1]},
    {"strides": [2, 2], "output_padding": [1, 0]},
)
for kind in ["max", "avg"]:
    windows = [
        {"ksize": [2, 3], "strides": [2, 2]},
        {"ksize": [3, 3], "strides": [2, 3], "paddings": [1, 1], "exclusive": False},
        {"ksize": [3, 2], "strides": [2, 2], "paddings": [1, 0, 0, 1]},
        {"ksize": [2, 3], "strides": [2, 2], "ceil_mode": True},
        {"ksize": [3, 3], "strides": [2, 2], "ceil_mode": True, "exclusive": False},
        {"ksize": [3, 3], "strides": [2, 2], "padding_algorithm": "SAME"},
        {"ksize": [3, 3], "padding_algorithm": "VALID", "paddings": [1, 1]},
        {"ksize": [2, 2], "global_pooling": True, "paddings": [1, 1]},
    ]
    op(f"pool2d.{kind}", lambda d: {"X": images(d, 1)}, *[{"pooling_type": kind, **window} for window in windows])
    op(
        f"pool2d.{kind}_overhang",
        lambda d: {"X": d.floats(d.n, 1, 1, 4)},
        *each(pooling_type=[kind], ksize=[[2, 2]], strides=[[2, 2]], paddings=[[0, 1]], exclusive=[True, False]),
    )
CELLS = each(adaptive=[True], ksize=[[1, 1], [2, 1], [3, 2]])
op("pool2d.adaptive", lambda d: {"X": images(d, 1)}, *[{"pooling_type": "avg", **cells} for cells in CELLS])
op(
    "pool2d.adaptive_even",
    lambda d: {"X": d.floats(d.n, 1, 4, 6)},
    {"pooling_type": "avg", "adaptive": True, "ksize": [2, 2]},
)
op("pool2d.adaptive_max", lambda d: {"X": images(d, 1)}, {"pooling_type": "max", **CELLS[0]}, refused="adaptive")
op(
    "max_pool2d_with_index",
    lambda d: {"X": images(d, 1)},
    *CELLS,
    {"ksize": [2, 3], "strides": [2, 2], "paddings": [1, 0]},
    outputs="Out",
)
op(
    "pool2d.channels_last",
    lambda d: {"X": last(d)},
    {"pooling_type": "max", "ksize": [2, 3], "strides": [2, 2], "data_format": "NHWC"},
)
op(
    "im2sequence.sizes",
    lambda d: {"X": d.floats(d.n + 1, 1, 4, 4), "Y": d.ints(9, d.n + 1, 2, low=3, dtype="float32")},
    {"kernels": [2, 2], "out_stride": [2, 2]},
    wrt="",
)
op(
    "im2sequence",
    lambda d: {"X": images(d, low=3)},
    {"kernels": [3, 2]},
    {"kernels": [2, 2], "strides": [2, 3], "paddings": [1, 0, 0, 1]},
)
op(
    "pad2d",
    lambda d: {"X": images(d, 1, 3)},
    *each(paddings=[[1, 0, 2, 1]], mode=["constant", "reflect", "edge"], pad_value=[0.5]),
    {"paddings": [0, 1, 1, 0], "data_format": "NHWC"},
    only=OLD,
)
op(
    "pad3d",
    lambda d: {"X": d.floats(1, 1, 2, d.number(2, 4), 3)},
    *each(paddings=[[2, 1, 1, 0, 0, 1]], mode=["constant", "reflect", "replicate"], value=[0.5]),
)
op(
    "pad3d.circular",
    lambda d: {"X": d.floats(d.n, 1, 2, 2, 2)},
    {"paddings": [1] * 6, "mode": "circular"},
    refused="circular",
)
op("maxout", lambda d: {"X": images(d, 4, 2)}, {"groups": 2})
op("lrn", lambda d: {"X": images(d, 4, 1)}, {"n": 3, "k": 1.5, "alpha": 0.25, "beta": 0.5}, outputs="Out")
for method in ["nearest", "bilinear"]:
    ways = each(interp_method=[method], align_corners=[True, False], align_mode=[0, 1])
    for name in [method + "_interp", method + "_interp_v2"]:
        factor = [1.5, 1.5] if name.endswith("v2") else 1.5
        op(name, lambda d: {"X": images(d, 1, 2)}, *[{**way, "out_h": 5, "out_w": 2} for way in ways])
        op(
            name + ".scale",
            lambda d: {"X": images(d, 1, 2)},
            *[{**way, "scale": factor} for way in ways[1:]],
            only=ALL if name.endswith("v2") else BEFORE_3,
        )
        op(
            name + ".sizes",
            lambda d: {"X": images(d, 1, 2), "_like": images(d, 1)},
            ways[2],
            wrt="X",
            made=lambda v: {"SizeTensor": [size_of(v["_like"], axis) for axis in (2, 3)]},
        )
        op(
            name + ".channels_last",
            lambda d: {"X": last(d)},
            {**ways[2], "data_layout": "NHWC"},
            made=lambda _: {"OutSize": constant(2, 3)},
        )

        op(
            name + ".tensor",
            lambda d: {"X": images(d, 1, 2)},
            ways[2],
            made=lambda _: {"Scale": constant(2.5, dtype="float32")},
            only=ALL if name.endswith("v2") else BEFORE_3,
        )
        op(
            name + ".one_pixel",
            lambda d: {"X": images(d, 1, 3)},
            *[{**way, "out_h": 1, "out_w": 2} for way in ways[1:]],
        )


def labelled(slot, soft=False, chances=False):
    def inputs(d):
        x = rows(d, 3, low=0.125, high=1) if chances else rows(d, 3)
        label = d.floats(*x.values.shape, low=0.125, high=1)
        return {slot: x, "Label": label / label.sum(1, keepdims=True) if soft else d.ints(3, len(label), 1)}

    return inputs


def compared(*slots, width=1, labels=(0, 1), **limits):
    """The last slot has the labels, if there are any."""

    def inputs(d):
        lod = d.lod(end=3)
        tensors = {slot: d.rows(lod, width, **limits) for slot in slots}
        if labels:
            tensors[slots[-1]] = Ragged(d.state.choice(labels, [lod[0][-1], width]).astype("float32"), lod)
        return tensors

    return inputs


BOTH = "Softmax Loss"
op("softmax_with_cross_entropy", labelled("Logits"), {}, {"numeric_stable_mode": False}, outputs="Loss")
op("softmax_with_cross_entropy.softmax", labelled("Logits"), {"ignore_index": 1}, outputs=BOTH, wrt="")
op("softmax_with_cross_entropy.ignored", labelled("Logits"), {"ignore_index": 1}, outputs="Loss", only=NEW)
op("softmax_with_cross_entropy.soft", labelled("Logits", soft=True), {"soft_label": True}, outputs="Loss", wrt="Logits")
op(
    "softmax_with_cross_entropy.axis",
    lambda d: {"Logits": d.floats(d.n, 3, 2), "Label": d.ints(3, d.n, 1, 2)},
    {"axis": 1},
    outputs="Loss",
)
op("softmax_with_cross_entropy.chances", labelled("Logits", chances=True), {"use_softmax": False}, outputs="Loss")
op("cross_entropy cross_entropy2", labelled("X", chances=True), {}, {"ignore_index": 1}, outputs="Y")
op("cross_entropy.soft", labelled("X", soft=True, chances=True), {"soft_label": True}, wrt="X")
op(
    "nll_loss",
    lambda d: {"X": d.floats(d.n + 2, 3), "Label": np.append(d.ints(3, d.n + 1), 0)},
    *each(reduction=["mean", "sum", "none"], ignore_index=[1]),
    outputs="Out",
)
op(
    "sigmoid_cross_entropy_with_logits",
    compared("X", "Label", width=3, labels=(0, 0.25, 1, 2)),
    *each(ignore_index=[-100, 2], normalize=[False, True]),
    wrt="X",
)
op(
    "nll_loss.weights",
    lambda d: {"X": d.floats(d.n, 3, 1, 2), "Label": d.ints(3, d.n, 1, 2), "Weight": d.floats(3, low=0.5)},
    *each(reduction=["mean", "none"]),
    outputs="Out",
    wrt="X",
)
op("bce_loss", compared("X", "Label", width=2, labels=(0, 0.25, 1), low=0.125, high=0.875), wrt="X")
op("log_loss", compared("Predicted", "Labels", low=0, high=1), *each(epsilon=[1e-4, 0.125]), wrt="Predicted")
op("sigmoid_cross_entropy_with_logits.weights", compared("X", "pos_weight", "Label", width=2), refused="pos_weight")
op("hinge_loss", compared("Logits", "Labels"), wrt="Logits")
op("margin_rank_loss", compared("X1", "X2", "Label", labels=(-1, 1)), {}, {"margin": 0.3}, wrt="X1 X2")
op("rank_loss", compared("Left", "Right", "Label"), wrt="Left Right")
op("huber_loss", compared("X", "Y", labels=()), *each(delta=[0.5, 2.0]))
op("smooth_l1_loss", compared("X", "Y", width=3, labels=()), {}, {"sigma": 2.0})
op("smooth_l1_loss.weights", compared("X", "Y", "InsideWeight", "OutsideWeight", width=3, labels=()), wrt="X Y")
op(
    "kldiv_loss",
    compared("X", "Target", width=3, labels=(0, 0.25, 0.5)),
    *each(reduction=["mean", "batchmean", "sum", "none"]),
    {"log_target": True},
    wrt="X",
)
op("label_smooth", lambda d: {"X": rows(d, 3)}, {}, {"epsilon": 0.25})
op("label_smooth.prior", lambda d: {"X": rows(d, 3), "PriorDist": d.floats(1, 3)}, {"epsilon": 0.25}, wrt="X")
op(
    "accuracy",
    lambda d: {"Out": d.floats(d.n + 3, 2), "Indices": d.ints(3, d.n + 3, 2), "Label": d.ints(3, d.n + 3, 1)},
)


def optimizer(name, *variants, refused="", made=None, **states):
    """Each state is a range and a shape."""

    def inputs(d):
        kept = {slot: d.floats(*shape, low=low, high=high) for slot, (low, high, shape) in states.items()}
        return {"Param": d.floats(3, 2), "Grad": d.floats(3, 2), "LearningRate": d.floats(1, low=0, high=1), **kept}

    updates = {slot + "Out": slot for slot in ["Param", *states]}
    op(name, inputs, *variants, updates=updates, outputs=" ".join(updates), wrt="", refused=refused, made=made)


SIGNED, SQUARES, POWER = (-0.5, 0.5, (3, 2)), (1, 2, (3, 2)), (0.25, 0.875, (1,))
ADAM = [{}, {"beta1": 0.5, "beta2": 0.75, "epsilon": 0.125}, {"lazy_mode": True}]
MOMENTS = {"Moment1": SIGNED, "Moment2": SQUARES, "Beta1Pow": POWER, "Beta2Pow": POWER}
optimizer("sgd")
optimizer(
    "momentum",
    *each(mu=[0.75], use_nesterov=[False, True]),
    *each(mu=[0.5], regularization_method=["", "l2_decay"], regularization_coeff=[0.25]),
    Velocity=SIGNED,
)
optimizer("adagrad", {}, {"epsilon": 0.25}, Moment=SQUARES)
optimizer(
    "rmsprop",
    {},
    *each(decay=[0.75], momentum=[0.5], epsilon=[0.125], centered=[False, True]),
    MeanSquare=SQUARES,
    Moment=SIGNED,
    MeanGrad=SIGNED,
)
optimizer("adam", *ADAM, **MOMENTS)
optimizer("adamw", *ADAM, *each(with_decay=[True], coeff=[0.25]), **MOMENTS)
optimizer(
    "adam.tensors", made=lambda _: {f"Beta{k}Tensor": constant(k / 4, dtype="float32") for k in (1, 2)}, **MOMENTS
)
optimizer("adam.powers", {"use_global_beta_pow": True}, refused="use_global_beta_pow", **MOMENTS)
# Paddle's CPU kernels ignore these two, wholly or in part.
optimizer("adamw.ratio", {"lr_ratio": 0.5}, refused="lr_ratio", **MOMENTS)
optimizer("momentum.rescale", {"mu": 0.5, "rescale_grad": 0.5}, refused="rescale_grad", Velocity=SIGNED)
