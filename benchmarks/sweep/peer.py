"""Checks and times the PyTorch forms of a case."""

import os
import time
from collections.abc import Callable

import torch
from torch import Tensor

from .case import Case, Form, as_tuple
from .timing import Passes, seconds_per_call

THREADS = sorted({1, len(os.sched_getaffinity(0))})
# Of the largest magnitude in a result, since sums in f32 are taken in different orders.
TOLERANCE = 1e-4


def leaves(case: Case, backward: bool) -> list[Tensor]:
    return [x.values.clone().requires_grad_(backward and name in case.wrt) for name, x in case.inputs.items()]


def check(case: Case, form: Form, seeds: dict[str, Tensor], ours: dict[str, Tensor]) -> None:
    inputs = leaves(case, bool(seeds))
    results = as_tuple(form.leave(*as_tuple(form.run(*as_tuple(form.enter(*inputs))))))
    theirs = dict(zip(case.wanted, results, strict=True))
    if seeds:
        torch.autograd.backward([theirs[name] for name in seeds], [s.view(theirs[n].shape) for n, s in seeds.items()])
        theirs |= {f"grad.{name}": x.grad for name, x in zip(case.inputs, inputs) if x.requires_grad}
    for name, got in ours.items():
        got, wanted = got.flatten(), theirs[name].detach().flatten()
        if got.shape != wanted.shape:
            raise RuntimeError(f"{name} has {len(got)} elements, but {len(wanted)} in PyTorch")
        if case.random or len(got) == 0:
            continue
        allowed = TOLERANCE * float(wanted.abs().max()) if got.is_floating_point() else 0
        gap = float((got.double() - wanted.double()).abs().max())
        if not gap <= allowed:
            raise RuntimeError(f"{name} differs from PyTorch's by {gap:.3g}, and {allowed:.3g} is allowed")


def passes_of(step: Callable[..., object], arguments: list[Tensor]) -> Passes:
    def one_pass(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            step(*arguments)
        return time.perf_counter() - start

    return lambda passes, calls: [one_pass(calls) for _ in range(passes)]


def with_backward(run: Callable[..., object], inputs: list[Tensor]) -> Callable[..., None]:
    """`backward` leaves each input a dense gradient. It may be a view of the seed, where lodc has to copy."""
    seeds = {k: torch.randn_like(y) for k, y in enumerate(as_tuple(run(*inputs))) if y.requires_grad}
    gradients = list(seeds.values())

    def step(*arguments: Tensor) -> None:
        for x in arguments:
            x.grad = None
        results = as_tuple(run(*arguments))
        torch.autograd.backward([results[k] for k in seeds], gradients)

    return step


def best_seconds(case: Case, backward: bool, seconds: float) -> float:
    """The best over the forms and the thread counts."""
    times = []
    for form in case.forms:
        entered = as_tuple(form.enter(*leaves(case, backward)))
        inputs = [x.detach().requires_grad_(x.requires_grad) for x in entered]
        step = with_backward(form.run, inputs) if backward else form.run
        with torch.inference_mode(not backward):
            for threads in reversed(THREADS):
                torch.set_num_threads(threads)
                times.append(seconds_per_call(passes_of(step, inputs), seconds))
    return min(times)
