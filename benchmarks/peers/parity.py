"""Checks each workload against a plain PyTorch model with the same weights: scores, gradients and training losses.

The models here go one sentence at a time and share no code with lodc or with the timed peers.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import workloads as w
from lodc_side import PROGRAMS, bench, output_of
from options import parser_for
from safetensors.torch import load_file
from torch import Tensor

TOLERANCE = 1e-4
STEPS = 20


class Reference:
    def __init__(self, name: str, weights: dict[str, Tensor]) -> None:
        self.name = name
        self.p = {
            key: value.requires_grad_() for key, value in weights.items() if "moment" not in key and "beta" not in key
        }

    def fc(self, name: str, x: Tensor) -> Tensor:
        return x @ self.p[name + ".w"] + self.p.get(name + ".b", 0)

    def lstm_layer(self, name: str, x: Tensor) -> Tensor:
        weight, states = self.p[name + ".recurrent"], []
        h = c = x.new_zeros(len(weight))
        for row in self.fc(name, x):
            candidate, write, keep, show = (row + h @ weight).chunk(4)
            c = write.sigmoid() * candidate.tanh() + keep.sigmoid() * c
            h = show.sigmoid() * c.tanh()
            states.append(h)
        return torch.stack(states)

    def gru_layer(self, name: str, x: Tensor) -> Tensor:
        """Paddle's GRU, which resets the state before the product."""
        size = len(self.p[name + ".recurrent"])
        gates, candidates = self.p[name + ".recurrent"].flatten().split(2 * size * size)
        h, states = x.new_zeros(size), []
        for row in self.fc(name, x):
            update, reset = (row[: 2 * size] + h @ gates.view(size, -1)).sigmoid().chunk(2)
            h = (1 - update) * h + update * (row[2 * size :] + (reset * h) @ candidates.view(size, -1)).tanh()
            states.append(h)
        return torch.stack(states)

    def bigru(self, name: str, x: Tensor) -> Tensor:
        return torch.cat(
            [self.gru_layer(name + ".forward", x), self.gru_layer(name + ".backward", x.flip(0)).flip(0)], 1
        )

    def attend(self, level: str, x: Tensor) -> Tensor:
        states = self.bigru(level + ".gru", x)
        return (self.fc(level + ".query", self.fc(level + ".key", states).tanh()).softmax(0) * states).sum(0)

    def block(self, name: str, x: Tensor) -> Tensor:
        def norm(k: int, y: Tensor) -> Tensor:
            return F.layer_norm(y, y.shape[1:], self.p[f"{name}.norm{k}.w"], self.p[f"{name}.norm{k}.b"])

        heads = (
            self.fc(f"{name}.attention.{part}", x).view(-1, 4, 64).transpose(0, 1) for part in ("query", "key", "value")
        )
        x = norm(
            0,
            x + self.fc(name + ".attention.output", F.scaled_dot_product_attention(*heads).transpose(0, 1).flatten(1)),
        )
        return norm(1, x + self.fc(name + ".down", F.gelu(self.fc(name + ".up", x))))

    def features(self, sentences: list[Tensor]) -> Tensor:
        """One row for the document, or one for each word."""
        x = sentences[0]
        if self.name == "bow":
            return self.fc("hidden", x.sum(0, keepdim=True) / len(x) ** 0.5).tanh()
        if self.name == "textcnn":
            padded = F.pad(x, (0, 0, 1, 1))
            return self.fc("window", torch.cat([padded[:-2], x, padded[2:]], 1)).tanh().max(0, keepdim=True).values
        if self.name == "lstm":
            return self.lstm_layer("layer1", self.lstm_layer("layer0", x))[-1:]
        if self.name == "bigru_crf":
            return self.bigru("layer1", self.bigru("layer0", x))
        if self.name == "han":
            return self.attend("sentences", torch.stack([self.attend("words", each) for each in sentences]))[None]
        for k in range(4):
            x = self.block(f"block{k}", x)
        return x

    def crf_loss(self, scores: Tensor, tags: Tensor) -> Tensor:
        start, end, move = self.p["crf"][0], self.p["crf"][1], self.p["crf"][2:]
        alpha = start + scores[0]
        for row in scores[1:]:
            alpha = (alpha[:, None] + move).logsumexp(0) + row
        gold = start[tags[0]] + scores.gather(1, tags[:, None]).sum() + move[tags[:-1], tags[1:]].sum() + end[tags[-1]]
        return (alpha + end).logsumexp(0) - gold

    def run(self, batch: w.Batch) -> tuple[Tensor, Tensor]:
        """The scores and the loss."""
        sentences = [sentence for document in batch for sentence in document]
        words = torch.tensor([word for sentence in sentences for word in sentence.words])
        vectors = iter(F.embedding(words, self.p["table.w"], sparse=True).split([len(s.words) for s in sentences]))
        each = [self.fc("head", self.features([next(vectors) for _ in document])) for document in batch]
        scores, tags = torch.cat(each), [torch.tensor(sentence.tags) for sentence in sentences]
        if self.name == "bigru_crf":
            return scores, torch.stack([self.crf_loss(*pair) for pair in zip(each, tags)]).mean()
        labels = (
            torch.cat(tags) if self.name == "transformer" else torch.tensor([document[0].genre for document in batch])
        )
        return scores, F.cross_entropy(scores, labels)


def lodc_results(name: str, model: Path, batch: w.Batch, fetch: list[str]) -> dict[str, np.ndarray]:
    feed: dict[str, object] = {"words": [[s.words for s in d] if name == "han" else d[0].words for d in batch]}
    if name in ("bigru_crf", "transformer"):
        feed["tags"] = [document[0].tags for document in batch]
    else:
        feed["genres"] = [document[0].genre for document in batch]
    feed_file, result_file = model.with_suffix(".json"), model.with_suffix(".npz")
    feed_file.write_text(json.dumps(feed))
    output_of(
        PROGRAMS / "lodc", "run", model, "--feed", feed_file, "-o", result_file, *(f"--fetch={each}" for each in fetch)
    )
    return dict(np.load(result_file))


def differences(case: w.Case, folder: Path) -> tuple[float, float, float]:
    """The largest of the scores, of any gradient, and of the losses."""
    name, batches, model = case.name, w.batches(case), folder / "model.lodm"
    losses = bench(case, "--save", model, "--losses", STEPS)["losses"]
    reference = Reference(name, load_file(model))
    ours = lodc_results(name, model, batches[0], ["scores", *(f"{key}@GRAD" for key in reference.p)])
    dense = torch.optim.Adam([p for key, p in reference.p.items() if key != "table.w"])
    sparse = torch.optim.SGD([reference.p["table.w"]], lr=0.1)
    score_gap = gradient_gap = loss_gap = 0.0
    for step, lodc_loss in enumerate(losses):
        scores, loss = reference.run(batches[step % len(batches)])
        loss.backward()
        loss_gap = max(loss_gap, abs(loss.item() - lodc_loss))
        if step == 0:
            score_gap = np.abs(scores.detach().numpy() - ours["scores"]).max()
            gradient_gap = max(
                np.abs(p.grad.to_dense().numpy() - ours[f"{key}@GRAD"]).max() for key, p in reference.p.items()
            )
        for optimizer in (dense, sparse):
            optimizer.step()
            optimizer.zero_grad()
    return score_gap, gradient_gap, loss_gap


def main() -> None:
    args = parser_for(__doc__).parse_args()
    torch.set_num_threads(1)
    print(f"| Workload | Scores | Gradients | {STEPS} losses |\n|---|---|---|---|")
    failed = False
    for name in args.names:
        with tempfile.TemporaryDirectory() as folder:
            gaps = differences(w.Case(name, "train", args.data, STEPS), Path(folder))
        print(f"| {name} | {' | '.join(f'{gap:.1e}' for gap in gaps)} |", flush=True)
        failed |= not all(gap <= TOLERANCE for gap in gaps)
    sys.exit(f"a difference is above {TOLERANCE}" if failed else 0)


if __name__ == "__main__":
    main()
