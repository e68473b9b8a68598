"""Updates are in place on both sides. PyTorch's are its fused kernels, where it has them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..batch import Batch, dense, fixed, values
from ..case import Case, Input

RATE = 0.01


def sgd(p: Tensor, g: Tensor, rate: Tensor) -> Tensor:
    return p.add_(g, alpha=-RATE)


def momentum(p: Tensor, g: Tensor, rate: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    options = {"weight_decay": 0, "dampening": 0, "nesterov": False, "maximize": False, "is_first_step": False}
    torch._fused_sgd_([p], [g], [v], momentum=0.9, lr=RATE, **options)
    return p, v


FIRST_STEP = [torch.tensor(1.0)]


def adagrad(p: Tensor, g: Tensor, rate: Tensor, s: Tensor) -> tuple[Tensor, Tensor]:
    torch._fused_adagrad_([p], [g], [s], FIRST_STEP, lr=RATE, lr_decay=0, weight_decay=0, eps=1e-6, maximize=False)
    return p, s


def rmsprop(p: Tensor, g: Tensor, rate: Tensor, s: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    s.mul_(0.9).addcmul_(g, g, value=0.1)
    return p.sub_(v.mul_(0.5).addcdiv_(g, (s + 1e-10).sqrt_(), value=RATE)), s, v


def adam(kernel: Any, decay: float, p: Tensor, g: Tensor, rate: Tensor, m: Tensor, v: Tensor, *_: Tensor) -> Any:
    options = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
    kernel([p], [g], [m], [v], [], FIRST_STEP, lr=RATE, weight_decay=decay, **options)
    return p, m, v


def cases(b: Batch) -> Iterator[Case]:
    def state(kind: str = "normal") -> Input:
        return Input(values((b.rows, b.width), kind), kind="parameter")

    def number(value: float) -> Input:
        return Input(torch.tensor([value]), kind="weight")

    g, rate = Input(b.matrix().values, kind="weight"), number(RATE)
    common: dict[str, Any] = {"p": state(), "g": g, "rate": rate}
    yield Case("p = sgd(p, g, rate)", sgd, **common)
    yield Case("p, v = momentum(p, g, rate, v, mu=0.9)", momentum, **common, v=state())
    yield Case("p, s = adagrad(p, g, rate, s)", adagrad, **common, s=state("positive"))
    yield Case("p, s, v = rmsprop(p, g, rate, s, v, momentum=0.5)", rmsprop, **common, s=state("positive"), v=state())
    for op, kernel, decay in (("adam", torch._fused_adam_, 0), ("adamw", torch._fused_adamw_, 0.01)):
        call = f"p, m, v, _b1, _b2 = {op}(p, g, rate, m, v, b1, b2)"
        moments: dict[str, Any] = {"m": state(), "v": state("positive"), "b1": number(0.9), "b2": number(0.999)}
        yield Case(call, partial(adam, kernel, decay), **common, **moments)

    def require_finite(g: Tensor, rate: Tensor) -> Tensor:
        assert g.sum().isfinite()
        return rate.clone()

    def global_norm(x: Tensor, y: Tensor) -> Tensor:
        return (x.view(-1).dot(x.view(-1)) + y.view(-1).dot(y.view(-1))).sqrt()

    yield Case("require_finite([g], rate)", require_finite, g=fixed(g), rate=rate)
    norms = [global_norm, lambda x, y: torch.hypot(x.norm(), y.norm())]
    yield Case("global_norm(x, y)", *norms, x=b.matrix(), y=b.matrix())
    call = f"probe_rows(g, i, height={b.rows})"
    yield Case(call, lambda g, i: g.sum() * 0, g=g, i=dense(b.rows, kind=b.rows))
