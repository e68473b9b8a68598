"""Times lodc beside each peer's best form and thread count, and writes a table, the raw times and a chart."""

import sys

import python_side
from chart import draw
from contest import Effort, contest, through_cpp
from options import cases_of, parser_for
from report import publish
from scoreboard import scoreboard


def main() -> None:
    args = parser_for(__doc__, "modes", "peers", "output").parse_args()
    # The peers pay for their calls from Python, which shows in latency, so there lodc does too.
    timers = {"train": through_cpp, "infer": through_cpp, "latency": python_side.milliseconds}
    results = [result for case in cases_of(args) if (result := contest(case, args.peers, Effort(), timers[case.mode]))]
    if not results:
        sys.exit("those peers run none of those cells")
    publish(args.output, "compare", results, scoreboard(results))
    draw(results, args.output / "compare.svg")


if __name__ == "__main__":
    main()
