"""MiniLM in int8: how near its embeddings stay to f32, and its speed against ONNX Runtime's int8."""

import argparse
import functools
from pathlib import Path

import conllu
import minilm
import numpy as np
import onnx
import onnxruntime as ort
import ort_int8
import workloads as w
from encoder import embed_with, padded, peer_model
from int8 import best_times
from lodc_side import BUILD
from onnxruntime.transformers.optimizer import optimize_model
from report import publish, table
from worker import Job

WAYS = ("dynamic", "static, products")


def fused_model() -> onnx.ModelProto:
    """With attention, layer norm and GELU fused first, as ONNX Runtime's guide to quantising advises."""
    return optimize_model(peer_model(), "bert", num_heads=12, hidden_size=384, opt_level=0).model


def cut(ids: list[list[int]], size: int) -> list[list[list[int]]]:
    return [ids[k : k + size] for k in range(0, len(ids), size)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=w.DEFAULT_DATA.parent, help="the treebank's folder")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    dev, test = (
        [each.text for each in conllu.read(args.data / f"en_ewt-ud-{part}.conllu")] for part in ("dev", "test")
    )
    encoder = minilm.Encoder()
    exact, typical = encoder.executor, dev[::16]
    report = encoder.quantize(typical)
    calibration = [padded(batch) for batch in cut(encoder.tokenize(typical), 32)]
    peers: dict[str, ort.InferenceSession] = dict(ort_int8.sessions("minilm", fused_model, calibration, WAYS))

    def jobs_for(batches: list[list[list[int]]]) -> dict[str, Job]:
        feeds = [padded(batch) for batch in batches]
        return {
            "lodc, f32": Job(lambda ids: exact.run(ids=ids)[0], batches),
            "lodc, int8": Job(lambda ids: encoder.executor.run(ids=ids)[0], batches),
            **{f"ONNX Runtime, {way}": Job(functools.partial(embed_with, each), feeds) for way, each in peers.items()},
        }

    # Sorting by length spares the peer nearly all padding.
    ids = encoder.tokenize(test)
    batches = cut(sorted(ids, key=len), 32)
    vectors = {name: np.concatenate([job.step(each) for each in job.inputs]) for name, job in jobs_for(batches).items()}
    many = best_times(jobs_for(batches[4::8]), args.rounds, 0)
    one = best_times(jobs_for(cut(ids[::16], 1)), args.rounds, 0)
    rows = []
    for name, found in vectors.items():
        cosines = (found * vectors["lodc, f32"]).sum(1)
        rows.append([name, f"{cosines.mean():.4f}", f"{cosines.min():.4f}", f"{many[name]:.3g}", f"{one[name]:.3g}"])
    header = ["Model", "Mean cosine to f32", "Least", "32 sentences, ms", "1 sentence, ms"]
    summary = f"On {len(test)} sentences. lodc's weights shrink by {report.bytes_before / report.bytes_after:.2f}."
    publish(BUILD / "results", "int8_encoder", rows, table(header, rows), summary)


if __name__ == "__main__":
    main()
