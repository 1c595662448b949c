"""The model file: an Explainable Boosting Machine as one JSON document."""

import hashlib
import json
import math
import os
from collections.abc import Mapping
from datetime import date
from itertools import pairwise
from typing import Annotated, Any, Final, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, ValidationError, model_validator

from stormlens.archive.disk import replace_files
from stormlens.archive.storage import PathLike, local_path, read_small_file
from stormlens.archive.store import is_store
from stormlens.errors import UsageError
from stormlens.kernels import ebm
from stormlens.kernels.features import FEATURES
from stormlens.kernels.jit import Array
from stormlens.kernels.parts import EXTENDED_FEATURES, NIGHT_FEATURES
from stormlens.settings import Frozen

FORMAT: Final = 2
KIND: Final = "stormlens overshooting-top model"
LARGEST_FILE_BYTES = 64 << 20
MOST_CUTS, MOST_CUTS_OF_A_PAIR = 4096, 256
LARGEST_SCORE = 1e6
Bounded = Annotated[float, Field(ge=-LARGEST_SCORE, le=LARGEST_SCORE)]
Count = Annotated[int, Field(ge=0, le=10**18)]
Threshold = Annotated[
    float, Field(gt=0, lt=1, description="A pixel is detected where its probability is above this.")
]
Cuts = Annotated[list[Bounded], Field(max_length=MOST_CUTS)]


class Term(Frozen):
    """A curve of one feature, or a table of two."""

    features: list[str] = Field(min_length=1, max_length=2)
    cuts: list[Cuts]
    """For each feature, where its bins meet, rising. A value on a cut falls in the upper bin."""
    scores: list[Bounded] | list[list[Bounded]]
    """What each bin adds to the logit; the first feature picks the row."""
    pixels: list[Count] | list[list[Count]] | None = None
    """How many pixels of the training days each bin has, estimated from the sample."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name in self.features:
            if name not in EXTENDED_FEATURES:
                raise ValueError(
                    f"{name!r} is not one of the features {', '.join(EXTENDED_FEATURES)}"
                )
        if len(self.cuts) != len(self.features):
            raise ValueError("each feature needs one list of cuts")
        if len(self.cuts) == 2 and max(map(len, self.cuts)) > MOST_CUTS_OF_A_PAIR:
            raise ValueError(f"a pair may have {MOST_CUTS_OF_A_PAIR} cuts a feature")
        if any(low >= high for cuts in self.cuts for low, high in pairwise(cuts)):
            raise ValueError("cuts must rise")
        for name, values in (("scores", self.scores), ("pixels", self.pixels)):
            if values is not None and np.array(values, object).shape != self.shape:
                raise ValueError(f"its cuts call for {' x '.join(map(str, self.shape))} {name}")
        return self

    @property
    def name(self) -> str:
        return " and ".join(self.features)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(cuts) + 1 for cuts in self.cuts)

    def bins_of(self, features: Mapping[str, Array]) -> tuple[Array, ...]:
        """An index into the scores."""
        sides = zip(self.features, self.cuts, strict=True)
        return tuple(np.searchsorted(cuts, features[name], "right") for name, cuts in sides)

    def density(self, features: Mapping[str, Array], weights: Array | None = None) -> Array:
        """The pixels in each bin, of flat features with no NaN."""
        places = np.ravel_multi_index(self.bins_of(features), self.shape)
        return np.bincount(places, weights, math.prod(self.shape)).reshape(self.shape)


Terms = Annotated[list[Term], Field(min_length=1, max_length=32)]


class Part(Frozen):
    """Terms that decide a pixel together."""

    threshold: Threshold
    intercept: Bounded
    terms: Terms

    @property
    def features(self) -> tuple[str, ...]:
        """Those that a pixel must have."""
        used = {name for term in self.terms for name in term.features}
        return FEATURES if used <= set(FEATURES) else EXTENDED_FEATURES

    def arrays(self) -> list[ebm.Term]:
        return [
            (list(map(self.features.index, term.features)), term.cuts, np.array(term.scores))
            for term in self.terms
        ]

    def tables(self) -> ebm.Tables:
        return ebm.build_tables(len(self.features), self.intercept, self.arrays())

    def probability(self, **features: Any) -> Array:
        """The probability at these feature values, taken as float32; NaN where one is NaN."""
        if lacking := [name for name in self.features if name not in features]:
            raise UsageError(f"This part of the model also needs {', '.join(lacking)}.")
        values = np.broadcast_arrays(*(features[name] for name in self.features))
        flat = tuple(np.array(feature, np.float32).ravel() for feature in values)
        steps = ebm.probability_steps(flat, self.tables()).reshape(values[0].shape)
        return np.where(steps == ebm.MISSING_PROBABILITY, np.nan, steps / ebm.PROBABILITY_STEPS)


class NightPart(Part):
    """It decides where the sun is too low, from channel 13 alone."""

    @model_validator(mode="after")
    def _needs_no_sun(self) -> Self:
        for term in self.terms:
            if not set(term.features) <= set(NIGHT_FEATURES):
                raise ValueError(f"{term.name} needs the sun")
        return self

    @property
    def features(self) -> tuple[str, ...]:
        return NIGHT_FEATURES


class Revision(Frozen):
    """One run of `ot edit`."""

    parent_sha256: str
    edits: list[dict[str, JsonValue]]
    threshold_days: list[date]
    """These picked the edited parts' thresholds again. With none, they are the parent's."""


class Training(Frozen):
    """Days run from 12 UTC to 12 UTC, and are named by the date on which they start."""

    version: str
    synthetic: bool
    """Whether the scenes were generated."""
    training_days: list[date]
    validation_days: list[date]
    """These picked the threshold."""
    test_days: list[date]
    """These were in the archive, and were not looked at."""
    pixels: int
    """Labelled pixels in daylight on the training days."""
    sample: int
    """Of those, how many were fitted."""
    validation_csi: float
    """Of the day part, as it was fitted."""
    night_validation_csi: float | None = None
    """Of the night part, on the pixels of all hours."""
    settings: dict[str, JsonValue]
    fit_sha256: str | None = None
    """Of the scenes, the settings and the result. While it holds, `ot train` need not fit again."""


class Model(Frozen):
    """Its own threshold, intercept and terms are those of the day part."""

    kind: Literal["stormlens overshooting-top model"]
    format: Literal[1, 2]
    threshold: Threshold
    training: Training | None = None
    revisions: tuple[Revision, ...] = ()
    intercept: Bounded
    terms: Terms
    night: NightPart | None = None

    @property
    def synthetic(self) -> bool:
        return bool(self.training and self.training.synthetic)

    @property
    def day(self) -> Part:
        return Part.model_construct(**{name: getattr(self, name) for name in Part.model_fields})

    @property
    def parts(self) -> dict[str, Part]:
        return {"day": self.day, **({"night": self.night} if self.night else {})}

    def with_parts(self, parts: Mapping[str, Part]) -> Self:
        night = {"night": parts["night"]} if "night" in parts else {}
        return self.model_copy(update=dict(parts.get("day", self.day)) | night)

    def seen_days(self) -> dict[str, list[date]]:
        """By split. A day of both counts as a training day."""
        picking = [day for revision in self.revisions for day in revision.threshold_days]
        if not self.training:
            return {"validation": picking}
        validation = [*self.training.validation_days, *picking]
        return {"validation": validation, "training": self.training.training_days}

    def sha256(self) -> str:
        """Of the content, so that spacing, key order and fields added later do not change it."""
        content = self.model_dump(mode="json", exclude_defaults=True)
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def probability(
        self, brightness: Any, cool_contrast: Any, temperature: Any, **more: Any
    ) -> Array:
        """The day part's."""
        paper = dict(zip(FEATURES, (brightness, cool_contrast, temperature), strict=True))
        return self.day.probability(**paper, **more)

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"

    def save(self, path: PathLike) -> None:
        replace_files({local_path(path): self.to_bytes()})


def load_model(path: PathLike) -> Model:
    """Read and check a model file."""
    file = local_path(path)
    return parse_model(read_small_file(file, "a model", LARGEST_FILE_BYTES), str(file))


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def model_to_replace(output: PathLike, edited: bool) -> Model | None:
    """For a command to ask before its work. Only an `edited` model replaces an edited one."""
    path = local_path(output)
    if is_store(path.parent):
        raise UsageError(f"{path} lies in a store, which it would damage. Choose another output.")
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"{folder} is not a folder that can be written to. Choose another output.")
    try:
        earlier = load_model(path) if path.exists() else None
    except UsageError:
        message = f"{path} exists and is not a valid model. Choose another output."
        raise UsageError(message) from None
    if earlier and bool(earlier.revisions) != edited:
        kind = "an edited" if earlier.revisions else "an unedited"
        raise UsageError(f"{path} is {kind} model, which would be lost. Choose another output.")
    return earlier


def parse_model(text: bytes, file: str) -> Model:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not a model: it is not JSON ({error}).") from None
    if not isinstance(content, dict) or content.get("kind") != KIND:
        raise UsageError(f"{file} is not a model. Make one with `stormlens ot train`.")
    if isinstance(content.get("format"), int) and content["format"] > FORMAT:
        raise UsageError(f"{file} has format {content['format']}. Upgrade stormlens to read it.")
    try:
        return Model.model_validate(content)
    except ValidationError as error:
        mistake = max(error.errors(), key=lambda mistake: len(mistake["loc"]))
    place = ".".join(str(part) for part in mistake["loc"] if "[" not in str(part))
    cause = mistake["msg"].removeprefix("Value error, ")
    raise UsageError(f"{file} cannot be used: at {place}, {cause[0].lower()}{cause[1:]}.")
