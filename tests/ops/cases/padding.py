import numpy as np
from harness import Case, Tensor, levels_of, offsets_of


def padded(x, steps, fill):
    out = np.full((len(x.lod[-1]) - 1, steps, *x.v.shape[1:]), fill, x.v.dtype)
    for row, s in zip(out, x.sequences()):
        row[: len(s)] = s
    return Tensor(out, x.lod[:-1], True)


def only_level(offsets):
    return Tensor(np.zeros((offsets[-1], 0), np.int64), [offsets])


def case_pad(b):
    x, row, one, longest = b.ragged(b.w), b.dense(b.w), b.dense(1), max(b.lengths, default=0)
    lengths, places = Tensor(b.lengths, b.lod[:-1]), x.like(np.arange(b.n_rows))
    yield Case("sequence_pad(x, pad_value=7)", [padded(x, longest, 7), lengths], x=x)
    yield Case("sequence_pad(x, p)", [padded(x, longest, one.v), lengths], x=x, p=one)
    call = f"sequence_pad(x, p, padded_length={longest + 1})"
    yield Case(call, [padded(x, longest + 1, row.v), lengths], x=x, p=row)
    yield Case("sequence_pad(x, p)", [padded(places, longest, 4), lengths], x=places, p=[4])
    yield Case(f"sequence_slots(lod={levels_of('x', x)})", padded(places, longest, -1), x=x)


def case_unpad(b):
    x, numbers, steps = b.ragged(b.w), b.ragged(), max(b.lengths, default=0) + 1
    yield Case("sequence_unpad(x, n)", x, x=padded(x, steps, 9), n=b.lengths)
    column = numbers.like(numbers.v[:, None])
    yield Case("sequence_unpad(x, n)", column, x=padded(numbers, steps, 9), n=b.lengths.astype(np.int32)[:, None])


def case_mask(b):
    n = Tensor(b.lengths, varying_rows=True)
    want = np.arange(max(b.lengths, default=0)) < b.lengths[:, None]
    yield Case("sequence_mask(n)", want.astype(np.int64), n=n)
    grid = b.per_sequence(2, kind=5)
    grid = grid.like(grid.v.astype(np.int32) - 1)
    want = np.arange(2) < grid.v[..., None]
    yield Case("sequence_mask(n, maxlen=2, out_dtype=bool)", want, n=grid)
    yield Case("sequence_mask(n, m, out_dtype=FLOAT)", want.astype(np.float64), n=grid, m=np.int32([2]))


def case_lod_reset(b):
    x, y = b.rows(b.w), b.ragged(kind=2)
    flat, offsets = Tensor(x.v, b.lod[-1:]), np.array(b.lod[-1], np.int32)
    yield Case("lod_reset(x, y)", y.like(x.v), x=x, y=y)
    yield Case("lod_reset(x, y)", flat, x=y.like(x.v), y=Tensor(offsets, varying_rows=True))
    yield Case(f"lod_reset(x, target_lod={b.lod[-1]})", flat, x=x)
    pairs = [min(k + k % 2, b.n_rows) for k in range(b.n_rows + 1)]
    deeper = Tensor(x.v, [*b.lod, pairs])
    yield Case(f"lod_reset(x, target_lod={pairs}, append=true)", deeper, x=y.like(x.v))
    yield Case("lod_reset(x, y, append=true)", deeper, x=y.like(x.v), y=pairs)
    yield Case(f"fixed_level(offsets={b.lod[-1]})", only_level(b.lod[-1]))
    yield Case(f"given_level(o, items={b.n_rows})", only_level(b.lod[-1]), o=b.lod[-1])
    yield Case("even_level(groups=x.rows, length=2)", only_level(offsets_of([2] * b.n_rows)), x=x)


def case_merge_levels(b):
    lod = [[0, 0, len(b.lod[0]) - 1], *b.lod]
    x = Tensor(b.rows(b.w).v, lod)
    for first in range(len(lod)):
        for last in range(first, len(lod)):
            sizes = np.diff(lod[last])
            for offsets in reversed(lod[first:last]):
                sizes = [sum(sizes[begin:end]) for begin, end in zip(offsets, offsets[1:])]
            want = Tensor(x.v, [*lod[:first], offsets_of(sizes), *lod[last + 1 :]])
            yield Case(f"merge_levels(x, first={first}, last={last})", want, x=x)
    yield Case("merged_level(outer=x.0, inner=x.1)", only_level([0, 0, b.lod[0][-1]]), x=x)


def case_reshape(b):
    x = b.regrouped(b.lengths * 2, 3)
    for width in (1, 2, 3, 6):
        want = x.regrouped([s.reshape(-1, width) for s in x.sequences()], (width,))
        yield Case(f"sequence_reshape(x, new_dim={width})", want, x=x)
    yield Case(f"scaled_level(lod={levels_of('x', x)}, from=3, to=2)", only_level(offsets_of(b.lengths * 3)), x=x)
