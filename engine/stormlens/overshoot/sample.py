"""A stratified, weighted sample of labelled pixels, of a fixed size whatever the archive's."""

import zlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stormlens.archive.schema import MISSING_FLAG
from stormlens.kernels import sampling
from stormlens.kernels.jit import Array
from stormlens.overshoot.labels import read_labels
from stormlens.overshoot.scan import extract_features
from stormlens.runtime.batches import Batch, Reduction
from stormlens.settings import Train

DRAWN = np.dtype([("ticket", "uint64"), ("features", "float32", 3)])
ANY_TICKET = 2**64 - 1


@dataclass
class Stratum:
    """The pixels with the lowest tickets. Surplus ones are dropped now and then, not each time."""

    size: int
    population: int
    parts: list[Array]
    cutoff: int = ANY_TICKET

    def add(self, other: "Stratum") -> None:
        self.population += other.population
        self.parts += [part for part in other.parts if len(part)]
        if sum(map(len, self.parts)) > 1.5 * self.size or len(self.parts) > 1000:
            self.trim()

    def trim(self) -> Array:
        pixels = np.concatenate(self.parts)
        if len(pixels) > self.size:
            pixels = pixels[np.argpartition(pixels["ticket"], self.size)[: self.size]]
            self.cutoff = int(pixels["ticket"].max())
        self.parts = [pixels]
        return pixels


@dataclass(frozen=True)
class DrawSample(Reduction[list[Stratum]]):
    """Equal shares for convection, other cool cloud, and the warm rest, which is most pixels."""

    settings: Train
    cutoffs: tuple[int, ...] = (ANY_TICKET,) * len(sampling.STRATA)

    label = "sampling"
    ramp_up = True

    def summarise(self, batch: Batch) -> list[Stratum]:
        features = extract_features(batch, self.settings.max_zenith, self.settings.bbox).values
        labels = read_labels(batch, self.settings)
        labels[np.isnan(features[0] + features[1])] = MISSING_FLAG
        population, strata, tickets = sampling.draw(
            labels,
            features[2],
            batch.scenes.rows["time"].copy(),
            batch.tile.top,
            batch.tile.left,
            self.settings.seed << 32 | zlib.crc32(batch.scenes.sector.encode()),
            np.array(self.cutoffs, np.uint64),
        )
        summary = []
        for number in sampling.STRATA:
            chosen = np.flatnonzero(strata == number)
            pixels = np.empty(len(chosen), DRAWN)
            pixels["ticket"] = tickets.ravel()[chosen]
            pixels["features"] = np.stack([values.ravel()[chosen] for values in features], axis=1)
            size = self.settings.sample_size // len(sampling.STRATA)
            summary.append(Stratum(size, int(population[number]), [pixels]))
            summary[-1].trim()
        return summary

    def combine(self, total: list[Stratum], part: list[Stratum]) -> list[Stratum]:
        for stratum, more in zip(total, part, strict=True):
            stratum.add(more)
        return total

    def knowing(self, total: list[Stratum]) -> Self:
        return replace(self, cutoffs=tuple(stratum.cutoff for stratum in total))


@dataclass(frozen=True)
class Sample:
    features: Array
    labels: Array
    weights: Array
    """How many of the archive's pixels each one stands for."""

    @classmethod
    def of(cls, strata: list[Stratum]) -> Self:
        drawn = [stratum.trim() for stratum in strata]
        sizes = [len(pixels) for pixels in drawn]
        ordered = [pixels["features"][np.argsort(pixels["ticket"])] for pixels in drawn]
        weights = [s.population / max(size, 1) for s, size in zip(strata, sizes, strict=True)]
        labels = np.repeat(np.equal(sampling.STRATA, sampling.CONVECTIVE), sizes)
        return cls(np.concatenate(ordered), labels, np.repeat(weights, sizes))
