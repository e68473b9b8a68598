from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import LONGEST, Batch, dense, offsets_of, weight
from ..case import Case, Form, Input

TAGS = 17


def crf(b: Batch) -> Iterator[Case]:
    mask, last = b.mask.t().contiguous(), (b.lengths - 1)[None]
    live = mask[1:, :, None]

    def time_major(emission: Tensor, transition: Tensor, *tags: Tensor) -> tuple[Tensor, ...]:
        emission, *others = (b.pad(x).transpose(0, 1).contiguous() for x in (emission, *tags))
        return emission, transition, *others

    def loss(emission: Tensor, transition: Tensor, tags: Tensor) -> Tensor:
        start, end, move = transition[0], transition[1], transition[2:]
        alpha, factors = start + emission[0], move.exp()
        for row, alive in zip(emission[1:], live):
            top = alpha.detach().amax(1, keepdim=True)
            alpha = torch.where(alive, (alpha - top).exp().mm(factors).log() + top + row, alpha)
        own = (emission.gather(2, tags[:, :, None])[:, :, 0] * mask).sum(0)
        moves = (move[tags[:-1], tags[1:]] * mask[1:]).sum(0)
        return (alpha + end).logsumexp(1) - start[tags[0]] - own - moves - end[tags.gather(0, last)[0]]

    def decode(emission: Tensor, transition: Tensor) -> Tensor:
        best, move, trail = transition[0] + emission[0], transition[2:], []
        for row, alive in zip(emission[1:], live):
            top, source = (best[:, :, None] + move).max(1)
            best = torch.where(alive, top + row, best)
            trail.append((source, alive))
        path = [(best + transition[1]).argmax(1, keepdim=True)]
        for source, alive in reversed(trail):
            path.append(torch.where(alive, source.gather(1, path[-1]), path[-1]))
        return torch.cat(path[::-1], 1)

    emission, transition = b.ragged(TAGS), weight(TAGS + 2, TAGS)
    yield Case("linear_chain_crf(e, t, y)", Form(loss, time_major), e=emission, t=transition, y=b.ragged(kind=TAGS))
    yield Case("crf_decoding(e, t)", Form(decode, time_major, b.unpad), e=emission, t=transition)


def alignment(b: Batch) -> Iterator[Case]:
    counts = b.lengths // 3
    labels = Input(torch.randint(1, b.width, (int(counts.sum()),)), [offsets_of(counts)])
    ctc = Form(
        lambda x, y: F.ctc_loss(x.log_softmax(2), y, b.lengths, counts, reduction="none"),
        lambda x, y: (b.pad(x).transpose(0, 1).contiguous(), y),
    )
    yield Case("warpctc(x, y)", ctc, x=b.ragged(b.width), y=labels)

    steps, ends = torch.arange(LONGEST + 1), b.lengths[:, None]

    def distance(guess: Tensor, truth: Tensor) -> Tensor:
        """A row of the table at a time; a running minimum does the insertions."""
        row = steps.expand(b.sequences, -1)
        for k in range(LONGEST):
            best = torch.minimum(row[:, :-1] + (guess[:, k, None] != truth), row[:, 1:] + 1)
            best = (F.pad(best, (1, 0), value=k + 1) - steps).cummin(1)[0] + steps
            row = torch.where(b.mask[:, k, None], best, row)
        return row.gather(1, ends)

    yield Case("y, _count = edit_distance(g, t)", Form(distance, b.pad_all), g=b.ragged(kind=5), t=b.ragged(kind=5))


def chunks(b: Batch) -> Iterator[Case]:
    types, firsts = 3, b.positions == 0

    def bounds(labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        kind = labels >> 1
        inside = kind != types
        begins = inside & (firsts | (labels & 1 == 0) | (kind != kind.roll(1)))
        return kind, begins, inside & (begins | ~inside).roll(-1) | inside & firsts.roll(-1)

    def counts(guess: Tensor, truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (kind, begins, ends), (true_kind, true_begins, true_ends) = bounds(guess), bounds(truth)
        wrong = ((kind != true_kind) | (begins != true_begins) | (ends != true_ends)).cumsum(0)
        clean = wrong[true_ends] == F.pad(wrong, (1, 0))[:-1][true_begins]
        return begins.sum(), true_begins.sum(), clean.sum()

    call = f"_p, _r, _f, found, true_ones, correct = chunk_eval(g, t, num_chunk_types={types})"
    yield Case(call, counts, g=b.ragged(kind=2 * types + 1), t=b.ragged(kind=2 * types + 1))


def beams(b: Batch) -> Iterator[Case]:
    beam, words = 4, 4 * b.width
    prefixes = b.sequences * beam
    scores = Input(dense(prefixes, words, kind="distinct").values, [torch.arange(b.sequences + 1) * beam])

    def search(ids: Tensor, before: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        top, places = scores.view(b.sequences, -1).topk(beam)
        return places % words, top, places // words

    def by_prefix(ids: Tensor, top: Tensor, parents: Tensor) -> list[Tensor]:
        order = parents.argsort(stable=True)
        return [x.gather(1, order) for x in (ids, top, parents + torch.arange(b.sequences)[:, None] * beam)]

    call = f"ids, top, parents = beam_search(i, p, scores=s, beam_size={beam}, end_id=0)"
    unfinished = Input(torch.ones(prefixes, dtype=torch.int64))
    yield Case(call, Form(search, leave=by_prefix), i=unfinished, p=dense(prefixes), s=scores)


def cases(b: Batch) -> Iterator[Case]:
    for group in (crf, alignment, beams):
        yield from group(b)
    yield from chunks(b.narrow)
