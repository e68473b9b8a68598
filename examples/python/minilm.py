"""Embeds sentences with a pretrained BERT encoder, with no padding. Needs transformers, for its tokenizer."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lodc
import numpy as np
from huggingface_hub import hf_hub_download
from lodc import ops
from transformers import AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def build(config: dict[str, Any]) -> lodc.Program:
    """The parameters have the names and shapes that the checkpoint gives them."""
    program = lodc.Program()
    width = config["hidden_size"]

    def table(kind: str, rows: int) -> lodc.Var:
        return program.parameter(f"embeddings.{kind}_embeddings.weight", [rows, width])

    def linear(x: lodc.Var, name: str, size: int = width) -> lodc.Var:
        weight = program.parameter(f"{name}.weight", [size, x.shape[1]])
        return ops.matmul(x, weight, transpose_y=True) + program.parameter(f"{name}.bias", [size])

    def normalise(x: lodc.Var, name: str) -> lodc.Var:
        scale, bias = (program.parameter(f"{name}.LayerNorm.{part}", [width]) for part in ("weight", "bias"))
        return ops.layer_norm(x, scale, bias, epsilon=config["layer_norm_eps"])

    ids = program.data("ids", lodc.i64, lod_level=1)
    positions = ops.sequence_positions(program, lod=ids.lod)
    x = ops.lookup_table_v2(table("word", config["vocab_size"]), ids)
    x += ops.lookup_table_v2(table("position", config["max_position_embeddings"]), positions)
    x = normalise(x + table("token_type", config["type_vocab_size"])[0], "embeddings")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        q, k, v = (linear(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
        seen = ops.attention(q, k, v, heads=config["num_attention_heads"])
        x = normalise(x + linear(seen, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        hidden = ops.gelu(linear(x, f"{layer}.intermediate.dense", config["intermediate_size"]))
        x = normalise(x + linear(hidden, f"{layer}.output.dense"), f"{layer}.output")
    program.output(ops.l2_normalize(ops.sequence_pool(x, pooltype="AVERAGE")), "embedding")
    return program


class Encoder:
    def __init__(self, model: str = MODEL) -> None:
        """`model` is a folder, or a name on Hugging Face."""

        def file(name: str) -> Path:
            return Path(model, name) if Path(model).is_dir() else Path(hf_hub_download(model, name))

        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.longest = json.loads(file("sentence_bert_config.json").read_text())["max_seq_length"]
        self.program, scope = build(json.loads(file("config.json").read_text())), lodc.Scope()
        lodc.load_parameters(file("model.safetensors"), self.program, scope)
        self.executor = lodc.Executor(lodc.compile(self.program), scope)

    def quantize(self, sentences: Sequence[str]) -> lodc.QuantizeReport:
        """From now on it runs in int8. The sentences should be typical of those to come."""
        small = lodc.quantize(self.program, self.executor.scope, {"ids": self.tokenize(sentences)})
        self.program, self.executor = small.program, lodc.Executor(lodc.compile(small.program), small.scope)
        return small.report

    def tokenize(self, sentences: Sequence[str]) -> list[list[int]]:
        return self.tokenizer(list(sentences), truncation=True, max_length=self.longest)["input_ids"]

    def embed(self, sentences: Sequence[str]) -> np.ndarray:
        return self.executor.run(ids=self.tokenize(sentences))["embedding"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    examples = ["A man is playing a guitar.", "Someone makes music.", "The train leaves at nine, from platform four."]
    parser.add_argument("sentences", nargs="*", default=examples)
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on Hugging Face")
    parser.add_argument("--int8", action="store_true", help="quantise it first, on the same sentences")
    args = parser.parse_args()
    encoder = Encoder(args.model)
    if args.int8:
        print(encoder.quantize(args.sentences))
    vectors = encoder.embed(args.sentences)
    for sentence, cosine in zip(args.sentences, vectors @ vectors[0]):
        print(f"{cosine:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
