"""A peer's side of a contest on the workloads."""

import contextlib
import ctypes
import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import workloads as w
from dialogue import answer_requests, median_pass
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


def added_bytes(job: Job, tiny: Any) -> int:
    """How far a pass raises the heap, after a step on `tiny` has made the optimiser's state. Needs heap_counter.cc."""
    counter = ctypes.CDLL(None)
    counter.heap_rise.restype = ctypes.c_int64
    job.step(tiny)
    counter.heap_mark()
    job.one_pass()
    return counter.heap_rise()


def serve(forms: Callable[[w.Case], list[Form]], prepare: Callable[[w.Case, Form], Job]) -> None:
    job = functools.lru_cache(maxsize=2)(prepare)

    def answer(ask: str, case: Any, form: Sequence[Any] = (), **timing: Any) -> object:
        asked = w.Case(**case | {"lengths": tuple(case["lengths"])})
        if ask == "forms":
            return forms(asked)
        if ask == "bytes":
            tiny = w.Case(asked.name, asked.mode, asked.data, 1, asked.width, lengths=(2, 2))
            return added_bytes(job(asked, Form(*form)), prepare(tiny, Form(*form)).inputs[0])
        return median_pass(job(asked, Form(*form)).one_pass, **timing)

    answer_requests(answer)
