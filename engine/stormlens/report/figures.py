"""The report's pictures, each as a data URL."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stormlens.kernels.jit import Array
from stormlens.report.pictures import KELVIN_RANGE, png_url
from stormlens.report.subjects import OUTCOME_COLOURS, Curve, SceneMap

SPLIT_STYLES = {
    "unseen": ("#0072b2", "o"),
    "validation": ("#e69f00", "s"),
    "training": ("#777777", "^"),
}
GREYS = LinearSegmentedColormap.from_list("infrared", ["white", "#555555"])  # black hides marks
AXIS_NAMES = {"brightness": "brightness (0 to 255)", "cool_contrast": "cool_contrast"}  # else in K
ADDED = "added to the logit"
VEIL, VEIL_OPACITY = np.array([0.78, 0.78, 0.78, 1]), 0.82
Place = tuple[float, float, float, float]  # left, bottom, width and height, as shares of a figure


def performance_diagram(
    overall: pd.DataFrame, by_day: pd.DataFrame, names: Mapping[str, str], synthetic: bool
) -> str:
    """Roebber (2009): POD against success ratio, over curves of CSI and rays of bias."""
    figure, axes = new_figure(5.6, 5.2)
    success, pod = np.meshgrid(*[np.linspace(0.002, 1, 200)] * 2)
    csi = 1 / (1 / success + 1 / pod - 1)
    contours = axes.contour(
        success, pod, csi, np.arange(1, 10) / 10, colors="#b9c2cc", linewidths=0.8
    )
    axes.clabel(contours, fmt="%.1f", fontsize=8, colors="#66707a")
    for bias in (0.25, 0.5, 1, 2, 4):
        end = min(1, 1 / bias), min(1, bias)
        axes.plot([0, end[0]], [0, end[1]], ":", color="#8a949e", linewidth=0.8)
        axes.annotate(
            f"{bias:g}", end, (3, 2), textcoords="offset points", fontsize=8, color="#66707a"
        )
    for split, (colour, marker) in reversed(SPLIT_STYLES.items()):
        total, days = overall[overall["split"] == split], by_day[by_day["split"] == split]
        if len(total):
            style: dict[str, Any] = {"c": colour, "marker": marker, "clip_on": False, "zorder": 3}
            axes.scatter(1 - days["far"], days["pod"], s=14, alpha=0.45, linewidths=0, **style)
            point = 1 - total["far"], total["pod"]
            axes.scatter(*point, s=110, edgecolors="black", label=names[split], **style)
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    axes.set(xlabel="Success ratio (1 - FAR)", ylabel="Probability of detection")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.11), ncols=3, frameon=False, fontsize=8)
    return data_url(figure, synthetic)


def precision_recall(thresholds: pd.DataFrame, synthetic: bool) -> str:
    figure, axes = new_figure(4.4, 4.2)
    axes.plot(thresholds["recall"], thresholds["precision"], color="#0072b2", clip_on=False)
    marked = thresholds.iloc[100:1000:200].dropna(subset=["recall", "precision"])
    for row in marked.to_dict("records"):
        point = row["recall"], row["precision"]
        axes.plot(*point, "o", color="#0072b2", markersize=4, clip_on=False)
        axes.annotate(
            f"{row['threshold']:g}", point, (4, 4), textcoords="offset points", fontsize=8
        )
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Recall (POD)", ylabel="Precision (1 - FAR)")
    return data_url(figure, synthetic)


def reliability(bins: pd.DataFrame, synthetic: bool) -> str:
    figure, axes = new_figure(4.4, 4.2)
    bins = bins[bins["pixels"] > 0]
    points = bins["mean_probability"], bins["observed_frequency"]
    axes.plot([0, 1], [0, 1], ":", color="#8a949e")
    axes.plot(*points, "o-", color="#0072b2", markersize=4, clip_on=False)
    for x, y, pixels in list(zip(*points, bins["pixels"], strict=True))[::2]:
        axes.annotate(f"{pixels:,}", (x, y), (7, -2), textcoords="offset points", fontsize=7)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Probability", ylabel="Share of convection")
    return data_url(figure, synthetic)


def curve(term: Curve, synthetic: bool) -> str:
    """Over the density of pixels, on a logarithmic scale: storms are rare."""
    figure = Figure((4.4, 3.3))
    axes = _fixed_axes(figure, (0.16, 0.15, 0.64, 0.77))
    edges = [_edges(cuts) for cuts in term.cuts]
    names = [AXIS_NAMES.get(name, f"{name} (K)") for name in term.features]
    _label(axes, names[0], names[1] if names[1:] else ADDED)
    if len(edges) == 1:
        axes.axhline(0, color="#b9c2cc", linewidth=0.8)
        axes.plot(edges[0].repeat(2)[1:-1], term.scores.repeat(2), color="#0072b2", linewidth=1.6)
        for value in term.mark:
            axes.axvline(value, color="#d55e00", linewidth=1)
        if term.pixels.any():
            _density(axes, edges[0], term.pixels)
    else:
        limit = max(float(abs(term.scores).max()), 1e-6)
        shades = ScalarMappable(Normalize(-limit, limit), "RdBu_r")
        colours = shades.to_rgba(term.scores.T)
        if term.pixels.any():
            colours[term.pixels.T == 0] += VEIL_OPACITY * (VEIL - colours[term.pixels.T == 0])
        axes.pcolorfast(*edges, colours)
        _colour_scale(figure, (0.82, 0.15, 0.025, 0.77), shades, ADDED)
        if term.mark:
            axes.plot(*term.mark, "o", color="none", markeredgecolor="black")
    return data_url(figure, synthetic)


def _density(axes: Axes, edges: Array, pixels: Array) -> None:
    """In equal bins, since the model's own are as narrow as the data is dense."""
    even = np.linspace(edges[0], edges[-1], 51)
    shares = np.diff(np.interp(even, edges, np.append(0, pixels.cumsum()))) / pixels.sum()
    lowest = np.log10(np.clip(shares.min() / 2, 1e-7, 1e-3))
    heights = 1 - np.log10(shares.clip(10**lowest)) / lowest
    upright = axes.get_xaxis_transform()
    axes.fill_between(
        even.repeat(2)[1:-1], heights.repeat(2), color="#dde2e7", linewidth=0, transform=upright
    )
    style: dict[str, Any] = {"color": "#66707a", "va": "center", "transform": axes.transAxes}
    for power, name in enumerate(("1", "0.1", "0.01", "1e-3", "1e-4", "1e-5", "1e-6", "1e-7")):
        if -power >= lowest and (power % 2 == 0 or lowest > -4):
            axes.text(1.02, 1 + power / lowest, name, size=8, **style)
    axes.text(1.14, 0.5, "share of pixels", size=9, rotation=90, **style)


def scene_map(scene: SceneMap, synthetic: bool) -> str:
    figure = Figure((4.4, 3.9))
    axes = _fixed_axes(figure, (0.01, 0.01, 0.8, 0.88))
    low, high = KELVIN_RANGE
    image = axes.imshow(scene.kelvin, cmap=GREYS, vmin=low, vmax=high, interpolation="nearest")
    said, seen = scene.detected, scene.labels
    cases = [(said == 1) & (seen == 1), (said == 0) & (seen == 1), (said == 1) & (seen == 0)]
    outcome = np.select([*cases, (said < 0) | (seen < 0)], range(4), np.nan)
    colours = ListedColormap(list(OUTCOME_COLOURS.values()))
    axes.imshow(outcome, cmap=colours, vmin=-0.5, vmax=3.5, interpolation="nearest")
    if min(scene.kelvin.shape) > 1:
        # Longitudes are drawn from 0 to 360, so that the date line is not a cliff.
        for degrees, name in ((scene.latitude, _latitude), (scene.longitude % 360, _longitude)):
            levels = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(
                np.nanmin(degrees), np.nanmax(degrees)
            )
            lines = axes.contour(degrees, levels, colors="black", linewidths=0.5)
            axes.clabel(lines, fmt=name, fontsize=9)
    axes.set_axis_off()
    axes.set_title(scene.title, fontsize=10, y=1)
    _colour_scale(figure, (0.83, 0.1, 0.025, 0.7), image, "channel 13 temperature (K)")
    return data_url(figure, synthetic)


def _fixed_axes(figure: Figure, place: Place) -> Axes:
    """For the figures that come by the dozen: fitted margins and many ticks double their time."""
    axes = figure.add_axes(place)
    axes.set_title("", y=1)
    axes.locator_params(nbins=5)
    return axes


def _label(axes: Axes, across: str, upward: str) -> None:
    axes.set(xlabel=across, ylabel=upward)
    axes.xaxis.set_label_coords(0.5, -0.12)
    axes.yaxis.set_label_coords(-0.18, 0.5)


def _colour_scale(figure: Figure, place: Place, shades: ScalarMappable, label: str) -> None:
    axes = _fixed_axes(figure, place)
    figure.colorbar(shades, axes, ticks=MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.tick_params(labelsize=8)
    figure.text(0.99, place[1] + place[3] / 2, label, size=9, rotation=90, ha="right", va="center")


def _latitude(degrees: float) -> str:
    return f"{abs(degrees):g}°{'N' if degrees >= 0 else 'S'}"


def _longitude(degrees: float) -> str:
    return f"{degrees:g}°E" if degrees <= 180 else f"{360 - degrees:g}°W"


def _edges(cuts: Sequence[float]) -> Array:
    """The outer bins are open, and are drawn a little wide."""
    first, last = (cuts[0], cuts[-1]) if cuts else (0.0, 1.0)
    margin = 0.04 * (last - first) or 1.0
    return np.array([first - margin, *cuts, last + margin])


def new_figure(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot()


def data_url(figure: Figure, synthetic: bool) -> str:
    if synthetic:  # in the picture itself, which may be copied out of the page
        figure.suptitle("synthetic data", x=0.01, ha="left", fontsize=8, color="#a33a00")
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=130, metadata={"Software": None})
    return png_url(stream.getvalue())
