"""Times real Paddle models in lodc and in Paddle's own predictor, at its best release, options and thread count."""

import argparse
import json
import os
import random
import sys
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shared_models
import workloads as w
from contest import Effort, Result, race
from lodc_side import timer
from options import parser_for
from paddle_side import LOG, load_in_lodc, new_folder, predictors, ragged, saved
from report import publish, table

Batch = dict[str, np.ndarray]
# From the path of the treebank to each cell's name and batches.
Cells = Callable[[Path], Iterator[tuple[str, list[Batch]]]]


def texts(feeds: Callable[[list[list[int]]], Batch], vocabulary: int) -> Cells:
    """The treebank gives the lengths, and how often ids repeat."""

    def cells(data: Path) -> Iterator[tuple[str, list[Batch]]]:
        documents = [[[word % vocabulary for word in s.words] for s in each] for each in w.read_conllu(data)]
        units = {
            "sentence": [words for each in documents for words in each],
            "document": [sum(d, []) for d in documents],
        }
        for unit, items in units.items():
            random.Random(0).shuffle(items)
            for size, count in ((1, 64), (32, 8)):
                yield f"{size} {unit}{'s' * (size > 1)}", [feeds(items[k * size :][:size]) for k in range(count)]

    return cells


def column(sentences: list[list[int]]) -> Batch:
    batch = ragged("words", sentences)
    return batch | {"words": batch["words"][:, None]}


def padded(sentences: list[list[int]]) -> Batch:
    lengths = np.array(list(map(len, sentences)))
    return {"token_ids": np.array([each + [0] * (max(lengths) - len(each)) for each in sentences]), "length": lengths}


def images(feed: str, *sizes: tuple[int, int, int]) -> Cells:
    def cells(_: Path) -> Iterator[tuple[str, list[Batch]]]:
        for count, height, width in sizes:
            pixels = np.random.default_rng(0).uniform(-1, 1, (count, 3, height, width))
            yield f"{count} of {height} × {width}", [{feed: pixels.astype(np.float32)}]

    return cells


@dataclass
class Model:
    cells: Cells
    target: float = 1
    recording: str = ""  # its name in the tests, if that is another


MODELS = {
    "lac_seg": Model(texts(column, 8224), 2),
    "rumor_lstm": Model(texts(column, 4410), 2),
    "lac_2x_rnn": Model(texts(padded, 58224)),
    "lite_simple": Model(images("image", (1, 224, 224), (16, 224, 224))),
    "mtcnn_pnet": Model(
        images("x", (1, 12, 12), (256, 12, 12), (1, 60, 80), (1, 480, 640), (8, 120, 160)), 1, "mtcnn_pnet_images"
    ),
    "ppocr_cls": Model(images("x", (1, 32, 100), (32, 32, 100))),
    "pir_cls": Model(images("x", (1, 80, 160), (16, 80, 160))),
    "slanet_while": Model(images("x", (1, 128, 160), (1, 488, 488), (4, 244, 244))),
}


def install(recording: str) -> Path:
    """A model that comes without weights gets the random ones that the tests give it."""
    with tarfile.open(Path(shared_models.__file__).parent / "recordings/real_models.tar.xz") as tar:
        member = next(each for each in tar if Path(each.name).match(f"{recording}/*/case.json"))
        case = json.load(tar.extractfile(member) or sys.exit(f"{member.name} is no file"))
    return shared_models.install(recording, new_folder(), **case["random"])


def measure(name: str, args: argparse.Namespace) -> Iterator[Result]:
    program = install(MODELS[name].recording or name)
    for cell, feeds in MODELS[name].cells(Path(args.data)):
        if args.cells not in cell:
            continue
        case, batches = w.Case(name, cell, count=len(feeds)), saved(feeds)
        wanted = load_in_lodc(program, batches)
        effort = Effort(rounds=args.rounds, heats=1)

        def ours(count: int = len(feeds), seconds: float = effort.seconds) -> float:
            return timer().ask(seconds=seconds) / count * 1e3

        if args.profile:
            print(f"{name}, {cell}: {min(ours() for _ in range(args.rounds)):.4g} ms\n{timer().ask(profile=3)}")
        elif result := race(case, predictors(case, program, batches, wanted), ours, effort):
            yield result
        else:
            sys.exit(f"no release of Paddle can run {name}; {LOG} says why")


def main() -> None:
    parser = parser_for(__doc__, "output", names=list(MODELS))
    parser.add_argument("--cells", default="", metavar="WORD", help="only the cells with this in their names")
    parser.add_argument("--rounds", type=int, default=Effort.rounds)
    parser.add_argument("--profile", action="store_true", help="time lodc alone, and print its profiles")
    args = parser.parse_args()
    if "LODC_SHARED" not in os.environ or not Path(os.environ["LODC_SHARED"], "models").is_dir():
        parser.error("set LODC_SHARED to the folder that holds models/")
    results = [result for name in args.names for result in measure(name, args)]
    rows = [
        [r.case.name, r.case.mode, f"{r.lodc:.3g}", f"{r.peers['paddle']:.3g}", f"{r.ratio:.2f}"]
        + [f"{MODELS[r.case.name].target:g}", r.winners["paddle"].partition(", ")[2]]
        for r in results
    ]
    header = ["Model", "Batch", "lodc", "Paddle", "Paddle ÷ lodc", "Target", "Paddle's best"]
    if rows:
        publish(args.output, "paddle", results, table(header, rows), "Milliseconds a batch.")


if __name__ == "__main__":
    main()
