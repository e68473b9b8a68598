"""The MiniLM example on the English Web Treebank's test sentences, against sentence-transformers and ONNX Runtime."""

import argparse
import functools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import conllu
import minilm
import numpy as np
import onnxruntime as ort
import workloads as w
from dialogue import wait_until_idle
from huggingface_hub import hf_hub_download
from lodc_side import BUILD, CORES
from report import publish, table
from sentence_transformers import SentenceTransformer

TOLERANCE = 1e-4


def padded(batch: list[list[int]]) -> dict[str, np.ndarray]:
    mask = np.arange(max(map(len, batch))) < np.array([len(ids) for ids in batch])[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate(batch)
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def peer_model() -> str:
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def embed_with(session: ort.InferenceSession, feeds: dict[str, np.ndarray]) -> np.ndarray:
    sums = np.einsum("btd,bt->bd", session.run(None, feeds)[0], feeds["attention_mask"].astype(np.float32))
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def onnx_runtime() -> Callable[[dict[str, np.ndarray]], np.ndarray]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = len(CORES)
    return functools.partial(embed_with, ort.InferenceSession(peer_model(), options))


def seconds_of(embed: Callable[[Any], np.ndarray], batches: list[Any]) -> float:
    wait_until_idle()
    start = time.perf_counter()
    for batch in batches:
        embed(batch)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=w.DEFAULT_DATA.with_name("en_ewt-ud-test.conllu"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sentences", type=int, help="only the first so many")
    args = parser.parse_args()
    texts = [sentence.text for sentence in conllu.read(args.data)][: args.sentences]
    encoder, peer = minilm.Encoder(), onnx_runtime()
    ids = encoder.tokenize(texts)

    wanted = SentenceTransformer(minilm.MODEL, device="cpu").encode(texts)
    error = np.abs(np.concatenate([encoder.embed(texts[k : k + 32]) for k in range(0, len(texts), 32)]) - wanted).max()
    if not max(error, np.abs(peer(padded(ids[:32])) - wanted[:32]).max()) <= TOLERANCE:
        sys.exit(f"the embeddings differ from those of sentence-transformers; lodc's by {error}")

    rows = []
    for name, order, size in (("arrival", ids, 32), ("by length", sorted(ids, key=len), 32), ("arrival", ids[:256], 1)):
        batches = [order[k : k + size] for k in range(0, len(order), size)]
        feeds = [padded(batch) for batch in batches]
        rounds = [
            (seconds_of(lambda batch: encoder.executor.run(ids=batch)[0], batches), seconds_of(peer, feeds))
            for _ in range(args.rounds)
        ]
        ours, theirs = (len(order) / min(side) for side in zip(*rounds))
        waste = sum(each["input_ids"].size for each in feeds) / sum(map(len, order))
        rows.append([name, size, f"{waste:.2f}", f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"])
    header = ["Order", "Batch", "Padded ÷ real tokens", "lodc, sentences/s", "ONNX Runtime", "Ratio"]
    agreement = f"On {len(texts)} sentences, the largest difference from sentence-transformers is {error:.1e}."
    publish(BUILD / "results", "encoder", rows, table(header, rows), agreement)


if __name__ == "__main__":
    main()
