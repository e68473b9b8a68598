"""The main table: each cell's times against its target."""

import statistics

import workloads as w
from contest import Result
from peer_side import PEERS
from report import table

# How many times as fast as the best peer lodc aims to be: train, infer, latency.
TARGETS = {
    "bow": (4, 3, 2),
    "textcnn": (2, 1.5, 2),
    "lstm": (3.5, 1.6, 1.8),
    "bigru_crf": (4, 2.2, 2),
    "han": (5, 4, 3),
    "transformer": (1.8, 1.4, 1.5),
}


def target(case: w.Case) -> float:
    return TARGETS[case.name][w.MODES.index(case.mode)]


def met(result: Result) -> bool:
    return result.ratio >= target(result.case)


def gflops(result: Result) -> float:
    return statistics.mean(w.matmul_flops(result.case, batch) for batch in w.batches(result.case)) / result.lodc / 1e6


def scoreboard(results: list[Result]) -> str:
    header = ["Workload", "Mode", "lodc", *PEERS.values(), "Best peer ÷ lodc", "Target", "Met", "lodc's GFLOP/s"]
    rows = [
        [r.case.name, r.case.mode, f"{r.lodc:.3g}", *(f"{r.peers[p]:.3g}" if p in r.peers else "" for p in PEERS)]
        + [f"{r.ratio:.2f}", f"{target(r.case):g}", "yes" if met(r) else "no", f"{gflops(r):.0f}"]
        for r in results
    ]
    ratios = [result.ratio for result in results]
    return (
        f"{table(header, rows)}\n\nMilliseconds a batch. Geometric mean {statistics.geometric_mean(ratios):.2f}, "
        f"worst {min(ratios):.2f}. {sum(map(met, results))} of {len(results)} targets met."
    )
