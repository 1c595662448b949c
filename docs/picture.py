"""Draws the README's picture from the real scene of supercells: python -m docs.picture"""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import stormlens
from stormlens.report.sandwich import COLD_COLOURS, COLD_K
from tests.support.real import DATA

with tempfile.TemporaryDirectory() as folder:
    store = Path(folder, "tops.zarr")
    stormlens.ot_detect(DATA / "abi/supercells", store)
    tops = stormlens.ot_catalog(store, Path(folder, "tops.parquet")).tops
    kelvin = stormlens.open(store)["temperature"][0].values

cold = LinearSegmentedColormap.from_list("cold", COLD_COLOURS)
figure = Figure(figsize=(9, 3.7), layout="constrained")
whole, near = figure.subplots(1, 2, width_ratios=(1, 1.5))
for axes, ring in ((whole, 70), (near, 520)):
    axes.imshow(kelvin, "gray_r", vmin=COLD_K[1] - 10, vmax=305)
    shown = axes.imshow(np.where(kelvin <= COLD_K[1], kelvin, np.nan), cold, Normalize(*COLD_K))
    axes.scatter(tops["column"], tops["row"], ring, facecolors="none", edgecolors="black")
    axes.set(xticks=[], yticks=[])
near.set(xlim=(130, 355), ylim=(275, 125))
whole.add_patch(Rectangle(near.viewLim.p0, *near.viewLim.size, fill=False, color="white"))
figure.colorbar(shown, label="cloud top, K", pad=0.02, shrink=0.9)
figure.savefig(Path(__file__).with_name("tops.png"), dpi=100)
