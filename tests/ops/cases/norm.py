import numpy as np
from harness import Case


def standardized(v, axes, epsilon=1e-5):
    return (v - v.mean(axes, keepdims=True)) / np.sqrt(v.var(axes, keepdims=True) + epsilon)


def case_layer_norm(b):
    x, scale, bias = b.ragged(b.w + 2), b.dense(b.w + 2), b.dense(b.w + 2)
    yield Case("layer_norm(x, s, t)", x.like(standardized(x.v, 1) * scale.v + bias.v), x=x, s=scale, t=bias)
    far = x.like(np.round(x.v * 64) / 64 + 100_000)  # exact in f32
    yield Case("layer_norm(x)", x.like(standardized(far.v - 100_000, 1)), wrt=[], x=far)
    x, scale = b.ragged(2, 16), b.dense(2, 16)
    yield Case("layer_norm(x, s, epsilon=0.5)", x.like(standardized(x.v, (1, 2), 0.5) * scale.v), x=x, s=scale)
    yield Case("layer_norm(x, begin_norm_axis=-1)", x.like(standardized(x.v, 2)), x=x)
    if b.large:
        x = b.dense(2, 9001)
        yield Case("layer_norm(x)", standardized(x.v, 1), x=x)


def case_layer_norm_grad(b):
    x, scale, d = b.ragged(5), b.dense(5), b.ragged(5)
    z, deviation = standardized(x.v, 1, 0.5), np.sqrt(x.v.var(1) + 0.5)
    jacobian = (np.eye(5) - (1 + z[:, :, None] * z[:, None, :]) / 5) / deviation[:, None, None]
    want = [x.like(np.einsum("ri,rij->rj", d.v * scale.v, jacobian)), (d.v * z).sum(0), d.v.sum(0)]
    yield Case("layer_norm_grad(x, s, d, epsilon=0.5)", want, x=x, s=scale, d=d)


def case_batch_norm(b):
    for row_shape, axis, layout in (((b.w,), 1, "NCHW"), ((3, 2, 2), 1, "NCHW"), ((2, 3), 2, "NHWC")):
        x = b.ragged(*row_shape)
        n = x.v.shape[axis]
        given = {"s": b.values(n), "t": b.values(n), "m": b.values(n), "v": b.values(n, "positive")}
        s, t, m, v = given.values()
        last = np.moveaxis(x.v, axis, -1)
        mean, variance = (last.reshape(-1, n).mean(0), last.reshape(-1, n).var(0)) if b.n_rows else (m, v)
        call = f'batch_norm(x, s, t, m, v, momentum=0.75, epsilon=0.125, data_layout="{layout}"'
        y = np.moveaxis((last - mean) / np.sqrt(variance + 0.125) * s + t, -1, axis)
        yield Case(call + ")", [x.like(y), 0.75 * m + 0.25 * mean, 0.75 * v + 0.25 * variance], x=x, **given)
        y = np.moveaxis((last - m) / np.sqrt(v + 0.125) * s + t, -1, axis)
        yield Case(call + ", is_test=true)", [x.like(y), m, v], x=x, **given)


def case_lengths(b):
    x = b.ragged(3, b.w)
    yield Case("l2_normalize(x, axis=1, epsilon=0)", x.like(x.v / np.linalg.norm(x.v, axis=1, keepdims=True)), x=x)
    for y in (b.rows(3, b.w), b.dense(1, 3, b.w)):
        lengths = np.linalg.norm(x.v, axis=(1, 2)) * np.linalg.norm(y.v, axis=(1, 2))
        yield Case("cos_sim(x, y)", x.like(((x.v * y.v).sum((1, 2)) / lengths)[:, None]), x=x, y=y)
