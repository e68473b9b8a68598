"""What Python adds: each cell through the package and through C++, in turns, with each side's best round."""

import python_side
from contest import through_cpp
from options import cases_of, parser_for
from report import publish, table


def main() -> None:
    parser = parser_for(__doc__, "modes", "output")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    seconds = 0.1
    rows = []
    for case in cases_of(args):
        rounds = [(through_cpp(case, seconds), python_side.milliseconds(case, seconds)) for _ in range(args.rounds)]
        native, python = (1e3 * min(side) for side in zip(*rounds))
        rows.append(
            [
                case.name,
                case.mode,
                *(f"{time:.1f}" for time in (native, python, python - native)),
                f"{python / native:.2f}",
            ]
        )
    publish(args.output, "binding", rows, table(["Workload", "Mode", "C++, µs", "Python, µs", "Added", "Ratio"], rows))


if __name__ == "__main__":
    main()
