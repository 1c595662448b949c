"""The report's pictures, each as a data URL."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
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
AXIS_NAMES = {"temperature": "temperature (K)", "brightness": "brightness (0 to 255)"}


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
    for row in (
        thresholds.iloc[100:1000:200].dropna(subset=["recall", "precision"]).to_dict("records")
    ):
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
        axes.annotate(f"{pixels:,}", (x, y), (5, 3), textcoords="offset points", fontsize=7)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Probability", ylabel="Share of convection")
    return data_url(figure, synthetic)


def curve(term: Curve, synthetic: bool) -> str:
    """Over the density of pixels, on a logarithmic scale: storms are rare."""
    # A model has many, and fitting the margins would take half of their time.
    figure = Figure((4.4, 3.3))
    axes = figure.add_axes((0.16, 0.15, 0.7, 0.77))
    edges = [_edges(cuts) for cuts in term.cuts]
    names = [
        AXIS_NAMES.get(name, name + " (K)" * (name != "cool_contrast")) for name in term.features
    ]
    if len(edges) == 1:
        if term.pixels.any():
            _density(axes.twinx(), edges[0], term.pixels)
            axes.set(zorder=1, facecolor="none")
        axes.axhline(0, color="#b9c2cc", linewidth=0.8)
        axes.stairs(term.scores, edges[0], baseline=None, color="#0072b2", linewidth=1.6)
        axes.set(xlabel=names[0], ylabel="added to the logit")
        for value in term.mark:
            axes.axvline(value, color="#d55e00", linewidth=1)
    else:
        limit = max(float(abs(term.scores).max()), 1e-6)
        mesh = axes.pcolormesh(*edges, term.scores.T, cmap="RdBu_r", vmin=-limit, vmax=limit)
        if term.pixels.any():
            veil = np.ma.masked_array(np.ones(term.pixels.shape), term.pixels > 0)
            axes.pcolormesh(*edges, veil.T, cmap=ListedColormap(["#c8c8c8d0"]))
        figure.colorbar(mesh, ax=axes, fraction=0.05, pad=0.03, label="added to the logit")
        axes.set(xlabel=names[0], ylabel=names[1])
        if term.mark:
            axes.plot(*term.mark, "o", color="none", markeredgecolor="black")
    return data_url(figure, synthetic)


def _density(axes: Axes, edges: Array, pixels: Array) -> None:
    """In equal bins, since the model's own are as narrow as the data is dense."""
    even = np.linspace(edges[0], edges[-1], 51)
    shares = np.diff(np.interp(even, edges, np.append(0, pixels.cumsum()))) / pixels.sum()
    axes.stairs(shares, even, fill=True, color="#dde2e7")
    axes.set_yscale("log")
    axes.set_yticks([1e-6, 1e-4, 1e-2, 1], ["1e-6", "1e-4", "0.01", "1"])
    axes.set_ylim(min(max(shares.min() / 2, 1e-7), 1e-3), 1)
    axes.set_ylabel("share of pixels", color="#66707a", fontsize=8)
    axes.tick_params(which="both", colors="#66707a", labelsize=7)
    axes.minorticks_off()


def scene_map(scene: SceneMap, synthetic: bool) -> str:
    figure, axes = new_figure(5.4, 4.7)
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
            axes.clabel(lines, fmt=name, fontsize=8)
    axes.set(xticks=[], yticks=[])
    axes.set_title(scene.title, fontsize=10)
    figure.colorbar(image, label="channel 13 temperature (K)", shrink=0.8)
    return data_url(figure, synthetic)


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
