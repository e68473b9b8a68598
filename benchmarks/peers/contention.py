"""Times lodc when it has to share the cores: with too many threads, beside busy processes, and with other Executors."""

import contextlib
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import workloads as w
from lodc_side import CORES, bench
from options import cases_of, parser_for
from report import publish, table


class Crowd(NamedTuple):
    threads: int = 0
    busy: int = 0
    servers: int = 1


N = len(CORES)
CROWDS = {
    "Alone": Crowd(),
    "1 thread": Crowd(threads=1),
    f"{4 * N} threads": Crowd(threads=4 * N),
    "1 busy process": Crowd(busy=1),
    "2 busy processes": Crowd(busy=2),
    f"{N} Executors of 1 thread": Crowd(threads=1, servers=N),
    f"{N} Executors": Crowd(servers=N),
    f"{4 * N} Executors": Crowd(servers=4 * N),
}


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def milliseconds(case: w.Case, crowd: Crowd) -> float:
    """The mean, because a median would leave out the very stalls that sharing causes."""
    with busy_processes(crowd.busy):
        timed = bench(replace(case, threads=crowd.threads), "--servers", crowd.servers, "--seconds", 0.3, "--passes", 1)
        return timed["mean_ms"]


def main() -> None:
    parser = parser_for(__doc__, "modes", "output")
    parser.set_defaults(names=("textcnn", "lstm", "transformer"))
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    rows, raw = [], []
    for case in (replace(each, count=4) for each in cases_of(args)):
        crowds = {title: crowd for title, crowd in CROWDS.items() if case.mode != "train" or crowd.servers == 1}
        rounds = [[milliseconds(case, crowd) for crowd in crowds.values()] for _ in range(args.rounds)]
        times = dict(zip(crowds, map(statistics.median, zip(*rounds))))
        ratios = [f"{times[title] / times['Alone']:.2f}" if title in times else "" for title in list(CROWDS)[1:]]
        rows.append([case.name, case.mode, f"{times['Alone']:.3g} ms", *ratios])
        raw.append({"case": case, "ms": times})
    note = f"Mean time a batch ÷ the time alone, on {N} cores. For several Executors, that of their joint throughput."
    publish(args.output, "contention", raw, table(["Workload", "Mode", *CROWDS], rows), note)


if __name__ == "__main__":
    main()
