"""Times lodc beside the best peer away from the tuned path: other widths, batches, lengths, threads and vectors."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import workloads as w
from contest import Effort, contest
from options import cases_of, parser_for
from report import publish, table

VARIANTS: dict[str, dict[str, Any]] = {
    "batch-4": {"size": 4, "count": 4},
    "batch-256": {"size": 256, "count": 1},
    "long": {"lengths": (430, 2000, 200, 930), "count": 1},
    "equal": {"lengths": (13,) * 32},
    "one-long": {"lengths": (8,) * 13 + (500,) + (8,) * 18, "count": 1},
    "one-thread": {"threads": 1},
    "avx2": {"avx2": True},
    **{f"width-{width}": {"width": width} for width in (50, 100, 300, 512)},
}
ONLY_FOR_BATCHES = ("batch-4", "batch-256", "equal", "one-long")
EFFORT = Effort(heat_seconds=0.02, seconds=0.08, heats=1, rounds=3, every_peer=False)
AVX2_NOTE = "Under `avx2`, JAX's matrix products take no limit, and keep AVX-512 if there is any."


def vary(cases: Iterable[w.Case], variants: Iterable[str]) -> list[tuple[str, w.Case]]:
    """A workload's variants stay together, so that the peers can reuse its models."""
    varied = [
        (variant, replace(replace(case, count=2), **VARIANTS[variant]))
        for variant in variants
        for case in cases
        if case.mode != "latency" or variant not in ONLY_FOR_BATCHES
    ]
    return sorted(varied, key=lambda pair: w.NAMES.index(pair[1].name))


def main() -> None:
    parser = parser_for(__doc__, "modes", "peers", "output")
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    args = parser.parse_args()
    results = []
    for variant, case in vary(cases_of(args), args.variants):
        print(variant, end=" ", file=sys.stderr, flush=True)
        if result := contest(case, args.peers, EFFORT):
            results.append((variant, result))
    if not results:
        sys.exit("those peers run none of those cells")

    ratios = {(variant, r.case.name, r.case.mode): f"{r.ratio:.2f}" for variant, r in results}
    rows = [
        [v, mode, *(ratios.get((v, n, mode), "") for n in args.names)] for mode in args.modes for v in args.variants
    ]
    variant, worst = min(results, key=lambda pair: pair[1].ratio)
    summary = (
        f"Best peer ÷ lodc. lodc is slower in {sum(r.ratio < 1 for _, r in results)} of {len(results)} cases. "
        f"The worst is {worst.case.name} {worst.case.mode}, {variant}: {worst.ratio:.2f}, with {worst.lodc:.3g} ms "
        f"against {worst.peers[worst.best_peer]:.3g} ({worst.winners[worst.best_peer]})."
    )
    grid = table(["Variant", "Mode", *args.names], (row for row in rows if any(row[2:])))
    publish(args.output, "offpath", results, grid, summary, *[AVX2_NOTE] * ("avx2" in args.variants))


if __name__ == "__main__":
    main()
