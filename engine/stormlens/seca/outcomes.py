"""What a nowcaster forecast for each rain system, and what came."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stormlens.concepts.parts import times_of
from stormlens.concepts.systems import cell_boxes
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.kernels.regions import count_within
from stormlens.nowcast.network import Network
from stormlens.nowcast.sequences import Sequences, View
from stormlens.nowcast.skill import reaching
from stormlens.runtime.engine import stop_if_unwanted

FLAGS = ("pixels", "seen", "forecast", "observed", "unverified")
"""Of the place where a system is due: all its pixels, those that radar saw at the start, those
forecast heavy, those that were heavy, and those that radar saw at the start but not at the end."""


@dataclass(frozen=True)
class Outcomes:
    network: Network
    level: int
    """Which of the network's thresholds is heavy rain."""

    def __call__(self, task: tuple[pd.DataFrame, Sequences, Sequences]) -> pd.DataFrame:
        """For some systems: the sequences that they came from, and those that have a target."""
        systems, sequences, verified = task
        spec, view, times = self.network.spec, sequences.view, times_of(systems)
        counts, moves = np.zeros((len(systems), len(FLAGS)), np.int64), self._moves(systems, view)
        outlines = systems["outline"].to_numpy()
        with self.network.on(view.shape) as tiled:
            boxes = cell_boxes(systems, view)
            for own in (verified, sequences.take(~np.isin(sequences.times, verified.times))):
                for at, rain in own.batches(tiled.batch):
                    stop_if_unwanted()
                    chances = reaching(tiled.forecast(rain[:, : spec.frames]))[..., self.level]
                    if not np.isfinite(chances).all():
                        raise StormlensError("The network's forecasts are NaN or infinite.")
                    seen = ~np.isnan(rain[:, spec.frames - 1])
                    later = rain[:, -1] if own is verified else np.full(seen.shape, np.nan)
                    flags = [
                        chances >= spec.cuts[self.level],
                        later >= spec.thresholds[self.level],
                        np.isnan(later),
                    ]
                    marks = np.stack([seen, *(seen & flag for flag in flags)], axis=-1)
                    for n in np.flatnonzero(np.isin(times, at)):
                        bits, frame = (
                            np.frombuffer(outlines[n], np.uint8),
                            marks[np.searchsorted(at, times[n])],
                        )
                        counts[n] = count_within(frame, bits, boxes[n], moves[n], tiled.stride)
        return systems.assign(**dict(zip(FLAGS, counts.T, strict=True)))

    def _moves(self, systems: pd.DataFrame, view: View) -> Array:
        """Rows and columns that each travels until the forecast's time."""
        km = (
            systems[["north_km_h", "east_km_h"]].fillna(0).to_numpy()
            * (-1, 1)
            * self.network.spec.lead
            / 60
        )
        sizes = (
            view.plane.pixel_km(systems["row"].to_numpy(), systems["column"].to_numpy()).T
            * view.factor
        )
        return np.asarray(np.rint(km / sizes), np.int64)
