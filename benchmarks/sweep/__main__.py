"""Times every op, forward and backward, small and large, against PyTorch's nearest forms."""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from lodc_side import BUILD
from peer_side import ALLOCATOR

from . import peer, report
from .batch import SIZES, Batch
from .case import Case
from .families import FAMILIES, UNTIMED
from .timer import Timer
from .timing import seconds_per_call

# A ratio within this factor of its limit, on either side, is measured three times.
CLOSE = 1.4


def cases_of(family: str, size: str) -> Iterator[Case]:
    torch.manual_seed(0)
    return FAMILIES[family](Batch(*SIZES[size]))


def race(timer: Timer, case: Case, size: str, mode: str, seconds: float) -> report.Cell:
    def one_round() -> tuple[float, float]:
        return seconds_per_call(timer.passes, seconds), peer.best_seconds(case, mode != report.MODES[0], seconds)

    rounds = [one_round()]
    if 1 / CLOSE < rounds[0][0] / rounds[0][1] / report.LIMITS[size] < CLOSE:
        rounds += [one_round(), one_round()]
    ours, theirs = map(statistics.median, zip(*rounds))
    return report.Cell(case.name, size, mode, ours, theirs)


def measure(timer: Timer, case: Case, size: str, args: argparse.Namespace) -> Iterator[report.Cell]:
    seeds: dict[str, torch.Tensor] = {}
    updates = any(x.kind == "parameter" for x in case.inputs.values())
    has_backward = timer.differentiable[case.op] and case.wrt and not updates
    for mode in report.MODES[: 2 if has_backward else 1]:
        results = timer.load(case, seeds)
        for form in case.forms:
            peer.check(case, form, seeds, results)
        if args.seconds > 0:
            yield race(timer, case, size, mode, args.seconds)
        if args.profile:
            print(timer.profile(), file=sys.stderr)
        seeds = {name: torch.randn_like(y) for name, y in results.items() if y.is_floating_point()}


def sweep(timer: Timer, args: argparse.Namespace) -> int:
    ops = {family: {case.op for case in cases_of(family, "small")} for family in FAMILIES}
    timed = set().union(*ops.values())
    if unmatched := timer.differentiable.keys() ^ (timed ^ UNTIMED.keys()):
        sys.exit(f"Each registered op needs either a case or a reason in UNTIMED: {', '.join(sorted(unmatched))}")
    if unknown := set(args.names) - timed - FAMILIES.keys():
        sys.exit(f"No case for {', '.join(sorted(unknown))}. The families are {', '.join(FAMILIES)}.")

    cells, failures = [], []
    for family in FAMILIES:
        chosen = ops[family] if not args.names or family in args.names else ops[family] & set(args.names)
        for size in args.sizes if chosen else ():
            for case in (case for case in cases_of(family, size) if case.op in chosen):
                try:
                    for cell in measure(timer, case, size, args):
                        print(cell, file=sys.stderr)
                        cells.append(cell)
                except RuntimeError as error:
                    failures.append(f"FAILED {case.name}, {size}: {error}")
    if cells:
        path = BUILD / "results" / ("sweep-part.md" if args.names or args.sizes != list(SIZES) else "sweep.md")
        path.parent.mkdir(exist_ok=True)
        path.write_text(report.table(cells, UNTIMED))
        print(f"\n{report.summary(cells)}\n\nThe table is in {path}.")
    for failure in failures:
        print(failure)
    return int(bool(failures))


def main() -> int:
    parser = argparse.ArgumentParser("benchmarks/run sweep", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="OP", help="ops or families; by default, all")
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--seconds", type=float, default=0.015, help="for each timing; 0 only compares the values")
    parser.add_argument("--profile", action="store_true", help="also print lodc's kernel calls")
    args = parser.parse_args()
    if not ALLOCATOR.items() <= os.environ.items():  # glibc reads them only at the start
        os.execve(sys.executable, sys.orig_argv, os.environ | ALLOCATOR)
    with tempfile.TemporaryDirectory() as folder:
        return sweep(Timer(Path(folder)), args)


if __name__ == "__main__":
    sys.exit(main())
