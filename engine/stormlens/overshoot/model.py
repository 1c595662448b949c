"""The model file: an Explainable Boosting Machine as one JSON document."""

import hashlib
import json
from datetime import date
from itertools import pairwise
from typing import Annotated, Any, Final, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, ValidationError, model_validator

from stormlens.archive.disk import replace_files
from stormlens.archive.storage import PathLike, local_path, read_small_file
from stormlens.errors import UsageError
from stormlens.kernels import ebm
from stormlens.kernels.features import FEATURES
from stormlens.kernels.jit import Array
from stormlens.settings import Frozen

FORMAT: Final = 1
KIND: Final = "stormlens overshooting-top model"
LARGEST_FILE_BYTES = 64 << 20
MOST_CUTS_OF_A_PAIR = 256
Bounded = Annotated[float, Field(ge=-1e6, le=1e6)]
Cuts = Annotated[list[Bounded], Field(max_length=4096)]


class Term(Frozen):
    """A curve of one feature, or a table of two."""

    features: list[str] = Field(min_length=1, max_length=2)
    cuts: list[Cuts]
    """For each feature, where its bins meet, rising. A value on a cut falls in the upper bin."""
    scores: list[Bounded] | list[list[Bounded]]
    """What each bin adds to the logit; the first feature picks the row."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name in self.features:
            if name not in FEATURES:
                raise ValueError(f"{name!r} is not one of the features {', '.join(FEATURES)}")
        if len(self.cuts) != len(self.features):
            raise ValueError("each feature needs one list of cuts")
        if len(self.cuts) == 2 and max(map(len, self.cuts)) > MOST_CUTS_OF_A_PAIR:
            raise ValueError(f"a pair may have {MOST_CUTS_OF_A_PAIR} cuts a feature")
        if any(low >= high for cuts in self.cuts for low, high in pairwise(cuts)):
            raise ValueError("cuts must rise")
        bins = tuple(len(cuts) + 1 for cuts in self.cuts)
        if np.array(self.scores, object).shape != bins:
            raise ValueError(f"its cuts call for {' x '.join(map(str, bins))} scores")
        return self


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
    """Labelled pixels on the training days."""
    sample: int
    """Of those, how many were fitted."""
    validation_csi: float
    settings: dict[str, JsonValue]
    fit_sha256: str | None = None
    """Of the scenes, the settings and the result. While it holds, `ot train` need not fit again."""


class Model(Frozen):
    kind: Literal["stormlens overshooting-top model"]
    format: Literal[1]
    threshold: float = Field(gt=0, lt=1)
    """A pixel is detected where its probability is above this."""
    training: Training | None = None
    intercept: Bounded
    terms: list[Term] = Field(min_length=1, max_length=12)

    @property
    def synthetic(self) -> bool:
        return bool(self.training and self.training.synthetic)

    def sha256(self) -> str:
        """Of the content, so that spacing, key order and fields added later do not change it."""
        content = self.model_dump(mode="json", exclude_defaults=True)
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def arrays(self) -> list[ebm.Term]:
        return [
            ([FEATURES.index(name) for name in term.features], term.cuts, np.array(term.scores))
            for term in self.terms
        ]

    def tables(self) -> ebm.Tables:
        return ebm.build_tables(len(FEATURES), self.intercept, self.arrays())

    def probability(self, brightness: Any, cool_contrast: Any, temperature: Any) -> Array:
        """The probability at these feature values, taken as float32; NaN where one is NaN."""
        features = np.broadcast_arrays(brightness, cool_contrast, temperature)
        flat = tuple(np.array(feature, np.float32).ravel() for feature in features)
        steps = ebm.probability_steps(flat, self.tables()).reshape(features[0].shape)
        return np.where(steps == ebm.MISSING_PROBABILITY, np.nan, steps / ebm.PROBABILITY_STEPS)

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"

    def save(self, path: PathLike) -> None:
        replace_files({local_path(path): self.to_bytes()})


def load_model(path: PathLike) -> Model:
    """Read and check a model file."""
    file = local_path(path)
    return parse_model(read_small_file(file, "a model", LARGEST_FILE_BYTES), str(file))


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
