"""Cuts a data set into batches."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _core
from ._data import Ragged

# Examples are sorted within pools of this many batches, so that which of them meet still changes from pass to pass.
POOL = 50


class Batches:
    """Feeds for `Executor.run`. Each pass over it is in a new order.

    `columns` has, for each feed of `program`, all the examples in any form that the feed takes. With `bucket`, the name
    of a ragged feed, examples of about the same length go together. lodc never pads, so that saves only the last, short
    steps of a recurrent layer.
    """

    def __init__(
        self,
        program: _core.Program,
        columns: Mapping[str, Any],
        batch_size: int,
        *,
        shuffle: bool = True,
        bucket: str | None = None,
        drop_last: bool = False,
        seed: int = 0,
    ) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        self.columns: dict[str, Any] = {
            name: _core._convert(data, program[f"{name}#0"]) for name, data in columns.items()
        }
        counts = {name: len(column) for name, column in self.columns.items()}
        if len(set(counts.values())) != 1:
            raise ValueError(f"the columns must have as many examples each, not {counts}")
        self.count = next(iter(counts.values()))
        self.rows = None if bucket is None else rows_of_each(self.columns.get(bucket), bucket)
        self.batch_size, self.shuffle, self.drop_last = batch_size, shuffle, drop_last
        self.random = np.random.default_rng(seed)

    def __len__(self) -> int:
        return self.count // self.batch_size if self.drop_last else -(-self.count // self.batch_size)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for examples in self.indices():
            yield {name: column[examples] for name, column in self.columns.items()}

    def indices(self) -> list[np.ndarray]:
        """The examples in each batch of a new pass."""
        order = self.random.permutation(self.count) if self.shuffle else np.arange(self.count)
        order = order[: len(self) * self.batch_size]
        if self.rows is not None:
            pools = np.arange(len(order)) // (POOL * self.batch_size) if self.shuffle else np.zeros_like(order)
            order = order[np.lexsort((self.rows[order], pools))]
        batches = [order[start : start + self.batch_size] for start in range(0, len(order), self.batch_size)]
        if self.shuffle and self.rows is not None:
            batches = [batches[k] for k in self.random.permutation(len(batches))]
        return batches


def rows_of_each(column: object, name: str) -> np.ndarray:
    if not isinstance(column, Ragged):
        raise ValueError(f"bucket must name a ragged column, and {name!r} is not one")
    offsets = column.offsets[0]
    for level in column.offsets[1:]:
        offsets = level[offsets]
    return np.diff(offsets)
