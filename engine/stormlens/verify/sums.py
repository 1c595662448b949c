"""The sums that each scene adds beside its counts, and the scores that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stormlens.archive.window import Window
from stormlens.kernels import neighbourhood
from stormlens.kernels.ebm import PROBABILITY_STEPS
from stormlens.kernels.geometry import sines
from stormlens.kernels.histogram import add_to_histogram
from stormlens.kernels.jit import Array
from stormlens.verify.scores import (
    COUNTS,
    SCORE_NAMES,
    fractions_skill,
    ratio,
    skill_scores,
    within_tolerance,
)

WITHIN = ("pod", "far", "csi")


@dataclass(frozen=True)
class Sums:
    windows: tuple[int, ...] = ()
    tolerances_km: tuple[float, ...] = ()
    of_probabilities: bool = False

    @property
    def fields(self) -> list[str]:
        return [
            *(f"{name}_{side}" for side in self.windows for name in ("error", "worst")),
            *(f"{name}_{km:g}" for km in self.tolerances_km for name in ("misses", "false_alarms")),
            *["squared_error"] * self.of_probabilities,
        ]

    @property
    def variables(self) -> list[str]:
        """Those of a detections store that the sums are made from."""
        return ["detected", "probability"] if self.of_probabilities else ["detected"]

    def of_scene(
        self, detected: Array, labels: Array, steps: Array | None, row: Array, histogram: Array
    ) -> Array:
        """The fields of one whole scene, whose probabilities also go into the histogram."""
        tables = neighbourhood.summed_events(detected, labels)
        sums = np.zeros(len(self.fields), np.int64)
        if tables[1][-1]:
            place = Window.whole(labels.shape).angles(row["x_origin"][None], row["y_origin"][None])
            km = np.array(self.tolerances_km, float)
            near = neighbourhood.near_misses(detected, labels, *tables, sines(*place), km)
            fractions = neighbourhood.fraction_sums(*tables, np.array(self.windows))
            sums[: fractions.size + near.size] = np.append(fractions, near)
        if steps is not None:
            sums[-1] = add_to_histogram(np.ravel(steps), np.ravel(labels), histogram)
        return sums

    def within(self, totals: Any, km: float) -> dict[str, Any]:
        return within_tolerance(totals, totals[f"misses_{km:g}"], totals[f"false_alarms_{km:g}"])

    def scores(self, totals: Mapping[str, Any] | Any) -> dict[str, Any]:
        """From the counts and the fields."""
        found = skill_scores(totals)
        if self.of_probabilities:
            pixels = sum(totals[name] for name in COUNTS[:4])
            rate = ratio(totals["hits"] + totals["misses"], pixels)
            found["brier"] = ratio(totals["squared_error"] / PROBABILITY_STEPS**2, pixels)
            found["brier_skill"] = 1 - ratio(found["brier"], rate * (1 - rate))
        for side in self.windows:
            found[f"fss_{side}"] = fractions_skill(totals[f"error_{side}"], totals[f"worst_{side}"])
        for km in self.tolerances_km:
            scores = skill_scores(self.within(totals, km))
            found |= {f"{name}_{km:g}km": scores[name] for name in WITHIN}
        return found

    @property
    def score_names(self) -> dict[str, str]:
        return {
            **SCORE_NAMES,
            "brier": "Brier score",
            "brier_skill": "Brier skill, over the rate of convection",
            **{f"fss_{n}": f"Fractions skill score, {n} x {n} pixels" for n in self.windows},
            **{
                f"{name}_{km:g}km": f"{name.upper()} within {km:g} km"
                for km in self.tolerances_km
                for name in WITHIN
            },
        }
