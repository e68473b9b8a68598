"""Op cases: a call in the text form, its inputs, and what NumPy says it gives.

Each function of a file in cases/ whose name starts with `case_` takes a Batch and yields Cases. It is called once for
each of BATCHES, so every op meets flat and nested LoD, empty sequences, no rows, and enough rows for threads.
write_cases.py hands them to run_cases.cc, which does the checks.
"""

import io
import json
import re

import numpy as np

# Lengths at each level, outermost first, and the width of a row.
BATCHES = {
    "flat": ([[2, 1, 3]], 3),
    "empty sequences": ([[0, 2, 0, 0, 3, 0]], 2),
    "nested": ([[2, 0, 1], [1, 0, 2], [2, 0, 3]], 3),
    "no rows": ([[0, 0]], 3),
    "no sequences": ([[]], 2),
    "large": ([[(7 * k) % 23 for k in range(60)] + [270]], 67),
}


def offsets_of(lengths):
    return [0, *np.cumsum(lengths, dtype=np.int64).tolist()]


class Tensor:
    """An array `v` with a LoD of offsets. float64 stands for the float type under test; float32 stays f32."""

    def __init__(self, values, lod=(), varying_rows=None):
        self.v = np.asarray(values)
        self.lod = [list(level) for level in lod]
        self.varying_rows = bool(self.lod) if varying_rows is None else varying_rows

    def like(self, values):
        """Other values with this LoD."""
        return Tensor(values, self.lod, self.varying_rows)

    def sequences(self):
        """The rows of each innermost sequence."""
        return [self.v[begin:end] for begin, end in zip(self.lod[-1], self.lod[-1][1:])]

    def pooled(self, rows, row_shape=None, dtype=None):
        """One row for each innermost sequence, with the levels around them."""
        shape = self.v.shape[1:] if row_shape is None else row_shape
        return Tensor(np.array(rows, dtype or self.v.dtype).reshape(len(rows), *shape), self.lod[:-1], True)

    def regrouped(self, sequences, row_shape=None, dtype=None, outer=None):
        """These sequences in place of the innermost ones."""
        shape = self.v.shape[1:] if row_shape is None else row_shape
        parts = [np.array(s, dtype or self.v.dtype).reshape(len(s), *shape) for s in [[], *sequences]]
        levels = self.lod[:-1] if outer is None else outer
        return Tensor(np.concatenate(parts), [*levels, offsets_of([len(s) for s in sequences])])

    def declaration(self, name):
        names = {"float64": "FLOAT", "float32": "f32", "int8": "i8", "int32": "i32", "int64": "i64", "bool": "bool"}
        dtype = names[self.v.dtype.name]
        dims = [f"{name}.rows" if axis == 0 and self.varying_rows else str(n) for axis, n in enumerate(self.v.shape)]
        over = f" over {levels_of(name, self)}" if self.lod else ""
        return f"feed {name}: {dtype}[{', '.join(dims)}]{over}"


def levels_of(name, tensor):
    """The LoD of a feed, as an attribute in the text form."""
    return f"({', '.join(f'{name}.{k}' for k in range(len(tensor.lod)))})"


class Batch:
    """Makes random inputs. `kind` is "normal", "positive", "unit" (0 to 1), "bool", or a limit for int64 values."""

    def __init__(self, name, seed):
        lengths, self.w = BATCHES[name]
        self.large = name == "large"
        self.lod = [offsets_of(level) for level in lengths]
        self.lengths = np.array(lengths[-1], np.int64)
        self.n_rows, self.n_sequences = sum(lengths[-1]), len(lengths[-1])
        self.random = np.random.default_rng(seed)

    def values(self, shape, kind="normal"):
        if isinstance(kind, int):
            return np.asarray(self.random.integers(0, kind, shape))
        if kind == "bool":
            return np.asarray(self.random.random(shape) < 0.5)
        ranges = {"positive": (0.5, 2), "unit": (0.05, 0.95)}
        drawn = self.random.normal(size=shape) if kind == "normal" else self.random.uniform(*ranges[kind], shape)
        return np.asarray(drawn, np.float32).astype(np.float64)  # the same numbers in either float type

    def ragged(self, *row_shape, kind="normal"):
        return Tensor(self.values((self.n_rows, *row_shape), kind), self.lod)

    def rows(self, *row_shape, kind="normal"):
        """As many rows as `ragged`, with no LoD."""
        return Tensor(self.values((self.n_rows, *row_shape), kind), varying_rows=True)

    def per_sequence(self, *row_shape, kind="normal"):
        return Tensor(self.values((self.n_sequences, *row_shape), kind), varying_rows=True)

    def regrouped(self, lengths, *row_shape, kind="normal", nested=True):
        """As many sequences as `ragged`, of other lengths."""
        outer = self.lod[:-1] if nested else []
        return Tensor(self.values((int(sum(lengths)), *row_shape), kind), [*outer, offsets_of(lengths)])

    def dense(self, *shape, kind="normal"):
        return Tensor(self.values(shape, kind))


class Case:
    """`want` has an entry for each result: a Tensor, an array with no LoD, or None for one that has no reference.

    `wrt` names the inputs whose gradients are checked: by default, each float64 one. `setup` is text that comes before
    the call. FLOAT in either text is the float type under test.
    """

    def __init__(self, call, want, wrt=None, setup="", **inputs):
        self.call, self.setup = call, setup
        self.inputs = {name: x if isinstance(x, Tensor) else Tensor(x) for name, x in inputs.items()}
        wanted = want if isinstance(want, list) else [want]
        self.want = [x if x is None or isinstance(x, Tensor) else Tensor(x) for x in wanted]
        self.wrt = [name for name, x in self.inputs.items() if x.v.dtype == np.float64] if wrt is None else wrt
        self.op = re.match(r"\w+", call)[0]

    def text(self):
        results = ", ".join(f"out{k}" for k in range(len(self.want)))
        lines = [x.declaration(name) for name, x in self.inputs.items()]
        return "\n".join([*lines, self.setup, f"{results} = {self.call}", f"return {results}"])

    def write(self, batch, out):
        arrays = {}
        for name, x in [*self.inputs.items(), *((f"out{k}", x) for k, x in enumerate(self.want) if x is not None)]:
            arrays[name] = x.v
            arrays.update({f"{name}.lod{k}": np.array(level, np.int64) for k, level in enumerate(x.lod)})
        archive = io.BytesIO()
        np.savez(archive, **arrays)
        header = {"op": self.op, "batch": batch, "text": self.text(), "wrt": self.wrt, "bytes": archive.tell()}
        header["int8"] = [name for name, array in arrays.items() if array.dtype == np.int8]  # which lodc would widen
        out.write(json.dumps(header).encode() + b"\n" + archive.getvalue())
