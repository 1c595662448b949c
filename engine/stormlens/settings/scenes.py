"""The settings of the commands that ingest, measure fields, check and run."""

import math
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stormlens.settings.shared import (
    SOME,
    Compute,
    Flags,
    Frozen,
    Level,
    Range,
    Run,
    Sides,
    Write,
    listed,
)
from stormlens.settings.times import Time


def _relation(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if len(numbers) != 2 or numbers[1] > 5:
        raise ValueError("give the factor and then the exponent, such as 200,1.6")
    return numbers


def _in_degrees(angle: float) -> float:
    eighths = angle / math.pi * 24
    if angle and abs(angle) < 7 and abs(eighths - round(eighths)) < 0.01:
        raise ValueError("give degrees, not radians")
    return angle


def _known_feature(name: Any) -> Any:
    if name not in (names := get_args(FeatureName)):
        raise ValueError(f"there is no feature {name}; choose from {', '.join(names)}")
    return name


FeatureName = Literal[
    "contrast",
    "dissimilarity",
    "homogeneity",
    "ASM",
    "energy",
    "correlation",
    "mean",
    "variance",
    "entropy",
]
Feature = Annotated[FeatureName, BeforeValidator(_known_feature)]
Angle = Annotated[float, Field(ge=-360, le=360), AfterValidator(_in_degrees)]


class IngestMrms(Run):
    cloud_height: float = Field(10.0, ge=0, le=25)
    """Cloud-top height in km for the parallax correction; 0 turns it off."""
    flags: Flags = (6, 7, 96)
    """PrecipFlag values that count as convection."""
    replace: bool = False
    """Label every labelled scene again, which allows other settings."""


class IngestRadar(Write):
    variable: str | None = None
    """That of the rain or reflectivity, where a file has several."""
    units: str | None = None
    """Its units, where the file's are missing or wrong: mm/h, mm, dBZ and the like."""
    accumulation: float | None = Field(None, ge=0.01, le=1e5)
    """Minutes over which a depth of rain has gathered. Default: by its time bounds."""
    z_r: Annotated[
        tuple[Annotated[float, Field(ge=0.5, le=1e4)], ...],
        BeforeValidator(listed),
        AfterValidator(_relation),
    ] = (200.0, 1.6)
    """A,B of Z = A R^B, which turns reflectivity into rain."""
    no_echo: float = Field(0.0, ge=-100, le=50)
    """Reflectivity of at most so many dBZ is dry."""


class Cooccurrence(Frozen):
    window: Sides = (7, 7)
    """Pixels along each side of a window, or ROWS,COLUMNS."""
    stride: Sides = (1, 1)
    """Pixels from one window to the next. The window's own size gives tiles."""
    levels: int = Field(32, ge=2, le=256)
    """Grey levels."""
    value_range: Range | None = None
    """LOW,HIGH: cut into equal levels, with values outside clipped."""
    features: Annotated[tuple[Feature, ...], SOME] = get_args(FeatureName)
    """Those to compute."""
    distances: Annotated[tuple[Annotated[int, Field(ge=1, le=1024)], ...], SOME] = (1,)
    """Between the pixels of a pair. Each has its own result."""
    angles: Annotated[tuple[Angle, ...], SOME] = (0, 45, 90, 135)
    """In degrees, from the right towards the rows below."""
    symmetric: bool = True
    """Count each pair in both orders."""
    combine: Literal["pooled", "mean", "separate"] = "pooled"
    """The angles' pairs in one matrix, the mean of their features, or each by itself."""


class OfVariable(Write):
    variable: str
    """As stormlens.open names it, such as temperature or reflectance."""


class Texture(Cooccurrence, OfVariable):
    pass


class Segment(OfVariable):
    above: Level | None = None
    """Objects are where the smoothed variable is at least this, around its maxima."""
    below: Level | None = None
    """Or at most this, around its minima. Default for temperature: 235."""
    smoothing: float = Field(1.0, ge=0, le=100)
    """Standard deviation of a Gaussian, in pixels; 0 turns it off."""
    min_distance: int | None = Field(None, ge=1, le=1024)
    """A marker is the extreme within so many rows and columns. Default: 10."""
    prominence: float | None = Field(None, ge=1e-30, le=1e30)
    """Instead: it stands out by so much from the pass to any stronger one."""
    connectivity: int = Field(1, ge=1, le=2)
    """1: pixels join along edges. 2: at corners too."""
    min_area: int = Field(1, ge=1)
    """Leave out objects of fewer pixels."""

    @model_validator(mode="after")
    def _has_one_of_each(self) -> Self:
        for one, other in (("above", "below"), ("min_distance", "prominence")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise ValueError(f"give either {one} or {other}")
        return self


class Check(Run):
    drop: bool = False
    """Give up the pixels that are damaged, which then count as missing."""


class Demo(Compute):
    concepts: bool = True
    """Also discover concepts in synthetic radar, where the torch extra is installed."""


class Bench(Run):
    seconds: float = Field(2.0, ge=0.01, le=3600)
    """About how long each measurement lasts."""


class RunJob(Compute):
    """Where it is said here how to compute, that replaces what the job file says."""

    now: Time | None = None
    """Replay the job as of this time, UTC. Default: the present."""
    dry_run: bool = False
    """Print the plan, with each step's scenes and size, and write nothing."""
