"""Ragged arrays, and other libraries' data as NumPy's."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core

Offsets: TypeAlias = NDArray[np.int64]


class Ragged:
    """Packed rows, and for each level, outermost first, the offsets that group them into sequences.

    Give `offsets` or `lengths`: one list for one level, or a list of such lists. `values` may be an array of any
    library, and is not copied.
    """

    __slots__ = ("offsets", "values")
    values: Any
    offsets: tuple[Offsets, ...]

    def __init__(
        self,
        values: Any,
        offsets: ArrayLike | Sequence[ArrayLike] | None = None,
        *,
        lengths: ArrayLike | Sequence[ArrayLike] | None = None,
    ) -> None:
        if (offsets is None) == (lengths is None):
            raise TypeError("a Ragged needs either offsets or lengths")
        self.values = np.asarray(values) if isinstance(values, list | tuple) else values
        levels = levels_of(offsets if lengths is None else lengths)
        self.offsets = tuple(levels if lengths is None else map(offsets_of, levels))
        for level, items in zip(self.offsets, [*(len(inner) - 1 for inner in self.offsets[1:]), len(self.values)]):
            _core._check_offsets(level, items)

    @property
    def lengths(self) -> tuple[Offsets, ...]:
        return tuple(np.diff(level) for level in self.offsets)

    def __len__(self) -> int:
        return len(self.offsets[0]) - 1

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        """An integer gives one sequence, as a view. A slice, a list of integers or a mask gives a Ragged of those."""
        if isinstance(index, int | np.integer):
            first = range(len(self))[index]
            end = first + 1
            levels = []
            for level in self.offsets:
                levels.append(level[first : end + 1] - level[first])
                first, end = level[first], level[end]
            return Ragged(self.values[first:end], levels[1:]) if len(levels) > 1 else self.values[first:end]
        index = index if isinstance(index, slice) or len(index) else slice(0)
        levels = []
        for level in self.offsets:
            starts = level[:-1][index]
            lengths = level[1:][index] - starts
            levels.append(offsets_of(lengths))
            index = np.repeat(starts - levels[-1][:-1], lengths) + np.arange(levels[-1][-1])
        return Ragged(self.values[index], levels)

    def __repr__(self) -> str:
        return f"Ragged({self.values!r}, {[level.tolist() if len(level) < 100 else level for level in self.offsets]})"

    def __array__(self, *arguments: object, **keywords: object) -> None:
        raise TypeError("a Ragged is not one array; take its `values`, or a sequence of it")

    def tolist(self) -> list[Any]:
        items = self.values.tolist()
        for level in reversed(self.offsets):
            items = [items[start:end] for start, end in zip(level[:-1].tolist(), level[1:].tolist())]
        return items

    def to_arrow(self) -> Any:
        """A large list array, which shares the values unless they are bools."""
        import pyarrow as pa

        values = dense(self.values)
        array = pa.array(values.reshape(-1))
        for size in reversed(values.shape[1:]):
            array = pa.FixedSizeListArray.from_arrays(array, size)
        for level in reversed(self.offsets):
            array = pa.LargeListArray.from_arrays(level, array)
        return array

    def to_torch(self) -> Any:
        """A jagged nested tensor, which shares the values."""
        import torch

        if len(self.offsets) > 1:
            raise ValueError(f"a jagged tensor has one level, not {len(self.offsets)}")
        return torch.nested.nested_tensor_from_jagged(torch.as_tensor(self.values), torch.tensor(self.offsets[0]))


def offsets_of(lengths: Offsets) -> Offsets:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def levels_of(given: Any) -> list[Offsets]:
    several = isinstance(given, list | tuple) and len(given) > 0 and np.ndim(given[0]) > 0
    levels = [dense(level) for level in (given if several else [given])]
    if any(level.ndim != 1 or (level.size > 0 and level.dtype.kind != "i") for level in levels):
        raise TypeError("offsets and lengths must be vectors of integers")
    return [level.astype(np.int64, copy=False) for level in levels]


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Without importing the module."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in classes))


def dense(value: Any) -> NDArray[Any]:
    """A NumPy array that lodc can read where it is. It is a copy only if the layout or element type needs one."""
    if is_instance(value, "torch", "Tensor"):
        value = value.detach()
        value = (value.float() if value.is_floating_point() and value.itemsize < 4 else value).numpy()
    elif is_instance(value, "numpy.ma", "MaskedArray") and value.mask.any():
        raise ValueError("it has masked elements")
    elif not hasattr(value, "__array__") and hasattr(value, "__dlpack__"):
        value = np.from_dlpack(value)
    array = np.asarray(value)
    kind = array.dtype.kind
    if kind not in "biuf":
        raise TypeError(f"expected numbers, not {array.dtype if array.ndim else type(value).__name__}")
    if kind == "u" and array.size > 0 and array.max() > np.iinfo(np.int64).max:
        raise ValueError(f"i64 cannot hold the value {array.max()}")
    bytes_each = 8 if kind == "u" else min(max(array.itemsize, 4), 8)
    dtype = "?" if kind == "b" else f"={'f' if kind == 'f' else 'i'}{bytes_each}"
    return np.asarray(np.require(array, dtype, "CA"))


def from_jagged(tensor: Any) -> Ragged:
    """The values stay a PyTorch tensor, in its graph."""
    if str(tensor.layout) != "torch.jagged" or isinstance(tensor.shape[1], int):
        raise TypeError("a nested tensor must have the jagged layout, and be ragged along axis 1")
    if tensor.lengths() is None:
        return Ragged(tensor.values(), tensor.offsets())
    starts, lengths = dense(tensor.offsets())[:-1], dense(tensor.lengths())  # there are gaps between its sequences
    offsets = offsets_of(lengths)
    return Ragged(tensor.values()[np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])], offsets)


def from_arrow(array: Any) -> Ragged | NDArray[Any]:
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    shape, levels = [len(array)], []
    while True:
        if array.null_count:
            raise ValueError(f"it has {array.null_count} nulls")
        if pa.types.is_fixed_size_list(array.type):
            shape.append(array.type.list_size)
        elif hasattr(array, "value_lengths") and len(shape) == 1:
            levels.append(offsets_of(array.value_lengths().to_numpy()))
            shape = [int(levels[-1][-1])]
        else:
            break
        array = array.flatten()
    values = np.zeros(0) if pa.types.is_null(array.type) else dense(array.to_numpy(zero_copy_only=False))
    return Ragged(values.reshape(shape), levels) if levels else values.reshape(shape)


def plain(value: Any) -> Ragged | NDArray[Any] | list[Any]:
    """`value` as one of the three things that the binding reads."""
    if isinstance(value, Ragged):
        return Ragged(value.values, value.offsets)
    if is_instance(value, "torch", "Tensor") and value.is_nested:
        return from_jagged(value)
    if is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        return from_arrow(value)
    if getattr(getattr(value, "dtype", None), "kind", "") == "O":  # such as a column of lists in pandas
        return list(value)
    return dense(value)
