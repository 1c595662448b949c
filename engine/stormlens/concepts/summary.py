"""summary.json: what a discovery found, and what it takes to use it."""

from typing import Literal

from pydantic import JsonValue, ValidationError

from stormlens.archive.storage import PathLike, Storage
from stormlens.archive.store import Store, followed, open_store, storage_at
from stormlens.concepts.arms import Arm
from stormlens.concepts.graph import ClusterTest
from stormlens.concepts.influence import Influence
from stormlens.concepts.probes import ProbeScore
from stormlens.errors import DamagedStoreError, StormlensError, UsageError
from stormlens.nowcast.days import Split
from stormlens.nowcast.skill import Skill
from stormlens.nowcast.spec import Spec
from stormlens.settings import Frozen, Segmenting
from stormlens.version import __version__

SUMMARY = "summary.json"


class Concept(Frozen):
    number: int
    name: str = ""
    systems: int
    """Whose strongest concept it is."""
    members: int
    """Whose membership is at least 0.5."""
    test: ClusterTest
    probe: ProbeScore
    profile: dict[str, tuple[float, float, float] | None]
    """Quartiles of each measure, over the sample."""
    by_month: list[int]
    by_hour: list[int]
    """UTC."""
    influence: list[Influence]
    """On each class."""


class LabelMatch(Frozen):
    label: str
    systems: int
    concept: int
    """That with the highest F1."""
    f1: float
    shares: list[float]
    """Of the label's systems that belong to each concept."""


class Models(Frozen):
    """Names of files in steps/."""

    network: str
    clusterer: str
    probes: str
    sample: str


class Discovery(Frozen):
    format: Literal[1] = 1
    kind: Literal["concepts"] = "concepts"
    version: str = __version__
    key: str
    """Changes with any input or setting."""
    synthetic: bool
    archive: str
    """Relative to this folder, where both are on one file system."""
    first: str
    last: str
    settings: dict[str, JsonValue]
    network: Spec
    network_key: str
    probed_shape: tuple[int, int]
    response: list[float]
    """Of the layer to a fixed input of that shape, by which the network is known again."""
    segmenting: Segmenting
    models: Models
    split: Split
    classes: list[str]
    skill: Skill
    scenes: int
    assessed: int
    """Scenes with a whole sequence."""
    systems: int
    sampled: int
    blends: int
    overlapping: float
    """Share of the systems that belong to several concepts."""
    curve: list[dict[str, float]]
    """The autoencoder's errors after each epoch."""
    merged: int
    """Clusters of the first k-means that went into others."""
    dropped: list[ClusterTest]
    arms: dict[str, Arm]
    silhouette_gain: float | None
    """Of soft over ACE."""
    concepts: list[Concept]
    cosines: list[list[float]]
    """Between the concept vectors."""
    labels: list[LabelMatch]
    label_cosines: list[list[float]]

    def open_archive(self, folder: Storage, given: PathLike | None) -> Store:
        """By default the one that it was made from, as seen from its `folder`."""
        place = given or followed(self.archive, folder.root)
        if not given and storage_at(place).is_vacant():
            raise UsageError(
                f"{folder.root} was made from {place}, which is no longer there. Give archive."
            )
        return open_store(place, "radar")


def read_summary(folder: Storage) -> Discovery:
    if not folder.has(SUMMARY):
        raise UsageError(
            f"{folder.root} holds no finished discovery. Run `stormlens concepts discover` first."
        )
    try:
        return Discovery.model_validate_json(content := folder.get(SUMMARY))
    except ValidationError:
        if b'"format": 1,' not in content and b'"kind": "concepts"' in content:
            raise StormlensError(
                f"{folder.root} is of a later release. Upgrade stormlens."
            ) from None
        raise DamagedStoreError(
            f"{folder.place(SUMMARY)} is damaged, or is not a discovery's. Check the path, or run "
            "`stormlens concepts discover` again."
        ) from None
