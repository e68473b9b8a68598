"""What a family of the sweep yields: a call in the text form, its inputs, and the ways to do the same in PyTorch."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

DTYPES = {torch.float32: "f32", torch.float64: "f64", torch.int32: "i32", torch.int64: "i64", torch.bool: "bool"}


@dataclass(frozen=True)
class Input:
    values: Tensor
    lod: Sequence[Tensor] = ()
    # A parameter is updated in place, and a feed's number of rows is left open, unless it is a weight.
    kind: str = "feed"
    # Whether the backward pass leaves it out.
    fixed: bool = False

    def declaration(self, name: str) -> str:
        dims = [f"{name}.rows" if k == 0 and self.kind == "feed" else str(n) for k, n in enumerate(self.values.shape)]
        over = f" over ({', '.join(f'{name}.{k}' for k in range(len(self.lod)))})" if self.lod else ""
        keyword = "param" if self.kind == "parameter" else "feed"
        return f"{keyword} {name}: {DTYPES[self.values.dtype]}[{', '.join(dims)}]{over}"


def unchanged(*tensors: Tensor) -> tuple[Tensor, ...]:
    return tensors


def as_tuple(value: Any) -> tuple[Tensor, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


@dataclass(frozen=True)
class Form:
    """Only `run` is timed. `enter` gives it its layout, such as padding, and `leave` brings its results back."""

    run: Callable[..., Any]
    enter: Callable[..., Any] = unchanged
    leave: Callable[..., Any] = unchanged


class Case:
    """Each form takes the inputs in order, and gives the results whose names do not start with an underscore.

    A call that names no results has one. A result that is named after a parameter updates it.
    """

    def __init__(
        self, call: str, *forms: Form | Callable[..., Any], note: str = "", random: bool = False, **inputs: Input
    ) -> None:
        parts = re.match(r"(?:([\w, ]+) = )?((\w+)\(.*)", call, re.DOTALL)
        assert parts, call
        self.results, self.call, self.op = (parts[1] or "out").split(", "), parts[2], parts[3]
        self.forms = [form if isinstance(form, Form) else Form(form) for form in forms]
        self.name = f"{self.op} ({note})" if note else self.op
        self.random, self.inputs = random, inputs
        self.wanted = [name for name in self.results if not name.startswith("_")]
        self.wrt = [
            name for name, x in inputs.items() if x.values.is_floating_point() and not x.fixed and x.kind != "parameter"
        ]

    def text(self) -> str:
        lines = [x.declaration(name) for name, x in self.inputs.items()]
        lines.append(f"{', '.join(self.results)} = {self.call}")
        # An update returns its small inputs, so that no copy of a parameter is timed.
        fetched = [name for name in self.wanted if name not in self.inputs] or ["rate"]
        return "\n".join([*lines, f"return {', '.join(fetched)}"])
