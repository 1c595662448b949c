"""The settings of the commands about overshooting tops."""

import os
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stormlens.settings.shared import SOME, Place, Run, Time, Write, Zenith, listed

FeatureSet = Literal["paper", "extended"]
INFRARED_WINDOW = "infrared-window"  # as a contender
TROPOPAUSE_RANGE_K = (170, 260)


def _kelvin_or_file(given: Any) -> Any:
    given = os.fspath(given) if isinstance(given, os.PathLike) else given
    with suppress(ValueError, TypeError):
        given = float(str(given).strip().rstrip("Kk").replace(",", "."))
    low, high = TROPOPAUSE_RANGE_K
    if not (low <= given <= high if isinstance(given, float) else isinstance(given, str) and given):
        raise ValueError(f"give {low} to {high} kelvin, or a netCDF file")
    return given


def _row_and_column(numbers: tuple[int, ...]) -> tuple[int, ...]:
    if len(numbers) != 2 or min(numbers) < 0:
        raise ValueError("give ROW,COLUMN, counted from 0")
    return numbers


class Features(Write):
    feature_set: FeatureSet = "paper"
    """The paper's three features, or those and five of channel 13."""


class ByModel(Run):
    """The settings of every command that runs a model."""

    max_zenith: Zenith = 65.0
    """A model's day part assesses pixels up to this solar zenith angle, in degrees."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """Probability above which a pixel is detected. Default: each part's own."""
    part: Literal["both", "day", "night"] = "both"
    """Of a model. day leaves a low sun unassessed; night uses channel 13 alone, at any hour."""


class Decide(ByModel):
    """The settings of every command that runs a detector."""

    tropopause: Annotated[float | str, BeforeValidator(_kelvin_or_file)] | None = None
    """For the infrared-window method: its temperature in K, or CF netCDF files of it."""
    tropopause_variable: str | None = None
    """The tropopause's variable, where its files have several."""


class Detect(Decide, Write):
    pass


class Label(Run):
    """The settings of every command that reads labels."""

    mask_warm_labels: bool = False
    """Set labels to 0 where channel 13 is above 250 K, as the paper does. It hides misses."""


class Judge(Label, Decide):
    pass


class Compare(Judge):
    windows: Annotated[tuple[Annotated[int, Field(ge=1, le=255)], ...], SOME] = (3, 9, 27)
    """Sides of the fractions skill score's windows, in pixels."""
    tolerances: Annotated[tuple[Annotated[float, Field(gt=0, le=100)], ...], SOME] = (5, 10, 20)
    """Distances in km within which a detection and radar count as a hit."""


class Verify(Compare):
    detail: bool = True
    """Score probabilities and neighbourhoods too. Without, a GPU sends back only counts."""


class Learn(Label):
    """The settings of every command that fits a model's parts, or picks their thresholds."""

    max_zenith: Zenith = 65.0
    """The day part learns from pixels up to this solar zenith angle, in degrees."""


class Train(Learn):
    feature_set: FeatureSet = "paper"
    """The day part's features: the paper's three, or those and five of channel 13."""
    validation_share: float = Field(0.2, gt=0, lt=1)
    """Share of the days that picks the threshold."""
    test_share: float = Field(0.2, ge=0, lt=1)
    """Share of the days that is left unseen, for verification."""
    validate_from: Time | None = None
    """Instead of shares: fit on the days before this date, and validate on the rest."""
    sample_size: int = Field(300_000, ge=300, le=50_000_000)
    """Most pixels to fit each part on."""
    fitter: Literal["newton", "interpret"] = "newton"
    """Smooth terms by Newton steps, in seconds; or the paper's boosted trees, in minutes."""
    bags: int = Field(8, ge=1, le=100)
    """Boosting runs that the interpret fitter averages."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the split, the sample and the fit."""

    @model_validator(mode="after")
    def _days_are_left(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("the validation and test shares leave no day to fit on")
        return self


class Edit(Label):
    max_zenith: Zenith | None = None
    """The day part is scored up to this solar zenith angle. Default: as it was trained."""


class Explain(ByModel):
    time: Time | None = None
    """When the scene to explain was taken, UTC. Needed where there are several."""
    at: Place | None = None
    """The point to explain, as LATITUDE,LONGITUDE. Default: the most probable top."""
    pixel: (
        Annotated[tuple[int, ...], BeforeValidator(listed), AfterValidator(_row_and_column)] | None
    ) = None
    """Instead: the point's ROW,COLUMN, as in a catalogue."""

    @model_validator(mode="after")
    def _names_one_point(self) -> Self:
        if self.at and self.pixel:
            raise ValueError("give either at or pixel")
        return self


class Catalog(Run):
    surface_temperature: float = Field(300.0, ge=250, le=330)
    """With the lapse rate, this turns a top's temperature into its height."""
    lapse_rate: float = Field(7.0, ge=3, le=10)
    """K of cooling for each km of height."""
    max_gap: float = Field(16.0, ge=0, le=180)
    """Minutes after which a track that was not seen again ends."""
    max_speed: float = Field(35.0, ge=0, le=100)
    """Metres a second that a top may move, beyond 8 km."""
    within_km: float = Field(40.0, gt=0, le=500)
    """A storm report matches the tops that are so near."""
    within_minutes: float = Field(20.0, ge=0, le=1440)
    """A storm report matches the tops that are at most so much earlier or later."""


class Climatology(Run):
    resolution: float = Field(0.25, ge=0.1, le=10)
    """Side of a cell, in degrees."""
    slot: int = Field(10, ge=1, le=60)
    """Minutes in which a cell counts once. It must divide an hour."""
    cloud_height: float = Field(12.0, ge=0, le=25)
    """Height in km at which pixels are placed, against parallax; 0 turns that off."""

    @model_validator(mode="after")
    def _slots_fill_an_hour(self) -> Self:
        if 60 % self.slot:
            raise ValueError("slot must divide 60, as 5, 10 and 15 do")
        return self
