"""Times one case: heats pick each peer's best forms, and then those and lodc take turns on all the batches.

Each side keeps its best round. A virtual machine's cores are now close and now far apart, for seconds at a time, and a
median would often credit lodc with the moments at which a peer's threads suffer most from that.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import workloads as w
from lodc_side import bench
from paddle_side import workload_entrants
from peer_side import Entrant, entrants

HEAT_BATCHES = 4
FINALISTS = 2
CLOSE = 1.25  # a heat is too short to tell apart times nearer than this
UNLUCKY = 2  # a form less far behind the leader than this is tried again
HOPELESS = 3  # a form this far behind on every core is not tried on one


@dataclass(frozen=True)
class Effort:
    heat_seconds: float = 0.1
    seconds: float = 0.2
    heats: int = 2
    rounds: int = 5
    every_peer: bool = True  # otherwise only the best of them all is wanted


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


def rivals(entrant: Entrant, times: dict[Entrant, float], effort: Effort) -> list[Entrant]:
    """Those that it must keep up with, the fastest first."""
    others = (other for other in times if other.peer == entrant.peer or not effort.every_peer)
    return sorted(others, key=times.__getitem__)


def run_heats(case: w.Case, field: list[Entrant], effort: Effort) -> dict[Entrant, float]:
    short = replace(case, count=min(case.count, HEAT_BATCHES))
    times: dict[Entrant, float] = {}
    for entrant in sorted(field, key=lambda entrant: -entrant.threads):
        wide = [ms for other, ms in times.items() if (other.peer, other.form) == (entrant.peer, entrant.form)]
        if not wide or wide[0] < HOPELESS * times[rivals(entrant, times, effort)[0]]:
            times[entrant] = entrant.milliseconds(short, effort.heat_seconds, passes=1)
    for _ in range(effort.heats - 1):
        for entrant, ms in times.items():
            if ms < UNLUCKY * min(times.values()):
                times[entrant] = min(ms, entrant.milliseconds(short, effort.heat_seconds, passes=1))
    return times


def finalists(heats: dict[Entrant, float], effort: Effort) -> list[Entrant]:
    """The fastest first."""

    def qualifies(entrant: Entrant) -> bool:
        ranked = rivals(entrant, heats, effort)
        return entrant in ranked[:FINALISTS] and heats[entrant] <= CLOSE * heats[ranked[0]]

    return sorted(filter(qualifies, heats), key=heats.__getitem__)


def race(case: w.Case, field: list[Entrant], time_lodc: Callable[[], float], effort: Effort) -> Result | None:
    """None if the field is empty."""
    heats = run_heats(case, field, effort)
    if not heats:
        return None
    rounds: dict[Entrant, list[float]] = {entrant: [] for entrant in finalists(heats, effort)}
    ours = []
    for _ in range(effort.rounds):
        ours.append(time_lodc())
        for entrant, times in rounds.items():
            times.append(entrant.milliseconds(case, effort.seconds, passes=1))
    result = Result(
        case,
        min(ours),
        {},
        {},
        {str(entrant): ms for entrant, ms in heats.items()},
        {"lodc": ours} | {str(entrant): times for entrant, times in rounds.items()},
    )
    for entrant in sorted(rounds, key=lambda entrant: min(rounds[entrant]), reverse=True):
        result.peers[entrant.peer], result.winners[entrant.peer] = min(rounds[entrant]), str(entrant)
    print(f"{case.name} {case.mode}: {result.ratio:.2f}× {result.winners[result.best_peer]}", file=sys.stderr)
    return result


def through_cpp(case: w.Case, seconds: float) -> float:
    return bench(case, "--seconds", seconds, "--passes", 1)["ms"]


def contest(
    case: w.Case, peers: Iterable[str], effort: Effort, time_lodc: Callable[[w.Case, float], float] = through_cpp
) -> Result | None:
    """On a workload. None if none of those peers can run the case."""
    field = [each for peer in peers for each in (workload_entrants(case) if peer == "paddle" else entrants(peer, case))]
    return race(case, field, lambda: time_lodc(case, effort.seconds), effort)
