"""The workloads in PyTorch, in each form that a careful user might write."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
import workloads as w
from forms import distinct_windows, random_table
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence


@dataclass
class Level:
    """One level of raggedness, with every index that a form needs computed before timing starts."""

    lengths: Tensor
    offsets: Tensor
    mask: Tensor  # [sequences, longest]
    slots: Tensor  # where each row sits in the flattened padded layout
    owner: Tensor  # the sequence of each row
    time_major: Tensor  # rows in packed order
    from_time_major: Tensor
    batch_sizes: Tensor

    @staticmethod
    def of(sizes: list[int]) -> "Level":
        lengths = torch.tensor(sizes)
        mask = torch.arange(max(sizes)) < lengths[:, None]
        rows = torch.zeros(mask.shape, dtype=torch.long).masked_scatter(mask, torch.arange(sum(sizes)))
        packed = pack_padded_sequence(rows, lengths, batch_first=True, enforce_sorted=False)
        return Level(
            lengths, F.pad(lengths.cumsum(0), (1, 0)), mask, mask.flatten().nonzero()[:, 0],
            mask.nonzero()[:, 0], packed.data, packed.data.argsort(), packed.batch_sizes,
        )  # fmt: skip

    def pad(self, x: Tensor) -> Tensor:
        flat = x.new_zeros(self.mask.numel(), *x.shape[1:]).index_copy(0, self.slots, x)
        return flat.view(*self.mask.shape, *x.shape[1:])

    def unpad(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1).index_select(0, self.slots)

    def recur(self, rnn: nn.RNNBase, x: Tensor) -> Tensor:
        packed = PackedSequence(x.index_select(0, self.time_major), self.batch_sizes)
        return rnn(packed)[0].data.index_select(0, self.from_time_major)


@dataclass
class Feed:
    words: Tensor
    tags: Tensor
    genres: Tensor
    sentences: Level
    documents: Level
    windows: tuple[Tensor, ...] = ()  # for `distinct`: the taps, where each row's taps start, and every row

    @staticmethod
    def of(batch: w.Batch, form: str) -> "Feed":
        flat = w.sentences_of(batch)
        feed = Feed(
            torch.tensor([i for s in flat for i in s.words]), torch.tensor([i for s in flat for i in s.tags]),
            torch.tensor([document[0].genre for document in batch]),
            Level.of([len(s.words) for s in flat]), Level.of([len(document) for document in batch]),
        )  # fmt: skip
        if form == "distinct":
            feed.words, taps = map(torch.from_numpy, distinct_windows(batch))
            counts = (taps >= 0).sum(1)
            feed.windows = taps[taps >= 0], counts.cumsum(0) - counts, torch.arange(len(taps))
        return feed


class OneDnnLinear(nn.Linear):
    """nn.Linear calls MKL, which on AMD processors stops at AVX2. oneDNN does not."""

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.to_mkldnn(), self.weight, self.bias).to_dense()


class Model(nn.Module):
    """`forward` takes embedded tokens, so that the sparse embedding stays outside torch.compile."""

    forms: tuple[str, ...] = ("flat",)

    def __init__(self, form: str, d: int) -> None:
        super().__init__()
        self.form = form
        self.table = nn.Embedding.from_pretrained(torch.from_numpy(random_table(d)), freeze=False, sparse=True)

    def embed(self, feed: Feed) -> Tensor:
        return self.table(feed.words)

    def loss(self, scores: Tensor, feed: Feed) -> Tensor:
        return F.cross_entropy(scores, feed.genres)

    def predict(self, scores: Tensor, feed: Feed) -> Tensor:
        return scores


class Bow(Model):
    def __init__(self, form: str, d: int) -> None:
        super().__init__(form, d)
        self.head = nn.Sequential(nn.Linear(d, d), nn.Tanh(), nn.Linear(d, w.GENRES))

    def embed(self, feed: Feed) -> Tensor:
        return F.embedding_bag(feed.words, self.table.weight, feed.sentences.offsets[:-1], mode="sum", sparse=True)

    def forward(self, x: Tensor, feed: Feed) -> Tensor:
        return self.head(x * feed.sentences.lengths[:, None].rsqrt())


class TextCnn(Model):
    forms = ("flat", "distinct", "padded", "flat+compile", "flat+onednn")

    def __init__(self, form: str, d: int) -> None:
        super().__init__(form, d)
        self.window, self.head = nn.Linear(3 * d, 2 * d), nn.Linear(2 * d, w.GENRES)

    def forward(self, x: Tensor, feed: Feed) -> Tensor:
        level, d = feed.sentences, x.shape[1]
        if self.form == "distinct":
            taps, starts, rows = feed.windows
            y = F.embedding_bag(taps, (x @ self.window.weight.view(d, -1)).view(-1, 2 * d), starts, mode="sum")
            return self.head((F.embedding_bag(rows, y, level.offsets[:-1], mode="max") + self.window.bias).tanh())
        if self.form == "padded":
            kernel = self.window.weight.view(2 * d, 3, d).transpose(1, 2)
            y = F.conv1d(level.pad(x).transpose(1, 2), kernel, self.window.bias, padding=1).tanh()
            return self.head(y.masked_fill(~level.mask[:, None], -2).max(2).values)
        joined = (level.owner[1:] == level.owner[:-1])[:, None]
        before, after = F.pad(x[:-1] * joined, (0, 0, 1, 0)), F.pad(x[1:] * joined, (0, 0, 0, 1))
        y = self.window(torch.cat([before, x, after], 1)).tanh()
        owners = level.owner[:, None].expand_as(y)
        return self.head(y.new_full((level.mask.shape[0], y.shape[1]), -2).scatter_reduce(0, owners, y, "amax"))


class Lstm(Model):
    forms = ("flat", "padded")

    def __init__(self, form: str, d: int) -> None:
        super().__init__(form, d)
        self.rnn, self.head = nn.LSTM(d, d, 2, batch_first=True), nn.Linear(d, w.GENRES)

    def forward(self, x: Tensor, feed: Feed) -> Tensor:
        level = feed.sentences
        y = level.unpad(self.rnn(level.pad(x))[0]) if self.form == "padded" else level.recur(self.rnn, x)
        return self.head(y.index_select(0, level.offsets[1:] - 1))


class BigruCrf(Model):
    def __init__(self, form: str, d: int) -> None:
        super().__init__(form, d)
        self.rnn, self.head = nn.GRU(d, d, 2, bidirectional=True), nn.Linear(2 * d, w.TAGS)
        self.start, self.end = (nn.Parameter(torch.randn(w.TAGS) / 10) for _ in range(2))
        self.move = nn.Parameter(torch.randn(w.TAGS, w.TAGS) / 10)

    def forward(self, x: Tensor, feed: Feed) -> Tensor:
        return self.head(feed.sentences.recur(self.rnn, x))

    def loss(self, scores: Tensor, feed: Feed) -> Tensor:
        level, tags = feed.sentences, feed.tags
        first, *steps = scores.index_select(0, level.time_major).split(level.batch_sizes.tolist())
        alpha, finished = first + self.start, []
        for step in steps:
            if len(step) < len(alpha):
                alpha, done = alpha.split([len(step), len(alpha) - len(step)])
                finished.append(done)
            alpha = (alpha[:, :, None] + self.move).logsumexp(1) + step
        total = (torch.cat([alpha, *finished]) + self.end).logsumexp(1).sum()
        moves = self.move[tags[:-1], tags[1:]] * (level.owner[1:] == level.owner[:-1])
        edges = self.start[tags[level.offsets[:-1]]] + self.end[tags[level.offsets[1:] - 1]]
        return (total - scores.gather(1, tags[:, None]).sum() - moves.sum() - edges.sum()) / len(edges)

    def predict(self, scores: Tensor, feed: Feed) -> Tensor:
        level = feed.sentences
        steps, live = level.pad(scores).unbind(1), level.mask.unbind(1)
        best, trail = steps[0] + self.start, []
        for step, alive in zip(steps[1:], live[1:]):
            top, source = (best[:, :, None] + self.move).max(1)
            best = torch.where(alive[:, None], top + step, best)
            trail.append((source, alive[:, None]))
        path = [(best + self.end).argmax(1, keepdim=True)]
        for source, alive in reversed(trail):
            path.append(torch.where(alive, source.gather(1, path[-1]), path[-1]))
        return level.unpad(torch.cat(path[::-1], 1))


class Han(Model):
    def __init__(self, form: str, d: int) -> None:
        super().__init__(form, d)
        self.rnns = nn.ModuleList(nn.GRU(d, d // 2, bidirectional=True) for _ in range(2))
        self.scorers = nn.ModuleList(
            nn.Sequential(nn.Linear(d, d), nn.Tanh(), nn.Linear(d, 1, bias=False)) for _ in range(2)
        )
        self.head = nn.Linear(d, w.GENRES)

    def forward(self, x: Tensor, feed: Feed) -> Tensor:
        for rnn, scorer, level in zip(self.rnns, self.scorers, (feed.sentences, feed.documents)):
            y = level.recur(rnn, x)
            weights = level.unpad(level.pad(scorer(y)[:, 0]).masked_fill(~level.mask, -torch.inf).softmax(1))
            x = y.new_zeros(len(level.lengths), y.shape[1]).index_add(0, level.owner, y * weights[:, None])
        return self.head(x)


class Block(nn.Module):
    def __init__(self, d: int) -> None:
        super().__init__()
        self.layout = (3, w.heads(d), d // w.heads(d))
        self.qkv, self.mix = nn.Linear(d, 3 * d), nn.Linear(d, d)
        self.mlp = nn.Sequential(nn.Linear(d, 4 * d), nn.GELU(), nn.Linear(4 * d, d))
        self.norms = nn.ModuleList(nn.LayerNorm(d) for _ in range(2))

    def forward(self, x: Tensor, level: Level, form: str) -> Tensor:
        qkv = self.qkv(x)
        if form == "looped":  # one attention call to a sentence: no padding anywhere
            parts = qkv.view(1, -1, *self.layout).permute(2, 0, 3, 1, 4).split(level.lengths.tolist(), 3)
            y = torch.cat([F.scaled_dot_product_attention(*p)[0].transpose(0, 1) for p in parts]).flatten(1)
        else:
            q, k, v = (qkv if form == "padded" else level.pad(qkv)).unflatten(2, self.layout).permute(2, 0, 3, 1, 4)
            y = F.scaled_dot_product_attention(q, k, v, level.mask[:, None, None]).transpose(1, 2).flatten(2)
            y = y if form == "padded" else level.unpad(y)
        x = self.norms[0](x + self.mix(y))
        return self.norms[1](x + self.mlp(x))


class Transformer(Model):
    forms = ("flat", "looped", "padded", "flat+compile", "flat+onednn", "looped+onednn")

    def __init__(self, form: str, d: int) -> None:
        super().__init__(form, d)
        self.blocks, self.head = nn.ModuleList(Block(d) for _ in range(4)), nn.Linear(d, w.TAGS)

    def forward(self, x: Tensor, feed: Feed) -> Tensor:
        level = feed.sentences
        x = level.pad(x) if self.form == "padded" else x
        for block in self.blocks:
            x = block(x, level, self.form)
        return self.head(level.unpad(x) if self.form == "padded" else x)

    def loss(self, scores: Tensor, feed: Feed) -> Tensor:
        return F.cross_entropy(scores, feed.tags)


MODELS = dict(zip(w.NAMES, (Bow, TextCnn, Lstm, BigruCrf, Han, Transformer)))
