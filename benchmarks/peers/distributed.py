"""Times training on two single-thread ranks of this machine, beside one process and PyTorch's DistributedDataParallel,
and checks the cost model of docs/distributed.md against those times."""

import argparse
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import workloads as w
from lodc_side import CORES, PROGRAMS, output_of
from options import parser_for
from peer_side import ALLOCATOR
from report import publish, table

TRANSPORTS = {"shared memory": "vader", "TCP loopback": "tcp"}
BUCKET_BYTES = 1 << 20


@dataclass
class Link:
    """In seconds: for a message, for a byte each way at once, and to copy and add a byte."""

    latency: float
    wire: float
    memory: float


@dataclass
class Load:
    """Of one rank's step."""

    compute_ms: float
    dense_bytes: float
    row_bytes: float

    def wire_bytes(self, ranks: int) -> float:
        return 2 * (ranks - 1) / ranks * self.dense_bytes + (ranks - 1) * self.row_bytes

    def step_ms(self, ranks: int, link: Link) -> float:
        collectives = 4 + math.ceil(self.dense_bytes / BUCKET_BYTES)
        waiting = collectives * 2 * math.ceil(math.log2(ranks)) * link.latency
        adding = (self.dense_bytes + ranks * self.row_bytes) * link.memory
        return self.compute_ms + (waiting + self.wire_bytes(ranks) * link.wire + adding) * 1000


def on_ranks(ranks: int, transport: str, *command: object) -> dict[str, Any]:
    options = {"pml": "ob1", "btl": f"self,{transport}", "btl_tcp_if_include": "lo", "oob_tcp_if_include": "lo"}
    flags = [part for name, value in options.items() for part in ("--mca", name, value)]
    return json.loads(output_of("mpirun", "--allow-run-as-root", "--oversubscribe", *flags, "-n", ranks, *command))


def side_by_side(commands: list[list[object]], env: dict[str, str] | None = None) -> list[str]:
    processes = [
        subprocess.Popen(list(map(str, each)), stdout=subprocess.PIPE, text=True, env=env) for each in commands
    ]
    outputs = [process.communicate()[0] for process in processes]
    if any(process.returncode for process in processes):
        sys.exit(f"{commands[0]} failed")
    return outputs


def torch_ms(case: w.Case, ranks: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        script: list[object] = [sys.executable, Path(__file__).with_name("torch_ddp.py"), case.name, case.data]
        commands = [[*script, Path(folder, "store"), rank, ranks, 2] for rank in range(ranks)]
        return float(side_by_side(commands, {**os.environ, **ALLOCATOR, "GLOO_SOCKET_IFNAME": "lo"})[0])


def loopback_bytes(case: w.Case, ranks: int) -> float:
    """What a rank sends in a step over TCP, as the kernel counts it. That needs no core for each rank."""

    def counter() -> int:
        return int(Path("/proc/net/dev").read_text().split("lo:")[1].split()[0])

    totals = []
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.write(w.json_lines(w.batches(case)))
        file.flush()
        bench = [PROGRAMS / "lodc-bench", case.name, "--mode", "train", "--batches", file.name, "--mpi"]
        for steps in (1, 5):  # the difference leaves out the start of the job
            before = counter()
            on_ranks(ranks, "tcp", *bench, "--losses", steps)
            totals.append(counter() - before)
    return (totals[1] - totals[0]) / (4 * ranks)


def measure(case: w.Case, args: argparse.Namespace) -> tuple[dict[str, list[float]], Load]:
    """The ms a batch of each contender, in each round."""
    batches = w.batches(case)
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.write(w.json_lines(batches))
        file.flush()
        bench: list[object] = [PROGRAMS / "lodc-bench", case.name, "--mode", "train", "--batches", file.name]
        bench += ["--threads", 1, "--passes", args.passes]
        sent = []
        in_turn = itertools.cycle(CORES[:2])

        def alone(*cores: int) -> float:
            commands = [["taskset", "-c", core, *bench, "--seconds", 0] for core in cores]
            return max(json.loads(line)["ms"] for line in side_by_side(commands))

        def together(transport: str, *flags: str) -> float:
            row = on_ranks(2, TRANSPORTS[transport], *bench, "--mpi", *flags)
            sent.append(row["bytes_sent"])
            return row["ms"]

        contenders: dict[str, Callable[[], float]] = {
            "one process": lambda: alone(next(in_turn)),
            "each of two that do not talk": lambda: alone(*CORES[:2]),
            "shared memory": lambda: together("shared memory"),
            "TCP loopback": lambda: together("TCP loopback"),
            "whole batches": lambda: together("shared memory", "--whole-batches"),
        }
        peers = {"PyTorch": lambda: torch_ms(case, 1), "DDP": lambda: torch_ms(case, 2)}
        times: dict[str, list[float]] = {}
        for number in range(args.rounds):
            with_peers = case.name in args.torch and number % 4 == 1  # they take far longer
            for name, contender in (contenders | peers if with_peers else contenders).items():
                times.setdefault(name, []).append(contender())
    ids = statistics.mean(len({word for s in w.sentences_of(batch) for word in s.words}) for batch in batches[::2])
    row_bytes = ids * (8 + 4 * case.embedding)
    return times, Load(statistics.median(times["each of two that do not talk"]), sent[-1] - row_bytes, row_bytes)


def main() -> None:
    parser = parser_for(__doc__, "output")
    parser.add_argument("--torch", nargs="*", default=["bigru_crf"], help="the workloads on which to time PyTorch")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--passes", type=int, default=2, help="of lodc, in each round")
    parser.add_argument("--count-bytes", nargs="*", type=int, default=[2, 4, 8, 16], help="on this many ranks")
    args = parser.parse_args()
    links = {name: Link(**on_ranks(2, transport, PROGRAMS / "lodc-link")) for name, transport in TRANSPORTS.items()}
    results = {name: measure(w.Case(name, "train", args.data), args) for name in args.names}

    times = [
        [name, contender]
        + [
            f"{value:.3g}"
            for pick in (statistics.median, min)
            for value in (pick(ms), pick(rounds["one process"]) / pick(ms))
        ]
        for name, (rounds, _) in results.items()
        for contender, ms in rounds.items()
    ]
    link_rows = [
        [name, f"{link.latency * 1e6:.2g}", f"{1e-9 / link.wire:.3g}", f"{1e-9 / link.memory:.3g}"]
        for name, link in links.items()
    ]
    checks = [
        [name, f"{load.compute_ms:.3g}", f"{load.dense_bytes / 1e3:.0f}", f"{load.row_bytes / 1e3:.0f}"]
        + [
            f"{ms:.3g}"
            for key, link in links.items()
            for ms in (load.step_ms(2, link), 2 * statistics.median(rounds[key]))
        ]
        for name, (rounds, load) in results.items()
    ]
    last, (_, last_load) = list(results.items())[-1]
    counted = [
        [
            ranks,
            f"{last_load.wire_bytes(ranks) / 1e6:.2f}",
            f"{loopback_bytes(w.Case(last, 'train', args.data), ranks) / 1e6:.2f}",
        ]
        for ranks in args.count_bytes
    ]
    memory = links["shared memory"].memory
    networks = {"10 Gbit/s": Link(25e-6, 8 / 10e9, memory), "100 Gbit/s": Link(2e-6, 8 / 100e9, memory)}
    counts = (8, 16, 32, 64, 128, 256)
    speedups = [
        [name, network, *(f"{ranks * load.compute_ms / load.step_ms(ranks, link):.3g}" for ranks in counts)]
        for name, (_, load) in results.items()
        for network, link in networks.items()
    ]
    sides = [f"{link}, {side}" for link in links for side in ("model", "measured")]
    publish(
        args.output,
        "distributed",
        {"links": links, "results": results, "bytes": counted},
        table(["Workload", "Contender", "Median ms a batch", "Speed", "Best", "Speed"], times),
        table(["Link", "α, µs", "1 / β, GB/s", "1 / γ, GB/s"], link_rows),
        "Milliseconds a step on two ranks:",
        table(["Workload", "C", "D, kB", "R, kB", *sides], checks),
        f"Megabytes that a rank sends in a step of {last}:",
        table(["Ranks", "Model", "Measured"], counted),
        "Modelled, not measured: throughput over that of one rank.",
        table(["Workload", "Network", *map(str, counts)], speedups),
    )


if __name__ == "__main__":
    main()
