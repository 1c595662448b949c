"""A file of edits: what each can say, and what is wrong with one."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from stormlens.archive.storage import PathLike
from stormlens.kernels.parts import EXTENDED_FEATURES
from stormlens.readers.user_toml import TomlFile, read_toml
from stormlens.settings import Frozen, first_mistake, nearest

MOST_EDITS = 1000
Number = Annotated[float, Field(strict=True, ge=-1e6, le=1e6)]
End = Number | Literal["minimum", "maximum"] | dict[str, Number]
Bins = Annotated[list[Annotated[int, Field(strict=True, ge=1)]], Field(min_length=2, max_length=2)]
OWN_KEYS = {
    "flatten": ("to", "along"),
    "scale": ("by",),
    "shift": ("by",),
    "set": ("to",),
    "monotone": ("direction", "along"),
}


def _as_name(term: Any) -> Any:
    return " and ".join(map(str, term)) if isinstance(term, list) else term


class Change(Frozen):
    term: Annotated[str, BeforeValidator(_as_name, json_schema_input_type=str | list[str])]
    """A feature, or two: "brightness and temperature"."""
    part: Literal["day", "night"] = "day"
    action: Literal["flatten", "scale", "shift", "set", "monotone"]
    by: Number | None = None
    """The factor of scale, or the amount of shift."""
    to: Number | Literal["left", "right", "mean"] | None = None
    """The score of set. For flatten: that of the bin beside the range, or the range's mean."""
    direction: Literal["rising", "falling"] | None = None
    """Of monotone."""
    along: str | None = None
    """In a pair, the feature along which to flatten or to make monotone."""
    above: End | None = None
    """Only from this value on. In a pair: { brightness = 50 }."""
    below: End | None = None
    """Only under this value, or left of the curve's "minimum" or "maximum"."""
    bins: Bins | None = None
    """Instead: only a curve's [FIRST, LAST] bins, counted from 1."""
    why: str | None = Field(None, max_length=2000)
    """Kept in the model, and shown by `ot explain`."""

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        own = OWN_KEYS[self.action]
        for key in ("by", "to", "direction", "along"):
            if getattr(self, key) is not None and key not in own:
                raise ValueError(f"{self.action} takes {own[0]}, and not {key}")
        if self.action != "flatten" and getattr(self, own[0]) is None:
            raise ValueError(f"{self.action} needs {own[0]}")
        if self.to is not None and isinstance(self.to, str) != (self.action == "flatten"):
            raise ValueError('set takes a number as to, and flatten "left", "right" or "mean"')
        if self.bins and (self.above is not None or self.below is not None):
            raise ValueError("give either bins, or above and below")
        return self

    @property
    def features(self) -> list[str]:
        return sorted(word for word in self.term.lower().replace(",", " ").split() if word != "and")


class Changes(Frozen):
    edits: list[Change] = Field(min_length=1, max_length=MOST_EDITS)
    """Applied in order."""


def read_edits(path: PathLike) -> tuple[TomlFile, list[Change]]:
    file = read_toml(path, "a file of edits", "edit")
    tables = file.document.get("edits")
    for key in file.document.keys() - {"edits"}:
        belongs = f"{key} belongs to an edit, under the line [[edits]]."
        unknown = f"There is no table or key {key}. Each edit stands under the line [[edits]]."
        raise file.mistake(0, key, belongs if nearest(key, Change.model_fields, 1) else unknown)
    if not isinstance(tables, list) or not tables or any(type(own) is not dict for own in tables):
        raise file.mistake(0, "edits", "It needs edits, each under the line [[edits]].")
    if len(tables) > MOST_EDITS:
        raise file.mistake(0, "", f"A file may have {MOST_EDITS:,} edits.")
    return file, [_change(file, number, own) for number, own in enumerate(tables, 1)]


def _change(file: TomlFile, number: int, table: dict[str, Any]) -> Change:
    try:
        change = Change.model_validate(table)
    except ValidationError as error:
        raise file.mistake(number, *first_mistake(Change, table, error)) from None
    for word in change.features:
        if word not in EXTENDED_FEATURES:
            meant = nearest(word, EXTENDED_FEATURES)
            message = f"There is no feature {word[:80]!r}. Did you mean {meant}?"
            raise file.mistake(number, "term", message)
    return change


def recorded(changes: list[Change]) -> list[dict[str, Any]]:
    return [change.model_dump(mode="json", exclude_none=True) for change in changes]
