"""A stratified, weighted sample of labelled pixels, of a fixed size whatever the archive's."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from stormlens.kernels import sampling
from stormlens.kernels.features import FEATURES
from stormlens.kernels.jit import Array
from stormlens.kernels.parts import EXTENDED_FEATURES, NIGHT_FEATURES
from stormlens.kernels.tally import NOT_KNOWN
from stormlens.overshoot.labels import read_labels
from stormlens.overshoot.scan import extract_features
from stormlens.runtime.batches import Batch, Reduction
from stormlens.settings import Train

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


Strata = dict[tuple[str, int], Stratum]  # by part and number


@dataclass(frozen=True)
class DrawSample(Reduction[Strata]):
    """Equal shares for convection, other cool cloud, and the warm rest, which is most pixels."""

    settings: Train
    cutoffs: Mapping[tuple[str, int], int] = field(default_factory=dict)

    label = "sampling"
    ramp_up = True

    def summarise(self, batch: Batch) -> Strata:
        values = extract_features(batch, self.settings.max_zenith, self.settings.bbox, True).values
        features = dict(zip(EXTENDED_FEATURES, values, strict=True))
        labels, summary = read_labels(batch, self.settings, features["temperature"]), {}
        for part, names in features_of_parts(self.settings).items():
            cutoffs = [self.cutoffs.get((part, n), ANY_TICKET) for n in sampling.STRATA]
            population, strata, tickets = sampling.draw(
                np.where(np.isnan(sum(features[name] for name in names)), NOT_KNOWN, labels),
                features["temperature"],
                batch.scenes.rows["time"].copy(),
                batch.tile.top,
                batch.tile.left,
                self.settings.seed << 32 | zlib.crc32(batch.scenes.sector.encode()),
                np.array(cutoffs, np.uint64),
            )
            for number in sampling.STRATA:
                chosen = np.flatnonzero(strata == number)
                pixels = np.empty(len(chosen), [("ticket", "u8"), *((n, "f4") for n in names)])
                for name in pixels.dtype.names or ():
                    pixels[name] = features.get(name, tickets).ravel()[chosen]
                size = self.settings.sample_size // len(sampling.STRATA)
                summary[part, number] = Stratum(size, int(population[number]), [pixels])
                summary[part, number].trim()
        return summary

    def combine(self, total: Strata, part: Strata) -> Strata:
        for key, stratum in total.items():
            stratum.add(part[key])
        return total

    def knowing(self, total: Strata) -> Self:
        return replace(self, cutoffs={key: stratum.cutoff for key, stratum in total.items()})


def features_of_parts(settings: Train) -> dict[str, tuple[str, ...]]:
    by_day = EXTENDED_FEATURES if settings.feature_set == "extended" else FEATURES
    return {"day": by_day, "night": NIGHT_FEATURES}


@dataclass(frozen=True)
class Sample:
    features: dict[str, Array]
    labels: Array
    weights: Array
    """How many of the archive's pixels each one stands for."""

    @classmethod
    def of(cls, drawn: Strata, part: str) -> Self:
        strata = [drawn[part, number] for number in sampling.STRATA]
        kept = [stratum.trim() for stratum in strata]
        sizes = [len(pixels) for pixels in kept]
        pixels = np.concatenate([own[np.argsort(own["ticket"])] for own in kept])
        weights = [s.population / max(size, 1) for s, size in zip(strata, sizes, strict=True)]
        return cls(
            {name: pixels[name].copy() for name in (pixels.dtype.names or ())[1:]},
            np.repeat(np.equal(sampling.STRATA, sampling.CONVECTIVE), sizes),
            np.repeat(weights, sizes),
        )
