"""Enters Paddle's predictor in a contest: each release, with each set of options that gives lodc's results."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import workloads as w
from dialogue import Dialogue
from forms import Form
from lodc_side import BUILD, PROGRAMS, bench, timer
from paddle_releases import interpreters
from peer_side import ALLOCATOR, Entrant, on_cores, thread_counts

SCRATCH = tempfile.TemporaryDirectory()
LOG = BUILD / "paddle.log"
TOLERANCE = 1e-4
# The IR passes are always on. Paddle 3's new IR reuses memory by itself.
OPTIONS = [(memory, *more) for memory in ("memory reuse", "PIR") for more in ((), ("oneDNN",))]
RUNNING: dict[tuple[Path, int], Dialogue] = {}


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


def ragged(name: str, sequences: Iterable[list[int]], *outer: list[int]) -> dict[str, np.ndarray]:
    """Ids in lodc's npz form. `outer` has the lengths at the levels around the sequences."""
    sequences = list(sequences)
    levels = [*outer, list(map(len, sequences))]
    offsets = {f"{name}.lod{k}": np.cumsum([0, *lengths]) for k, lengths in enumerate(levels)}
    return {name: np.concatenate(sequences), **offsets}


def saved(batches: Iterable[Mapping[str, Any]]) -> tuple[Path, ...]:
    folder = new_folder()
    for k, batch in enumerate(batches):
        np.savez(folder / f"{k:04}.npz", **batch)
    return tuple(sorted(folder.iterdir()))


def load_in_lodc(model: Path, batches: tuple[Path, ...]) -> list[list[np.ndarray]]:
    """Leaves the model in lodc's timer, and gives the results of each batch."""
    folder = new_folder()
    paths = [folder / batch.name for batch in batches]
    names = timer().ask(model=model, batches=batches, results=paths)
    return [[arrays[name] for name in names] for arrays in map(np.load, paths)]


def process(python: Path, threads: int) -> Dialogue:
    """A new one if the last has ended."""
    if (python, threads) not in RUNNING or RUNNING[python, threads].process.poll() is not None:
        command = on_cores(threads, python, Path(__file__).with_name("paddle_peer.py"))
        RUNNING[python, threads] = Dialogue(command, os.environ | ALLOCATOR, LOG.open("a"))
    return RUNNING[python, threads]


@dataclass(frozen=True)
class Predictor(Entrant):
    python: Path
    options: tuple[str, ...]
    program: Path
    batches: tuple[Path, ...]

    def ask(self, count: int, **request: object) -> Any:
        job = {"program": self.program, "options": self.options, "batches": self.batches[:count]}
        return process(self.python, self.threads).ask(**job, **request)

    def milliseconds(self, case: w.Case, seconds: float, passes: int) -> float:
        count = case.count * (8 if case.mode == "latency" else 1)
        return self.ask(count, ask="time", seconds=seconds, passes=passes)

    def objection(self, wanted: list[list[np.ndarray]]) -> str:
        """Why it cannot take part, if it cannot."""
        folder = new_folder()
        paths = [folder / batch.name for batch in self.batches]
        try:
            refusal = self.ask(len(paths), ask="results", results=paths)
        except RuntimeError as crash:  # as when an old release is given a newer format
            refusal = str(crash)
        if refusal:
            return f"cannot run it: {refusal}"
        for path, results in zip(paths, wanted):
            with np.load(path) as theirs:
                pairs = list(zip(theirs.values(), results, strict=True))
            path.unlink()
            if not all(a.size == b.size and np.allclose(a.ravel(), b.ravel(), TOLERANCE, TOLERANCE) for a, b in pairs):
                return "gives other results than lodc"
        return ""


def predictors(case: w.Case, program: Path, batches: tuple[Path, ...], wanted: list[list[np.ndarray]]) -> list[Entrant]:
    """Empty if no release can run the program. It is an error if some can, and none agrees with lodc."""
    field: list[Entrant] = []
    disagreements = 0
    for threads in thread_counts(case):
        for python in interpreters():
            release = process(python, threads).ask(ask="release")
            for options in OPTIONS:
                if "PIR" in options and not release.startswith("3."):
                    continue
                form = Form(", ".join([release, *options]))
                entrant = Predictor("paddle", threads, form, python, options, program, batches)
                objection = entrant.objection(wanted)
                if not objection:
                    field.append(entrant)
                    continue
                disagrees = not objection.startswith("cannot")
                disagreements += disagrees
                with LOG.open("a") as log:
                    print(f"{case.name} {case.mode}: {entrant} {objection}", file=sys.stderr if disagrees else log)
    if disagreements and not field:
        sys.exit(f"lodc and Paddle disagree on {case.name} {case.mode}")
    return field


def workload_entrants(case: w.Case) -> list[Entrant]:
    """Paddle runs the workload as lodc writes it. It does not train, and has no setting for its instruction set."""
    if case.mode == "train" or case.avx2:
        return []
    folder = new_folder()
    ours, theirs = folder / "model.lodm", folder / "model.pdmodel"
    bench(case, "--save", ours, "--seconds", 0, "--passes", 1)
    written = subprocess.run([PROGRAMS / "lodc", "convert", ours, "--inference", "-o", theirs], stdout=sys.stderr)
    if written.returncode != 0:  # it has named the ops that Paddle lacks
        return []

    def feeds(batch: w.Batch) -> dict[str, np.ndarray]:
        documents = [list(map(len, batch))] * (case.name == "han")
        return ragged("words", (sentence.words for sentence in w.sentences_of(batch)), *documents)

    batches = saved(map(feeds, w.batches(case)))
    return predictors(case, theirs, batches, load_in_lodc(ours, batches))
