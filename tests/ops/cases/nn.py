import numpy as np
from harness import Case


def log_softmax(v, axis=-1):
    return v - np.logaddexp.reduce(v, axis, keepdims=True, initial=-np.inf)


def case_softmax(b):
    x = b.ragged(2, b.w)
    for axis in (-1, 1, 0):
        yield Case(f"softmax(x, axis={axis})", x.like(np.exp(log_softmax(x.v, axis))), x=x)
    yield Case("log_softmax(x, axis=1)", x.like(log_softmax(x.v, 1)), x=x)
    yield Case("log_softmax(x)", x.like(log_softmax(x.v)), x=x)
    yield Case("softmax(x)", x.like(np.exp(log_softmax(x.v * 512))), wrt=[], x=x.like(x.v * 512))
    for shape in ((), (1,), (b.w,)):
        x = b.ragged(*shape)
        yield Case("sequence_softmax(x)", x.regrouped([np.exp(log_softmax(s, 0)) for s in x.sequences()]), x=x)


def case_cross_entropy(b):
    x, label, soft = b.ragged(b.w), b.rows(kind=b.w), b.ragged(b.w, kind="unit")
    logs = log_softmax(x.v)
    picked = x.like(-np.take_along_axis(logs, label.v[:, None], 1) * (label.v != 1)[:, None])
    weighted, probabilities = x.like(-(logs * soft.v).sum(1, keepdims=True)), x.like(np.exp(logs))
    yield Case("softmax_with_cross_entropy(x, y, ignore_index=1)", [probabilities, picked], x=x, y=label)
    yield Case("softmax_with_cross_entropy(x, y, soft_label=true)", [probabilities, weighted], x=x, y=soft)
    yield Case("cross_entropy(x, y, ignore_index=1)", picked, x=probabilities, y=x.like(label.v[:, None]))
    yield Case("cross_entropy(x, y, soft_label=true)", weighted, x=probabilities, y=soft)
    cube, classes = b.ragged(3, 2), b.ragged(1, 2, kind=3)
    logs = log_softmax(cube.v, 1)
    want = [cube.like(np.exp(logs)), cube.like(-np.take_along_axis(logs, classes.v, 1))]
    yield Case("softmax_with_cross_entropy(x, y, axis=1)", want, x=cube, y=classes)


def case_updates(b):
    p, g, m, v = b.rows(b.w), b.rows(b.w), b.rows(b.w), b.rows(b.w, kind="positive")
    rate = np.array([0.125])
    yield Case("sgd(p, g, rate)", p.v - rate * g.v, p=p, g=g, rate=rate)
    mean, power = 0.75 * m.v + 0.25 * g.v, 0.5 * v.v + 0.5 * g.v**2
    moved = p.v - rate * (mean / (1 - 0.75**3)) / (np.sqrt(power / (1 - 0.5**3)) + 0.25)  # as in the paper
    want = [moved, mean, power, np.array([0.75**4]), np.array([0.5**4])]
    call = "adam(p, g, rate, m, v, b1, b2, beta1=0.75, beta2=0.5, epsilon=0.25)"
    yield Case(call, want, p=p, g=g, rate=rate, m=m, v=v, b1=np.array([0.75**3]), b2=np.array([0.5**3]))
