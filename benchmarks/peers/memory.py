"""Reports how tight the arena is, the memory that training adds in lodc and in PyTorch, and the time to compile."""

import os
import statistics
import sys
from dataclasses import replace
from typing import Any

import workloads as w
from lodc_side import PROGRAMS, bench
from options import parser_for
from peer_side import entrants
from report import publish, table

COUNTER = PROGRAMS / "libheap-counter.so"


def compile_ms(case: w.Case) -> float:
    """Each time in a new process, as a user would meet it."""
    return statistics.median(bench(replace(case, count=1), "--seconds", 0)["compile_ms"] for _ in range(5))


def pytorch_added(case: w.Case) -> dict[str, int]:
    """By form. Groups are left out, since either side can save memory with smaller batches."""
    every = entrants("torch", case)
    whole = [e for e in every if e.threads == every[0].threads and e.form.groups == 1 and "compile" not in e.form.style]
    return {entrant.form.style: entrant.added_bytes(case) for entrant in whole}


def main() -> None:
    args = parser_for(__doc__, "output").parse_args()
    if not COUNTER.exists():
        sys.exit(f"there is no {COUNTER}; build the target heap-counter")
    cases = {name: {mode: w.Case(name, mode, args.data) for mode in ("train", "infer")} for name in args.names}
    raw: dict[str, Any] = {name: {"compile_ms": compile_ms(each["train"])} for name, each in cases.items()}
    os.environ["LD_PRELOAD"] = str(COUNTER)  # only now, since it slows allocation
    os.environ["MKL_DISABLE_FAST_MM"] = "1"  # or its workspaces would outlive a step, and be missed in the next
    rows = []
    for name, each in cases.items():
        use = {mode: bench(case, "--memory") for mode, case in each.items()}
        forms = pytorch_added(each["train"])
        raw[name] |= use | {"pytorch": forms}
        ours, theirs = use["train"]["added"], min(forms.values())
        tightness = [f"{one['arena'] / one['live']:.2f}" for one in use.values()]
        added = [f"{ours / 1e6:.2f}", f"{theirs / 1e6:.2f}", f"{ours / theirs:.2f}"]
        rows.append([name, *tightness, *added, f"{raw[name]['compile_ms']:.1f}"])
    header = ["Workload", "Arena ÷ live, train", "Arena ÷ live, infer"]
    header += ["Training adds, MB", "PyTorch adds, MB", "lodc ÷ PyTorch", "Build and compile, ms"]
    publish(args.output, "memory", raw, table(header, rows))


if __name__ == "__main__":
    main()
