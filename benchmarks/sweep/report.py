"""The table and the summary."""

import statistics
from dataclasses import dataclass

# The most that lodc's time may be, as a multiple of PyTorch's.
LIMITS = {"small": 1.0, "large": 1.25}
MODES = ("forward", "forward and backward")


@dataclass(frozen=True)
class Cell:
    name: str
    size: str
    mode: str
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        """Above 1, lodc is faster."""
        return self.theirs / self.ours

    @property
    def missed(self) -> bool:
        return self.ours > self.theirs * LIMITS[self.size]

    def __str__(self) -> str:
        times = f"{self.ours * 1e6:,.1f} µs against {self.theirs * 1e6:,.1f} µs"
        return f"{self.name}, {self.size}, {self.mode}: {self.ratio:.2f} ({times})"


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def summary(cells: list[Cell]) -> str:
    lines = [row("Size", "Mode", "Cases", "Geometric mean of PyTorch ÷ lodc", "Worst", "Misses"), "|---" * 6 + "|"]
    for size in LIMITS:
        for mode in MODES:
            if group := [cell for cell in cells if (cell.size, cell.mode) == (size, mode)]:
                mean = statistics.geometric_mean(cell.ratio for cell in group)
                worst = min(group, key=lambda cell: cell.ratio)
                misses = sum(cell.missed for cell in group)
                lines.append(row(size, mode, len(group), f"{mean:.2f}", f"{worst.ratio:.2f}, {worst.name}", misses))
    limits = " or ".join(f"{limit:g}× PyTorch's time at the {size} size" for size, limit in LIMITS.items())
    lines += ["", f"A miss takes more than {limits}.", ""]
    return "\n".join(lines + [f"- {cell}" for cell in sorted(cells, key=lambda cell: cell.ratio) if cell.missed])


def table(cells: list[Cell], untimed: dict[str, str]) -> str:
    columns = [(size, mode) for size in LIMITS for mode in MODES]
    texts: dict[str, dict[tuple[str, str], str]] = {}
    for cell in cells:
        ratio = f"**{cell.ratio:.2f}**" if cell.missed else f"{cell.ratio:.2f}"
        text = f"{cell.theirs * 1e6:,.2f} ÷ {cell.ours * 1e6:,.2f} = {ratio}"
        texts.setdefault(cell.name, {})[cell.size, cell.mode] = text
    lines = ["# Every op against PyTorch", "", summary(cells), "", "PyTorch ÷ lodc, in microseconds a call.", ""]
    lines += [row("Op", *(f"{size}, {mode}" for size, mode in columns)), "|---" * (1 + len(columns)) + "|"]
    lines += [row(name, *(each.get(column, "") for column in columns)) for name, each in texts.items()]
    lines += ["", row("Op with no case", "Reason"), "|---|---|", *(row(*entry) for entry in untimed.items())]
    return "\n".join(lines) + "\n"
