import numpy as np
from harness import Case, Tensor, levels_of


def case_sources(b):
    x = b.ragged(b.w)
    call = f"fill_constant(shape=[x.rows, 2], lod={levels_of('x', x)}, dtype=FLOAT, value=1.5)"
    yield Case(call, x.like(np.full((b.n_rows, 2), 1.5)), x=x)
    yield Case("fill_constant(shape=[x.rows], dtype=bool, value=1)", np.ones(b.n_rows, bool), x=x)
    yield Case("assign_value(shape=[2], dtype=i64, int_values=[-1, 9007199254740993])", np.array([-1, 2**53 + 1]))
    yield Case("extent(size=floordiv(x.rows * 3 + 1, 2))", np.int64((b.n_rows * 3 + 1) // 2), x=x)
    # random_test.cc checks the distributions.
    yield Case("uniform_random(shape=[x.rows, 3], dtype=FLOAT, min=2, max=2)", np.full((b.n_rows, 3), 2.0), x=x)
    yield Case("gaussian_random(shape=[x.rows, 3], dtype=FLOAT, mean=2, std=0)", np.full((b.n_rows, 3), 2.0), x=x)
    yield Case("xavier_uniform(shape=[3, 5], dtype=FLOAT, gain=0)", np.zeros((3, 5)), wrt=[], x=x)


def case_dropout(b):
    x = b.ragged(b.w)
    upscale, kept = 'dropout_implementation="upscale_in_train"', np.ones(x.v.shape, bool)
    yield Case("dropout(x, dropout_prob=0.25, is_test=true)", [x.like(x.v * 0.75), kept], x=x)
    yield Case(f"dropout(x, is_test=true, {upscale})", [x, kept], x=x)
    yield Case(f"dropout(x, dropout_prob=1, {upscale})", [x.like(x.v * 0), ~kept], x=x)
    yield Case(f"dropout(x, dropout_prob=0.3, {upscale})", [None, None], x=x)


def case_layout(b):
    x, y, plain = b.ragged(2, b.w), b.ragged(1, b.w), b.rows(2, b.w)
    yield Case(
        f"view(y, shape=[x.rows, {2 * b.w}], lod={levels_of('x', x)})",
        x.like(plain.v.reshape(-1, 2 * b.w)),
        x=x,
        y=plain,
    )
    yield Case("reshape(x, shape=[0, -1])", x.like(x.v.reshape(-1, 2 * b.w)), x=x)
    yield Case(f"reshape(x, shape=[-1, {b.w}])", x.v.reshape(-1, b.w), x=x)
    yield Case("stop_gradient(x)", x, x=x)
    yield Case("concat(z, x, y, axis=1)", x.like(np.concatenate([plain.v, x.v, y.v], 1)), x=x, y=y, z=plain)
    yield Case("concat(x, z)", np.concatenate([x.v, plain.v]), x=x, z=plain)
    appended = [level + [level[-1] + offset for offset in level[1:]] for level in x.lod]
    yield Case("concat(x, y)", Tensor(np.concatenate([x.v, -x.v]), appended), x=x, y=x.like(-x.v))
    yield Case("split(x, num=2, axis=1)", [x.like(x.v[:, :1]), x.like(x.v[:, 1:])], x=x)
    yield Case("split(x, sections=[1, 0, -1], axis=-1)", [x.like(p) for p in np.split(x.v, [1, 1], -1)], x=x)
    yield Case("split(x, sections=[floordiv(x.rows, 2), -1])", np.split(x.v, [b.n_rows // 2]), x=x)
    yield Case("transpose(x, axis=[0, 2, 1])", x.like(x.v.transpose(0, 2, 1)), x=x)
    yield Case("transpose(x, axis=[2, 1, 0])", x.v.T, x=x)
    yield Case("transpose(x, axis=[2, 0, 1])", x.v.transpose(2, 0, 1), x=x)


def case_reductions(b):
    def mean(v, axis, keepdims):
        return v.sum(axis, keepdims=keepdims) / max(1, np.prod([v.shape[a] for a in axis]))

    functions = {
        "reduce_sum": np.sum,
        "reduce_mean": mean,
        "reduce_max": lambda v, **how: v.max(initial=-np.inf, **how),
        "reduce_min": lambda v, **how: v.min(initial=np.inf, **how),
    }
    for op, function in functions.items():
        x = b.ragged(2, b.w)
        for axes, keep in (((0,), False), ((1,), True), ((-1,), False), ((0, 2), False), ((0, 1, 2), False)):
            want = np.atleast_1d(function(x.v, axis=axes, keepdims=keep))
            yield Case(
                f"{op}(x, dim={list(axes)}, keep_dim={str(keep).lower()})", want if 0 in axes else x.like(want), x=x
            )
    x, ints = b.ragged(b.w), b.ragged(b.w, kind=1000)
    yield Case("reduce_sum(x, dim=[0])", np.tile(x.v, (3, 1)).sum(0), x=np.tile(x.v, (3, 1)))
    yield Case("mean(x)", np.array([x.v.sum() / max(1, x.v.size)]), x=x)
    yield Case("reduce_sum(x, reduce_all=true, keep_dim=true)", ints.v.sum(keepdims=True), x=ints)


def case_products(b):
    x, y, w, v = b.ragged(b.w), b.rows(4), b.dense(b.w, 4), b.dense(b.w)
    yield Case("matmul(x, w, alpha=0.5)", x.like(x.v @ w.v / 2), x=x, w=w)
    yield Case("matmul(y, w, transpose_Y=true)", y.v @ w.v.T, y=y, w=w)
    yield Case("matmul(x, y, transpose_X=true)", x.v.T @ y.v, x=x, y=y)
    yield Case("matmul(w, x, transpose_X=true, transpose_Y=true)", w.v.T @ x.v.T, x=x, w=w)
    yield Case("matmul(x, v)", x.like(x.v @ v.v), x=x, v=v)
    yield Case("matmul(v, w)", v.v @ w.v, v=v, w=w)
    yield Case("matmul(v, v)", np.array([v.v @ v.v]), v=v)
    stack, other, shared = b.ragged(2, b.w), b.rows(b.w, 3), b.dense(1, 2, 3)
    yield Case("matmul(x, y)", stack.like(stack.v @ other.v), x=stack, y=other)
    yield Case("matmul(x, w)", stack.like(stack.v @ w.v), x=stack, w=w)
    yield Case(
        "matmul(x, y, transpose_X=true)",
        stack.v.transpose(0, 2, 1) @ shared.v,
        x=Tensor(stack.v, varying_rows=True),
        y=shared,
    )
    cube = b.dense(2, b.w, 3)
    yield Case("mul(x, w)", x.like(x.v @ w.v), x=x, w=w)
    yield Case("mul(x, w, x_num_col_dims=2)", stack.like(stack.v @ w.v), x=stack, w=w)
    yield Case("mul(x, w, y_num_col_dims=2)", stack.like(np.tensordot(stack.v, cube.v, 2)), x=stack, w=cube)


def case_lookups(b):
    table, ids = b.dense(5, b.w), b.ragged(kind=5)
    yield Case("lookup_table_v2(w, ids)", ids.like(table.v[ids.v]), w=table, ids=ids.like(ids.v.astype(np.int32)))
    padded = ids.like(table.v[ids.v] * (ids.v != 2)[:, None])
    yield Case("lookup_table(w, ids, padding_idx=2)", padded, w=table, ids=ids.like(ids.v[:, None]))
    want = np.where(ids.v == 1, -1, ids.v + 5 * np.arange(b.n_rows))
    yield Case("checked_index(ids, limit=5, ignored=[1], step=5)", ids.like(want), ids=ids)
    first = [list(ids.v).index(k) if k in ids.v else -1 for k in range(4)]
    yield Case("first_occurrence(ids, height=4)", np.array(first), ids=ids)


def case_gather_and_scatter(b):
    table, index, rows = b.dense(4, b.w), b.ragged(2, kind=6), b.ragged(2, b.w)
    index.v -= 1
    inside = (index.v >= 0) & (index.v < 4)
    want = np.where(inside[..., None], table.v[index.v % 4], 7)
    yield Case("take_rows(x, i, fill=7)", index.like(want), x=table, i=index)
    added = np.zeros_like(table.v)
    np.add.at(added, index.v[inside], rows.v[inside])
    yield Case("scatter_rows(r, i, height=4)", added, r=rows, i=index)
    source, factor, added = b.ragged(2, kind=4), b.dense(1), np.zeros_like(table.v)
    np.add.at(added, index.v[inside], table.v[source.v][inside])
    base = b.dense(4, b.w)
    call = "scatter_rows(r, i, Base=base, Source=s, Factor=f, height=4)"
    yield Case(call, base.v + factor.v * added, r=table, i=index, base=base, s=source, f=factor)

    picks, x = b.ragged(b.w, kind=5), b.ragged(b.w)
    yield Case(
        "take_elements(x, i)", picks.like(np.take_along_axis(table.v, picks.v % 4, 0) * (picks.v < 4)), x=table, i=picks
    )
    spread = np.stack([(x.v * (picks.v == row)).sum(0) for row in range(4)])
    yield Case("scatter_elements(x, i, height=4)", spread, x=x, i=picks)


def case_packing(b):
    x, w = b.ragged(b.w), b.dense(b.w, 17)
    panels = np.pad(w.v, ((0, 0), (0, 15))).reshape(b.w, 2, 16).transpose(1, 0, 2)
    yield Case("pack_matrix(w)", panels, w=w)
    yield Case("pack_matrix(w, transpose=true)", panels, w=w.v.T.copy())
    yield Case("packed_matmul(x, p, packed_columns=17, alpha=2)", x.like(2 * x.v @ w.v), x=x, p=panels)


def case_sparse_matmul(b):
    height = b.n_rows + 1
    x, index = b.per_sequence(b.w), b.per_sequence(b.w, kind=height + 2)
    index.v -= 1
    sparse = np.zeros((height, b.w))
    for (row, column), target in np.ndenumerate(index.v):
        if 0 <= target < height:
            sparse[target, column] += x.v[row, column]
    y, z = b.dense(b.w, 275 if b.large else 3), b.dense(height, 19)
    yield Case(f"sparse_matmul(x, i, y, height={height})", sparse @ y.v, x=x, i=index, y=y)
    yield Case(f"sparse_matmul(x, i, z, height={height}, transpose_X=true)", sparse.T @ z.v, x=x, i=index, z=z)
