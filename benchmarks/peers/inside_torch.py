"""Trains one PyTorch tagger with a lodc BiGRU inside it, and with `nn.GRU` on packed sequences."""

import argparse
import itertools
from collections.abc import Callable
from typing import Any

import lodc
import lodc.torch
import torch
import workloads as w
from dialogue import median_pass, wait_until_idle
from lodc_side import BUILD
from report import publish, table
from torch import nn
from torch.nn.utils.rnn import pack_sequence
from worker import Job


def training_step(
    vocabulary: int, width: int, layer: nn.Module, apply: Callable[[torch.Tensor, Any], torch.Tensor]
) -> Callable[[Any], None]:
    embedding, head = nn.Embedding(vocabulary, width), nn.Linear(2 * width, w.TAGS)
    optimizer = torch.optim.Adam(nn.ModuleList([embedding, layer, head]).parameters(), fused=True)

    def step(batch: Any) -> None:
        words, tags, layout = batch
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(apply(embedding(words), layout)), tags).backward()
        optimizer.step()

    return step


def jobs_for(case: w.Case) -> dict[str, Job]:
    batches = [w.sentences_of(batch) for batch in w.batches(case)]
    vocabulary = 1 + max(word for batch in batches for sentence in batch for word in sentence.words)
    width = case.embedding
    program = lodc.Program()
    ours = lodc.torch.Module(
        program, lodc.layers.bidirectional_gru(program.data("x", lodc.f32, [width], lod_level=1), width)
    )
    theirs = nn.GRU(width, width, bidirectional=True)

    flat, packed = [], []
    for batch in batches:
        words, tags = ([torch.tensor(getattr(sentence, part)) for sentence in batch] for part in ("words", "tags"))
        flat.append((torch.cat(words), torch.cat(tags), torch.tensor([0, *itertools.accumulate(map(len, words))])))
        layout = pack_sequence(words, enforce_sorted=False)
        packed.append((layout.data, pack_sequence(tags, enforce_sorted=False).data, layout))

    def job(layer: nn.Module, apply: Callable[[torch.Tensor, Any], torch.Tensor], inputs: list[Any]) -> Job:
        return Job(training_step(vocabulary, width, layer, apply), inputs)

    return {
        "nn.GRU": job(theirs, lambda x, layout: theirs(layout._replace(data=x))[0].data, packed),
        "Ragged": job(ours, lambda x, offsets: ours(lodc.Ragged(x, offsets)).values, flat),
        "jagged": job(ours, lambda x, offsets: ours(torch.nested.nested_tensor_from_jagged(x, offsets)).values(), flat),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default=str(w.DEFAULT_DATA), help="en_ewt-ud-dev.conllu")
    args = parser.parse_args()
    rows = []
    thread_counts = {1, torch.get_num_threads()}
    for width, size in ((64, 8), (128, 32), (256, 64)):
        jobs = jobs_for(w.Case("bigru_crf", "train", args.data, count=15, width=width, size=size))
        best = dict.fromkeys(jobs, float("inf"))
        for _, threads, name in itertools.product(range(2), thread_counts, jobs):
            torch.set_num_threads(threads)
            wait_until_idle()
            best[name] = min(best[name], median_pass(jobs[name].one_pass, 0.2, passes=1))
        rows.append([width, size, *(f"{ms:.2f}" for ms in best.values())])
        rows[-1] += [f"{best['nn.GRU'] / best[name]:.1f}" for name in ("Ragged", "jagged")]
    header = ["Width", "Batch", "nn.GRU, ms a step", "lodc, Ragged", "lodc, jagged", "Ratio, Ragged", "Ratio, jagged"]
    publish(BUILD / "results", "inside_torch", rows, table(header, rows))


if __name__ == "__main__":
    main()
