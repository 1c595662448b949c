"""What each command can be told. Flags, keywords and job files all come from these models."""

import difflib
import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from stormlens.errors import UsageError

SECTOR_NAME = r"G\d\d-(?:M1|M2|C|F)"
MAX_VISIBLE_ZENITH_DEG = 80.0
MOST_LISTED = 64


def _iso_time(value: Any) -> Any:
    """Only ISO 8601: pydantic alone would read 20190728 as seconds since 1970."""
    try:
        return value if isinstance(value, date | None) else datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError("write a time as 2019-07-28 or 2019-07-28T11:47") from None


def _in_utc(value: datetime) -> datetime:
    if not 1900 < value.year < 3000:
        raise ValueError("the year is out of range")
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def _comma_separated(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _valid_box(box: tuple[float, ...]) -> tuple[float, ...]:
    if len(box) != 4 or not -90 <= box[1] < box[3] <= 90 or max(map(abs, box)) > 360:
        raise ValueError("give WEST,SOUTH,EAST,NORTH in degrees, with south below north")
    if box[0] == box[2]:
        raise ValueError("west and east are the same")
    return box


def _valid_sector(name: str) -> str:
    if not re.fullmatch(SECTOR_NAME, name.upper()):
        raise ValueError("name a sector like G16-M1, G16-C or G16-F")
    return name.upper()


def _listed(value: Any) -> Any:
    value = _comma_separated(value.tolist() if hasattr(value, "tolist") else value)
    return value if isinstance(value, Iterable) else [value]


def _both_sides(sides: tuple[int, ...]) -> tuple[int, ...]:
    if len(sides) not in (1, 2):
        raise ValueError("give one number, or rows and columns")
    return sides[0], sides[-1]


def _rising(ends: tuple[float, ...]) -> tuple[float, ...]:
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError("give the lowest value and then a higher one")
    return ends


def _some(values: Any) -> Any:
    listed = list(_listed(values))
    if not 1 <= len(listed) <= MOST_LISTED or any(listed.count(value) > 1 for value in listed):
        raise ValueError(f"give 1 to {MOST_LISTED}, each once")
    return listed


def _in_degrees(angle: float) -> float:
    eighths = angle / math.pi * 24
    if angle and abs(angle) < 7 and abs(eighths - round(eighths)) < 0.01:
        raise ValueError("give degrees, not radians")
    return angle


def _known_feature(name: Any) -> Any:
    if name not in (names := get_args(FeatureName)):
        raise ValueError(f"there is no feature {name}; choose from {', '.join(names)}")
    return name


_SOME = BeforeValidator(_some)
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
Level = Annotated[float, Field(ge=-1e30, le=1e30)]
Sides = Annotated[
    tuple[Annotated[int, Field(ge=1, le=4096)], ...],
    BeforeValidator(_listed, json_schema_input_type=int | list[int]),
    AfterValidator(_both_sides),
]
Range = Annotated[tuple[Level, ...], BeforeValidator(_listed), AfterValidator(_rising)]
Time = Annotated[datetime, BeforeValidator(_iso_time), AfterValidator(_in_utc)]
Box = Annotated[tuple[float, ...], BeforeValidator(_comma_separated), AfterValidator(_valid_box)]
Flags = Annotated[
    tuple[Annotated[int, Field(ge=1, le=255)], ...],
    BeforeValidator(_comma_separated),
    AfterValidator(lambda flags: tuple(sorted(set(flags)))),
    Field(min_length=1),
]
Zenith = Annotated[float, Field(gt=0, le=MAX_VISIBLE_ZENITH_DEG)]


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class Compute(Frozen):
    workers: int | None = Field(None, ge=1, le=1024)
    """Threads on this machine, or readers of each GPU. Default: a few more than the cores."""
    scheduler: str | None = None
    """Address or scheduler file of a Dask cluster to run on instead."""
    device: Literal["cpu", "gpu"] = "cpu"
    """Where kernels run. gpu takes every visible GPU, or those of the cluster."""

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: Any, info: ValidationInfo) -> Any:
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError("it is not a switch")
        return value


class Run(Compute):
    """The settings of every command that goes through scenes."""

    start: Time | None = None
    """First time to take, UTC."""
    end: Time | None = None
    """Time to stop before, UTC."""
    every: float | None = Field(None, ge=0.01, le=1e7)
    """Take one scene of a sector in so many minutes."""
    bbox: Box | None = None
    """WEST,SOUTH,EAST,NORTH in degrees."""
    sector: Annotated[str, AfterValidator(_valid_sector)] | None = None
    """Take one sector only, such as G16-M1."""
    batch_scenes: int | None = Field(None, ge=1, le=4096)
    """Scenes in a task. Changes speed and memory, never results."""
    tile_size: int = Field(2048, ge=1)
    """Side in 2 km pixels of the tiles that a large scene is worked in."""

    @model_validator(mode="after")
    def _window_is_not_empty(self) -> Self:
        if self.start and self.end and self.start >= self.end:
            raise ValueError("start must come before end, which is exclusive")
        return self


class Write(Run):
    """The settings of every command that makes a store."""

    chunk_size: int | None = Field(None, ge=1)
    """Side in 2 km pixels of a new sector's chunks."""
    chunk_scenes: int | None = Field(None, ge=1, le=4096)
    """Scenes in a chunk of a new sector."""


class IngestMrms(Run):
    cloud_height: float = Field(10.0, ge=0, le=25)
    """Cloud-top height in km for the parallax correction; 0 turns it off."""
    flags: Flags = (6, 7, 96)
    """PrecipFlag values that count as convection."""
    replace: bool = False
    """Label every labelled scene again, which allows other settings."""


class Decide(Run):
    """The settings of every command that runs a detector."""

    max_zenith: Zenith = 65.0
    """A model assesses pixels up to this solar zenith angle, in degrees."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """Probability above which a pixel is detected. Default: the model's own."""


class Detect(Decide, Write):
    pass


class Label(Run):
    """The settings of every command that reads labels."""

    mask_warm_labels: bool = False
    """Set labels to 0 where channel 13 is above 250 K, as the paper does. It hides misses."""


class Verify(Label, Decide):
    pass


class Train(Label):
    max_zenith: Zenith = 65.0
    """Learn from pixels up to this solar zenith angle, in degrees."""
    validation_share: float = Field(0.2, gt=0, lt=1)
    """Share of the days that picks the threshold."""
    test_share: float = Field(0.2, ge=0, lt=1)
    """Share of the days that is left unseen, for verification."""
    validate_from: Time | None = None
    """Instead of shares: fit on the days before this date, and validate on the rest."""
    sample_size: int = Field(300_000, ge=300, le=50_000_000)
    """Most pixels to fit on."""
    bags: int = Field(8, ge=1, le=100)
    """Boosting runs to average (interpret's outer_bags)."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the split, the sample and the fit."""

    @model_validator(mode="after")
    def _days_are_left(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("the validation and test shares leave no day to fit on")
        return self


class Cooccurrence(Frozen):
    window: Sides = (7, 7)
    """Pixels along each side of a window, or ROWS,COLUMNS."""
    stride: Sides = (1, 1)
    """Pixels from one window to the next. The window's own size gives tiles."""
    levels: int = Field(32, ge=2, le=256)
    """Grey levels."""
    value_range: Range | None = None
    """LOW,HIGH: cut into equal levels, with values outside clipped."""
    features: Annotated[tuple[Feature, ...], _SOME] = get_args(FeatureName)
    """Those to compute."""
    distances: Annotated[tuple[Annotated[int, Field(ge=1, le=1024)], ...], _SOME] = (1,)
    """Between the pixels of a pair. Each has its own result."""
    angles: Annotated[tuple[Angle, ...], _SOME] = (0, 45, 90, 135)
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


class Bench(Run):
    seconds: float = Field(2.0, ge=0.01, le=3600)
    """About how long each measurement lasts."""


class RunJob(Compute):
    """Where it is said here how to compute, that replaces what the job file says."""

    now: Time | None = None
    """Replay the job as of this time, UTC. Default: the present."""
    dry_run: bool = False
    """Print the plan, with each step's scenes and size, and write nothing."""


Settings = TypeVar("Settings", bound=Frozen)


def parse(model: type[Settings], given: Mapping[str, Any]) -> Settings:
    """Validate settings, and word the first mistake as one line."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise UsageError(first_mistake(model, given, error)[1]) from None


def first_mistake(
    model: type[Frozen], given: Mapping[str, Any], error: ValidationError
) -> tuple[str, str]:
    """Its key, if it has one, and a sentence. A mistyped key comes before the lack it causes."""
    mistake = min(error.errors(), key=lambda mistake: mistake["type"] != "extra_forbidden")
    message = mistake["msg"].removeprefix("Value error, ")
    if not mistake["loc"]:
        return "", f"{message}."
    name = str(mistake["loc"][0])
    if mistake["type"] == "extra_forbidden":
        return (
            name,
            f"There is no setting {name}. Did you mean {nearest(name, model.model_fields)}?",
        )
    if name not in given:
        return name, f"{name} is missing."
    shown = repr(given[name])
    shown = shown if len(shown) < 100 else f"that long {type(given[name]).__name__}"
    return name, f"{name} cannot be {shown}: {message[0].lower()}{message[1:]}."


def nearest(word: str, words: Iterable[str], cutoff: float = 0.0) -> str:
    """Empty if none is as alike as `cutoff`."""
    return "".join(difflib.get_close_matches(word.lower()[:100], list(words), 1, cutoff))
