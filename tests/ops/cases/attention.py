import numpy as np
from harness import Case, Tensor, levels_of, offsets_of


def attend(q, k, v, heads, causal, scale):
    out, log_sums = np.zeros((len(q), v.shape[1])), np.zeros((len(q), heads))
    for h, (qh, kh, vh) in enumerate(zip(*(np.split(m, heads, 1) for m in (q, k, v)))):
        for i, query in enumerate(qh):
            seen = max(0, i + 1 + len(k) - len(q)) if causal else len(k)
            if seen:
                scores = kh[:seen] @ query * (scale or len(query) ** -0.5)
                log_sums[i, h] = np.logaddexp.reduce(scores)
                out[i, h * vh.shape[1] :][: vh.shape[1]] = np.exp(scores - log_sums[i, h]) @ vh[:seen]
    return out, log_sums


def case_attention(b):
    width = 20 if b.large else b.w
    other = b.values(b.n_sequences, 4) + (b.lengths > 100) * 150
    for lengths, causal, scale in (
        (b.lengths, False, None),
        (b.lengths, True, 0.5),
        (other, False, None),
        (other, True, None),
    ):
        q, k, v = b.ragged(2 * width), b.regrouped(lengths, 2 * width), b.regrouped(lengths, 4)
        parts = [attend(*each, 2, causal, scale) for each in zip(q.sequences(), k.sequences(), v.sequences())]
        want = [q.regrouped([p[0] for p in parts], (4,)), q.regrouped([p[1] for p in parts], (2,))]
        how = f"heads=2, causal={str(causal).lower()}" + (f", scale={scale}" if scale else "")
        yield Case(f"attention(q, k, v, {how})", want, q=q, k=k, v=v)


def case_products(b):
    other = b.values(b.n_sequences, 4)
    x, y = b.ragged(b.w), b.regrouped(other, b.w)
    blocks = [a @ c.T for a, c in zip(x.sequences(), y.sequences())]
    flat = np.concatenate([[], *(block.ravel() for block in blocks)])
    pairs = Tensor(flat, [*x.lod, offsets_of(np.repeat(other, b.lengths))])
    yield Case("sequence_dot(x, y)", pairs, x=x, y=y)
    want = x.regrouped([p @ c for p, c in zip(blocks, y.sequences())])
    yield Case(f"sequence_matmul(p, y, lod={levels_of('x', x)})", want, wrt=["p", "y"], p=pairs, x=x, y=y)
    want = y.regrouped([p.T @ a for p, a in zip(blocks, x.sequences())])
    yield Case(
        f"sequence_matmul(p, x, lod={levels_of('y', y)}, transpose=true)", want, wrt=["p", "x"], p=pairs, x=x, y=y
    )
