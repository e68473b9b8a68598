import numpy as np
from harness import Case, Tensor, levels_of

POOLS = {
    "SUM": lambda s: s.sum(0),
    "AVERAGE": lambda s: s.mean(0),
    "SQRT": lambda s: s.sum(0) / np.sqrt(len(s)),
    "MAX": lambda s: s.max(0),
    "FIRST": lambda s: s[0],
    "LAST": lambda s: s[-1],
}


def pool(x, kind, pad=0):
    return x.pooled([POOLS[kind](s) if len(s) else np.full(s.shape[1:], pad) for s in x.sequences()])


def argmax(x, dtype):
    rows = [begin + s.argmax(0) if len(s) else np.full(s.shape[1:], -1) for begin, s in zip(x.lod[-1], x.sequences())]
    return x.pooled(rows, dtype=dtype)


def case_pool(b):
    for kind in POOLS:
        for shape in ((), (2, b.w)):
            x = b.ragged(*shape)
            want = [pool(x, kind, 7), argmax(x, np.int32)] if kind == "MAX" else pool(x, kind, 7)
            yield Case(f"sequence_pool(x, pooltype={kind}, pad_value=7)", want, x=x)
    ties, table, ids = b.ragged(b.w, kind=3), b.dense(5, b.w), b.ragged(kind=5)
    yield Case("sequence_pool(x, pooltype=SUM)", pool(ties, "SUM"), x=ties)
    yield Case(f"segment_argmax(x, lod={levels_of('x', ties)})", argmax(ties, np.int64), x=ties.like(ties.v / 2))
    call = f"segment_reduce(x, i, lod={levels_of('i', ids)}, pooltype=SQRT)"
    yield Case(call, pool(ids.like(table.v[ids.v]), "SQRT"), x=table, i=ids)


def case_square_root_divide(b):
    x, scale = b.ragged(b.w), b.rows(kind=4)
    want = x.like(x.v / np.sqrt(np.where(scale.v == 0, 1, scale.v))[:, None])
    for values in (scale.v, scale.v.astype(np.int32), scale.v.astype(np.float32)[:, None]):
        yield Case("square_root_divide(x, s)", want, x=x, s=scale.like(values))


def case_index_maps(b):
    x = b.ragged()
    lod, places = levels_of("x", x), x.like(np.arange(b.n_rows))
    yield Case(f"sequence_lengths(lod={lod})", places.pooled(b.lengths), x=x)
    yield Case(f"sequence_owners(lod={lod})", x.like(np.repeat(np.arange(b.n_sequences), b.lengths)), x=x)
    yield Case(f"sequence_edges(lod={lod}, last=true)", pool(places, "LAST", -1), x=x)
    windows = [
        [[s[t + j] if 0 <= t + j < len(s) else -1 for j in (1, 2)] for t in range(len(s))] for s in places.sequences()
    ]
    yield Case(f"sequence_windows(lod={lod}, start=1, length=2)", places.regrouped(windows, (2,)), x=x)
    counts = b.values(b.n_sequences, 3)
    copies = [s for s, count in zip(places.sequences(), counts) for _ in range(count)]
    call = f"sequence_repeats(lod={lod}, counts=y.0)"
    yield Case(call, places.regrouped(copies, outer=[]), x=x, y=b.regrouped(counts, nested=False))


def case_expand(b):
    x, y = b.per_sequence(b.w), b.ragged(kind=2)
    yield Case("sequence_expand(x, y)", np.repeat(x.v, b.lengths, 0), x=x, y=y)
    yield Case("sequence_expand_as(x, y)", y.like(np.repeat(x.v, b.lengths, 0)), x=x, y=y)
    counts = np.diff(b.lod[0])
    x = b.regrouped(b.values(len(counts), 4), b.w, nested=False)
    copies = [s for s, count in zip(x.sequences(), counts) for _ in range(count)]
    yield Case("sequence_expand(x, y, ref_level=0)", x.regrouped(copies), x=x, y=y)


def case_conv(b):
    for length, start in ((3, -1), (2, 1), (4, -4)):
        up, down = max(0, -start), max(0, start + length - 1)
        x, weights, padding = b.ragged(b.w), b.dense(length * b.w, 4), b.dense(up + down, b.w)
        for rows, extra in ((padding.v * 0, ""), (padding.v, ", PaddingData=p, paddingTrainable=true")):
            outputs = []
            for s in x.sequences():
                padded = np.concatenate([rows[:up], s, rows[up:]])
                outputs.append([padded[up + t + start :][:length].ravel() @ weights.v for t in range(len(s))])
            call = f"sequence_conv(x, f, contextLength={length}, contextStart={start}{extra})"
            yield Case(call, x.regrouped(outputs, (4,)), x=x, f=weights, p=padding)


def case_erase(b):
    x = b.ragged(kind=4)
    kept = x.regrouped([s[s % 2 == 0] for s in x.sequences()])
    yield Case("sequence_erase(x, tokens=[3, 1])", kept, x=x)
    column = x.like(x.v.astype(np.int32)[:, None])
    yield Case("sequence_erase(x, tokens=[3, 1])", Tensor(kept.v.astype(np.int32)[:, None], kept.lod), x=column)
