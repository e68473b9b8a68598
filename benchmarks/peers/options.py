"""The command line that the subcommands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import workloads as w
from lodc_side import BUILD
from peer_side import PEERS


def parser_for(description: str | None, *options: str, names: Sequence[str] = w.NAMES) -> argparse.ArgumentParser:
    """With the workloads and the data, and those of `modes`, `peers` and `output` that are asked for."""

    def workload(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"the workloads are {', '.join(names)}")
        return name

    def data_file(path: str) -> str:
        if not Path(path).is_file():
            raise argparse.ArgumentTypeError(f"there is no {path}; give the English Web Treebank's dev part")
        return path

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", type=workload, default=names, metavar="WORKLOAD", help=", ".join(names))
    parser.add_argument("--data", type=data_file, default=str(w.DEFAULT_DATA), help="en_ewt-ud-dev.conllu")
    if "modes" in options:
        parser.add_argument("--modes", nargs="+", default=w.MODES, choices=w.MODES)
    if "peers" in options:
        parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=PEERS)
    if "output" in options:
        parser.add_argument("--output", type=Path, default=BUILD / "results", help="the folder of the results")
    return parser


def cases_of(args: argparse.Namespace) -> list[w.Case]:
    # Nearly each of han's batches needs executables of its own in JAX, and one process cannot map more of them.
    counts = {"han": 12}
    return [w.Case(name, mode, args.data, counts.get(name, w.Case.count)) for name in args.names for mode in args.modes]
