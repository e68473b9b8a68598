"""Times one case: heats pick each peer's best forms, and then those and lodc take turns on all the batches."""

import math
import statistics
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace

import workloads as w
from lodc_side import bench
from peer_side import Entrant, entrants

HEAT_BATCHES = 4
CLOSE = 1.25  # a heat is too short to tell apart times nearer than this
HOPELESS = 3  # a form this far behind on every core is not tried on one


@dataclass(frozen=True)
class Effort:
    heat_seconds: float = 0.1
    seconds: float = 0.25
    rounds: int = 3
    every_peer: bool = True  # otherwise a peer that is far behind in the heats goes no further


@dataclass
class Result:
    case: w.Case
    lodc: float
    peers: dict[str, float]
    winners: dict[str, str]
    heats: dict[str, float]
    rounds: dict[str, list[float]]

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.best_peer] / self.lodc


def run_heats(peer: str, case: w.Case, seconds: float) -> dict[Entrant, float]:
    short = replace(case, count=min(case.count, HEAT_BATCHES))
    times: dict[Entrant, float] = {}
    for entrant in entrants(peer, case):
        wide = {other.form: ms for other, ms in times.items() if other.threads > entrant.threads}
        if not wide or wide[entrant.form] < HOPELESS * min(wide.values()):
            times[entrant] = entrant.milliseconds(short, seconds, passes=1)
    return times


def leaders(times: dict[Entrant, float]) -> list[Entrant]:
    ranked = sorted(times, key=times.__getitem__)
    return [entrant for entrant in ranked[:2] if times[entrant] <= CLOSE * times[ranked[0]]]


def contest(case: w.Case, peers: Iterable[str], effort: Effort) -> Result | None:
    """None if none of those peers can run the case."""
    by_peer = [run_heats(peer, case, effort.heat_seconds) for peer in peers]
    heats = {entrant: ms for times in by_peer for entrant, ms in times.items()}
    if not heats:
        return None
    limit = math.inf if effort.every_peer else CLOSE * min(heats.values())
    rounds: dict[Entrant, list[float]] = {e: [] for times in by_peer for e in leaders(times) if heats[e] <= limit}
    ours = []
    for _ in range(effort.rounds):
        ours.append(bench(case, "--seconds", effort.seconds, "--passes", 1)["ms"])
        for entrant in sorted(rounds, key=heats.__getitem__):  # the closest rival right after lodc
            rounds[entrant].append(entrant.milliseconds(case, effort.seconds, passes=1))
    result = Result(
        case,
        statistics.median(ours),
        {},
        {},
        {str(entrant): ms for entrant, ms in heats.items()},
        {"lodc": ours} | {str(entrant): times for entrant, times in rounds.items()},
    )
    for entrant in sorted(rounds, key=lambda entrant: statistics.median(rounds[entrant]), reverse=True):
        result.peers[entrant.peer], result.winners[entrant.peer] = statistics.median(rounds[entrant]), str(entrant)
    print(f"{case.name} {case.mode}: {result.ratio:.2f}× {result.winners[result.best_peer]}", file=sys.stderr)
    return result
