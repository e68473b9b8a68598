"""write_stubs.py FOLDER: writes the package's type stubs there, from the binding and the op registry."""

import inspect
import subprocess
import sys
from pathlib import Path

from lodc import _core, _op_functions, ops

HEADER = """\
from collections.abc import Iterator, Sequence
from typing import Literal

from ._core import Dim, DType, Level, Program, Var
"""


def op_stub(op: _core._Op) -> str:
    function = getattr(ops, op.type)
    signature = inspect.signature(function)
    lines = []
    if len(op.outputs) > 1:
        lines.append(f"class {signature.return_annotation}{'(Var)' * _op_functions.stands_for_first(op)}:")
        lines += [
            f"    {_op_functions.python_name(slot.name)}: {_op_functions.result_type(slot)}" for slot in op.outputs
        ]
        lines.append("    def __iter__(self) -> Iterator[Var]: ...  # type: ignore\n")
    parts = []
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        parts.append(f"{parameter.name}: {parameter.annotation}{' = ...' * (parameter.default is not parameter.empty)}")
    lines.append(f"def {op.type}({', '.join(parts)}) -> {signature.return_annotation}:\n    {function.__doc__!r}\n")
    return "\n".join(lines)


def main() -> None:
    folder = Path(sys.argv[1])
    stubgen = [sys.executable, "-B", "-m", "nanobind.stubgen", "--quiet", "--recursive", "--include-private"]
    subprocess.run([*stubgen, "--module", "lodc._core", "--output-dir", folder], check=True)
    stubs = (op_stub(op) for op in _core._Op.all() if op.type in dir(ops))
    (folder / "ops.pyi").write_text("\n".join([HEADER, *stubs]), encoding="utf-8")


if __name__ == "__main__":
    main()
