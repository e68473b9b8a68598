"""Draws each cell's lead over its best peer, with the target marked."""

from pathlib import Path

import matplotlib
from contest import Result
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scoreboard import met, target

MET, SHORT = "#2b6cb0", "#f0b070"
MARK = {"color": "black", "marker": "|", "markersize": 17, "markeredgewidth": 2, "linestyle": ""}
LEVEL = {"color": "#555555", "linestyle": ":", "linewidth": 1}


def draw(results: list[Result], path: Path) -> None:
    names = list(dict.fromkeys(result.case.name for result in results))
    modes = list(dict.fromkeys(result.case.mode for result in results))
    figure = Figure(figsize=(9, 1.4 + 0.36 * len(names)), layout="constrained")
    for mode, axes in zip(modes, figure.subplots(1, len(modes), sharex=True, sharey=True, squeeze=False)[0]):
        for result in (each for each in results if each.case.mode == mode):
            y, goal = names.index(result.case.name), target(result.case)
            axes.barh(y, result.ratio, 0.6, color=MET if met(result) else SHORT)
            axes.plot(goal, y, **MARK)
            axes.text(0.97, y, f"{result.ratio:.2f}×", transform=axes.get_yaxis_transform(), ha="right", va="center")
        axes.axvline(1, **LEVEL)
        axes.set(title=mode, xlim=(0, 1.3 * max(max(each.ratio, target(each.case)) for each in results)))
        axes.set(ylim=(len(names) - 0.5, -0.5), yticks=range(len(names)), yticklabels=names)
        axes.tick_params(left=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("Best peer's time ÷ lodc's (higher is faster)")
    marks = [Patch(color=MET), Patch(color=SHORT), Line2D([], [], **MARK), Line2D([], [], **LEVEL)]
    labels = ["meets its target", "short of it", "target", "level with the best peer"]
    figure.legend(marks, labels, loc="outside lower center", ncols=4, frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "lodc"}):  # the same figures give the same file
        figure.savefig(path, metadata={"Date": None})
