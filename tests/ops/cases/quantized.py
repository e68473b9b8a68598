"""These ops compute in f32 alone, so their inputs are float32 and no finite differences are taken."""

import numpy as np
from harness import Case, levels_of


def codes(b, *shape):
    return (b.values(shape, 256) - 128).astype(np.int8)


def factors(b, count):
    return (b.values(count, "positive") / 64).astype(np.float32)


def rounded(x):
    """Each row on 256 even steps that span it and 0."""
    low, high = x.min(1, initial=0, keepdims=True), x.max(1, initial=0, keepdims=True)
    step = high / np.float32(255) - low / np.float32(255)
    inverse = np.divide(np.float32(1), step, np.zeros_like(step), where=step > 0)
    return np.minimum(np.rint(x * inverse), 255 - np.rint(-low * inverse)).astype(np.float64) * step


def packed(w):
    padded = np.pad(w, [(0, -w.shape[0] % 16), (0, -w.shape[1] % 4)])
    sums = padded.sum(1, dtype="<i4", keepdims=True).view(np.int8)
    panels = np.concatenate([padded, sums], 1).reshape(len(padded) // 16, 16, -1, 4)
    return panels.transpose(0, 2, 1, 3).reshape(len(panels), -1, 64)


def case_tables(b):
    table, scale = codes(b, 5, 2, b.w), factors(b, 5)
    whole = table * scale[:, None, None]
    yield Case("dequantize(table, scale)", whole, table=table, scale=scale)
    index = b.ragged(kind=7)
    index.v -= 1
    rows = np.concatenate([whole, np.zeros_like(whole[:1])])[index.v]
    yield Case("take_quantized_rows(table, scale, i)", index.like(rows), table=table, scale=scale, i=index)


def case_products(b):
    channels = 83 if b.large else 5
    x = b.ragged(b.w)
    x.v = x.v.astype(np.float32)
    x.v[1:2] = 0
    x.v[2:3] = np.abs(x.v[2:3])
    w, scale, balance = codes(b, channels, b.w), factors(b, channels), factors(b, b.w) * 64
    operands = {"x": x, "w": w, "scale": scale}
    plain, balanced = ((rounded(rows) @ w.T * scale).astype(np.float32) for rows in (x.v, x.v * balance))
    yield Case("pack_quantized(w)", packed(w), w=w)
    yield Case("quantized_matmul(x, w, scale)", x.like(plain), **operands)
    yield Case("quantized_matmul(x, w, scale, balance)", x.like(balanced), **operands, balance=balance)
    yield Case("quantized_matmul(x, w, scale)", x.like(plain), **operands | {"w": packed(w)})

    gain = factors(b, channels) * 64
    arguments = f"(p: f32[x.rows, {channels}] over {levels_of('x', x)}, c: f32[{channels}])"
    body = f"{{ {arguments} q = elementwise_mul(p, c) r = relu(q) return r }}"
    call = f"fused_quantized_matmul(x, w, scale, balance, [gain], body={body})"
    want = x.like(np.maximum(balanced * gain, 0))
    yield Case(call, want, **operands | {"w": packed(w)}, balance=balance, gain=gain)
