"""Gives a case to lodc's timer."""

from pathlib import Path

import numpy as np
import torch
from lodc_side import timer
from torch import Tensor

from .case import Case


class Timer:
    def __init__(self, folder: Path) -> None:
        self.ask = timer().ask
        self.files = {"inputs": str(folder / "inputs.npz"), "results": str(folder / "results.npz")}
        # Every registered op, and whether it has a gradient.
        self.differentiable: dict[str, bool] = self.ask(ops=True)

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
