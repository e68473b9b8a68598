import numpy as np
from harness import Case, levels_of


def case_positions(b):
    x = b.ragged(kind=2)
    yield Case(f"sequence_positions(lod={levels_of('x', x)})", x.regrouped([range(n) for n in b.lengths]), x=x)


def case_cumsum(b):
    for x in (b.ragged(b.w), b.ragged(kind=9)):
        yield Case("sequence_cumsum(x)", x.regrouped([s.cumsum(0) for s in x.sequences()]), x=x)
        after = x.regrouped([[s[t + 1 :].sum(0) for t in range(len(s))] for s in x.sequences()])
        yield Case("sequence_cumsum(x, exclusive=true, reverse=true)", after, x=x)


def case_variance(b):
    for x in (b.ragged(), b.ragged(2, b.w)):
        want = x.pooled([s.var(0) if len(s) else np.zeros(s.shape[1:]) for s in x.sequences()])
        yield Case("sequence_variance(x)", want, x=x)
    x = b.ragged(b.w, kind=4)
    large = x.like(x.v + 2.0**23)
    want = large.pooled([s.var(0) if len(s) else np.zeros(b.w) for s in x.sequences()])
    yield Case("sequence_variance(x)", want, wrt=[], x=large)


def case_weighted_pool(b):
    x, w = b.ragged(b.w), b.ragged(kind="positive")
    for kind, divisor in (("SUM", lambda _: 1), ("AVERAGE", np.sum), ("SQRT", np.linalg.norm)):
        want = x.pooled([v @ s / (divisor(v) or 1) for s, v in zip(x.sequences(), w.sequences())])
        yield Case(f"sequence_weighted_pool(x, w, pooltype={kind})", want, x=x, w=w)
    yield Case("sequence_weighted_pool(x, w, pooltype=SQRT)", want, x=x, w=w.v[:, None])
