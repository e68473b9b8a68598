"""Starts the peers' processes, one for each peer, number of cores and instruction set, and puts questions to them."""

import functools
import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import workloads as w
from dialogue import Dialogue
from forms import Form
from lodc_side import BUILD, CORES, PROGRAMS

PEERS = {"torch": "PyTorch", "jax": "JAX", "ort": "ONNX Runtime", "paddle": "Paddle"}
# Keeps glibc from handing large blocks back to the system, which would cost the peers page faults at every step.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def on_cores(count: int, *command: object) -> list[object]:
    return ["taskset", "-c", ",".join(map(str, CORES[:count])), *command]


def thread_counts(case: w.Case) -> list[int]:
    return sorted({1, case.threads or len(CORES)}, reverse=True)


@functools.cache
def process(peer: str, threads: int, avx2: bool) -> Dialogue:
    # Compilers build the number of cores into their code, so each process has a cache of its own.
    cache = BUILD / "peer-cache" / f"{peer}-{threads}{'-avx2' * avx2}"
    cache.mkdir(parents=True, exist_ok=True)
    caches = {"PEER_CACHE": str(cache), "TORCHINDUCTOR_CACHE_DIR": str(cache), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    # ONNX Runtime has no setting for its instruction set.
    limits = {"LD_PRELOAD": str(PROGRAMS / "libhide-avx512.so")} if peer == "ort" else AVX2
    script = Path(__file__).with_name(f"{peer}_peer.py")
    # JAX has no setting for threads, so every peer takes the cores that it is allowed.
    return Dialogue(
        on_cores(threads, sys.executable, script), os.environ | ALLOCATOR | caches | (limits if avx2 else {})
    )


def ask(peer: str, threads: int, case: w.Case, **request: object) -> Any:
    return process(peer, threads, case.avx2).ask(case=asdict(case), **request)


@dataclass(frozen=True)
class Entrant:
    peer: str
    threads: int
    form: Form

    def __str__(self) -> str:
        return f"{PEERS[self.peer]}, {self.form}, {self.threads} thread{'s' * (self.threads > 1)}"

    def milliseconds(self, case: w.Case, seconds: float, passes: int) -> float:
        return ask(self.peer, self.threads, case, ask="time", form=self.form, seconds=seconds, passes=passes)

    def added_bytes(self, case: w.Case) -> int:
        return ask(self.peer, self.threads, case, ask="bytes", form=self.form)


def entrants(peer: str, case: w.Case) -> list[Entrant]:
    """Every form on every core, and then every form on one."""
    counts = thread_counts(case)
    forms = ask(peer, counts[0], case, ask="forms")
    return [Entrant(peer, threads, Form(*form)) for threads in counts for form in forms]
