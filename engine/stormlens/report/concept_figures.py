"""The atlas's charts, each as a data URL."""

import warnings
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stormlens.errors import printable
from stormlens.kernels.jit import Array
from stormlens.report.figures import data_url, new_figure

_PAIRS = [to_hex(matplotlib.colormaps["tab20"](n)) for n in range(20)]
COLOURS = _PAIRS[::2] + _PAIRS[1::2]
LONGEST_TICK, MOST_ANNOTATED = 24, 12


def panels(arms: Sequence[tuple[str, Array, Array]], synthetic: bool) -> str:
    """Each arm's title, points and labels. Black dots are in no cluster."""
    figure = Figure((2.5 * len(arms), 2.9), layout="constrained")
    for axes, (title, points, labels) in zip(figure.subplots(1, len(arms)), arms, strict=True):
        colours = [COLOURS[n % len(COLOURS)] if n >= 0 else "black" for n in labels]
        axes.scatter(*points.T, s=np.where(labels < 0, 1.5, 6), c=colours, linewidths=0)
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, fontsize=9)
    return data_url(figure, synthetic)


def cosines(matrix: Sequence[Sequence[float]], names: Sequence[str], synthetic: bool) -> str:
    figure, axes = new_figure(5.2, 4.4)
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    ticks = [printable(n if len(n) <= LONGEST_TICK else f"{n[: LONGEST_TICK - 1]}…") for n in names]
    style = {"fontsize": 8, "parse_math": False}
    slanted = {"rotation": 40, "ha": "right"} if max(map(len, ticks)) > 2 else {}
    axes.set_xticks(range(len(ticks)), ticks, **style | slanted)  # type: ignore[arg-type]
    axes.set_yticks(range(len(ticks)), ticks, **style)  # type: ignore[arg-type]
    for (row, column), value in np.ndenumerate(matrix if len(ticks) <= MOST_ANNOTATED else []):
        colour = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", fontsize=7, color=colour)
    figure.colorbar(image, label="cosine", shrink=0.8)
    with (
        warnings.catch_warnings()
    ):  # a name in a script that the font lacks is in the page's text too
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        return data_url(figure, synthetic)


def learning_curve(curve: Sequence[Mapping[str, float]], synthetic: bool) -> str:
    figure, axes = new_figure(4.6, 3.0)
    for name, colour in (("training", "#777777"), ("validation", "#0072b2")):
        axes.plot(
            range(1, len(curve) + 1), [e[name] for e in curve], ".-", color=colour, label=name
        )
    axes.set(xlabel="epoch", ylabel="error in hidden patches", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return data_url(figure, synthetic)
