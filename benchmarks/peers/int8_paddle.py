"""Real Paddle models in lodc, in f32 and in int8. Each is timed on two kinds of batch, and calibrated on the second."""

import os
from pathlib import Path
from typing import Any

import lodc
from int8 import best_times
from options import parser_for
from paddle_models import MODELS, Batch, install
from report import publish, table
from worker import Job

NAMES = ["lac_seg", "rumor_lstm", "lac_2x_rnn", "ppocr_cls", "pir_cls", "slanet_while"]


def as_feeds(batch: Batch) -> dict[str, Any]:
    return {
        name: lodc.Ragged(values, batch[f"{name}.lod0"]) if f"{name}.lod0" in batch else values
        for name, values in batch.items()
        if not name.endswith(".lod0")
    }


def main() -> None:
    parser = parser_for(__doc__, "output", names=NAMES)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if "LODC_SHARED" not in os.environ:
        parser.error("set LODC_SHARED to the folder that holds models/")
    rows = []
    for name in args.names:
        model = lodc.load_model(install(name))
        cells = [(cell, list(map(as_feeds, batches))) for cell, batches in MODELS[name].cells(Path(args.data))][:2]
        small = lodc.quantize(model.program, model.scope, cells[-1][1])
        forms = {"f32": (model.program, model.scope), "int8": (small.program, small.scope)}
        executors = {form: lodc.Executor(lodc.compile(program), scope) for form, (program, scope) in forms.items()}
        shrink = small.report.bytes_before / small.report.bytes_after
        agreement = min(output.agreement for output in small.report.outputs)
        for cell, feeds in cells:
            exact, ours = best_times(
                {form: Job(each.run, feeds) for form, each in executors.items()}, args.rounds, 0.05
            ).values()
            rows.append(
                [name, cell, f"{exact:.3g}", f"{ours:.3g}", f"{exact / ours:.2f}", f"{shrink:.2f}", f"{agreement:.1%}"]
            )
    header = ["Model", "Batch", "f32, ms", "int8, ms", "f32 ÷ int8", "Weights shrink by", "Agreement"]
    publish(args.output, "int8_paddle", rows, table(header, rows))


if __name__ == "__main__":
    main()
