"""The page of `ot explain`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray
from PIL import Image, ImageDraw

from stormlens.kernels.jit import Array
from stormlens.report import figures
from stormlens.report.page import render
from stormlens.report.pictures import jpeg_url, picture_url, shaded
from stormlens.report.sandwich import COLD_COLOURS, COLD_K
from stormlens.report.subjects import Curve

FOR_AND_AGAINST = ("#053061", "#4393c3", "#f7f7f7", "#d6604d", "#67001f")
CHANCES = ("#ffffff", "#fdbb84", "#e34a33", "#4a0010")
PARTS = ("day", "night")  # by their numbers in decided_by
SMALLEST_SIDE, LARGEST_SIDE = 400, 1400


class SceneView(NamedTuple):
    maps: xarray.Dataset
    point: tuple[int, int]
    terms_at_point: pd.DataFrame
    sandwich: Image.Image
    synthetic: bool

    def marked(self, picture: Image.Image) -> Image.Image:
        """With a ring around the point."""
        picture = picture.copy()
        picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
        zoom = -(-SMALLEST_SIDE // max(picture.size))
        picture = picture.resize(
            (picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST
        )
        y, x = (
            (place - int(self.maps[axis][0]) + 0.5) * picture.width / self.maps.sizes["x"]
            for axis, place in zip("yx", self.point, strict=True)
        )
        radius, pen = max(picture.size) / 28, ImageDraw.Draw(picture)
        for colour, own in (("white", radius * 1.12), ("black", radius)):
            pen.ellipse((x - own, y - own, x + own, y + own), None, colour, int(radius / 7))
        if self.synthetic:
            halo: dict[str, Any] = {"stroke_width": 2, "stroke_fill": "white"}
            pen.text((6, 4), "synthetic data", "#a33a00", font_size=1.3 * radius, **halo)
        return picture

    def map_of(self, shares: Array, stops: Sequence[str]) -> str:
        return picture_url(self.marked(shaded(shares, stops)))


def explanation_page(
    curves: Sequence[Curve],
    density: str,
    revisions: Sequence[Mapping[str, Any]],
    scene: SceneView | None,
    settings: Mapping[str, Any],
) -> str:
    """`density` says whose pixels the curves are drawn over."""
    marks, shown = {}, None
    if scene:
        rows = scene.terms_at_point.to_dict("records")
        marks = {(row["part"], row["term"]): (row["value"], row["second_value"]) for row in rows}
        shown = _shown(scene) | {"rows": rows}
    synthetic = bool(settings["model_trained_on"])
    marked = (c._replace(mark=marks.get((c.part, c.name), ())[: len(c.features)]) for c in curves)
    return render(
        "explanation.html",
        curves=[(curve, figures.curve(curve, synthetic)) for curve in marked],
        density=density if any(curve.pixels.any() for curve in curves) else None,
        revisions=revisions,
        scene=shown,
        settings=settings,
    )


def _shown(scene: SceneView) -> dict[str, Any]:
    maps = scene.maps
    limit = max(float(np.ceil(np.nanmax(abs(maps["contribution"].values)))), 1.0)
    point = maps.sel(y=scene.point[0], x=scene.point[1]).drop_dims("term")
    return {
        **maps.attrs,
        "synthetic": scene.synthetic,
        "point": {name: own.values.item() for name, own in point.variables.items()},
        "sandwich": jpeg_url(scene.marked(scene.sandwich)),
        "cold": (COLD_COLOURS, [f"{kelvin} K" for kelvin in COLD_K]),
        "probability": scene.map_of(maps["probability"].values, CHANCES),
        "chances": (CHANCES, [0, 0.5, 1]),
        "pixels": maps["logit"].size,
        "parts": list(_maps_by_part(scene, limit)),
        "added": (
            FOR_AND_AGAINST,
            [f"{n * abs(n) * limit / 4:+g}" if n else 0 for n in range(-2, 3)],
        ),
    }


def _maps_by_part(scene: SceneView, limit: float) -> Iterator[dict[str, Any]]:
    """On a scale of square roots, since one term often dwarfs the others."""
    decided_by, added = scene.maps["decided_by"].values, scene.maps["contribution"].values
    terms = [str(term).split(": ") for term in scene.maps["term"].values]
    for number, part in enumerate(PARTS):
        if not (decided := decided_by == number).any():
            continue
        maps = []
        for (of_part, name), scores in zip(terms, added, strict=True):
            if of_part == part:
                shares = (1 + np.sign(scores) * np.sqrt(abs(scores) / limit)) / 2
                maps.append(
                    (name, scene.map_of(np.where(decided, shares, np.nan), FOR_AND_AGAINST))
                )
        yield {"name": part, "pixels": int(decided.sum()), "maps": maps}
