"""Train the model of examples/tagger.cc in PyTorch, with the same settings, and print its accuracy on EWT test."""

import argparse
import time
from collections import Counter
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

WIDTH, DROPOUT, LEARNING_RATE, EPOCHS, BATCH = 64, 0.3, 5e-3, 8, 32

Sentence = list[tuple[str, str]]  # words and their tags


def read_conllu(path: Path) -> list[Sentence]:
    blocks = path.read_bytes().strip().split(b"\n\n")
    tables = [[line.split(b"\t") for line in block.splitlines()] for block in blocks]
    # As bytes, so that only ASCII letters change case, as in the example.
    return [[(row[1].lower().decode(), row[3].decode()) for row in rows if row[0].isdigit()] for rows in tables]


def xavier(rows: int, columns: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns)))


class Gru(nn.Module):
    """Paddle's GRU. It applies the reset gate before the product, so nn.GRU is a different model."""

    def __init__(self, reverse: bool) -> None:
        super().__init__()
        self.reverse = reverse
        self.input, self.recurrent = xavier(WIDTH, 3 * WIDTH), xavier(WIDTH, 3 * WIDTH)
        self.bias = nn.Parameter(torch.zeros(3 * WIDTH))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        gate_weight, candidate_weight = self.recurrent.split([2 * WIDTH, WIDTH], 1)
        gates, candidates = (x @ self.input + self.bias).split([2 * WIDTH, WIDTH], 2)
        steps = list(zip(gates, candidates, mask[:, :, None]))
        hidden, outputs = x.new_zeros(x.shape[1], WIDTH), []
        for gate, candidate, live in reversed(steps) if self.reverse else steps:
            update, reset = (gate + hidden @ gate_weight).sigmoid().chunk(2, 1)
            hidden = hidden.lerp((candidate + (reset * hidden) @ candidate_weight).tanh(), update * live)
            outputs.append(hidden)
        return torch.stack(outputs[::-1] if self.reverse else outputs)


class Tagger(nn.Module):
    """Batches are padded and time-major; `mask` is true on real words."""

    def __init__(self, words: int, tags: int) -> None:
        super().__init__()
        self.table, self.head = xavier(words, WIDTH), xavier(2 * WIDTH, tags)
        self.layers = nn.ModuleList([Gru(reverse=False), Gru(reverse=True)])
        self.bias, self.start, self.end = (nn.Parameter(torch.zeros(tags)) for _ in range(3))
        self.move = nn.Parameter(torch.zeros(tags, tags))

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        vectors = F.dropout(F.embedding(words, self.table), DROPOUT, self.training)
        hidden = torch.cat([layer(vectors, mask) for layer in self.layers], 2)
        return F.dropout(hidden, DROPOUT, self.training) @ self.head + self.bias

    def loss(self, words: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        emission = self(words, mask)
        alpha = self.start + emission[0]
        for row, live in zip(emission[1:], mask[1:, :, None]):
            alpha = torch.where(live, (alpha[:, :, None] + self.move).logsumexp(1) + row, alpha)
        last = tags.gather(0, mask.sum(0, keepdim=True) - 1)[0]
        own = (emission.gather(2, tags[:, :, None])[:, :, 0] * mask).sum(0)
        moves = (self.move[tags[:-1], tags[1:]] * mask[1:]).sum(0)
        return ((alpha + self.end).logsumexp(1) - self.start[tags[0]] - own - moves - self.end[last]).mean()

    def decode(self, words: Tensor, mask: Tensor) -> Tensor:
        emission = self(words, mask)
        best, trail = self.start + emission[0], []
        for row, live in zip(emission[1:], mask[1:, :, None]):
            top, source = (best[:, :, None] + self.move).max(1)
            best = torch.where(live, top + row, best)
            trail.append((source, live))
        path = [(best + self.end).argmax(1, keepdim=True)]
        for source, live in reversed(trail):
            path.append(torch.where(live, source.gather(1, path[-1]), path[-1]))
        return torch.stack(path[::-1])[:, :, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds en_ewt-ud-dev.conllu and en_ewt-ud-test.conllu")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    train, test = (read_conllu(args.folder / f"en_ewt-ud-{part}.conllu") for part in ("dev", "test"))
    counts = Counter(word for sentence in train for word, _ in sentence)
    word_ids = {word: k for k, word in enumerate((word for word, count in counts.items() if count >= 2), 1)}
    tag_ids = {tag: k for k, tag in enumerate(sorted({tag for sentence in train for _, tag in sentence}))}

    def padded(batch: list[Sentence]) -> tuple[Tensor, Tensor, Tensor]:
        rows = [torch.tensor([(word_ids.get(word, 0), tag_ids[tag], 1) for word, tag in s]) for s in batch]
        words, tags, mask = pad_sequence(rows).unbind(2)
        return words, tags, mask.bool()

    model = Tagger(len(word_ids) + 1, len(tag_ids))
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    start = time.perf_counter()
    for epoch in range(1, EPOCHS + 1):
        losses = []
        for batch in torch.randperm(len(train)).split(BATCH):
            loss = model.loss(*padded([train[k] for k in batch]))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}/{EPOCHS} loss {sum(losses) / len(losses):.4f}  {time.perf_counter() - start:.2f} s")

    words, tags, mask = padded(test)
    with torch.no_grad():
        right = (model.eval().decode(words, mask) == tags)[mask]
    print(f"test accuracy {100 * right.float().mean():.2f}%")


if __name__ == "__main__":
    main()
