import numpy as np
from harness import Case, Tensor, offsets_of


def images(b, *shape):
    """One for each sequence, grouped by the outer levels."""
    return Tensor(b.values((b.n_sequences, *shape)), b.lod[:-1], True)


def windows(v, size, strides=(1, 1), paddings=(0, 0, 0, 0), dilations=(1, 1), fill=0):
    """[batch, channels, places down, places across, window height, window width]"""
    padded = np.pad(v, ((0, 0), (0, 0), paddings[:2], paddings[2:]), constant_values=fill)
    reach = [(n - 1) * dilation + 1 for n, dilation in zip(size, dilations)]
    every = np.lib.stride_tricks.sliding_window_view(padded, reach, (2, 3))
    return every[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


def convolved(v, filters, groups=1, **how):
    seen = windows(v, filters.shape[2:], **how)
    pairs = zip(np.split(seen, groups, 1), np.split(filters, groups))
    return np.concatenate([np.einsum("ncyxij,mcij->nmyx", part, w) for part, w in pairs], 1)


def case_conv2d(b):
    x = images(b, 4, *((12, 19) if b.large else (5, 6)))
    w = b.values((3, 4, 3, 3))
    yield Case("conv2d(x, w, paddings=[1, 2])", x.like(convolved(x.v, w, paddings=(1, 1, 2, 2))), x=x, w=w)
    one = b.values((1, 4, 5, 6))
    want = convolved(one, w, strides=(2, 2), paddings=(1, 1, 0, 1))
    yield Case('conv2d(x, w, strides=[2, 2], padding_algorithm="SAME")', want, x=one, w=w)
    w = b.values((6, 2, 2, 3))
    want = convolved(x.v, w, 2, strides=(1, 2), paddings=(0, 3, 1, 0), dilations=(3, 2))
    yield Case(
        "conv2d(x, w, groups=2, strides=[1, 2], paddings=[0, 3, 1, 0], dilations=[3, 2])", x.like(want), x=x, w=w
    )


def case_wide_conv2d(b):
    """Maps large enough for `correlate`. The large batch has filters for each size of tile."""
    x = b.dense(min(b.n_sequences, 3), 4, *((37, 50) if b.large else (6, 26)))
    for filters, groups, how in (
        ((13 if b.large else 2, 4, 3, 3), 1, {"paddings": (1, 1, 1, 1)}),
        ((4, 1, 2, 3), 4, {"paddings": (4, 0, 0, 7), "dilations": (3, 2)}),
        ((6, 2, 3, 3), 2, {"paddings": (1, 0, 1, 1), "strides": (2, 2)}),
        ((1, 4, 2, 2), 1, {"paddings": (0, 0, 5, 9), "strides": (3, 3), "dilations": (1, 4)}),
    ):
        w = b.values(filters) / 4
        attributes = ", ".join(f"{name}={list(value)}" for name, value in how.items())
        yield Case(f"conv2d(x, w, groups={groups}, {attributes})", convolved(x.v, w, groups, **how), x=x, w=w)
    x, w = images(b, 2, 3, 4), b.values((3, 2, 2, 2))
    want = convolved(x.v, w, paddings=(1, 0, 0, 0))[..., 1:]
    yield Case("convolve(x, w, kernels=[2, 2], places=[3, 2], before=[1, -1])", want, x=x, w=w)
    maps = b.per_sequence(3, 3, 2)
    want = np.einsum("ncyxij,nmyx->mcij", windows(x.v, (2, 2), paddings=(1, 0, 0, 0))[:, :, :, 1:], maps.v)
    yield Case("correlate(x, m, kernels=[2, 2], places=[3, 2], before=[1, -1])", want, x=x, m=maps)


def case_fused_convolve(b):
    x = b.dense(min(b.n_sequences, 3), 4, *((9, 37) if b.large else (3, 5)))
    window = f"kernels=[3, 3], before=[1, 1], places={list(x.v.shape[2:])}"
    s, t, a = (b.values((4,)) for _ in range(3))
    r = b.values(x.v.shape)
    for groups in (1, 4):
        w = b.values((4, 4 // groups, 3, 3)) / 4
        y = convolved(x.v, w, groups, paddings=(1, 1, 1, 1))
        z = y * s[:, None, None] + t[:, None, None] + r
        for inputs, more, want in (
            ({}, 'activation="clip", constants=[-0.5, 1]', y.clip(-0.5, 1)),
            ({"s": s, "t": t, "r": r}, 'activation="gate", constants=[0, 1, 0.2, 0.5]', z * (z / 5 + 0.5).clip(0, 1)),
            ({"s": s, "t": t, "r": r, "a": a}, 'activation="leak"', np.where(z > 0, z, z * a[:, None, None])),
        ):
            call = f"fused_convolve({', '.join(['x', 'w', *inputs])}, {window}, groups={groups}, {more})"
            yield Case(call, want, x=x, w=w, **inputs)


def case_fold_windows(b):
    x = b.dense(min(b.n_sequences, 3), 5, *((9, 70) if b.large else (4, 6)))
    for strides, dilations in (((1, 1), (1, 2)), ((2, 2), (1, 1)), ((1, 3), (2, 1))):
        seen = windows(x.v, (2, 3), strides, (1, 0, 2, 2), dilations, fill=np.nan)
        how = f"kernels=[2, 3], before=[1, 2], strides={list(strides)}, dilations={list(dilations)}"
        call = f"fold_windows(x, {how}, places={list(seen.shape[2:4])}"
        yield Case(call + ")", np.nansum(seen, (4, 5)), x=x)
        yield Case(call + ', fold="max")', np.nan_to_num(seen, nan=-np.inf).max((4, 5)), x=x)


def case_pool2d(b):
    x = images(b, 2, 5, 6)
    most = windows(x.v, (3, 2), (2, 1), (1, 1, 0, 0), fill=-np.inf).max((4, 5))
    yield Case("pool2d(x, ksize=[3, 2], strides=[2, 1], paddings=[1, 0])", x.like(most), x=x)
    # Down, a window is added that hangs over the edge. Across, one would start past the image.
    most = windows(x.v, (2, 2), (2, 3), (0, 1, 0, 0), fill=-np.inf).max((4, 5))
    yield Case("pool2d(x, ksize=[2, 2], strides=[2, 3], ceil_mode=true)", x.like(most), x=x)
    call = 'pool2d(x, pooling_type="avg", ksize=[3, 3], strides=[2, 2], paddings=[1, 1]'
    seen = windows(x.v, (3, 3), (2, 2), (1, 1, 1, 2), fill=np.nan)
    yield Case(call + ", ceil_mode=true)", x.like(np.nanmean(seen, (4, 5))), x=x)
    yield Case(call + ", exclusive=false)", x.like(np.nansum(seen, (4, 5))[..., :3] / 9), x=x)
    yield Case("pool2d(x, global_pooling=true)", x.like(x.v.max((2, 3), keepdims=True)), x=x)
    yield Case('pool2d(x, pooling_type="avg", global_pooling=true)', x.like(x.v.mean((2, 3), keepdims=True)), x=x)


def case_im2sequence(b):
    x, n = images(b, 2, 4, 5), b.n_sequences
    seen = windows(x.v, (2, 3), (1, 2), (1, 0, 2, 0)).transpose(0, 2, 3, 1, 4, 5)
    attributes = "kernels=[2, 3], strides=[1, 2], paddings=[1, 2, 0, 0]"
    yield Case(f"im2sequence(x, {attributes})", Tensor(seen.reshape(-1, 12), [offsets_of([12] * n)]), x=x)
    real = b.per_sequence(2, kind=9)
    parts = [image[: (h + 1) // 2, : ((w + 1) // 2 + 1) // 2].reshape(-1, 12) for image, (h, w) in zip(seen, real.v)]
    want = x.regrouped(parts, (12,), outer=[])
    yield Case(f"im2sequence(x, y, {attributes}, out_stride=[2, 2])", want, x=x, y=real)
    yield Case("grid_cells(shape=[x.rows, 2, 3])", Tensor(np.arange(n * 6), [offsets_of([6] * n)]), wrt=[], x=x)


def case_columns(b):
    x, n = images(b, 2, 3, 4), b.n_sequences
    attributes = "kernels=[2, 2], places=[3, 2], strides=[1, 2], before=[1, 0]"

    def columns(v, fill):
        return windows(v, (2, 2), (1, 2), (1, 0, 0, 0), fill=fill).transpose(1, 4, 5, 0, 2, 3).reshape(8, n, 3, 2)

    yield Case(f"im2col(x, {attributes}, fill=7)", columns(x.v, 7), x=x)
    taps, pixels = b.values((8, n, 3, 2)), columns(np.arange(x.v.size).reshape(x.v.shape), x.v.size)
    sums = np.zeros(x.v.size + 1)
    np.add.at(sums, pixels, taps)
    yield Case(f"col2im(x, {attributes}, shape=[{n}, 2, 3, 4])", sums[:-1].reshape(x.v.shape), x=taps)
