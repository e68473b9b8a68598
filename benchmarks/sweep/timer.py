"""Drives lodc-sweep-timer, which times the whole of `Executor::run` under default options."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .case import Case


class Timer:
    def __init__(self, program: Path, folder: Path) -> None:
        # The allocator's settings are for the peer alone.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
        self.process = subprocess.Popen(
            [program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )
        self.files = {"inputs": str(folder / "inputs.npz"), "results": str(folder / "results.npz")}
        # Every registered op, and whether it has a gradient.
        self.differentiable: dict[str, bool] = self.reply()

    def reply(self) -> Any:
        assert self.process.stdout
        reply = json.loads(self.process.stdout.readline() or '{"error": "the timer has ended"}')
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["value"]

    def ask(self, **request: object) -> Any:
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self.reply()

    def load(self, case: Case, seeds: dict[str, Tensor]) -> dict[str, Tensor]:
        """Gives the results of a first run. With `seeds`, the gradients of some results, it runs backward too."""
        arrays = {f"seed.{name}": seed.flatten().numpy() for name, seed in seeds.items()}
        for name, x in case.inputs.items():
            arrays[name] = x.values.numpy()
            arrays.update({f"{name}.lod{k}": level.numpy() for k, level in enumerate(x.lod)})
        np.savez(self.files["inputs"], **arrays)
        self.ask(text=case.text(), wrt=case.wrt if seeds else [], **self.files)
        names = case.wanted + [f"grad.{name}" for name in case.wrt if seeds]
        with np.load(self.files["results"]) as results:
            return {name: torch.from_numpy(results[name]) for name in names}

    def passes(self, passes: int, calls: int) -> list[float]:
        return self.ask(passes=passes, calls=calls)

    def profile(self) -> str:
        return self.ask(profile=20)
