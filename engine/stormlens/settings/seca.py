"""The settings of the commands that make saliency maps and test concepts."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from stormlens.settings.radar import Apply, Factory, Seed
from stormlens.settings.shared import SOME, Compute, Frozen, Level, LongSides, Sides, listed
from stormlens.settings.tops import ByModel, Judge

MOST_PERMUTATIONS = 1_000_000
ForEachChannel = BeforeValidator(listed, json_schema_input_type=float | list[float])


class Test(Compute):
    method: Literal["permutation", "paper"] = "permutation"
    """paper is SECA's own test, which reports many concepts by chance."""
    alpha: float = Field(0.05, ge=1 / MOST_PERMUTATIONS, le=0.5)
    """The accepted chance of reporting any concept where there is none."""
    permutations: int = Field(999, ge=19, le=MOST_PERMUTATIONS)
    """Shuffles of the predictions."""
    seed: Seed = 0
    """Seeds the shuffles."""

    @model_validator(mode="after")
    def _can_reach_alpha(self) -> Self:
        if self.method == "permutation" and 1 / (1 + self.permutations) > self.alpha:
            raise ValueError(
                f"alpha {self.alpha:g} takes {1 / self.alpha:.0f} permutations or more"
            )
        return self


class Rules(Frozen):
    support: float = Field(0.1, gt=0, le=1)
    """Least share of the rows that have a rule's concepts and its class."""
    confidence: float = Field(0.3, ge=0, le=1)
    """Least share of its class among the rows that have its concepts."""
    rule_length: int | None = Field(None, ge=1)
    """Most concepts in a rule. Default: any number."""
    max_rules: int = Field(100_000, ge=1)
    """Refuse to go through more frequent combinations than this."""


class Study(Rules, Test):
    """The settings of every command that writes a report."""

    ands: Literal["elements", "all", "none"] = "elements"
    """Which concepts are combined in twos. all takes attributes and their pairs too."""
    negations: bool = False
    """Also make the columns NOT a, and a AND NOT b."""
    max_columns: int = Field(20_000, ge=1)
    """Refuse a table of more concepts and combinations than this."""
    tree_depth: int = Field(3, ge=1, le=10)
    """Most questions from the decision tree's root to a leaf."""


class Represent(Study):
    representation: Literal["binary", "numerical"] = "binary"
    """The table to report: presence, or the mean saliency in the boxes."""


class Analyze(Represent):
    agreement: float = Field(0.5, ge=0, le=1)
    """Least share of an image's annotators who must have marked a concept."""
    annotated_only: bool = False
    """Leave out the images that nobody has looked at. Those seen to have no box stay."""
    block: str | None = None
    """The column of each prediction's day or event, or none. Default: block, event, day or time."""
    image_size: LongSides | None = None
    """ROWS,COLUMNS of the frame that a CSV's boxes were drawn in. Default: the image's own."""


class Query(Test):
    representation: Literal["binary", "numerical"] | None = None
    """Default: the report's."""
    question: str | None = None
    """Of a report that asks several, such as false_alarms. Default: its first."""


class StudyNowcast(Represent, Apply):
    heavy: float | None = Field(None, gt=0)
    """mm/h from which rain is heavy: one of the network's thresholds. Default: the highest."""


class StudyTops(Study, Judge):
    pass


class Saliency(ByModel):
    part: Literal["day", "night"] = "day"
    """The part of a model to explain. night is its infrared-only part, at any hour."""
    network: Factory | None = None
    """A function that builds your classifier; or the one that the discovery was given."""
    samples: int = Field(10, ge=1, le=10_000)
    """Noisy copies of each input."""
    noise: float = Field(0.05, ge=0, le=10)
    """Their standard deviation, as a share of the input's range."""
    seed: Seed = 0
    """Seeds the noise."""
    input_size: Sides | None = None
    """Resize each input to this side, or to ROWS,COLUMNS. Default: as they are."""
    mean: Annotated[tuple[Level, ...], ForEachChannel] = (0.0,)
    """Taken from each channel. Those of an image run from 0 to 1."""
    std: Annotated[tuple[Annotated[float, Field(gt=0)], ...], ForEachChannel] = (1.0,)
    """What each is then divided by."""
    grey: bool = False
    """Give the classifier one channel of an image, and not red, green and blue."""
    variables: Annotated[tuple[str, ...], SOME] | None = None
    """The channels of a scene. Default: temperature, or rain_rate."""
    outputs: Literal["logits", "probabilities"] = "logits"
    """What the classifier returns: one for each class, or a single one for the second of two."""
    overlays: int = Field(2000, ge=0)
    """Most overlays, and so tasks for the annotators."""
