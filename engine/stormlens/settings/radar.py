"""The settings of the commands that train a forecast network or explain one."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from stormlens.settings.shared import SOME, Frozen, Place, Select, Sides, Time

MOST_THRESHOLDS = 15


def _ascending(thresholds: tuple[float, ...]) -> tuple[float, ...]:
    if list(thresholds) != sorted(thresholds) or len(thresholds) > MOST_THRESHOLDS:
        raise ValueError(f"give up to {MOST_THRESHOLDS}, from the lowest to the highest")
    return thresholds


def _axes(spelt: str) -> str:
    axes = spelt.lower().replace("n", "b")
    if len(set(axes)) != len(axes) or not set("bhw") <= set(axes) <= set("btchw"):
        raise ValueError("spell axes with b, h and w, and perhaps t and c, as in btchw")
    return axes


def _with_time(axes: str) -> str:
    """Frames that are channels are still frames."""
    if "t" not in axes and "c" not in axes:
        raise ValueError("the frames need an axis")
    return axes if "t" in axes else axes.replace("c", "t")


def _factory(name: str) -> str:
    if not re.fullmatch(r"(?:[\w.]+|.+\.py):[\w.]+", name):
        raise ValueError("name it as module:factory or FILE.py:factory")
    return name


Axes = Annotated[str, AfterValidator(_axes)]
Factory = Annotated[str, AfterValidator(_factory)]
Minutes = Annotated[float, Field(ge=0.25, le=100_000)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


class Forecast(Select):
    frames: int = Field(4, ge=1, le=256)
    """Frames in the network's input."""
    frame_step: Minutes | None = None
    """Minutes between frames. Default: the archive's step, or a multiple that reaches 5."""
    lead: Minutes | None = None
    """Minutes from the last frame to the forecast. Default: 30."""
    thresholds: Annotated[
        tuple[Annotated[float, Field(gt=0, le=1000)], ...], SOME, AfterValidator(_ascending)
    ] = (0.1, 1.0, 5.0)
    """mm/h at which the rain classes above the first begin."""
    coarsen: int | None = Field(None, ge=1, le=256)
    """Average blocks of so many pixels a side first. Default for the U-Net: to about 4 km."""


class TrainNowcast(Forecast):
    training_steps: int = Field(1500, ge=1, le=10_000_000)
    """Steps of the U-Net's training, each on 16 crops."""
    seed: Seed = 0
    """Seeds the choice of held-out days, and the training."""


class Interface(Frozen):
    """How a network is called, and where its layer is."""

    layer: str | None = None
    """The layer to explain, as named_modules() names it. Default for the U-Net: bottleneck."""
    layer_part: int | None = Field(None, ge=0, le=1000)
    """Which of the layer's tensors, from 0. Default: the first map."""
    layer_axes: Axes | None = None
    """The layer's axes, such as bthwc, where its shape leaves doubt."""
    layout: Annotated[Axes, AfterValidator(_with_time)] = "bthw"
    """The input's axes: batch, time, height, width, and perhaps one channel."""
    transform: Literal["rate", "log1p", "dbz"] = "rate"
    """The input is mm/h, its log1p, or Marshall-Palmer dBZ from 0."""
    input_mean: float = 0.0
    """Subtracted from the transformed input."""
    input_std: float = Field(1.0, gt=0)
    """What the input is then divided by."""
    forecasts: Literal["rate", "logits", "probabilities"] = "rate"
    """The output is rain in the input's units, or has a channel for each class."""
    output_axes: Axes | None = None
    """The output's axes, where its shape leaves doubt."""
    multiple: int = Field(32, ge=1, le=1024)
    """The input is padded to a multiple of so many pixels."""
    input_size: Sides | None = None
    """For a network that takes one size only: its side, or ROWS,COLUMNS."""
    halo: int = Field(64, ge=0, le=1024)
    """Pixels at the edge of a tile whose outputs are taken from the next tile."""


class Segmenting(Frozen):
    smoothing: float = Field(1.0, ge=0, le=20)
    """Standard deviation of a Gaussian over the activation map, in its cells."""
    prominence: float = Field(0.15, ge=1e-3, le=100)
    """A system's peak stands so far above the pass to a higher one, in the map's logarithm."""
    min_pixels: int = Field(16, ge=1)
    """Leave out systems with fewer wet pixels, as the network sees them."""


class Discover(Segmenting, Interface, TrainNowcast):
    network: Factory | None = None
    """A function that builds yours, also as FILE.py:factory. Default: stormlens's U-Net."""
    seed: Seed = 0
    """Seeds the steps after the segments."""
    network_seed: Seed = 0
    """Seeds the choice of held-out days, and the U-Net."""
    latent: int = Field(32, ge=2, le=1024)
    """Dimensions of the autoencoder's code."""
    mask: float = Field(0.5, ge=0.05, le=0.95)
    """Share of a vector's patches that the autoencoder must fill in."""
    epochs: int = Field(10, ge=1, le=100_000)
    """Epochs of the autoencoder, each of 32,768 vectors."""
    blends: int = Field(24_000, ge=0, le=100_000)
    """Most pairs of systems to lay over each other, to learn what an overlap looks like."""
    clusters: int = Field(32, ge=2, le=256)
    """Clusters of the first k-means, before any are merged."""
    neighbourhood: float = Field(0.08, ge=0.001, le=0.5)
    """Share of the systems that count as one's neighbours. Less gives more concepts."""
    cluster_steps: int = Field(3200, ge=4, le=1_000_000)
    """Steps of the deep clustering."""
    directions: int = Field(1999, ge=19, le=20_000)
    """Random directions that each concept's influence is tested against."""


class Apply(Select):
    network: Factory | None = None
    """The factory that discover was given, if any. A folder alone never decides what is run."""


class Similar(Frozen):
    time: Time
    """When the system was seen, UTC."""
    segment: int | None = Field(None, ge=1)
    """Its number at that time. Default: the largest."""
    at: Place | None = None
    """Instead: the system nearest to LATITUDE,LONGITUDE."""
    space: Literal["z", "soft"] = "z"
    """Compare the layer's activations (z), or little but the concepts (soft)."""
    count: int = Field(10, ge=1, le=10_000)
    """Analogues to find, each from an event of its own."""
    apart: float | None = Field(None, ge=0, le=1e6)
    """Hours from one event to another. Default: 24, or less for a short archive."""

    @model_validator(mode="after")
    def _names_one_system(self) -> Self:
        if self.segment and self.at:
            raise ValueError("give either segment or at")
        return self


class Survey(Frozen):
    questions: int = Field(20, ge=1, le=500)
    """Questions on the discovered concepts, and as many on the labelled ones."""
    seed: Seed = 0
    """Seeds the choice of pictures."""
