"""The atlas's charts, each as a data URL."""

import warnings
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from stormlens.errors import printable
from stormlens.kernels.jit import Array
from stormlens.report.figures import data_url, new_figure

_PAIRS = [to_hex(matplotlib.colormaps["tab20"](n)) for n in range(20)]
COLOURS = _PAIRS[::2] + _PAIRS[1::2]
LONGEST_TICK, MOST_ANNOTATED = 18, 12


def clusters(points: Array, labels: Array, synthetic: bool) -> str:
    """Black dots are in no cluster."""
    figure, axes = new_figure(2.4, 2.4)
    colours = [COLOURS[n % len(COLOURS)] if n >= 0 else "black" for n in labels]
    axes.scatter(points[:, 0], points[:, 1], np.where(labels < 0, 1.5, 6), colours, linewidths=0)
    axes.set_axis_off()
    return data_url(figure, synthetic)


def cosines(matrix: Sequence[Sequence[float]], names: Sequence[str], synthetic: bool) -> str:
    """Only the rows are named, which leaves room for the cells. Numbers tie them to the columns."""
    figure, axes = new_figure(4.6, 3.6)
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    short = [printable(n if len(n) <= LONGEST_TICK else f"{n[: LONGEST_TICK - 1]}…") for n in names]
    ticks = [f"{number} {name}".strip() for number, name in enumerate(short, 1)]
    size = min(36 / len(ticks) + 2, 9)
    axes.set_xticks(range(len(ticks)), [str(n + 1) for n in range(len(ticks))], size=max(size, 6))
    axes.set_yticks(range(len(ticks)), ticks, size=max(size, 7), parse_math=False)
    for (row, column), value in np.ndenumerate(matrix if len(ticks) <= MOST_ANNOTATED else []):
        ink = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size=size, color=ink)
    figure.colorbar(image, ticks=[-1, 0, 1], aspect=30)
    with warnings.catch_warnings():  # a name that the font cannot draw is in the page's text too
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        return data_url(figure, synthetic)


def learning_curve(curve: Sequence[Mapping[str, float]], synthetic: bool) -> str:
    figure, axes = new_figure(4.6, 3.0)
    for name, colour in (("training", "#777777"), ("validation", "#0072b2")):
        errors = [epoch[name] for epoch in curve]
        axes.plot(range(1, len(curve) + 1), errors, ".-", color=colour, label=name)
    axes.set(xlabel="epoch", ylabel="error in hidden patches", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return data_url(figure, synthetic)
