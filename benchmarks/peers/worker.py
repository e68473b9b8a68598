"""A peer's side of a contest: a process that stays up and answers each line of JSON with another."""

import contextlib
import ctypes
import functools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import workloads as w
from forms import Form


@dataclass
class Job:
    step: Callable[[Any], object]
    inputs: Sequence[object]
    context: Callable[[], contextlib.AbstractContextManager] = contextlib.nullcontext

    def one_pass(self) -> float:
        """Milliseconds a batch."""
        with self.context():
            start = time.perf_counter()
            for item in self.inputs:
                self.step(item)
            return (time.perf_counter() - start) / len(self.inputs) * 1e3


def milliseconds_per_batch(job: Job, seconds: float, passes: int) -> float:
    """The median over at least that many passes, after one that warms up and compiles. lodc-bench does the same."""
    job.one_pass()
    times: list[float] = []
    begin = time.perf_counter()
    while len(times) < passes or time.perf_counter() - begin < seconds:
        times.append(job.one_pass())
    return statistics.median(times) if times else 0


def added_bytes(job: Job, tiny: Any) -> int:
    """How far a pass raises the heap, after a step on `tiny` has made the optimiser's state. Needs heap_counter.cc."""
    counter = ctypes.CDLL(None)
    counter.heap_rise.restype = ctypes.c_int64
    job.step(tiny)
    counter.heap_mark()
    job.one_pass()
    return counter.heap_rise()


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, which would slow whoever is timed next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def serve(forms: Callable[[w.Case], list[Form]], prepare: Callable[[w.Case, Form], Job]) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a framework prints must not pass for a reply
    job = functools.lru_cache(maxsize=2)(prepare)

    def answer(ask: str, case: w.Case, form: Sequence[Any] = (), **timing: Any) -> object:
        if ask == "forms":
            return forms(case)
        if ask == "bytes":
            tiny = w.Case(case.name, case.mode, case.data, 1, case.width, lengths=(2, 2))
            return added_bytes(job(case, Form(*form)), prepare(tiny, Form(*form)).inputs[0])
        return milliseconds_per_batch(job(case, Form(*form)), **timing)

    for request in map(json.loads, sys.stdin):
        fields = request.pop("case")
        reply = answer(case=w.Case(**fields | {"lengths": tuple(fields["lengths"])}), **request)
        wait_until_idle()
        print(json.dumps(reply), file=replies, flush=True)
