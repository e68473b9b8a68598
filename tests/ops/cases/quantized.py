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


def case_pools(b):
    table, scale = codes(b, 5, 2, b.w), np.float32([2**-6, 2**-4, 2**-7, 2**-5, 2**-3])  # so that sums are exact
    index = b.ragged(kind=7)
    index.v -= 1
    whole = np.pad(table * scale[:, None, None].astype(np.float64), [(0, 1), (0, 0), (0, 0)])
    rows = index.like(whole[index.v])
    for kind, power in (("SUM", 0), ("SQRT", 0.5), ("AVERAGE", 1)):
        call = f"pool_quantized_rows(table, scale, i, lod={levels_of('i', index)}, pooltype={kind}, pad_value=7)"
        sums = [s.sum(0) / len(s) ** power if len(s) else np.full(s.shape[1:], 7) for s in rows.sequences()]
        yield Case(call, rows.pooled(sums, dtype=np.float32), table=table, scale=scale, i=index)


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


def case_convolutions(b):
    count, side, filters = (2, 11, 14) if b.large else (min(b.n_rows, 2), b.w + 2, 4)
    x, w = b.values((count, 8, side, side)).astype(np.float32), codes(b, filters, 4, 3, 2)
    scale, balance = factors(b, filters), factors(b, 24) * 64
    seen = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)]), (3, 2), (2, 3))
    seen = seen[:, :, ::2].transpose(0, 2, 3, 1, 4, 5)
    places = seen.shape[1:3]
    rows = rounded(seen.reshape(-1, 24) * balance).reshape(count, *places, 2, 24)
    maps = np.einsum("nhwgk,gfk->ngfhw", rows, w.reshape(2, -1, 24)).reshape(count, filters, *places)
    window = f"kernels=[3, 2], strides=[2, 1], before=[1, 0], places={list(places)}, groups=2"
    call = f'quantized_convolve(x, w, scale, Balance=balance, {window}, activation="clip", constants=[0, 6])'
    want = np.clip(maps * scale[:, None, None], 0, 6).astype(np.float32)
    yield Case(call, want, x=x, w=w, scale=scale, balance=balance)
