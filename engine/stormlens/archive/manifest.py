"""What a store says about itself, under `stormlens` in its root group's attributes."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, StringConstraints

from stormlens.archive.plane import Plane
from stormlens.kernels.geometry import FINE, FULL_DISK_SIDE
from stormlens.settings import SECTOR_NAME, Frozen
from stormlens.version import __version__

FORMAT = 1
MOST_SLOTS = 100_000_000
LONGEST_SIDE = FINE * FULL_DISK_SIDE
Side = Annotated[int, Field(gt=0, le=LONGEST_SIDE)]
Kind = Literal["archive", "features", "detections", "texture", "segments", "radar"]
LayerName = (
    Literal[
        "visible",
        "infrared",
        "convection",
        "features",
        "detections",
        "probability",
        "parts",
        "tropopause",
        "extended",
        "segments",
        "rain",
    ]
    | Annotated[str, StringConstraints(pattern=r"^texture(\.[A-Za-z][\w+-]*)+$", max_length=8192)]
)


class SectorLayout(Frozen):
    shape: tuple[Side, Side]
    """Rows and columns at 2 km, or on the `grid` of the settings."""
    chunk: tuple[Annotated[int, Field(gt=0, le=4096)], Side, Side]
    """Scenes, rows and columns in a chunk, at 2 km."""
    slots: int = Field(gt=0, le=MOST_SLOTS)
    """Length of every array's first axis."""
    projection_longitude: float
    """That of the first scene stored; each scene's own is in the index."""


class Manifest(Frozen):
    format: int = FORMAT
    kind: Kind
    layers: tuple[LayerName, ...]
    version: str = __version__
    """The release that made the store."""
    synthetic: bool = False
    """Whether the scenes were generated."""
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    """Everything that decides the values, the model's hash included."""
    label_settings: dict[str, JsonValue] = Field(default_factory=dict)
    """Everything that decides `convection`."""
    source: str | None = None
    """The archive that this store was first made from; on one file system, relative to it."""
    plane: Plane | None = None
    """The grid of a radar archive, and of what is made from one."""
    sectors: dict[Annotated[str, StringConstraints(pattern=f"^{SECTOR_NAME}$")], SectorLayout] = (
        Field(default_factory=dict)
    )

    @classmethod
    def for_archive(cls, synthetic: bool = False) -> "Manifest":
        layers: tuple[LayerName, ...] = ("visible", "infrared", "convection")
        return cls(kind="archive", layers=layers, synthetic=synthetic)
