"""Times only lodc, against the peers' times that `compare` stored. The machine drifts, so use it only for tuning."""

import json
from pathlib import Path

from contest import Result
from lodc_side import BUILD, bench
from options import cases_of, parser_for
from scoreboard import scoreboard


def main() -> None:
    parser = parser_for(__doc__, "modes")
    parser.add_argument("--stored", type=Path, default=BUILD / "results/compare.json")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each cell")
    parser.add_argument("--profile", action="store_true", help="also print the time of each call")
    args = parser.parse_args()
    earlier = json.loads(args.stored.read_text()) if args.stored.is_file() else []
    stored = {(each["case"]["name"], each["case"]["mode"]): each["peers"] for each in earlier}
    results = []
    for case in cases_of(args):
        if (case.name, case.mode) not in stored:
            parser.error(f"{args.stored} has no times for {case.name} {case.mode}; run `compare` first")
        ours = bench(case, "--seconds", args.seconds, *["--profile"] * args.profile)["ms"]
        results.append(Result(case, ours, stored[case.name, case.mode], {}, {}, {}))
    print(scoreboard(results))


if __name__ == "__main__":
    main()
