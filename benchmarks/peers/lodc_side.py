"""Runs lodc's programs on the batches that the peers get."""

import functools
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import workloads as w
from dialogue import Dialogue

BUILD = Path(__file__).resolve().parents[2] / "build"
PROGRAMS = Path(os.environ.get("LODC_PROGRAMS") or BUILD / "bin")
CORES = sorted(os.sched_getaffinity(0))


def output_of(*command: object, env: dict[str, str] | None = None) -> str:
    return subprocess.run(
        [str(part) for part in command], check=True, stdout=subprocess.PIPE, text=True, env=env
    ).stdout


@functools.cache
def timer() -> Dialogue:
    """lodc-sweep-timer, which times the whole of `Executor::run` under default options."""
    # The allocator's settings are for the peers alone.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    return Dialogue([PROGRAMS / "lodc-sweep-timer"], environment)


def bench(case: w.Case, *flags: object) -> dict[str, Any]:
    flags += ("--mode", case.mode, "--width", case.width, "--threads", case.threads, *["--avx2"] * case.avx2)
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.write(w.json_lines(w.batches(case)))
        file.flush()
        return json.loads(output_of(PROGRAMS / "lodc-bench", case.name, "--batches", file.name, *flags))
