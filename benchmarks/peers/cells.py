"""Times cells written with `scan`: a GRU against the built-in one, and a coupled-gate LSTM against JAX."""

import statistics
from dataclasses import replace

import workloads as w
from contest import Effort, contest
from lodc_side import bench
from options import cases_of, parser_for
from report import publish, table

CELLS = ("scan_gru", "coupled_lstm")


def beside_builtin(case: w.Case) -> tuple[float, float]:
    pair = case, replace(case, name="gru")
    rounds = [[bench(each, "--seconds", 0.2)["ms"] for each in pair] for _ in range(5)]
    own, builtin = map(statistics.median, zip(*rounds))
    return own, builtin


def main() -> None:
    args = parser_for(__doc__, "modes", "output", names=CELLS).parse_args()
    rows, raw = [], []
    for case in cases_of(args):
        if case.name == "scan_gru":
            own, other = beside_builtin(case)
            rival, ratio = "built-in `gru`", f"scan ÷ built-in = {own / other:.2f}"
        elif result := contest(case, ["jax"], Effort()):
            own, other = result.lodc, result.peers["jax"]
            rival, ratio = result.winners["jax"], f"JAX ÷ scan = {result.ratio:.2f}"
        rows.append([case.name, case.mode, f"{own:.3g}", rival, f"{other:.3g}", ratio])
        raw.append({"case": case, "scan": own, "rival": other})
    publish(args.output, "cells", raw, table(["Cell", "Mode", "ms", "Against", "Its ms", "Ratio"], rows))


if __name__ == "__main__":
    main()
