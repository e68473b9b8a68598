import numpy as np
from harness import Case


def case_rectifiers(b):
    x = b.ragged(2, b.w)
    x = x.like(x.v * 4)
    yield Case("relu6(x)", x.like(x.v.clip(0, 6)), x=x)
    yield Case("softsign(x)", x.like(x.v / (1 + abs(x.v))), x=x)
    yield Case("logsigmoid(x)", x.like(-np.logaddexp(0, -x.v)), x=x)
    yield Case("hard_sigmoid(x)", x.like((x.v * 0.2 + 0.5).clip(0, 1)), x=x)
    yield Case("hard_swish(x)", x.like(x.v * (x.v + 3).clip(0, 6) / 6), x=x)
    for mode, shape in (("all", (1,)), ("channel", (2, 1)), ("element", (2, b.w))):
        alpha = b.values(shape)
        yield Case(f'prelu(x, a, mode="{mode}")', x.like(np.where(x.v > 0, x.v, x.v * alpha)), x=x, a=alpha.ravel())


def case_sigmoid_loss(b):
    def loss(x, label):
        return label * np.logaddexp(0, -x) + (1 - label) * np.logaddexp(0, x)

    op = "sigmoid_cross_entropy_with_logits"
    x, soft, weight = b.ragged(b.w), b.ragged(b.w, kind="unit"), b.rows(kind="positive")
    yield Case(f"{op}(x, y, w)", x.like(loss(x.v, soft.v) * weight.v[:, None]), x=x, y=soft, w=weight)
    yield Case(f"{op}(x, y, y)", x.like(loss(x.v * 0, soft.v) * soft.v), x=x.like(x.v * 0), y=soft)
    yield Case(f"{op}(x, y)", x.like(loss(x.v * 512, soft.v)), wrt=[], x=x.like(x.v * 512), y=soft)
    x, label = b.ragged(1), b.rows(kind=3)
    kept = label.v[:, None] != 2
    want = loss(x.v, label.v[:, None]) * kept / max(1, kept.sum())
    yield Case(f"{op}(x, y, ignore_index=2, normalize=true)", x.like(want), x=x, y=label)


def case_binary_losses(b):
    x, y, p, label = b.ragged(1), b.rows(1), b.ragged(1, kind="unit"), b.ragged(kind="bool")
    yes = label.v[:, None]
    yield Case("log_loss(p, y)", p.like(-np.log(np.where(yes, p.v, 1 - p.v) + 1e-4)), p=p, y=label)
    yield Case("hinge_loss(x, y)", x.like(np.maximum(0, 1 - np.where(yes, x.v, -x.v))), x=x, y=label)
    want = x.like(np.maximum(0, 0.5 - np.where(yes, x.v - y.v, y.v - x.v)))
    yield Case("margin_rank_loss(x, y, s, margin=0.5)", want, x=x, y=y, s=label.like(np.where(label.v, 1, -1)))


def case_regression_losses(b):
    x, y, inside, outside = b.ragged(2, b.w), b.rows(2, b.w), b.ragged(2, b.w), b.rows(2, b.w)
    d = abs(x.v - y.v)
    yield Case("square_error_cost(x, y)", x.like(d**2), x=x, y=y)
    yield Case("huber_loss(x, y, delta=0.75)", x.like(np.where(d <= 0.75, d**2 / 2, 0.75 * (d - 0.375))), x=x, y=y)
    yield Case("huber_loss(x, y)", x.like(x.v * 0), x=x, y=x)
    d = d * abs(inside.v)
    want = (np.where(d < 0.25, 2 * d**2, d - 0.125) * outside.v).sum((1, 2))[:, None]
    yield Case("smooth_l1_loss(x, y, i, w, sigma=2)", x.like(want), x=x, y=y, i=inside, w=outside)


def case_distributions(b):
    x, target, prior = b.ragged(b.w), b.ragged(b.w, kind="unit"), b.dense(1, b.w, kind="unit")
    terms = target.v * (np.log(target.v) - x.v)
    for reduction, count in (("mean", terms.size), ("batchmean", b.n_rows), ("sum", 1)):
        yield Case(f'kldiv_loss(x, t, reduction="{reduction}")', np.array([terms.sum() / max(1, count)]), x=x, t=target)
    kept = target.v > 0.5
    masked, sparse = x.like(np.where(kept, x.v, -np.inf)), x.like(target.v * kept)
    yield Case('kldiv_loss(x, t, reduction="none")', x.like(terms * kept), wrt=[], x=masked, t=sparse)
    yield Case("label_smooth(t, epsilon=0.25)", x.like(0.75 * target.v + 0.25 / b.w), t=target)
    yield Case("label_smooth(t, p, epsilon=0.25)", x.like(0.75 * target.v + 0.25 * prior.v), t=target, p=prior)


def case_metrics(b):
    guesses, label = b.ragged(2, kind=4), b.rows(1, kind=4)
    counted = label.v[:, 0] != 3
    correct, total = ((guesses.v == label.v).any(1) & counted).sum(), counted.sum()
    want = [np.float32([correct / max(1, total)]), np.array([correct]), np.array([total])]
    yield Case("accuracy(i, y, ignore_index=3)", want, i=guesses, y=label)
    p, label = b.ragged(2, kind="unit"), b.ragged(kind=2)
    counts = [np.histogram(p.v[label.v == kind, 1], np.arange(10) / 8)[0] for kind in (0, 1)]
    yield Case("auc_counts(p, y, num_thresholds=8)", np.array(counts), p=p, y=label)
