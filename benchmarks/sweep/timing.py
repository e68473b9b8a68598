"""The one rule by which both sides are timed."""

import statistics
from collections.abc import Callable

# Given a number of passes and of calls in each, it runs them and gives the seconds that each pass took.
Passes = Callable[[int, int], list[float]]

PASSES, FEWEST_PASSES = 15, 3
# Long enough for the other side's threads to stop spinning.
WARM_UP_SECONDS = 0.008


def seconds_per_call(run: Passes, seconds: float) -> float:
    """The median over passes that together take about `seconds`."""
    calls, spent, each = 1, 0.0, 0.0
    while spent < WARM_UP_SECONDS:
        (took,) = run(1, calls)
        spent, each, calls = spent + took, took / calls, calls * 2
    calls = max(1, round(seconds / PASSES / each))
    passes = min(PASSES, max(FEWEST_PASSES, round(seconds / (calls * each))))
    return statistics.median(run(passes, calls)) / calls
