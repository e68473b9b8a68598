"""Runs lodc's programs on the batches that the peers get."""

import json
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import workloads as w

PROGRAMS = Path(__file__).parents[2] / "build/bin"


def output_of(*command: object, env: dict[str, str] | None = None) -> str:
    return subprocess.run(
        [str(part) for part in command], check=True, stdout=subprocess.PIPE, text=True, env=env
    ).stdout


def bench(name: str, mode: str, batches: list[w.Batch], *flags: object) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.writelines(json.dumps(batch, default=asdict) + "\n" for batch in batches)
        file.flush()
        return json.loads(output_of(PROGRAMS / "lodc-bench", name, "--mode", mode, "--batches", file.name, *flags))
