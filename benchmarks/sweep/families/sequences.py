"""Ops within sequences. PyTorch gets its indices, masks and padding for nothing."""

from collections.abc import Callable, Iterator
from math import inf

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import LONGEST, Batch, dense, weight
from ..case import Case, Form, Input


def pools(b: Batch) -> Iterator[Case]:
    x, every_row, starts = b.ragged(b.width, kind="distinct"), torch.arange(b.rows), b.offsets[:-1]
    lengths, lasts = b.lengths[:, None].float(), b.offsets[1:] - 1
    roots = lengths.rsqrt()

    def bag(mode: str) -> Callable[[Tensor], Tensor]:
        return lambda x: F.embedding_bag(every_row, x, starts, mode=mode)

    padded_max = Form(lambda x: x.max(1)[0], enter=lambda x: b.pad(x, -inf))
    forms: dict[str, list[Form | Callable[[Tensor], Tensor]]] = {
        "SUM": [bag("sum"), b.sums],
        "AVERAGE": [bag("mean"), lambda x: b.sums(x) / lengths],
        "SQRT": [lambda x: bag("sum")(x) * roots, lambda x: b.sums(x) * roots],
        "MAX": [bag("max"), padded_max, Form(lambda x: x.amax(1), enter=padded_max.enter)],
        "FIRST": [lambda x: x.index_select(0, starts)],
        "LAST": [lambda x: x.index_select(0, lasts)],
    }
    for kind, each in forms.items():
        results = "y, _index" if kind == "MAX" else "y"
        yield Case(f"{results} = sequence_pool(x, pooltype={kind})", *each, note=kind.lower(), x=x)
    call = "segment_reduce(x, i, lod=i.0, pooltype=SUM)"
    table, ids = weight(b.rows, b.width), b.ragged(kind=b.rows)
    yield Case(call, lambda x, i: F.embedding_bag(i, x, starts, mode="sum"), x=table, i=ids)
    first_max = Form(lambda x: x.max(1)[1], padded_max.enter, lambda i: i + starts[:, None])
    yield Case("segment_argmax(x, lod=x.0)", first_max, x=x)
    counts = Input(b.lengths[b.owners])
    yield Case("square_root_divide(x, n)", lambda x, n: x * n.rsqrt()[:, None], x=x, n=counts)

    def variance(x: Tensor) -> Tensor:
        return b.sums((x - (b.sums(x) / lengths).index_select(0, b.owners)).square()) / lengths

    yield Case("sequence_variance(x)", variance, x=x)
    yield Case(
        "sequence_weighted_pool(x, w, pooltype=SUM)",
        lambda x, w: F.embedding_bag(every_row, x, starts, mode="sum", per_sample_weights=w),
        Form(lambda x, w: w[:, None].bmm(x), enter=b.pad_all),
        x=x,
        w=b.ragged(),
    )


def along_rows(b: Batch) -> Iterator[Case]:
    w = b.width
    x, narrow = b.ragged(w), b.narrow
    for note, each, scores in (("wide", b, x), ("scores", narrow, narrow.ragged())):
        padded = Form(lambda x: x.softmax(1), lambda x, each=each: each.pad(x, -inf), each.unpad)
        yield Case("sequence_softmax(x)", padded, note=note, x=scores)
    yield Case("sequence_cumsum(x)", Form(lambda x: x.cumsum(1), b.pad, b.unpad), x=x)

    def neighbours(start: int, length: int) -> Tensor:
        """The row after the last is the one of zeros."""
        steps = torch.arange(start, start + length)
        places = b.positions[:, None] + steps
        inside = (places >= 0) & (places < b.lengths[b.owners, None])
        return torch.where(inside, torch.arange(b.rows)[:, None] + steps, b.rows).flatten()

    around, ahead = neighbours(-1, 3), neighbours(0, 3)

    def conv(x: Tensor, filters: Tensor) -> Tensor:
        return F.pad(x, (0, 0, 0, 1)).index_select(0, around).view(b.rows, -1).mm(filters)

    def row_conv(x: Tensor, filters: Tensor) -> Tensor:
        return (F.pad(x, (0, 0, 0, 1)).index_select(0, ahead).view(b.rows, 3, w) * filters).sum(1)

    def padded_row_conv(x: Tensor, filters: Tensor) -> Tensor:
        return (x[:, :-2] * filters[0]).addcmul_(x[:, 1:-1], filters[1]).addcmul_(x[:, 2:], filters[2])

    yield Case("sequence_conv(x, f, contextLength=3, contextStart=-1)", conv, x=x, f=weight(3 * w, w))
    padded = Form(padded_row_conv, lambda x, f: (F.pad(b.pad(x), (0, 0, 0, 2)), f), b.unpad)
    yield Case("row_conv(x, f)", row_conv, padded, x=x, f=weight(3, w))


def pairs(b: Batch) -> Iterator[Case]:
    q, k, v = (b.ragged(b.width) for _ in range(3))
    keys, cells = b.mask[:, None, None], b.mask[:, :, None] & b.mask[:, None]
    attend = Form(
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, keys),
        lambda *tensors: [b.pad(x).unflatten(2, (4, -1)).transpose(1, 2) for x in tensors],
        lambda y: b.unpad(y.transpose(1, 2)),
    )
    hidden, scale = torch.where(keys, 0, -inf), (b.width / 4) ** -0.5
    by_parts = Form(
        lambda q, k, v: hidden.add(q @ k.mT, alpha=scale).softmax(3) @ v,
        lambda *tensors: [x.contiguous() for x in attend.enter(*tensors)],
        attend.leave,
    )
    yield Case("y, _log = attention(q, k, v, heads=4)", attend, by_parts, q=q, k=k, v=v)
    yield Case("sequence_dot(q, k)", Form(lambda q, k: q.bmm(k.mT), b.pad_all, lambda y: y[cells]), q=q, k=k)
    matrices = dense(int(cells.sum()))
    product = Form(
        torch.bmm, lambda p, v: (torch.zeros(b.sequences, LONGEST, LONGEST).masked_scatter(cells, p), b.pad(v)), b.unpad
    )
    yield Case("sequence_matmul(p, v, lod=v.0)", product, p=matrices, v=v)


def index_maps(b: Batch) -> Iterator[Case]:
    """Here building the index is the op, so PyTorch has only the offsets and the lengths."""
    rows, steps = torch.arange(b.rows), torch.arange(LONGEST)
    starts, ends, around = b.offsets[:-1], b.offsets[1:], torch.arange(-1, 2)

    def spread(each: Tensor) -> Tensor:
        return each.repeat_interleave(b.lengths, output_size=b.rows)

    def windows() -> Tensor:
        places = rows[:, None] + around
        return places.masked_fill_((places < spread(starts)[:, None]) | (places >= spread(ends)[:, None]), -1)

    forms: dict[str, Callable[[Tensor], Tensor]] = {
        "sequence_lengths(lod=x.0)": lambda x: ends - starts,
        "sequence_owners(lod=x.0)": lambda x: torch.repeat_interleave(b.lengths, output_size=b.rows),
        "sequence_positions(lod=x.0)": lambda x: rows - spread(starts),
        "sequence_mirror(lod=x.0)": lambda x: spread(starts + ends - 1) - rows,
        "sequence_edges(lod=x.0)": lambda x: starts.masked_fill(starts == ends, -1),
        "sequence_windows(lod=x.0, start=-1, length=3)": lambda x: windows(),
        "sequence_slots(lod=x.0)": lambda x: (starts[:, None] + steps).masked_fill_(steps >= b.lengths[:, None], -1),
    }
    for call, form in forms.items():
        yield Case(call, form, x=b.ragged())
    call = f"sequence_mask(n, maxlen={LONGEST}, out_dtype=bool)"
    yield Case(call, lambda n: steps < n[:, None], n=Input(b.lengths))


def cases(b: Batch) -> Iterator[Case]:
    for group in (pools, along_rows, pairs):
        yield from group(b)
    yield from index_maps(b.narrow)
