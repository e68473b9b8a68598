from collections.abc import Callable, Iterator
from math import sqrt

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import Batch, dense, fixed, weight
from ..case import Case

UNARY: dict[str, Callable[..., Tensor]] = {
    "assign(x)": torch.clone,
    "scale(x, scale=3)": lambda x: x * 3,
    "square(x)": torch.square,
    "exp(x)": torch.exp,
    "sin(x)": torch.sin,
    "cos(x)": torch.cos,
    "erf(x)": torch.erf,
    "abs(x)": torch.abs,
    "sign(x)": torch.sign,
    "floor(x)": torch.floor,
    "clip(x, min=-1, max=1)": F.hardtanh,
    "relu(x)": torch.relu,
    "leaky_relu(x, alpha=0.01)": F.leaky_relu,
    "elu(x)": F.elu,
    "sigmoid(x)": torch.sigmoid,
    "tanh(x)": torch.tanh,
    "softplus(x)": F.softplus,
    "swish(x)": F.silu,
    "gelu(x)": F.gelu,
    "relu6(x)": F.relu6,
    "softsign(x)": F.softsign,
    "logsigmoid(x)": F.logsigmoid,
    f"hard_sigmoid(x, slope={1 / 6})": F.hardsigmoid,
    "hard_swish(x)": F.hardswish,
}
POSITIVE = {"sqrt": torch.sqrt, "rsqrt": torch.rsqrt, "reciprocal": torch.reciprocal, "log": torch.log}
BINARY = {
    "elementwise_add": torch.add,
    "elementwise_sub": torch.sub,
    "elementwise_mul": torch.mul,
    "elementwise_div": torch.div,
    "elementwise_max": torch.maximum,
    "elementwise_min": torch.minimum,
    "elementwise_pow": torch.pow,
    "less_than": torch.lt,
    "less_equal": torch.le,
    "greater_than": torch.gt,
    "greater_equal": torch.ge,
    "equal": torch.eq,
    "not_equal": torch.ne,
}


def functions(b: Batch) -> Iterator[Case]:
    x, positive = b.matrix(), b.matrix("positive")
    for call, form in UNARY.items():
        yield Case(call, form, x=x)
    for op, form in POSITIVE.items():
        yield Case(f"{op}(x)", form, x=positive)
    yield Case("gelu(x, approximate=true)", lambda x: F.gelu(x, approximate="tanh"), note="tanh", x=x)
    yield Case("pow(x, factor=3)", lambda x: x.pow(3), note="cube", x=x)
    yield Case("pow(x, factor=1.7)", lambda x: x.pow(1.7), x=positive)
    yield Case('prelu(x, a, mode="channel")', F.prelu, x=x, a=weight(b.width))
    yield Case("cast(x, out_dtype=f64)", Tensor.double, note="f32 to f64", x=x)
    yield Case("cast(x, out_dtype=i64)", Tensor.long, note="f32 to i64", x=fixed(x))
    yield Case("cast(x, out_dtype=f32)", Tensor.float, note="i64 to f32", x=b.matrix(100))


def combinations(b: Batch) -> Iterator[Case]:
    x, y = b.matrix("distinct"), b.matrix("positive")
    for op, form in BINARY.items():
        yield Case(f"{op}(x, y)", form, x=b.matrix("unit") if op == "elementwise_pow" else x, y=y)
    yield Case("elementwise_add(x, y)", torch.add, note="a row", x=x, y=weight(b.width))
    yield Case("elementwise_mul(x, y)", torch.mul, note="a column", x=x, y=dense(b.rows, 1))
    yield Case("elementwise_add(x, y)", torch.add, note="i64", x=b.matrix(100), y=b.matrix(100))
    yield Case("sum(x, y, z)", lambda x, y, z: (x + y).add_(z), x=x, y=y, z=b.matrix())
    shape = [b.rows, b.width]
    yield Case(f"broadcast_to(x, shape={shape})", lambda x: x.expand(shape).contiguous(), x=weight(b.width))
    p, q = b.matrix("bool"), b.matrix("bool")
    yield Case("logical_and(p, q)", torch.logical_and, torch.bitwise_and, p=p, q=q)
    yield Case("logical_or(p, q)", torch.logical_or, torch.bitwise_or, p=p, q=q)
    yield Case("logical_not(p)", torch.logical_not, torch.bitwise_not, p=p)
    yield Case("where(p, x, y)", torch.where, p=p, x=x, y=y)
    row = f"f32[x.rows, {b.width}]"
    body = f"{{ (a: {row}) b = relu(a) c = square(b) return c }}"
    for op in ("call", "fused_map"):
        yield Case(f"{op}(x, body={body})", lambda x: x.relu().square(), x=x)


def sources(b: Batch) -> Iterator[Case]:
    x, shape, rows = b.matrix(), (b.rows, b.width), f"[x.rows, {b.width}]"
    yield Case(f"fill_constant(shape={rows}, value=7)", lambda x: torch.full(shape, 7.0), x=x)
    listed = torch.arange(b.rows).float()
    yield Case(f"assign_value(shape=[{b.rows}], values={listed.tolist()})", listed.clone)
    yield Case("extent(size=x.rows)", lambda x: torch.scalar_tensor(x.shape[0], dtype=torch.int64), x=x)
    yield Case(f"arange(count=x.rows * {b.width})", lambda x: torch.arange(b.rows * b.width), x=x)
    limit = sqrt(6 / sum(shape))
    yield Case(f"uniform_random(shape={rows})", lambda x: torch.empty(shape).uniform_(-1, 1), random=True, x=x)
    yield Case(f"gaussian_random(shape={rows})", lambda x: torch.randn(shape), random=True, x=x)
    yield Case(f"xavier_uniform(shape={list(shape)})", lambda: torch.empty(shape).uniform_(-limit, limit), random=True)
    call = "y, _mask = dropout(x, dropout_prob=0.1, dropout_implementation=upscale_in_train)"
    yield Case(call, lambda x: F.dropout(x, 0.1), random=True, x=x)


def cases(b: Batch) -> Iterator[Case]:
    for group in (functions, combinations, sources):
        yield from group(b)
