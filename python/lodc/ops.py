"""A function for each registered op, a plugin's too. Inputs come first, and attributes are keywords.

An op with several results returns an object that has each as a field, and that can be unpacked. If the first is
`out` or `y`, that object is also the Var of it.
"""

from collections.abc import Callable
from typing import Any

from . import _core, _op_functions


def __dir__() -> list[str]:
    return [op.type for op in _core._Op.all() if _op_functions.has_function(op)]


def __getattr__(name: str) -> Callable[..., Any]:
    op = _core._Op.find(name)
    if op is None or not _op_functions.has_function(op):
        raise AttributeError(
            f"there is no op {name!r}" if op is None else f"{name} takes a block; see lodc.layers", name=name
        )
    return globals().setdefault(name, _op_functions.function_for(op))
