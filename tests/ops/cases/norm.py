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
