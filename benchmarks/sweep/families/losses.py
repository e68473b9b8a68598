from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import Batch, dense, fixed
from ..case import Case, Input


def cases(b: Batch) -> Iterator[Case]:
    x, unit, classes = b.matrix(), b.matrix("unit"), dense(b.rows, kind=b.width)
    target, binary, soft = fixed(b.matrix()), fixed(b.matrix("binary")), fixed(Input(b.matrix().values.softmax(1)))
    each = partial(F.cross_entropy, reduction="none")
    yield Case("_softmax, y = softmax_with_cross_entropy(x, t)", each, x=x, t=classes)
    yield Case("_softmax, y = softmax_with_cross_entropy(x, t, soft_label=true)", each, note="soft", x=x, t=soft)
    yield Case("cross_entropy(x, t)", lambda x, t: -x.gather(1, t[:, None]).log(), x=unit, t=classes)

    elementwise = {
        "sigmoid_cross_entropy_with_logits(x, t)": (F.binary_cross_entropy_with_logits, x, binary),
        "log_loss(x, t, epsilon=0)": (F.binary_cross_entropy, unit, binary),
        "square_error_cost(x, t)": (F.mse_loss, x, target),
        "huber_loss(x, t)": (F.huber_loss, x, target),
    }
    for call, (form, predicted, wanted) in elementwise.items():
        yield Case(call, partial(form, reduction="none"), x=predicted, t=wanted)
    yield Case("hinge_loss(x, t)", lambda x, t: (1 - x * (2 * t - 1)).relu_(), x=x, t=binary)
    signs = fixed(Input(binary.values * 2 - 1))
    ranking = partial(F.margin_ranking_loss, margin=0.5, reduction="none")
    yield Case("margin_rank_loss(x, y, t, margin=0.5)", ranking, x=x, y=b.matrix(), t=signs)
    yield Case("smooth_l1_loss(x, t)", lambda x, t: F.smooth_l1_loss(x, t, reduction="none").sum(1), x=x, t=target)
    yield Case('kldiv_loss(x, t, reduction="batchmean")', partial(F.kl_div, reduction="batchmean"), x=x, t=soft)
    even = torch.tensor(0.1 / b.width)
    yield Case("label_smooth(x, epsilon=0.1)", lambda x: even.add(x, alpha=0.9), x=unit)

    def accuracy(guesses: Tensor, labels: Tensor) -> Tensor:
        return (guesses == labels).any(1).sum() / len(labels)

    def auc_counts(p: Tensor, labels: Tensor) -> Tensor:
        return (p.double() * 4095).long().add_(labels, alpha=4096).bincount(minlength=2 * 4096)

    n = b.narrow.rows
    yield Case("y, _correct, _total = accuracy(i, t)", accuracy, i=dense(n, 1, kind=5), t=dense(n, 1, kind=5))
    yield Case("auc_counts(p, t)", auc_counts, p=dense(n, kind="unit"), t=dense(n, kind=2))
