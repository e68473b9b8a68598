import itertools

import numpy as np
from harness import Case, Tensor


def path_score(emission, transition, path):
    pairs = sum(transition[2 + i, j] for i, j in itertools.pairwise(path))
    return transition[0, path[0]] + emission[np.arange(len(path)), path].sum() + pairs + transition[1, path[-1]]


def all_paths(emission):
    """In the order that breaks ties: lowest tags first, from the end backwards."""
    return [list(path[::-1]) for path in itertools.product(range(emission.shape[1]), repeat=len(emission))]


def is_small(emission):
    return emission.shape[1] ** len(emission) <= 300


def loss(emission, transition, label):
    if len(emission) == 0:
        return 0
    if is_small(emission):
        totals = [path_score(emission, transition, path) for path in all_paths(emission)]
    else:
        totals = transition[1] + emission[-1]
        for row in emission[-2::-1]:
            totals = row + np.logaddexp.reduce(transition[2:] + totals, axis=1)
        totals = totals + transition[0]
    return np.logaddexp.reduce(totals) - path_score(emission, transition, label.ravel())


def best_path(emission, transition):
    if len(emission) == 0:
        return []
    if is_small(emission):
        return max(all_paths(emission), key=lambda path: path_score(emission, transition, path))
    scores, paths = transition[0] + emission[0], [[tag] for tag in range(emission.shape[1])]
    for row in emission[1:]:
        steps = scores[:, None] + transition[2:]
        scores, paths = steps.max(0) + row, [[*paths[i], j] for j, i in enumerate(steps.argmax(0))]
    return paths[np.argmax(scores + transition[1])]


def loss_case(e, t, y, **options):
    grouped = e if e.lod else y.like(e.v)
    losses = [loss(s, t.v, label) for s, label in zip(grouped.sequences(), grouped.like(y.v).sequences())]
    return Case("linear_chain_crf(e, t, y)", grouped.pooled(losses, (1,)), e=e, t=t, y=y, **options)


def decoded(e, t):
    return e.regrouped([best_path(s, t.v) for s in e.sequences()], (1,), np.int64)


def constrained(b, tags):
    """Tag 1 may only follow tags 0 and 1, nothing leads to the last tag, and tag 2 may not end."""
    t = b.dense(tags + 2, tags)
    t.v[0, 1] = t.v[4:, 1] = t.v[2:, -1] = t.v[1, 2] = -np.inf
    return t


def case_loss(b):
    for tags in (29,) if b.large else (1, b.w, 17):
        yield loss_case(b.ragged(tags), b.dense(tags + 2, tags), b.ragged(1, kind=tags))
    yield loss_case(b.rows(3), b.dense(5, 3), b.ragged(kind=3))
    yield loss_case(b.ragged(3), b.dense(5, 3), b.rows(kind=3))


def case_extreme_scores(b):
    """Some sequences stay scaled, and some need logarithms."""
    for scale in (1, 20, 1000):
        e, t = b.ragged(4), constrained(b, 4)
        e.v = (e.v * scale).astype(np.float32).astype(np.float64)
        # Finite differences cannot resolve a slope beside a huge loss, so the labels are the likeliest ones.
        yield loss_case(e, t, decoded(e, t))
    e, t = b.ragged(3), b.dense(5, 3)
    t.v[2:] -= 1e4 * (1 - np.eye(3))
    e.v[:, 0] += 1e4 * (-1) ** np.arange(b.n_rows)
    e.v, t.v = (x.v.astype(np.float32).astype(np.float64) for x in (e, t))
    yield loss_case(e, t, decoded(e, t))
    t = constrained(b, 4)
    yield loss_case(b.ragged(4), t, b.ragged(kind=4), wrt=[])


def case_decoding(b):
    ties = b.ragged(3, kind=2), b.dense(5, 3, kind=2)
    for e, t in (
        (b.ragged(1), b.dense(3, 1)),
        (b.ragged(b.w), b.dense(b.w + 2, b.w)),
        (b.ragged(4), constrained(b, 4)),
        (ties[0].like(ties[0].v * 1.0), Tensor(ties[1].v * 1.0)),
    ):
        path, y = decoded(e, t), b.ragged(1, kind=2)
        yield Case("crf_decoding(e, t)", path, e=e, t=t)
    yield Case("crf_decoding(e, t, y)", y.like((path.v == y.v).astype(np.int64)), e=e, t=t, y=y)
