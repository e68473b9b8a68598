import functools
import itertools
import re

import numpy as np
from harness import Case


def collapse(ids, blank, merge=True):
    runs = [key for key, _ in itertools.groupby(ids)] if merge else ids
    return [x for x in runs if x != blank]


def ctc_loss(logits, label, blank):
    logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    frames, classes = logs.shape
    if classes**frames <= 300:
        paths = [p for p in itertools.product(range(classes), repeat=frames) if collapse(p, blank) == list(label)]
        return -np.logaddexp.reduce([sum(logs[t, c] for t, c in enumerate(p)) for p in paths], initial=-np.inf)
    # The weights of having spelt each prefix of the label, with the latest frame a blank or not.
    after_blank, after_label = np.full((2, len(label) + 1), -np.inf)
    after_blank[0] = 0
    repeats = np.array([k > 0 and label[k] == label[k - 1] for k in range(len(label))], bool)
    for row in logs:
        either = np.logaddexp(after_blank, after_label)
        after_label[1:] = np.logaddexp(after_label[1:], np.where(repeats, after_blank[:-1], either[:-1])) + row[label]
        after_blank = either + row[blank]
    return -np.logaddexp(after_blank[-1], after_label[-1])


def case_ctc(b):
    classes = b.w + 1
    for blank, lengths, dtype, scale in (
        (0, (b.lengths + 1) // 2, np.int32, 1),
        (b.w, b.lengths // 2, np.int64, 64),
        (1, b.lengths, np.int64, 1),
        (0, b.lengths[::-1], np.int64, 1),
    ):
        x, y = b.ragged(classes), b.regrouped(lengths, 1, kind=min(b.w, 3))
        x.v, y.v = x.v * scale, (y.v + (y.v >= blank)).astype(dtype)
        losses = np.array([ctc_loss(s, label.ravel(), blank) for s, label in zip(x.sequences(), y.sequences())])
        # An infinite loss has no finite differences.
        wrt = ["x"] if np.isfinite(losses).all() else []
        yield Case(f"warpctc(x, y, blank={blank})", x.pooled(losses, (1,)), wrt, x=x, y=y)
        if not wrt:
            finite = x.pooled(np.where(np.isinf(losses), 0, losses), (1,))
            yield Case(f"warpctc(x, y, blank={blank}, zero_infinity=true)", finite, x=x, y=y)


def case_align(b):
    for x, blank, merge in ((b.ragged(kind=3), 0, True), (b.ragged(1, kind=3), 2, False), (b.ragged(kind=1), 0, True)):
        x.v = x.v.astype(np.int64 if merge else np.int32)
        kept = x.regrouped([collapse(s.ravel(), blank, merge) for s in x.sequences()])
        yield Case(f"ctc_align(x, blank={blank}, merge_repeated={str(merge).lower()})", kept, x=x)


def distance(a, b):
    @functools.cache
    def between(i, j):
        if i == 0 or j == 0:
            return i + j
        return min(between(i - 1, j) + 1, between(i, j - 1) + 1, between(i - 1, j - 1) + int(a[i - 1] != b[j - 1]))

    return between(len(a), len(b))


def case_edit_distance(b):
    for normalized in (False, True):
        h, r = b.ragged(kind=3), b.regrouped(b.lengths[::-1] + normalized, 1, kind=3, nested=False)
        pairs = zip(h.sequences(), r.sequences())
        want = h.pooled([distance(x, y.ravel()) / (len(y) if normalized else 1) for x, y in pairs], (1,), np.float32)
        call = f"edit_distance(h, r, normalized={str(normalized).lower()})"
        yield Case(call, [want, np.array([b.n_sequences])], h=h, r=r)


# The tags of a type, and what one chunk of them looks like.
SCHEMES = {"IOB": ("BI", "[BI]I*"), "IOE": ("IE", "I*E|I+"), "IOBES": ("BIES", "[BI]I*E?|E|S"), "plain": ("I", "I+")}


def chunks(x, scheme, types):
    tags, pattern = SCHEMES[scheme]
    found = set()
    for (s, labels), kind in itertools.product(enumerate(x.sequences()), types):
        text = "".join(tags[label % len(tags)] if label // len(tags) == kind else "O" for label in labels.ravel())
        found |= {(s, kind, match.span()) for match in re.finditer(pattern, text)}
    return found


def case_chunk_eval(b):
    for scheme, excluded in itertools.product(SCHEMES, ([], [1])):
        x, y = (b.ragged(1, kind=2 * len(SCHEMES[scheme][0]) + 1) for _ in range(2))
        x.v = np.where(b.values(x.v.shape, "unit") < 0.7, y.v, x.v)
        inferred, labelled = (chunks(z, scheme, {0, 1} - set(excluded)) for z in (x, y))
        correct = len(inferred & labelled)
        precision, recall = (correct / len(z) if z else 0 for z in (inferred, labelled))
        f1 = 2 * precision * recall / (precision + recall) if correct else 0
        want = [*np.float32([[precision], [recall], [f1]]), *np.array([[len(inferred)], [len(labelled)], [correct]])]
        call = f"chunk_eval(x, y, num_chunk_types=2, chunk_scheme={scheme}, excluded_chunk_types={excluded})"
        yield Case(call, want, x=x, y=y)
