"""What each term adds to the logit, at every pixel of a scene or around a point."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray

from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import time_text
from stormlens.archive.window import Window
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.ebm import MISSING_PROBABILITY
from stormlens.kernels.geometry import latitude_longitude, pixel_of
from stormlens.kernels.illumination import IN_VIEW, illuminate
from stormlens.kernels.jit import Array
from stormlens.kernels.tally import absent
from stormlens.overshoot.detectors import DetectByModel, Judged
from stormlens.overshoot.model import Model
from stormlens.overshoot.view import causes_in, explain_unassessed, lighting_of
from stormlens.runtime.batches import Batch, over_tiles
from stormlens.runtime.device import Device
from stormlens.settings import MAX_VISIBLE_ZENITH_DEG, Explain

AROUND_A_POINT, AROUND_THE_BEST, LARGEST_WHOLE_SIDE = 50, 250, 600
GRAIN = 2.0**-28  # sums of its multiples are exact in float64, in any order
AXES = ("y", "x")
POINT_COLUMNS = ["part", "term", "value", "second_value", "contribution"]


class Decomposed(NamedTuple):
    maps: xarray.Dataset
    point: tuple[int, int]
    """Its row and column in the scene."""
    terms: pd.DataFrame
    """At the point: a row a term, after the intercept."""
    reflectance: Array
    sunlit: Array


@dataclass(frozen=True)
class Decompose:
    model: Model
    detector: DetectByModel
    settings: Explain
    device: Device

    def __call__(self, scene: Scenes) -> Decomposed:
        row, column = point = self._point(scene)
        window = Window.whole(scene.shape)
        is_given = self.settings.at or self.settings.pixel
        if is_given or max(scene.shape) > LARGEST_WHOLE_SIDE:
            reach = AROUND_A_POINT if is_given else AROUND_THE_BEST
            window = Window(row, row + 1, column, column + 1).grown(reach, scene.shape)
        maps = self._maps(self.detector.judge(Batch(scene, window, self.device)))
        own = scene.rows[0]
        angles = window.angles(own["x_origin"], own["y_origin"])
        north, east = latitude_longitude(*angles, float(own["projection_longitude"]), 0.0)
        maps = maps.assign_coords(
            y=("y", np.arange(window.top, window.bottom), {"long_name": "row of the scene"}),
            x=("x", np.arange(window.left, window.right), {"long_name": "column of the scene"}),
            latitude=(AXES, north, {"standard_name": "latitude", "units": "degrees_north"}),
            longitude=(AXES, east, {"standard_name": "longitude", "units": "degrees_east"}),
        ).assign_attrs(sector=scene.sector, time=time_text(own["time"]))
        terms = self._terms_at(maps.sel(y=row, x=column))
        _, codes = illuminate(lighting_of(scene.rows, window, MAX_VISIBLE_ZENITH_DEG))
        return Decomposed(maps, point, terms, scene.reflectance(window)[0], codes[0] == IN_VIEW)

    def _point(self, scene: Scenes) -> tuple[int, int]:
        if not (self.settings.at or self.settings.pixel):
            return self._most_probable(scene)
        scene.temperature(Window(0, 1, 0, 1))  # a file's position is known once it is read
        own = scene.rows[0]
        if self.settings.at:
            place = own["x_origin"], own["y_origin"], own["projection_longitude"]
            row, column = pixel_of(self.settings.at[0], self.settings.at[1], place)
        else:
            row, column = np.array(self.settings.pixel)
        if not (0 <= row < scene.shape[0] and 0 <= column < scene.shape[1]):
            given = ",".join(f"{n:g}" for n in self.settings.at or self.settings.pixel or ())
            advice = (
                "Give the latitude first, and a longitude in the west as a negative number."
                if self.settings.at
                else f"It has {scene.shape[0]} rows and {scene.shape[1]} columns, counted from 0."
            )
            raise UsageError(
                f"{given} lies outside {scene.sector} at {time_text(own['time'])}. {advice}"
            )
        return int(row), int(column)

    def _most_probable(self, scene: Scenes) -> tuple[int, int]:
        tallies = []

        def steps_of(batch: Batch) -> list[Array]:
            found = self.detector.find(batch, absent(np.int8))
            tallies.append(found.tally)
            return [np.asarray(found.probability_steps)]

        (steps,) = over_tiles(steps_of, scene, self.settings.tile_size, self.device)
        if (steps == MISSING_PROBABILITY).all():
            causes = {name: int(own[0]) for name, own in causes_in(np.sum(tallies, axis=0)).items()}
            advice = self.detector.advice(max(causes, key=causes.__getitem__))
            raise StormlensError(f"{explain_unassessed(steps.size, causes)}{advice}")
        best = np.where(steps == MISSING_PROBABILITY, -1, steps.astype(np.int32)).argmax()
        return divmod(int(best), scene.shape[1])

    def _maps(self, judged: Judged) -> xarray.Dataset:
        features = {name: own[0] for name, own in judged.features.items()}
        decided_by, names, planes = judged.decided_by[0], [], []
        blank = np.where(decided_by < 0, np.nan, 0.0)
        intercept = blank.copy()
        for number, (name, part) in enumerate(self.model.parts.items()):
            if not (own := decided_by == number).any():
                continue
            intercept[own] = _rounded(np.array(part.intercept))
            for term in part.terms:
                scores = _rounded(np.array(term.scores))[term.bins_of(features)]
                names.append(f"{name}: {term.name}")
                planes.append(np.where(own, scores, blank))
        terms = np.reshape(planes, (len(names), *blank.shape))
        logit = intercept + terms.sum(axis=0)
        about = {"long_name": "added to the logit; 0 where the other part decided"}
        return xarray.Dataset(
            {
                "contribution": (("term", *AXES), terms, about),
                "intercept": (AXES, intercept),
                "logit": (AXES, logit, {"long_name": "the intercept plus all contributions"}),
                "probability": (AXES, (1 + np.tanh(logit / 2)) / 2),
                "detected": (AXES, (judged.detected[0] + blank).astype(np.float32)),
                "decided_by": (
                    AXES,
                    (decided_by + blank).astype(np.float32),
                    {"comment": "0 day, 1 night"},
                ),
                **{name: (AXES, own) for name, own in features.items()},
            },
            {"term": np.array(names, str)},
        )

    def _terms_at(self, pixel: xarray.Dataset) -> pd.DataFrame:
        if np.isnan(pixel["decided_by"]):
            raise StormlensError(
                "That pixel was not assessed: the sun is too low for the model, it lies on the "
                "limb or outside the box, or data that it needs is missing. Choose another, or "
                "none."
            )
        name, part = list(self.model.parts.items())[int(pixel["decided_by"])]
        first = next(n for n, term in enumerate(pixel["term"].values) if term.startswith(name))
        rows = [(name, "intercept", np.nan, np.nan, float(pixel["intercept"]))]
        for term, added in zip(part.terms, pixel["contribution"].values[first:], strict=False):
            value, second, *_ = *(float(pixel[feature]) for feature in term.features), np.nan
            rows.append((name, term.name, value, second, added))
        return pd.DataFrame(rows, columns=POINT_COLUMNS)


def _rounded(scores: Array) -> Array:
    return np.asarray(np.rint(scores / GRAIN) * GRAIN)
