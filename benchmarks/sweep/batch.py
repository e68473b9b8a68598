"""Random inputs of the two sizes, and the indices that PyTorch needs for them, which are built before it is timed."""

from dataclasses import replace
from functools import cached_property
from math import prod

import torch
from torch import Tensor

from .case import Input

# Sequences and the width of a row. Lengths are spread evenly from 1 to LONGEST, so there are 16 rows to a sequence.
SIZES = {"small": (8, 32), "large": (512, 128)}
LONGEST = 31


def offsets_of(lengths: Tensor) -> Tensor:
    return torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])


def values(shape: tuple[int, ...], kind: str | int) -> Tensor:
    """`kind` is the name of a distribution, or a limit for integers."""
    if isinstance(kind, int):
        return torch.randint(kind, shape)
    makers = {
        "normal": lambda: torch.randn(shape),
        "positive": lambda: torch.rand(shape) * 1.5 + 0.5,
        "unit": lambda: torch.rand(shape) * 0.9 + 0.05,
        "bool": lambda: torch.rand(shape) < 0.5,
        "binary": lambda: torch.randint(2, shape).float(),
        # The two sides break ties differently.
        "distinct": lambda: (torch.randperm(prod(shape)) / prod(shape) - 0.5).view(shape),
    }
    return makers[kind]()


def dense(*shape: int, kind: str | int = "normal") -> Input:
    return Input(values(shape, kind))


def weight(*shape: int, scale: float = 1, kind: str | int = "normal") -> Input:
    return Input(values(shape, kind) * scale, kind="weight")


def fixed(x: Input) -> Input:
    return replace(x, fixed=True)


class Batch:
    def __init__(self, sequences: int, width: int) -> None:
        self.sequences, self.width = sequences, width
        self.lengths = torch.linspace(1, LONGEST, sequences).round().long()[torch.randperm(sequences)]
        self.offsets = offsets_of(self.lengths)
        self.rows = int(self.offsets[-1])
        self.owners = torch.repeat_interleave(self.lengths)
        self.positions = torch.arange(self.rows) - self.offsets[self.owners]
        self.mask = torch.arange(LONGEST) < self.lengths[:, None]
        # Where each row is among the padded ones.
        self.slots = self.owners * LONGEST + self.positions

    @cached_property
    def narrow(self) -> "Batch":
        """For ops on one number a row: more sequences, so that the large size is still large."""
        return Batch(self.sequences * self.width // 8, 1)

    def ragged(self, *row: int, kind: str | int = "normal") -> Input:
        return Input(values((self.rows, *row), kind), [self.offsets])

    def matrix(self, kind: str | int = "normal") -> Input:
        return dense(self.rows, self.width, kind=kind)

    def pad(self, x: Tensor, fill: float = 0) -> Tensor:
        rows = x.new_full((self.sequences * LONGEST, *x.shape[1:]), fill).index_copy_(0, self.slots, x)
        return rows.unflatten(0, (self.sequences, LONGEST))

    def pad_all(self, *tensors: Tensor) -> list[Tensor]:
        return [self.pad(x) for x in tensors]

    def unpad(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1).index_select(0, self.slots)

    def sums(self, x: Tensor) -> Tensor:
        return x.new_zeros(self.sequences, *x.shape[1:]).index_add_(0, self.owners, x)
