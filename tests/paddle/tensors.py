"""Seeded tensors with LoD, and lodc's npz form of them. It needs no Paddle."""

import zlib

import numpy as np


class Ragged:
    """An array, and the offsets of each level."""

    def __init__(self, values, lod=()):
        self.values = np.asarray(values)
        self.lod = [[int(offset) for offset in level] for level in lod]


def ragged(tensor):
    return tensor if isinstance(tensor, Ragged) else Ragged(tensor)


def offsets(lengths):
    return [0, *np.cumsum(lengths)]


def write_npz(path, tensors):
    arrays = {}
    for name, tensor in tensors.items():
        arrays[name] = ragged(tensor).values
        arrays.update({f"{name}.lod{k}": np.array(level, "int64") for k, level in enumerate(ragged(tensor).lod)})
    np.savez(str(path), **arrays)


class Draws:
    """Numbers that depend on a name and a seed alone: NumPy never changes RandomState's."""

    def __init__(self, name, seed):
        self.seed = seed
        self.state = np.random.RandomState([zlib.crc32(name.encode()), seed])
        self.n = 1 if seed % 4 == 1 else self.number(2, 5)  # the size of the batch

    def number(self, low, end):
        return int(self.state.randint(low, end))

    def floats(self, *shape, low=-2, high=2):
        """Odd multiples of 1/256, which miss the kinks of activations and compress well. They differ if they can."""
        grid = np.arange(2 * int(low * 128) + 1, int(high * 256), 2) / 256
        return self.state.choice(grid, shape, replace=np.prod(shape) > len(grid)).astype("float32")

    def ints(self, end, *shape, low=0, dtype="int64"):
        return self.state.randint(low, end, shape).astype(dtype)

    def lengths(self, count=None, low=1, end=5):
        """With `low` 0, one of several sequences is empty, and never all are."""
        lengths = self.ints(end, self.n if count is None else count, low=max(low, 1))
        if low == 0 and len(lengths) > 1:
            empty = self.number(0, len(lengths))
            lengths[empty], lengths[empty - 1] = 0, end - 1  # some ops want as many rows as sequences
        return lengths

    def lod(self, depth=1, **limits):
        levels = []
        for _ in range(depth):
            levels.append(offsets(self.lengths(levels[-1][-1] if levels else None, **limits)))
        return levels

    def rows(self, lod, *shape, **limits):
        return Ragged(self.floats(lod[-1][-1], *shape, **limits), lod)

    def ids(self, lod, end, shape=(1,), **options):
        return Ragged(self.ints(end, lod[-1][-1], *shape, **options), lod)


def declared_shapes(batch):
    """The shape of each feed that a function of Draws gives, with -1 where it varies."""
    probes = [batch(Draws("probe", seed)) for seed in range(16)]
    sizes = {name: zip(*(ragged(probe[name]).values.shape for probe in probes)) for name in probes[0]}
    return {name: [seen[0] if len(set(seen)) == 1 else -1 for seen in axes] for name, axes in sizes.items()}
