"""A process that stays up, and answers each line of JSON with another. It must run under Python 3.7, for Paddle 1.8."""

from __future__ import annotations

import atexit
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any


class Dialogue:
    """The side that asks."""

    def __init__(self, command: Sequence[object], environment: Mapping[str, str], errors: Any = None) -> None:
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=environment,
        )
        atexit.register(self.process.terminate)

    def reply(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.process.args!r} ended with status {self.process.wait()}")
        reply = json.loads(line)
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["value"]

    def ask(self, **request: object) -> Any:
        print(json.dumps(request, default=str), file=self.process.stdin, flush=True)
        return self.reply()


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, which would slow whoever is timed next."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def answer_requests(answer: Callable[..., object]) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a framework prints must not pass for a reply
    for request in map(json.loads, sys.stdin):
        value = answer(**request)
        wait_until_idle()
        print(json.dumps({"value": value}), file=replies, flush=True)


def median_pass(one_pass: Callable[[], float], seconds: float, passes: int) -> float:
    """The median over at least that many passes, after one that warms up and compiles. lodc-bench does the same."""
    one_pass()
    times: list[float] = []
    begin = time.perf_counter()
    while len(times) < passes or time.perf_counter() - begin < seconds:
        times.append(one_pass())
    return statistics.median(times) if times else 0
