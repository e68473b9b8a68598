import numpy as np
from harness import Case, Tensor

END = 2**63 - 1


def case_slice(b):
    x = b.ragged(5, b.w)
    yield Case("slice(x, axes=[1, -1], starts=[1, -2], ends=[-1, 99])", x.like(x.v[:, 1:-1, -2:]), x=x)
    yield Case("slice(x, axes=[1], starts=[-1], ends=[5], decrease_axis=[1])", x.like(x.v[:, -1]), x=x)
    yield Case("slice(x, axes=[0], starts=[floordiv(x.rows, 2)], ends=[x.rows + 3])", x.v[b.n_rows // 2 :], x=x)
    yield Case("slice(x, axes=[0, 2], starts=[1, 9], ends=[-1, 0], strides=[2, -2])", x.v[1:-1:2, :, 9:0:-2], x=x)
    yield Case("slice(x, axes=[1], starts=[4], ends=[2])", x.like(x.v[:, 4:2]), x=x)
    ids = b.ragged(kind=9)
    bounds = (-END, -7, -2, 0, 3, END)
    for step in (1, -1, 3, -3):
        for k, start in enumerate(bounds):
            for end in bounds[(k + step) % 3 :: 3]:
                call = f"slice(x, axes=[0], starts=[{start}], ends=[{end}], strides=[{step}])"
                yield Case(call, ids.v[start:end:step], x=ids)


def case_pad(b):
    x, flags = b.ragged(2, b.w), b.rows(kind="bool")
    want = np.pad(x.v, ((0, 0), (1, 2), (0, 1)), constant_values=1.5)
    yield Case("pad(x, paddings=[0, 0, 1, 2, 0, 1], pad_value=1.5)", x.like(want), x=x)
    yield Case("pad(x, paddings=[1, x.rows, 0, 0, 0, 0])", np.pad(x.v, ((1, b.n_rows), (0, 0), (0, 0))), x=x)
    yield Case("pad(x, paddings=[0, 2], pad_value=1)", np.append(flags.v, [True, True]), x=flags)
    x = b.ragged(3)
    want = np.full((b.n_rows, 4), 7.0)
    want[:, 3], want[:, 1] = x.v[:, 1], x.v[:, 2]
    call = "strided_copy(x, shape=[x.rows, 4], starts=[0, 5], steps=[1, -2], spread=true, fill=7)"
    yield Case(call, x.like(want), x=x)


def case_reshaping(b):
    x, y, z = b.ragged(1, b.w, 1), b.ragged(b.w), b.rows(b.w)
    yield Case("squeeze(x)", x.like(x.v[:, 0, :, 0]), x=x)
    yield Case("squeeze(x, axes=[-1])", x.like(x.v[..., 0]), x=x)
    yield Case("unsqueeze(x, axes=[1, -1])", y.like(y.v[:, None, :, None]), x=y)
    yield Case("unsqueeze(x, axes=[0])", y.v[None], x=y)
    yield Case("flatten(x)", x.like(x.v.reshape(-1, b.w)), x=x)
    yield Case("flatten(x, axis=3)", x.v.reshape(-1, 1), x=x)
    yield Case("stack(y, z, axis=-1)", y.like(np.stack([y.v, z.v], -1)), y=y, z=z)
    yield Case("stack(y, z)", np.stack([y.v, z.v]), y=y, z=z)
    x = b.ragged(2, b.w)
    yield Case("unstack(x, axis=1)", [x.like(x.v[:, 0]), x.like(x.v[:, 1])], x=x)
    pair = Tensor(b.values((2, b.w)), varying_rows=True)
    yield Case("unstack(x, num=2)", [pair.v[0], pair.v[1]], x=pair)
    yield Case("tile(x, repeat_times=[3, 2])", x.like(np.tile(x.v, (3, 2))), x=x)
    yield Case("tile(x, repeat_times=[5, 1])", x.like(np.tile(x.v, (5, 1))), x=x)
    yield Case("tile(x, repeat_times=[2, 2, 1])", np.tile(y.v, (2, 2, 1)), x=y)
    yield Case("tile(y, repeat_times=[x.rows, 1])", np.tile(pair.v, (b.n_rows, 1)), wrt=["y"], x=x, y=pair.v)


def case_gather(b):
    x, table, ids, picks = b.ragged(4, b.w), b.dense(5, b.w), b.ragged(kind=5), b.dense(2, 3, kind=2)
    yield Case("gather(x, i)", ids.like(table.v[ids.v]), x=table, i=ids)
    yield Case("gather(x, i, axis=1)", x.like(x.v[:, picks.v]), x=x, i=picks)
    yield Case("gather(x, i, axis=-1)", x.like(x.v[..., 1]), x=x, i=np.int32(1))
    along = b.rows(3, b.w, kind=4)
    yield Case("take_along_axis(x, i, Axis=1)", x.like(np.take_along_axis(x.v, along.v, 1)), x=x, i=along)
    along = b.ragged(4, 2, kind=b.w)
    yield Case("take_along_axis(x, i)", x.like(np.take_along_axis(x.v, along.v, 2)), x=x, i=along)
    along = b.ragged(b.w, kind=5)
    yield Case("take_along_axis(x, i, Axis=0)", along.like(np.take_along_axis(table.v, along.v, 0)), x=table, i=along)
    yield Case("arange(count=i.rows, step=-3)", np.arange(b.n_rows) * -3, i=ids)


def case_columns(b):
    x, each, shared = b.ragged(b.w), b.rows(b.w, kind=b.w), b.dense(1, b.w, kind=b.w)
    for index in (each, shared):
        spread = np.broadcast_to(index.v, x.v.shape)
        yield Case("take_columns(x, i)", x.like(np.take_along_axis(x.v, spread, 1)), x=x, i=index)
        sums = np.zeros((b.n_rows, b.w + 1))
        np.add.at(sums, (np.arange(b.n_rows)[:, None], spread), x.v)
        yield Case(f"scatter_columns(x, i, width={b.w + 1})", x.like(sums), x=x, i=index)


def case_scatter(b):
    x, ids, updates = Tensor(b.values((5, b.w)), [[0, 2, 5]]), b.ragged(kind=4), b.rows(b.w)
    last, total = x.v.copy(), x.v.copy()
    total[ids.v] = 0
    for row, update in zip(ids.v, updates.v):
        last[row] = update
        total[row] += update
    yield Case("scatter(x, i, u)", x.like(last), x=x, i=ids, u=updates)
    yield Case("scatter(x, i, u, overwrite=false)", x.like(total), x=x, i=ids, u=updates)


def case_one_hot(b):
    ids = b.ragged(1, kind=4)
    yield Case("one_hot(x, depth=4, dtype=FLOAT)", ids.like(np.eye(4)[ids.v[:, 0]]), x=ids)
    yield Case("one_hot(x, depth=4, dtype=bool)", ids.like(np.eye(4, dtype=bool)[ids.v[:, 0]]), x=ids)
    want = ids.like(np.eye(4, 3, dtype=np.int64)[ids.v])
    yield Case("one_hot_v2(x, depth=3, dtype=i64, allow_out_of_range=true)", want, x=ids)


def case_sorting(b):
    def first(v, count, axis, descending):
        order = np.argsort(-v if descending else v, axis, kind="stable").take(range(count), axis)
        return [np.take_along_axis(v, order, axis), order]

    x, ties = b.ragged(4, b.w), b.ragged(40, kind=5)
    yield Case("top_k(x, k=2)", [x.like(v) for v in first(x.v, 2, -1, True)], x=x)
    yield Case("top_k(x, k=3, axis=1, largest=false)", [x.like(v) for v in first(x.v, 3, 1, False)], x=x)
    yield Case("top_k(x, k=min(x.rows, 2), axis=0)", first(x.v, min(b.n_rows, 2), 0, True), x=x)
    yield Case("top_k(x, k=19)", [ties.like(v) for v in first(ties.v, 19, -1, True)], x=ties)
    yield Case("argsort(x, axis=1, descending=true)", [x.like(v) for v in first(x.v, 4, 1, True)], x=x)
    yield Case("argsort(x)", [ties.like(v) for v in first(ties.v, 40, -1, False)], x=ties)
    holes = ties.like(np.where(ties.v == 0, np.nan, ties.v))
    yield Case("sort_order(x, count=35)", ties.like(first(holes.v, 35, -1, False)[1]), x=holes)
    signed = holes.like((holes.v - 2) * np.where(b.values(holes.v.shape, "bool"), 1, -1))  # with both zeros
    yield Case("sort_order(x, count=40)", ties.like(first(signed.v, 40, -1, False)[1]), x=signed)
    want = ties.like(first(np.nan_to_num(signed.v, nan=9), 40, -1, True)[1])
    yield Case("sort_order(x, count=40, descending=true)", want, x=signed)
    long = signed.like(np.tile(signed.v, 2))  # too long to rank by counting
    yield Case("sort_order(x, count=80)", ties.like(first(long.v, 80, -1, False)[1]), x=long)
    yield Case("sort_order(x, count=9)", ties.like(first(long.v, 9, -1, False)[1]), x=long)
    narrow = np.where(ties.v == 0, -(2**31), ties.v - 2).ravel()
    want = first(narrow, len(narrow), 0, True)[1]
    yield Case(f"sort_order(x, count={len(narrow)}, descending=true)", want, x=narrow.astype(np.int32))
    as_largest = np.nan_to_num(holes.v, nan=9)
    yield Case("sort_order(x, count=12, descending=true)", ties.like(first(as_largest, 12, -1, True)[1]), x=holes)
    lowest = ties.like(np.where(ties.v == 0, -(2**63), ties.v))
    for op, function in (("arg_max", np.argmax), ("arg_min", np.argmin)):
        yield Case(f"{op}(x, axis=1, keepdims=true)", x.like(function(x.v, 1)[:, None]), x=x)
        for values in (holes, lowest, ties.like(ties.v * 0.5)):
            yield Case(f"{op}(x)", ties.like(function(values.v, -1)), x=values)
        if b.n_rows:
            yield Case(f"{op}(x, axis=0)", function(x.v, 0), x=x)


def case_cumsum(b):
    x, ids = b.ragged(3, b.w), b.ragged(kind=9)
    yield Case("cumsum(x)", x.like(x.v.cumsum(-1)), x=x)
    yield Case("cumsum(x, axis=1, reverse=true)", x.like(x.v[:, ::-1].cumsum(1)[:, ::-1]), x=x)
    yield Case("cumsum(x, axis=0, exclusive=true)", x.like(x.v.cumsum(0) - x.v), x=x)
    yield Case("cumsum(x, exclusive=true, reverse=true)", ids.like(ids.v.sum() - ids.v.cumsum()), x=ids)
