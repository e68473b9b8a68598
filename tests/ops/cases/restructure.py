import numpy as np
from harness import Case, Tensor, levels_of, offsets_of


def case_concat(b):
    x, y = b.ragged(b.w), b.regrouped(b.values(b.n_sequences, 3), b.w)
    joined = x.regrouped([np.concatenate([p, q, p]) for p, q in zip(x.sequences(), y.sequences())])
    yield Case("sequence_concat(x, y, x)", joined, x=x, y=y)
    flags = b.ragged(kind="bool")
    yield Case("sequence_concat(x, x)", flags.regrouped([np.tile(s, 2) for s in flags.sequences()]), x=flags)

    pieces = np.stack([b.lengths, np.diff(y.lod[-1])], 1).ravel()
    from_y = np.repeat(np.arange(len(pieces)) % 2, pieces)
    want = [Tensor(np.flatnonzero(from_y == k), part.lod[-1:]) for k, part in enumerate((x, y))]
    last = len(b.lod) - 1
    yield Case(f"sequence_joined_places(parts=(x.{last}, y.{last}))", want, wrt=[], x=x, y=y)


def case_reverse(b):
    for x in (b.ragged(), b.ragged(2, b.w), b.ragged(kind=9)):
        yield Case("sequence_reverse(x)", x.regrouped([s[::-1] for s in x.sequences()]), x=x)
    places = x.like(np.arange(b.n_rows))
    yield Case(f"sequence_mirror(lod={levels_of('x', x)})", x.regrouped([s[::-1] for s in places.sequences()]), x=x)


def case_slice(b):
    x = b.ragged(b.w)
    offset = b.random.integers(0, b.lengths + 1) // 2
    length = b.random.integers(0, b.lengths - offset + 1)
    want = x.regrouped([s[o : o + n] for s, o, n in zip(x.sequences(), offset, length)])
    column = Tensor(offset[:, None], varying_rows=True)
    yield Case("sequence_slice(x, o, n)", want, x=x, o=column, n=length.astype(np.int32))
    places = x.like(np.arange(b.n_rows))
    want = places.regrouped([s[o:] for s, o in zip(places.sequences(), offset)], outer=[])
    yield Case(f"sequence_spans(Offset=o, lod={levels_of('x', x)})", want, wrt=[], x=x, o=offset)


def case_gather(b):
    x = b.ragged(b.w)
    nested = list(x.v)
    for level in reversed(range(len(b.lod))):
        nested = [nested[begin:end] for begin, end in zip(b.lod[level], b.lod[level][1:])]
        index = b.regrouped([2, 0, 3] if nested else [0], kind=max(len(nested), 1), nested=False)
        picked, lod = [nested[k] for k in index.v], []
        for _ in b.lod[level:]:
            lod.append(offsets_of([len(s) for s in picked]))
            picked = [item for s in picked for item in s]
        rows = np.array(picked).reshape(len(picked), b.w)
        yield Case(f"sequence_gather(x, i, level={level})", Tensor(rows, lod), x=x, i=index.v.astype(np.int32))
        yield Case(f"sequence_gather(x, i, level={level})", Tensor(rows, index.lod + lod), x=x, i=index)


def case_topk(b):
    for x, k, largest in ((b.ragged(), 2, True), (b.ragged(b.w), 5, False), (b.ragged(2, kind=3), 2, True)):
        orders = [np.argsort(-s if largest else s, 0, kind="stable")[:k] for s in x.sequences()]
        values = x.regrouped([np.take_along_axis(s, order, 0) for s, order in zip(x.sequences(), orders)])
        rows = x.regrouped([order + begin for order, begin in zip(orders, b.lod[-1])], dtype=np.int64)
        yield Case(f"sequence_topk(x, k={k}, largest={str(largest).lower()})", [values, rows], x=x)
    yield Case("sequence_top_rows(x, k=2)", rows, x=x)


def case_enumerate(b):
    x = b.ragged(kind=9)
    windows = [[[*s[t : t + 3], -7, -7][:3] for t in range(len(s))] for s in x.sequences()]
    call = "sequence_enumerate(x, win_size=3, pad_value=-7)"
    yield Case(call, x.regrouped(windows, (3,)), x=x)
    yield Case(call, x.regrouped(windows, (3,), np.int32), x=x.like(x.v.astype(np.int32)[:, None]))


def case_scatter(b):
    x, ids, updates = b.per_sequence(2, b.w), b.ragged(1, kind=2 * b.w), b.ragged(1)
    want = x.v.reshape(b.n_sequences, 2 * b.w).copy()
    for row, places, values in zip(want, ids.sequences(), updates.sequences()):
        np.add.at(row, places[:, 0], values[:, 0])
    yield Case("sequence_scatter(x, i, u)", want.reshape(x.v.shape), x=x, i=ids, u=updates)


def case_row_conv(b):
    x, weights, dense = b.ragged(b.w), b.dense(3, b.w), b.per_sequence(4, b.w)

    def look_ahead(s):
        return [(s[t : t + 3] * weights.v[: len(s) - t]).sum(0) for t in range(len(s))]

    yield Case("row_conv(x, f)", x.regrouped([look_ahead(s) for s in x.sequences()]), x=x, f=weights)
    want = np.array([look_ahead(s) for s in dense.v]).reshape(dense.v.shape)
    yield Case("row_conv(x, f)", want, x=dense, f=weights)
