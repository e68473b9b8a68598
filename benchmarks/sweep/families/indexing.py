from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import Batch, dense, weight
from ..case import Case, Form, Input


def take(x: Tensor, index: Tensor) -> Tensor:
    return x.index_select(0, index)


def embed(table: Tensor, ids: Tensor) -> Tensor:
    return F.embedding(ids, table)


def rows(b: Batch) -> Iterator[Case]:
    n, w = b.rows, b.width
    x, table, ids = b.matrix(), weight(n, w), dense(n, kind=n)
    for op in ("gather", "take_rows", "lookup_table_v2"):
        yield Case(f"{op}(x, i)", take, embed, x=table, i=ids)
    yield Case("lookup_table(x, i)", embed, x=table, i=dense(n, 1, kind=n))
    yield Case("gather(x, i, axis=1)", lambda x, i: x.index_select(1, i), note="columns", x=x, i=dense(w, kind=w))
    yield Case("take_along_axis(x, i)", lambda x, i: x.gather(1, i), x=x, i=b.matrix(w))
    yield Case("take_elements(x, i)", lambda x, i: x.gather(0, i), x=x, i=b.matrix(n))
    yield Case(f"scatter_rows(x, i, height={n})", lambda x, i: torch.zeros(n, w).index_add_(0, i, x), x=x, i=ids)
    call = f"scatter_elements(x, i, height={n})"
    yield Case(call, lambda x, i: torch.zeros(n, w).scatter_add_(0, i, x), x=x, i=b.matrix(n))
    call = f"sparse_matmul(x, i, y, height={n})"
    maxima, places = dense(n // 12, w), dense(n // 12, w, kind=n)  # as a max pool gives
    yield Case(call, lambda x, i, y: torch.zeros(n, w).scatter_add_(0, i, x).mm(y), x=maxima, i=places, y=dense(w, w))
    distinct = Input(torch.randperm(n)[: n // 2])
    for op in ("scatter", "put_rows"):
        yield Case(f"{op}(x, i, u)", lambda x, i, u: x.index_copy(0, i, u), x=x, i=distinct, u=dense(n // 2, w))

    def one_hot(ids: Tensor) -> Tensor:
        return torch.zeros(n, w).scatter_(1, ids.view(n, 1), 1.0)

    yield Case(f"one_hot(i, depth={w})", one_hot, i=dense(n, 1, kind=w))
    yield Case(f"one_hot_v2(i, depth={w})", one_hot, i=dense(n, kind=w))


def shifted(x: Tensor, bits: int) -> Tensor:
    """A logical shift of signed integers."""
    return (x >> bits) & ((1 << (64 - bits)) - 1)


def splitmix64(state: Tensor, number: Tensor) -> Tensor:
    x = state + (number + 1) * (0x9E3779B97F4A7C15 - 2**64)
    x = (x ^ shifted(x, 30)) * (0xBF58476D1CE4E5B9 - 2**64)
    x = (x ^ shifted(x, 27)) * (0x94D049BB133111EB - 2**64)
    return x ^ shifted(x, 31)


def indices(b: Batch) -> Iterator[Case]:
    n, height = b.rows, b.rows // 2
    ids, places = dense(n, kind=height), torch.arange(n)

    def checked(ids: Tensor) -> Tensor:
        low, high = ids.aminmax()
        assert int(low) >= 0 and int(high) < height
        return ids.clone()

    def first(ids: Tensor) -> Tensor:
        return torch.full((height,), -1).scatter_reduce_(0, ids, places, "amin", include_self=False)

    def by_first_mention(unique: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
        order = first(ids.values)[unique].argsort()
        return unique[order], order.argsort()[slots]

    def padded(unique: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
        unique, slots = by_first_mention(unique, slots)
        return F.pad(unique, (0, n - len(unique)), value=-1), slots

    state = splitmix64(torch.tensor(0), torch.tensor(0))

    def bucket(ids: Tensor) -> Tensor:
        bits = splitmix64(state, ids)
        return (shifted(bits, 1) % 1000 * 2 + (bits & 1)) % 1000

    yield Case(f"checked_index(i, limit={height})", checked, i=ids)
    yield Case(f"first_occurrence(i, height={height})", first, i=ids)
    unique = Form(lambda i: i.unique(sorted=False, return_inverse=True), leave=by_first_mention)
    yield Case("y, slots = distinct_ids(i)", unique, i=ids)
    yield Case(f"y, slots = distinct_index(i, height={height})", Form(unique.run, leave=padded), i=ids)
    grouped = Form(lambda i: (i.argsort(stable=True), i.bincount(minlength=height)), leave=lambda order, _: order)
    yield Case(f"group_by_index(i, height={height})", grouped, i=ids)
    yield Case("hash(i, mod_by=1000)", bucket, i=ids)


def cases(b: Batch) -> Iterator[Case]:
    yield from rows(b)
    yield from indices(b.narrow)
