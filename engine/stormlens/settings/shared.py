"""The settings that commands share, the forms of their values, and how mistakes are worded."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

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
from stormlens.settings.times import Time as Time  # the other settings take it from here

SECTOR_NAME = r"(?:G\d\d-(?:M1|M2|C|F)|RADAR)"
MAX_VISIBLE_ZENITH_DEG = 80.0
MOST_LISTED = 64


def _path_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else value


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


def listed(value: Any) -> Any:
    value = _comma_separated(value.tolist() if hasattr(value, "tolist") else value)
    return value if isinstance(value, Iterable) else [value]


def _place(degrees: tuple[float, ...]) -> tuple[float, ...]:
    if len(degrees) != 2 or abs(degrees[0]) > 90 or abs(degrees[1]) > 360:
        raise ValueError("give LATITUDE,LONGITUDE in degrees")
    return degrees


def _both_sides(sides: tuple[int, ...]) -> tuple[int, ...]:
    if len(sides) not in (1, 2):
        raise ValueError("give one number, or rows and columns")
    return sides[0], sides[-1]


def _rising(ends: tuple[float, ...]) -> tuple[float, ...]:
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError("give the lowest value and then a higher one")
    return ends


def _some(values: Any) -> Any:
    given = list(listed(values))
    if not 1 <= len(given) <= MOST_LISTED or any(given.count(value) > 1 for value in given):
        raise ValueError(f"give 1 to {MOST_LISTED}, each once")
    return given


SOME = BeforeValidator(_some)
Level = Annotated[float, Field(ge=-1e30, le=1e30)]
_LISTED_SIDES = BeforeValidator(listed, json_schema_input_type=int | list[int])
Sides = Annotated[
    tuple[Annotated[int, Field(ge=1, le=4096)], ...], _LISTED_SIDES, AfterValidator(_both_sides)
]
LongSides = Annotated[
    tuple[Annotated[int, Field(ge=1)], ...], _LISTED_SIDES, AfterValidator(_both_sides)
]
Range = Annotated[tuple[Level, ...], BeforeValidator(listed), AfterValidator(_rising)]
Place = Annotated[tuple[float, ...], BeforeValidator(listed), AfterValidator(_place)]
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
    scheduler: Annotated[str | None, BeforeValidator(_path_as_text)] = None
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


class Select(Compute):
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

    @model_validator(mode="after")
    def _window_is_not_empty(self) -> Self:
        if self.start and self.end and self.start >= self.end:
            raise ValueError("start must come before end, which is exclusive")
        return self


class Run(Select):
    batch_scenes: int | None = Field(None, ge=1, le=4096)
    """Scenes in a task. Changes speed and memory, never results."""
    tile_size: int = Field(2048, ge=1)
    """Side in 2 km pixels of the tiles that a large scene is worked in."""


HOW_NOT_WHAT = {*Compute.model_fields, "batch_scenes", "tile_size"}


class Write(Run):
    """The settings of every command that makes a store."""

    chunk_size: int | None = Field(None, ge=1)
    """Side in 2 km pixels of a new sector's chunks."""
    chunk_scenes: int | None = Field(None, ge=1, le=4096)
    """Scenes in a chunk of a new sector."""


def parse[Settings: Frozen](model: type[Settings], given: Mapping[str, Any]) -> Settings:
    """Validate settings, and word the first mistake as one line."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise UsageError(first_mistake(model, given, error)[1]) from None


def part_of[Settings: Frozen](model: type[Settings], whole: Frozen) -> Settings:
    return model(**{name: getattr(whole, name) for name in model.model_fields})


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
