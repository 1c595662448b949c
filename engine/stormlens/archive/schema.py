"""What a store can hold. A layer is a set of pixel arrays and index columns written together."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from stormlens.kernels.calibration import MISSING_COUNT
from stormlens.kernels.ebm import MISSING_PROBABILITY, PROBABILITY_STEPS
from stormlens.kernels.geometry import FINE, PIXEL_RAD
from stormlens.kernels.jit import Array
from stormlens.kernels.tally import NOT_KNOWN

NO_TIME = int(np.iinfo(np.int64).min)
END_OF_TIME = int(np.iinfo(np.int64).max)
MISSING_FLAG = int(NOT_KNOWN)
MISSING_LABEL = -1
SAME_PLACE = PIXEL_RAD / FINE / 2
TIME_UNITS = {"units": "milliseconds since 1970-01-01", "calendar": "proleptic_gregorian"}


@dataclass(frozen=True)
class Column:
    """One number for each scene."""

    name: str
    dtype: str
    fill: float
    attributes: Mapping[str, Any] = field(compare=False)
    additive: bool = False  # a scene's value is the sum of its tiles' values


@dataclass(frozen=True)
class Variable:
    """One number for each pixel of each scene."""

    name: str
    dtype: str
    fill: float
    attributes: Mapping[str, Any] = field(compare=False)
    zoom: int = 1
    shuffle: str = "bitshuffle"
    zero_unless: str | None = None  # a column that counts the pixels that are not zero

    @property
    def checksum(self) -> str:
        return f"{self.name}_checksum"


@dataclass(frozen=True)
class Layer:
    name: str
    bit: int
    variables: tuple[Variable, ...]
    measured: tuple[Column, ...] = ()

    @property
    def columns(self) -> tuple[Column, ...]:
        about = {"long_name": "sum of the CRC-32 of the scene in each of its chunks"}
        checksums = (Column(v.checksum, "uint32", 0, about, additive=True) for v in self.variables)
        return (*self.measured, *checksums)

    def within(self, rows: Array) -> Array:
        """Which of these scenes have the layer."""
        present: Array = (rows["layers"] & self.bit) != 0
        return present


def _time(name: str, meaning: str, **attributes: str) -> Column:
    return Column(name, "int64", NO_TIME, {"long_name": meaning, **TIME_UNITS, **attributes})


def _real(name: str, meaning: str, dtype: str = "float32", **attributes: str) -> Column:
    return Column(name, dtype, np.nan, {"long_name": meaning, **attributes})


def _tally(name: str, meaning: str) -> Column:
    return Column(name, "uint32", 0, {"long_name": meaning}, additive=True)


def _counts(band: str, channel: int, zoom: int, formula: str) -> Variable:
    about = {"long_name": f"ABI channel {channel} counts", "units": "1", "comment": formula}
    return Variable(f"{band}_counts", "uint16", int(MISSING_COUNT), about, zoom)


def _quality(band: str, zoom: int) -> Variable:
    about = {
        "standard_name": "status_flag",
        "flag_values": [0, 1, 2, 3, 4],
        "flag_meanings": "good conditionally_usable out_of_range no_value focal_plane_too_warm",
    }
    return Variable(f"{band}_quality", "uint8", 255, about, zoom, "noshuffle", f"{band}_flagged")


def _yes_or_no(name: str, meaning: str) -> Variable:
    about = {"long_name": meaning, "flag_values": [0, 1], "flag_meanings": "no yes"}
    return Variable(name, "int8", MISSING_FLAG, about, shuffle="noshuffle")


def _feature(name: str, meaning: str, units: str) -> Variable:
    about = {"long_name": meaning, "units": units}
    return Variable(name, "float32", np.nan, about, shuffle="shuffle")


POSITION = (
    _real("x_origin", f"scan angle of column 0; add {PIXEL_RAD} a column", "float64", units="rad"),
    _real("y_origin", f"scan angle of row 0; take {PIXEL_RAD} a row", "float64", units="rad"),
    _real("projection_longitude", "the projection's origin", "float64", units="degrees_east"),
)
IDENTITY = (
    _time("time", "start of the scan", standard_name="time"),
    Column("layers", "uint16", 0, {"long_name": "what is whole in this row; 0 is an unused row"}),
    Column("revision", "uint32", 0, {"long_name": "of rows with one time, the highest is valid"}),
    *POSITION,
)
VISIBLE_ISSUED = _time("visible_issued", "creation time of the channel 2 file")
INFRARED_ISSUED = _time("infrared_issued", "creation time of the channel 13 file")
VISIBLE_CALIBRATION = (
    _real("visible_scale", "scale_factor of channel 2"),
    _real("visible_offset", "add_offset of channel 2"),
    _real("kappa0", "reflectance factor per radiance; 1 where counts are reflectance"),
)
INFRARED_CALIBRATION = (
    _real("infrared_scale", "scale_factor of channel 13"),
    _real("infrared_offset", "add_offset of channel 13"),
    *(
        _real(f"planck_{name}", "Planck coefficient; NaN where counts are kelvin")
        for name in ("fk1", "fk2", "bc1", "bc2")
    ),
)
NOT_ASSESSED = (
    _tally("low_sun_pixels", "pixels where the sun was too low"),
    _tally("limb_pixels", "pixels in space or on the limb"),
    _tally("outside_pixels", "pixels outside the box"),
    _tally("missing_pixels", "pixels that lacked usable data"),
)
INFRARED_COUNTS = _counts(
    "infrared",
    13,
    1,
    "L = counts * infrared_scale + infrared_offset; kelvin = L where planck_fk1 is NaN, "
    "else (planck_fk2 / ln(planck_fk1 / L + 1) - planck_bc1) / planck_bc2",
)

VISIBLE = Layer(
    "visible",
    1,
    (
        _counts("visible", 2, FINE, "kappa0 * (counts * visible_scale + visible_offset)"),
        _quality("visible", FINE),
    ),
    (VISIBLE_ISSUED, *VISIBLE_CALIBRATION, _tally("visible_flagged", "pixels with a flag")),
)
INFRARED = Layer(
    "infrared",
    2,
    (INFRARED_COUNTS, _quality("infrared", 1)),
    (INFRARED_ISSUED, *INFRARED_CALIBRATION, _tally("infrared_flagged", "pixels with a flag")),
)
CONVECTION = Layer(
    "convection",
    4,
    (_yes_or_no("convection", "convection seen by radar"),),
    (
        _time("radar_time", "time of the radar file"),
        _tally("covered_pixels", "labelled pixels"),
        _tally("convective_pixels", "pixels labelled 1"),
    ),
)
FEATURES = Layer(
    "features",
    8,
    (
        _feature("brightness", "9x9 mean of sun-corrected channel 2, 0 to 255", "1"),
        _feature("cool_contrast", "scaled log co-occurrence contrast, where at most 250 K", "1"),
        _feature("temperature", "channel 13 brightness temperature", "K"),
    ),
    (VISIBLE_ISSUED, INFRARED_ISSUED, *NOT_ASSESSED),
)
DETECTIONS = Layer(
    "detections",
    16,
    (_yes_or_no("detected", "overshooting top"), INFRARED_COUNTS),
    (
        VISIBLE_ISSUED,
        INFRARED_ISSUED,
        *INFRARED_CALIBRATION,
        *NOT_ASSESSED,
        _tally("detected_pixels", "pixels detected"),
    ),
)
PROBABILITY = Layer(
    "probability",
    32,
    (
        Variable(
            "probability",
            "uint16",
            int(MISSING_PROBABILITY),
            {"long_name": "model probability", "units": "1", "scale_factor": 1 / PROBABILITY_STEPS},
        ),
    ),
)
SOURCE_HASH = Column("source_hash", "int64", 0, {"long_name": "changes with the source's values"})
OBJECT_COUNT = _tally("object_count", "objects in the scene")
SEGMENTS = Layer(
    "segments",
    128,
    (Variable("labels", "int32", MISSING_LABEL, {"long_name": "object, or 0"}, shuffle="shuffle"),),
    (SOURCE_HASH, OBJECT_COUNT),
)
RADAR_SECTOR = "RADAR"
RAIN = Layer(
    "rain",
    256,
    (
        Variable(
            "rain_rate",
            "float32",
            np.nan,
            {"standard_name": "rainfall_rate", "units": "mm h-1"},
            shuffle="noshuffle",
        ),
    ),
    (
        _time("rain_issued", "when the source file was last written"),
        _tally("covered_pixels", "pixels that radar saw"),
        _tally("wet_pixels", "pixels of at least 0.1 mm/h"),
    ),
)
PARTS = Layer(
    "parts",
    512,
    (
        Variable(
            "decided_by",
            "int8",
            MISSING_FLAG,
            {
                "long_name": "the part of the model that decided",
                "flag_values": [0, 1],
                "flag_meanings": "day_part infrared_only_night_part",
            },
            shuffle="noshuffle",
        ),
    ),
    (_tally("night_part_pixels", "pixels that the night part decided"),),
)
EXTENDED = Layer(
    "extended",
    1024,
    (
        _feature("anvil_minus_pixel", "cold cloud four pixels away, minus the pixel", "K"),
        *(
            _feature(f"infrared_{name}_{side}", f"{meaning} in {side}x{side} pixels", "K")
            for name, meaning in (
                ("texture", "standard deviation of channel 13"),
                ("contrast", "root mean square difference of channel 13 between neighbours"),
            )
            for side in (3, 9)
        ),
    ),
)
TROPOPAUSE = Layer("tropopause", 2048, (), (SOURCE_HASH,))
LAYERS = {
    layer.name: layer
    for layer in (
        *(VISIBLE, INFRARED, CONVECTION, FEATURES, EXTENDED),
        *(DETECTIONS, PROBABILITY, PARTS, TROPOPAUSE, SEGMENTS, RAIN),
    )
}


def texture_layer(variables: list[str]) -> Layer:
    """Its name lists its variables, so that a store's layers tell all that it holds."""
    about = "grey-level co-occurrence {}"
    arrays = tuple(_feature(name, about.format(name.partition("_")[0]), "1") for name in variables)
    return Layer(".".join(["texture", *variables]), 64, arrays, (SOURCE_HASH,))


class Schema:
    """The layers of one store, with the record type of its index."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self.layers = tuple(LAYERS.get(n) or texture_layer(n.split(".")[1:]) for n in names)
        columns = (*IDENTITY, *(column for layer in self.layers for column in layer.columns))
        self.columns = {column.name: column for column in columns}
        self.variables = {v.name: (layer, v) for layer in self.layers for v in layer.variables}
        self.tallies = [name for name in self.columns if name.endswith("_pixels")]
        self.dtype = np.dtype([(column.name, column.dtype) for column in columns])
        self._blank = np.array([tuple(column.fill for column in columns)], self.dtype)

    def blank_rows(self, count: int) -> Array:
        return self._blank.repeat(count)

    def rows_like(self, others: Array) -> Array:
        """Rows of this schema, with the columns that it shares with `others` copied."""
        if others.dtype == self.dtype:
            return others.copy()
        rows = self.blank_rows(len(others))
        shared = [name for name in others.dtype.names or () if name in self.columns]
        rows[shared] = others[shared]
        return rows

    def __reduce__(self) -> tuple[Any, ...]:
        return schema_of, self.names


@cache
def schema_of(*layer_names: str) -> Schema:
    return Schema(layer_names)


ARCHIVE = schema_of(VISIBLE.name, INFRARED.name, CONVECTION.name)


def radar_rows(times_ms: Array) -> Array:
    """A radar grid does not move, so its position columns are 0."""
    rows = schema_of(RAIN.name).blank_rows(len(times_ms))
    rows["time"], rows["layers"] = times_ms, RAIN.bit
    rows[[column.name for column in POSITION]] = 0
    return rows


def positions(rows: Array) -> Array:
    """Where each scene lies, over (scene, 3)."""
    return np.stack([rows[column.name] for column in POSITION], axis=-1)


def unassessed_pixels(rows: Array) -> Array:
    return np.asarray(sum(rows[column.name].astype(np.int64) for column in NOT_ASSESSED))


def same_place(rows: Array, others: Array) -> Array:
    """Whether scenes lie within half a 0.5 km pixel of each other."""
    return np.asarray((abs(positions(rows) - positions(others)) < SAME_PLACE).all(axis=-1))


def time_text(time_ms: int) -> str:
    return f"{np.datetime64(int(time_ms), 'ms').astype('datetime64[s]')}Z"
