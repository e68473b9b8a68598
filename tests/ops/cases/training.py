import numpy as np
from harness import Case

RATE = np.array([0.125])


def with_idle_rows(g):
    """Every third row is zero, and every other row starts with a zero."""
    values = g.v.copy()
    values[::3] = 0
    values[::2, 0] = 0
    return g.like(values)


def case_momentum(b):
    p, g, v = b.rows(b.w), b.rows(b.w), b.rows(b.w)
    inputs = {"p": p, "g": g, "rate": RATE, "v": v}
    speed = 0.5 * v.v + g.v
    yield Case("momentum(p, g, rate, v, mu=0.5)", [p.v - RATE * speed, speed], **inputs)
    decayed = g.v + 0.25 * p.v
    speed = 0.5 * v.v + decayed
    call = "momentum(p, g, rate, v, mu=0.5, use_nesterov=true, regularization_coeff=0.25)"
    yield Case(call, [p.v - RATE * (decayed + 0.5 * speed), speed], **inputs)


def case_adagrad(b):
    p, g, s = b.rows(b.w), b.rows(b.w), b.rows(b.w, kind="positive")
    for grad, wrt in ((g, None), (with_idle_rows(g), ["p", "rate", "s"])):
        total = s.v + grad.v**2
        want = [p.v - RATE * grad.v / (np.sqrt(total) + 0.25), total]
        yield Case("adagrad(p, g, rate, s, epsilon=0.25)", want, wrt, p=p, g=grad, rate=RATE, s=s)


def case_rmsprop(b):
    p, g, v, s = b.rows(b.w), b.rows(b.w), b.rows(b.w), b.rows(b.w, kind="positive")
    m = b.rows(b.w, kind="unit")
    m.v /= 2  # a mean's square is never above the mean square
    inputs = {"p": p, "g": g, "rate": RATE, "s": s, "v": v}
    square, mean = 0.75 * s.v + 0.25 * g.v**2, 0.75 * m.v + 0.25 * g.v
    speed = 0.5 * v.v + RATE * g.v / np.sqrt(square + 1)
    yield Case("rmsprop(p, g, rate, s, v, decay=0.75, momentum=0.5, epsilon=1)", [p.v - speed, square, speed], **inputs)
    speed = 0.5 * v.v + RATE * g.v / np.sqrt(square - mean**2 + 1)
    call = "rmsprop(p, g, rate, s, v, m, decay=0.75, momentum=0.5, epsilon=1, centered=true)"
    yield Case(call, [p.v - speed, square, speed, mean], **inputs, m=m)


def case_adam_variants(b):
    p, g, m, v = b.rows(b.w), with_idle_rows(b.rows(b.w)), b.rows(b.w), b.rows(b.w, kind="positive")
    inputs = {"p": p, "g": g, "rate": RATE, "m": m, "v": v, "b1": np.array([0.75**3]), "b2": np.array([0.5**3])}
    operands = "p, g, rate, m, v, b1, b2, beta1=0.75, beta2=0.5, epsilon=0.25"

    def step(start, grad, lazy):
        mean, power = 0.75 * m.v + 0.25 * grad, 0.5 * v.v + 0.5 * grad**2
        moved = start - RATE * (mean / (1 - 0.75**3)) / (np.sqrt(power / (1 - 0.5**3)) + 0.25)
        moves = g.v.any(1, keepdims=True) | (not lazy)
        rows = [np.where(moves, new, old.v) for new, old in ((moved, p), (mean, m), (power, v))]
        return [*rows, np.array([0.75**4]), np.array([0.5**4])]

    smooth = ["p", "rate", "m", "v"]
    yield Case(f"adamw({operands}, coeff=0.5)", step(p.v * (1 - RATE * 0.5), g.v, False), **inputs)
    yield Case(
        f"adamw({operands}, coeff=0.5, lazy_mode=true)", step(p.v * (1 - RATE * 0.5), g.v, True), smooth, **inputs
    )
    call = f"adam({operands}, regularization_coeff=0.5, lazy_mode=true)"
    yield Case(call, step(p.v, g.v + 0.5 * p.v, True), smooth, **inputs)


def case_checks(b):
    x, y = b.ragged(b.w), b.dense(3)
    yield Case("require_finite([x, y], rate)", RATE, x=x, y=y, rate=RATE)
    yield Case("global_norm(x, y)", None, x=x, y=y)
    norm = np.sqrt((x.v**2).sum() + (y.v**2).sum())
    for scale in (1, 2.0**100, 2.0**-100):  # the last two have squares that f32 cannot hold
        setup = f"norm = global_norm(x, y)\nunscaled = scale(norm, scale={1 / scale!r})"
        yield Case("assign(unscaled)", norm, [], setup, x=x.like(x.v * scale), y=y.v * scale)


def case_distinct_index(b):
    first, second = b.ragged(kind=b.n_rows + 3), b.dense(2, 2, kind=b.n_rows + 3)
    first.v[::5] = -1
    height = b.n_rows + 1
    ids = [*first.v.tolist(), *second.v.ravel().tolist()]
    rows = list(dict.fromkeys(k for k in ids if 0 <= k < height))
    slots = np.array([rows.index(k) if k in rows else -1 for k in ids], np.int64)
    padded = np.array(rows + [-1] * (len(ids) - len(rows)), np.int64)
    want = [padded, first.like(slots[: b.n_rows]), slots[b.n_rows :].reshape(2, 2)]
    yield Case(f"distinct_index(i, j, height={height})", want, i=first, j=second)


def case_distinct_ids(b):
    index = b.ragged(kind=b.n_rows // 2 + 1)
    index.v -= 1
    ids = list(dict.fromkeys(index.v.tolist()))
    slots = np.array([ids.index(k) for k in index.v], np.int64)
    yield Case("distinct_ids(i)", [np.array(ids, np.int64), index.like(slots)], i=index)


def case_put_rows(b):
    base, index, rows = b.dense(b.n_sequences + 1, b.w), b.rows(kind=b.n_sequences + 3), b.rows(b.w)
    index.v -= 1
    want = base.v.copy()
    for target, row in zip(index.v[::-1], rows.v[::-1]):
        if 0 <= target < len(want):
            want[target] = row
    yield Case("put_rows(x, i, r)", want, x=base, i=index, r=rows)


def case_probe_rows(b):
    rows, index = b.rows(b.w), b.rows(kind=5)
    yield Case("probe_rows(r, i, height=5)", np.array(0.0), r=rows, i=index)
    spoiled = rows.like(np.where(index.v[:, None] == 4, np.nan, rows.v))
    yield Case("probe_rows(r, i, height=4)", np.array(0.0), r=spoiled, i=index)
    yield Case("probe_rows(r, i, height=5)", np.array(np.nan if 4 in index.v else 0.0), r=spoiled, i=index)
    table, source = np.array([[1.0, 2], [3, np.nan]]), b.rows(kind=3)
    want = np.array(np.nan if ((source.v == 1) & (index.v < 2)).any() else 0.0)
    yield Case("probe_rows(r, i, s, height=2)", want, r=table, i=index, s=source)


def splitmix64(state, number):
    x = (state + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def case_hash(b):
    wide = b.ragged(kind=2**63)
    wide.v[::2] *= -1
    for ids, seed, buckets in ((wide, 0, 1000), (wide, -5, 2**40 + 1), (wide.like(wide.v.astype(np.int32)), 3, 7)):
        want = [splitmix64(splitmix64(0, seed), k) % buckets for k in ids.v.tolist()]
        yield Case(f"hash(x, mod_by={buckets}, seed={seed})", ids.like(np.array(want, np.int64)), x=ids)
