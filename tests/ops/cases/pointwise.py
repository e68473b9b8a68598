import math

import numpy as np
from harness import Case, Tensor, levels_of

BINARY = {
    "elementwise_add": np.add,
    "elementwise_sub": np.subtract,
    "elementwise_mul": np.multiply,
    "elementwise_div": np.divide,
    "elementwise_max": np.maximum,
    "elementwise_min": np.minimum,
    "elementwise_pow": np.power,
}
COMPARISONS = {
    "less_than": np.less,
    "less_equal": np.less_equal,
    "greater_than": np.greater,
    "greater_equal": np.greater_equal,
    "equal": np.equal,
    "not_equal": np.not_equal,
}
erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def case_binary(b):
    for op, function in BINARY.items():
        x, y, bias = b.ragged(b.w, kind="positive"), b.ragged(b.w, kind="positive"), b.dense(b.w, kind="positive")
        yield Case(f"{op}(x, y)", x.like(function(x.v, y.v)), x=x, y=y)
        yield Case(f"{op}(y, x)", x.like(function(bias.v, x.v)), x=x, y=bias)


def case_broadcasting(b):
    x, each_row, middle = b.ragged(2, b.w), b.rows(), b.dense(2, 1)
    yield Case("elementwise_mul(x, y, axis=0)", x.like(x.v * each_row.v[:, None, None]), x=x, y=each_row)
    yield Case("elementwise_sub(x, y)", x.like(x.v - middle.v), x=x, y=middle)
    column, wide, scalar = b.ragged(1, 1), b.dense(2, 1, 1), b.dense()
    yield Case("elementwise_mul(x, y, axis=1)", x.like(x.v * wide.v[:, 0]), x=x, y=Tensor(wide.v[:, 0]))
    yield Case("elementwise_add(x, y, axis=2)", x.like(x.v + scalar.v), x=x, y=Tensor(scalar.v.reshape(1, 1)))
    both = b.dense(3, b.w)
    yield Case("elementwise_mul(x, y)", column.like(column.v * both.v), x=column, y=both)
    yield Case("elementwise_div(x, y)", scalar.v / 3, x=scalar, y=np.float64(3))
    want = x.like(np.broadcast_to(column.v, x.v.shape))
    yield Case(f"broadcast_to(x, shape=[x.rows, 2, {b.w}])", want, x=column)
    yield Case(
        "broadcast_to(x, shape=[y.rows, 2, 4])", np.broadcast_to(middle.v, (b.n_rows, 2, 4)), x=middle, y=each_row
    )


def case_integers(b):
    x, y = b.ragged(b.w, kind=2**62), b.ragged(b.w, kind=2**62)
    for op in ("elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_max"):
        yield Case(f"{op}(x, y)", x.like(BINARY[op](x.v, y.v)), x=x, y=y)
    small = x.like((x.v % 100 - 50).astype(np.int32))
    yield Case("scale(x, scale=3, bias=-2)", x.like(small.v * 3 - 2), x=small)
    yield Case("abs(x)", x.like(abs(small.v)), x=small)


def case_functions(b):
    functions = {
        "square(x)": lambda v: v * v,
        "exp(x)": np.exp,
        "sin(x)": np.sin,
        "cos(x)": np.cos,
        "erf(x)": erf,
        "abs(x)": np.abs,
        "sign(x)": np.sign,
        "floor(x)": np.floor,
        "assign(x)": lambda v: v,
        "clip(x, min=-0.5, max=1)": lambda v: np.clip(v, -0.5, 1),
        "relu(x)": lambda v: np.maximum(v, 0),
        "leaky_relu(x, alpha=0.25)": lambda v: np.where(v > 0, v, v / 4),
        "elu(x, alpha=2)": lambda v: np.where(v > 0, v, 2 * np.expm1(v)),
        "sigmoid(x)": sigmoid,
        "tanh(x)": np.tanh,
        "softplus(x)": lambda v: np.logaddexp(0, v),
        "swish(x, beta=2)": lambda v: v * sigmoid(2 * v),
        "gelu(x)": lambda v: v * (1 + erf(v / math.sqrt(2))) / 2,
        "gelu(x, approximate=true)": lambda v: v * (1 + np.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3))) / 2,
        "pow(x, factor=3)": lambda v: v**3,
        "scale(x, scale=2, bias=3)": lambda v: 2 * v + 3,
        "scale(x, scale=2, bias=3, bias_after_scale=false)": lambda v: 2 * (v + 3),
    }
    of_positives = {
        "sqrt(x)": np.sqrt,
        "rsqrt(x)": lambda v: v**-0.5,
        "reciprocal(x)": np.reciprocal,
        "log(x)": np.log,
        "pow(x, factor=-1.5)": lambda v: v**-1.5,
    }
    for table, kind in ((functions, "normal"), (of_positives, "positive")):
        for call, function in table.items():
            x = b.ragged(b.w, kind=kind)
            yield Case(call, x.like(function(x.v)), x=x)


def case_sum(b):
    x, plain = b.ragged(b.w), b.rows(b.w)
    other = Tensor(b.values(x.v.shape), [[0, b.n_rows]])
    yield Case("sum(x)", x, x=x)
    yield Case("sum(x, y, z, x)", x.like(2 * x.v + plain.v + other.v), x=x, y=plain, z=other)
    yield Case("sum(y, x)", x.v + plain.v, x=x, y=plain)
    yield Case(f"sum({', '.join(['x', 'y'] * 40)})", x.like(40 * (x.v + plain.v)), wrt=[], x=x, y=plain)


def case_logic(b):
    x, y = b.ragged(b.w, kind=3), b.dense(b.w, kind=3)
    for op, function in COMPARISONS.items():
        yield Case(f"{op}(x, y)", x.like(function(x.v, y.v)), x=x, y=y)
        yield Case(f"{op}(x, y)", x.like(function(x.v, y.v)), x=x.like(x.v / 2), y=y.v / 2)
    p, q = b.ragged(b.w, kind="bool"), b.ragged(1, kind="bool")
    yield Case("logical_and(p, q)", p.like(p.v & q.v), p=p, q=q)
    yield Case("logical_or(p, q)", p.like(p.v | q.v), p=p, q=q)
    whole = b.rows(b.w, kind="bool")
    yield Case("logical_and(p, q)", p.like(p.v & whole.v), p=p, q=whole)
    yield Case("logical_or(p, q)", p.like(p.v | whole.v), p=p, q=whole)
    yield Case("logical_not(p)", p.like(~p.v), p=p)
    u, v = b.ragged(b.w), b.dense(b.w)
    yield Case("where(q, u, v)", u.like(np.where(q.v, u.v, v.v)), q=q, u=u, v=v)
    yield Case("cast(u, out_dtype=i32)", u.like((u.v * 4).astype(np.int32)), wrt=[], u=u.like(u.v * 4))
    yield Case("cast(u, out_dtype=f64)", u, u=u)
    yield Case("cast(x, out_dtype=bool)", x.like(x.v != 0), x=x)
    yield Case("cast(p, out_dtype=FLOAT)", p.like(p.v.astype(float)), p=p)


def case_blocks(b):
    x, w, bias = b.ragged(b.w), b.dense(b.w, 5), b.dense(5)
    rows = f"over {levels_of('x', x)}"
    body = f"{{ (a: FLOAT[x.rows, {b.w}] {rows}) t = tanh(a) u = elementwise_mul(t, a) return t, u }}"
    for op in ("call", "fused_map"):
        yield Case(f"{op}(x, body={body})", [x.like(np.tanh(x.v)), x.like(np.tanh(x.v) * x.v)], x=x)
    body = f"{{ (p: FLOAT[x.rows, 5] {rows}, c: FLOAT[5]) s = elementwise_add(p, c) t = tanh(s) return t }}"
    yield Case(f"fused_matmul(x, w, [bias], body={body})", x.like(np.tanh(x.v @ w.v + bias.v)), x=x, w=w, bias=bias)
    body = f"{{ (p: FLOAT[x.rows, 5] {rows}, c: FLOAT[5]) s = elementwise_add(p, c) t = tanh(s) return t, s }}"
    both = [x.like(np.tanh(x.v @ w.v + bias.v)), x.like(x.v @ w.v + bias.v)]
    call = f"fused_matmul(x, packed, [bias], packed_columns=5, body={body})"
    yield Case(call, both, setup="packed = pack_matrix(w)", x=x, w=w, bias=bias)


def case_columns_in_blocks(b):
    x, w = b.ragged(2 * b.w + 1), b.w
    left, right, gate = x.v[:, :w], x.v[:, w:-1], x.v[:, -1:]
    body = f"""{{ (a: FLOAT[x.rows, {2 * w + 1}] over {levels_of("x", x)})
        l, r, g = split(a, sections=[{w}, {w}, 1], axis=1) t = tanh(l) u = elementwise_mul(r, g)
        all = concat(u, l, t, axis=1) return all, u }}"""
    want = [x.like(np.hstack([right * gate, left, np.tanh(left)])), x.like(right * gate)]
    yield Case(f"fused_map(x, body={body})", want, x=x)
