"""Ops that move rows. With its index built beforehand, nearly each is one `index_select` in PyTorch."""

from collections.abc import Callable, Iterator
from math import inf

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import LONGEST, Batch, dense, fixed, offsets_of
from ..case import Case, Form, Input


def taking(index: Tensor) -> Callable[..., Tensor]:
    return lambda x, *_: x.index_select(0, index)


def copy(x: Tensor, *_: Tensor) -> Tensor:
    return x.clone()


def rows(b: Batch) -> Iterator[Case]:
    x, each, like = b.ragged(b.width), dense(b.sequences, b.width), fixed(b.ragged())
    numbers = torch.arange(b.rows).split(b.lengths.tolist())
    for op in ("sequence_expand", "sequence_expand_as"):
        yield Case(f"{op}(x, y)", taking(b.owners), x=each, y=like)
    twice = Input(torch.zeros(2 * b.sequences), [torch.arange(b.sequences + 1) * 2], fixed=True)
    repeated = torch.cat([run.repeat(2) for run in numbers])
    yield Case("sequence_expand(x, y)", taking(repeated), note="sequences", x=x, y=twice)
    yield Case("sequence_reverse(x)", taking(torch.cat([run.flip(0) for run in numbers])), x=x)
    joined = torch.cat([torch.cat([run, run + b.rows]) for run in numbers])
    yield Case(
        "sequence_concat(x, y)", lambda x, y: torch.cat((x, y)).index_select(0, joined), x=x, y=b.ragged(b.width)
    )
    halves = torch.cat([run[len(run) // 2 :] for run in numbers])
    skipped = b.lengths // 2
    yield Case("sequence_slice(x, o, n)", taking(halves), x=x, o=Input(skipped), n=Input(b.lengths - skipped))
    order = torch.randperm(b.sequences)
    yield Case("sequence_gather(x, i)", taking(torch.cat([numbers[k] for k in order])), x=x, i=Input(order))

    yield Case("y, _lengths = sequence_pad(x)", b.pad, x=x)
    yield Case(
        "sequence_unpad(x, n)", lambda x, n: b.unpad(x), x=dense(b.sequences, LONGEST, b.width), n=Input(b.lengths)
    )
    yield Case("lod_reset(x, o)", copy, x=b.matrix(), o=Input(b.offsets))
    yield Case("merge_levels(x)", copy, x=Input(x.values, [offsets_of(torch.full((b.sequences // 4,), 4)), b.offsets]))
    yield Case(f"sequence_reshape(x, new_dim={b.width // 2})", copy, x=x)

    def scatter(x: Tensor, ids: Tensor, updates: Tensor) -> Tensor:
        return x.view(-1).index_add(0, ids, updates)

    flat = Form(scatter, enter=lambda x, ids, updates: (x, ids + b.owners * b.width, updates))
    yield Case("sequence_scatter(x, i, u)", flat, x=each, i=b.ragged(kind=b.width), u=b.ragged())


def ids(b: Batch) -> Iterator[Case]:
    x = b.ragged(kind=10)
    firsts = b.positions == 0

    def kept(x: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
        return x[keep], b.sums(keep.long())

    def only_values(x: Tensor, lengths: Tensor) -> Tensor:
        return x

    yield Case("sequence_erase(x, tokens=[2, 5])", Form(lambda x: kept(x, (x != 2) & (x != 5)), leave=only_values), x=x)
    align = Form(lambda x: kept(x, ((x != x.roll(1)) | firsts) & (x != 0)), leave=only_values)
    yield Case("ctc_align(x)", align, x=x)
    ahead = torch.arange(3)
    inside = (b.positions[:, None] + ahead) < b.lengths[b.owners, None]
    index = torch.where(inside, torch.arange(b.rows)[:, None] + ahead, b.rows).flatten()
    yield Case("sequence_enumerate(x, win_size=3)", lambda x: F.pad(x, (0, 1)).index_select(0, index), x=x)
    real = b.mask[:, :3]
    top = Form(lambda x: x.topk(3), lambda x: b.pad(x, -inf), lambda y, i: (y[real], (i + b.offsets[:-1, None])[real]))
    yield Case("y, i = sequence_topk(x, k=3)", top, x=b.ragged(kind="distinct"))


def cases(b: Batch) -> Iterator[Case]:
    yield from rows(b)
    yield from ids(b.narrow)
