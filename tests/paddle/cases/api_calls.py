"""Calls of the functions of Paddle 2 and 3, with the ops and attributes that each release makes of them."""

import inspect

import numpy as np
import paddle

from recording import RELEASE, base, case
from tensors import declared_shapes

CASES = {}
F = paddle.nn.functional if RELEASE != "1.8" else None

# The arguments of a case are named after these.
FEEDS = {
    "x": lambda d: d.floats(d.n, 4),
    "y": lambda d: d.floats(d.n, 4) + np.float32(1 / 512),
    "chances": lambda d: d.floats(d.n, 4, low=0.125, high=0.875),
    "vector": lambda d: d.floats(4),
    "square": lambda d: d.floats(4, 4, low=-1, high=1),
    "steps": lambda d: d.floats(d.n, d.number(2, 4), 4),
    "image": lambda d: d.floats(min(d.n, 2), 4, d.number(2, 4), 3, low=-1, high=1),
    "filters": lambda d: d.floats(4, 1, 2, 2, low=-1, high=1),
    "ids": lambda d: d.ints(4, d.n),
    "pairs": lambda d: d.ints(4, d.n, 2),
    "lengths": lambda d: d.lengths(end=3),
}


def calls(function):
    names = list(inspect.signature(function).parameters)

    def inputs(draws):
        return {name: FEEDS[name](draws) for name in names}

    def record(recording):
        batches = [inputs(draws) for draws in recording.draws()]
        paddle.disable_static()
        slopes = [differentiate(function, feeds) for feeds in batches]
        paddle.enable_static()
        main, executor = paddle.static.Program(), paddle.static.Executor()
        with paddle.static.program_guard(main, paddle.static.Program()), base.unique_name.guard():
            shapes = declared_shapes(inputs)
            variables = [paddle.static.data(name, shapes[name], batches[0][name].dtype.name) for name in names]
            results = paddle.utils.flatten(function(*variables))
            paddle.static.save_inference_model(str(recording.model / "net"), variables, results, executor)
        saved, _, fetch = paddle.static.load_inference_model(str(recording.model / "net"), executor)
        if RELEASE == "3.3":
            outputs = [op.attrs()["name"] for op in saved.global_block().ops if op.name() == "pd_op.fetch"]
        else:
            outputs = [result.name for result in fetch]
        for feeds, found in zip(batches, slopes):
            recording.add_batch(feeds, dict(zip(outputs, executor.run(saved, feeds, fetch))), found)
        recording.describe(recording.model / ("net.json" if RELEASE == "3.3" else "net.pdmodel"), outputs)

    record.__name__ = function.__name__
    return case(CASES, "2.6", "3.3")(record)


def differentiate(function, feeds):
    tensors = {name: paddle.to_tensor(x, stop_gradient=x.dtype != np.float32) for name, x in feeds.items()}
    waves = [paddle.sin(3 * x + 1).sum() for x in paddle.utils.flatten(function(**tensors)) if x.is_floating_point()]
    if waves:
        sum(waves).backward()
    return {name: tensor.grad.numpy() for name, tensor in tensors.items() if tensor.grad is not None}


@calls
def arithmetic(x, y, chances, vector):
    plain = [x + y, x - vector, x * y, x / (chances + 1), chances**y, paddle.maximum(x, y), paddle.minimum(x, y)]
    return plain, 2 - x, -x, x**2, 1 / (chances + 1), x / 4, paddle.add_n([x, y]), paddle.scale(x, 2, 1, False)


@calls
def whole_numbers(pairs, ids):
    return (
        pairs * pairs,
        pairs + 1,
        (pairs - 2) // 3,
        (pairs - 2) % 3,
        ids.astype("int32"),
        ids.astype("bool"),
        ids.sum(),
    )


@calls
def functions(x, chances):
    of_any = [paddle.exp, paddle.sin, paddle.cos, paddle.erf, paddle.abs, paddle.sign, paddle.floor, paddle.ceil]
    of_positive = [paddle.sqrt, paddle.rsqrt, paddle.reciprocal, paddle.log, paddle.log1p, paddle.square]
    return [f(x) for f in of_any], [f(chances + 0.5) for f in of_positive], x.clip(-1, 0.5), x.clip(min=0)


@calls
def activations(x):
    plain = [F.relu, F.relu6, F.sigmoid, F.tanh, F.silu, F.swish, F.mish, F.softsign, F.log_sigmoid, F.hardswish]
    return [f(x * 4) for f in [*plain, F.hardsigmoid, F.gelu, F.elu, F.leaky_relu, F.softplus, F.hardtanh]]


@calls
def activations_with_options(x, vector):
    smooth = [F.gelu(x, True), F.elu(x, 0.5), F.softplus(x, 2, 1), paddle.stanh(x, 0.5, 2), F.softmax(x, 0)]
    return smooth, F.leaky_relu(x, 0.25), F.prelu(x, vector), F.thresholded_relu(x, 0.5), F.log_softmax(x)


@calls
def logic(x, y):
    above, below = x > 0, x < y
    joined = [f(above, below) for f in (paddle.logical_and, paddle.logical_or, paddle.logical_xor)]
    compared = [x >= y, x <= y, x == y, x != y, above & below, above | below, ~above, paddle.logical_not(above)]
    return joined, compared, above.all(1), above.any(), paddle.where(above, x, y)


@calls
def reductions(steps):
    reducers = [paddle.sum, paddle.mean, paddle.max, paddle.min]
    some = [[f(steps), f(steps, 1), f(steps, [0, -1], keepdim=True)] for f in reducers]
    return some, paddle.prod(steps / 2, 2), steps.cumsum(1), steps.cumsum(), paddle.linalg.norm(steps, 2, -1)


@calls
def orders(x):
    extremes = [x.argmax(), x.argmax(1), x.argmin(-1, keepdim=True, dtype="int32")]
    return extremes, x.topk(2), x.topk(1, 0, largest=False), x.argsort(descending=True), x.sort()


@calls
def shapes(steps):
    batch, length = paddle.shape(steps)[0], paddle.shape(steps)[1]
    views = [steps.reshape([0, -1]), steps.reshape([batch * length, 2, 2]), steps.flatten(1), steps.flatten()]
    axes = [steps.unsqueeze([0, -1]), steps.unsqueeze(1).squeeze(1), steps.transpose([1, 0, 2])]
    return views, axes, paddle.shape(steps), paddle.numel(steps)


@calls
def joins(x, y):
    parts = [x.split(2, 1), x.split([1, -1], -1), x.unbind(1), paddle.unstack(x, 1), x.chunk(2, 1)]
    return paddle.concat([x, y]), paddle.concat([x, y], -1), paddle.stack([x, y], 1), parts


@calls
def repeats(x, vector):
    wide = [
        x.tile([1, 2]),
        vector.expand([paddle.shape(x)[0], 4]),
        vector.expand_as(x),
        x.unsqueeze(1).expand([-1, 2, -1]),
    ]
    return wide, x.flip(1), x.tril(1), x.triu(), F.pad(x, [0, 0, 1, 2], value=0.5)


@calls
def slices(steps):
    return steps[:, 0], steps[:, -1], steps[..., 1:3], steps[0], steps[:, ::2], steps[:, :, ::-1], steps[:, None, :-1]


@calls
def assignment(x, vector):
    x = x * 2
    if paddle.in_dynamic_mode():
        x[:, 1:3] = 0.5
        x[0] = vector
        return x
    return paddle.static.setitem(paddle.static.setitem(x, (slice(None), slice(1, 3)), 0.5), 0, vector)


@calls
def picks(x, square, ids, pairs):
    rows = [paddle.gather(square, ids), paddle.index_select(square, ids, 1), paddle.gather_nd(square, pairs)]
    along = (
        [paddle.index_sample(x, pairs), paddle.take_along_axis(x, pairs, 1)]
        if RELEASE == "3.3"
        else [paddle.index_sample(x, pairs)]
    )
    return rows, along, F.embedding(pairs, square, padding_idx=1), F.one_hot(ids, 4)


@calls
def constants(x, lengths):
    batch = paddle.shape(x)[0]
    filled = [
        paddle.zeros([batch, 2]),
        paddle.full([2], 3, "int64"),
        paddle.ones_like(x),
        paddle.full_like(x, 2, "int32"),
    ]
    counted = [paddle.arange(batch), paddle.arange(1, 6, 2), paddle.assign(np.array([[1.5, 2.5]], "float32"))]
    return filled, counted, x * 2, F.sequence_mask(lengths, 3), F.sequence_mask(lengths, dtype="float32")


@calls
def products(x, y, vector, square, steps):
    plain = [
        x @ square,
        paddle.matmul(x, y, transpose_y=True),
        x @ vector,
        vector @ vector,
        F.linear(steps, square, vector),
    ]
    return [result / 4 for result in [*plain, paddle.bmm(steps, steps.transpose([0, 2, 1])), paddle.dot(x, y)]]


@calls
def norms(x, y, image, vector):
    layers = [
        F.layer_norm(x, [4], vector, vector),
        F.layer_norm(x, [4]),
        F.instance_norm(image, weight=vector, bias=vector),
    ]
    return (
        layers,
        F.normalize(x),
        F.cosine_similarity(x, y),
        F.dropout(x, 0.25, training=False, mode="downscale_in_infer"),
    )


@calls
def convolutions(image, filters, vector):
    plain = F.conv2d(image, filters.reshape([1, 4, 2, 2]), padding="SAME", stride=2)
    along = F.conv1d(image[:, :, 0], filters.reshape([2, 4, 2]))
    return plain, along, F.conv2d(image, filters, vector, groups=4), F.conv2d_transpose(image, filters, stride=2)


@calls
def pools(image):
    whole = [
        F.adaptive_avg_pool2d(image, 1),
        F.adaptive_max_pool2d(image, 1),
        F.max_pool1d(image[:, :, 0], 2),
        F.avg_pool1d(image[:, :, 0], 2),
    ]
    return whole, F.max_pool2d(image, 2, 2, ceil_mode=True), F.avg_pool2d(image, 3, 2, 1, exclusive=False)


@calls
def resizing(image):
    image = image[:, :1]
    nearest = [F.interpolate(image, scale_factor=2), F.interpolate(image, [3, 2])]
    linear = [F.interpolate(image, [3, 4], mode="bilinear", align_corners=corners) for corners in (False, True)]
    return nearest, linear, F.pad(image, [1, 0, 0, 1], "reflect"), F.pad(image, [1, 0, 0, 1])


@calls
def losses(x, y, chances, ids):
    target = (y > 0).astype("float32")
    classes = [F.cross_entropy(x, ids), F.cross_entropy(x, ids, reduction="none"), F.nll_loss(x, ids)]
    binary = [F.binary_cross_entropy(chances, target), F.binary_cross_entropy_with_logits(x, target)]
    return classes, binary, F.mse_loss(x, y), F.l1_loss(x, y), F.smooth_l1_loss(x, y), F.kl_div(x, target / 2)


@calls
def channels(image, vector):
    grouped = F.group_norm(image, 2, weight=vector, bias=vector) if RELEASE == "3.3" else image * vector[:, None, None]
    return grouped, F.maxout(image, 2), F.adaptive_avg_pool2d(image, 2)


@calls
def targets(x, y, chances, square):
    smooth = [F.label_smooth(chances), F.log_loss(chances[:, :1], (y[:, :1] > 0).astype("float32"))]
    return smooth, F.margin_ranking_loss(x, y, paddle.sign(chances - 0.5)), F.bilinear(x, y, square[None] / 4)


@calls
def updates(x, square, ids):
    steps = paddle.stack([ids % 2, ids // 2], 1).unsqueeze(1)
    draws = [paddle.uniform([2], min=0.5, max=0.500001), paddle.normal(1.5, 1e-7, [2])]
    return paddle.scatter(square, ids, x, overwrite=False), F.gather_tree(steps + 5, steps), draws


@calls
def arrays(x, y):
    array = paddle.tensor.create_array("float32")
    for k, item in enumerate([x, y * 2]):
        paddle.tensor.array_write(item, paddle.full([1], k, "int64"), array)
    return paddle.tensor.array_read(array, paddle.full([1], 1, "int64")) + x


@calls
def tagging(steps, square, lengths):
    with paddle.no_grad():
        return paddle.text.viterbi_decode(steps, square, lengths)[1]
