"""Compiles every form that `compare`, `cells` and `offpath` may ask of the peers. It is optional, and times nothing."""

import os
import time

import workloads as w
from offpath import VARIANTS, vary
from options import cases_of, parser_for
from peer_side import entrants


def main() -> None:
    args = parser_for(__doc__, "modes").parse_args()
    os.environ["OMP_WAIT_POLICY"] = "passive"  # so that it can run beside other work
    usual, start = cases_of(args), time.perf_counter()
    cells = [w.Case("coupled_lstm", mode, args.data) for mode in args.modes]
    for case in [*usual, *cells, *(varied for _, varied in vary(usual, VARIANTS))]:
        torch = [e for e in entrants("torch", case) if "compile" in e.form.style] if case not in cells else []
        for entrant in entrants("jax", case) + torch:
            entrant.milliseconds(case, seconds=0, passes=0)
        print(f"{time.perf_counter() - start:.0f} s: {case}", flush=True)


if __name__ == "__main__":
    main()
