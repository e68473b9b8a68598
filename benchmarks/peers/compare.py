"""Times lodc beside each peer's best form and thread count, one workload after another, and prints a table."""

import argparse
import json
import os
import statistics
import sys
from pathlib import Path

import workloads as w
from lodc_side import bench, output_of

PEERS = {"torch": "PyTorch", "jax": "JAX", "ort": "ONNX Runtime"}
# Keeps glibc from handing large blocks back to the system, which would cost the peers page faults at every step.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}


def peer_times(peer: str, name: str, args: argparse.Namespace) -> dict[str, float]:
    """The best time for each mode."""
    modes = [mode for mode in args.modes if peer != "ort" or mode != "train"]
    script = Path(__file__).parent / f"{peer}_peer.py"
    command = [sys.executable, script, name, "--data", args.data, "--batches", args.batches, "--modes", *modes]
    cores = sorted(os.sched_getaffinity(0))
    best: dict[str, float] = {}
    for threads in sorted({1, len(cores)}) if modes else ():
        # JAX has no setting for it, and takes the cores that it is allowed.
        limited = ["taskset", "-c", ",".join(map(str, cores[:threads])), *command]
        lines = output_of(*(limited if peer == "jax" else [*command, "--threads", threads]), env=os.environ | ALLOCATOR)
        for row in map(json.loads, lines.splitlines()):
            print(row, file=sys.stderr)
            best[row["mode"]] = min(row["ms"], best.get(row["mode"], row["ms"]))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=w.NAMES)
    parser.add_argument("--modes", nargs="+", default=w.MODES, choices=w.MODES)
    parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=PEERS)
    parser.add_argument("--data", type=Path, default=w.DEFAULT_DATA)
    parser.add_argument("--batches", type=int, default=30)
    args = parser.parse_args()

    print(f"| Workload | Mode | lodc | {' | '.join(PEERS[peer] for peer in args.peers)} | Best peer ÷ lodc |")
    print("|---" * (4 + len(args.peers)) + "|")
    ratios = []
    for name in args.names:
        peers = [peer_times(peer, name, args) for peer in args.peers]
        for mode in args.modes:
            ours = bench(name, mode, w.batches(name, mode, args.data, args.batches))["ms"]
            theirs = [times[mode] for times in peers if mode in times]
            if not theirs:
                continue
            ratios.append(min(theirs) / ours)
            cells = " | ".join(f"{times[mode]:.3g}" if mode in times else "" for times in peers)
            print(f"| {name} | {mode} | {ours:.3g} | {cells} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nMilliseconds a batch. Geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}.")


if __name__ == "__main__":
    main()
