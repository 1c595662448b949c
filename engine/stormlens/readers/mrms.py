"""MRMS PrecipFlag and PrecipRate files: GRIB2, plain or gzipped."""

import gzip
import re
import struct
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np

from stormlens.archive.schema import time_text
from stormlens.errors import FileFormatError
from stormlens.kernels.jit import Array
from stormlens.kernels.png import unfilter
from stormlens.readers.opening import cut_short, damaged, opened

NAME = re.compile(r"(?:MRMS_)?(?P<product>\w+?)_\d\d\.\d\d_(?P<time>20\d{6}-\d{6})")
SUFFIXES = (".grib2", ".grb2", ".grib", ".grb", ".gz")
PARAMETER_KEYS = ("discipline", "parameterCategory", "parameterNumber")
TIME_KEYS = ("year", "month", "day", "hour", "minute", "second")
LARGEST_FILE_BYTES = 1 << 29
MOST_CELLS = 200_000_000
_ECCODES_LOCK = threading.Lock()  # not every build of ecCodes is safe in threads


class Product(NamedTuple):
    name: str
    parameter: tuple[int, int, int]


FLAG, RATE = Product("PrecipFlag", (209, 6, 0)), Product("PrecipRate", (209, 6, 1))


class RadarFile(NamedTuple):
    time_ms: int
    url: str


class Grid(NamedTuple):
    """Regular in degrees, from its first cell's centre to the south and east."""

    north: float
    west: float
    latitude_step: float
    longitude_step: float
    rows: int
    columns: int


@dataclass(frozen=True)
class Field:
    """A cell's value is `offset + scale * codes[row, column]`; a negative one means no radar."""

    grid: Grid
    codes: Array
    scale: float = 1.0
    offset: float = 0.0


def identify(url: str, product: Product = FLAG) -> RadarFile | str | None:
    """The file, or the name of the other product that it is; None if its name is not NOAA's."""
    parts = NAME.match(url.rpartition("/")[2])
    if not parts or not parts["product"].lower().endswith(product.name.lower()):
        return parts["product"] if parts else None
    try:
        time = datetime.strptime(parts["time"], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    except ValueError:
        return None
    return RadarFile(int(time.timestamp()) * 1000, url)


def identify_by_content(url: str) -> RadarFile:
    with opened(url) as stream, _message_of(FLAG, _content(stream)) as (handle, _):
        return RadarFile(_time_ms(handle), url)


def header(url: str, product: Product) -> tuple[RadarFile, Grid]:
    import eccodes

    with opened(url) as stream, _message_of(product, _content(stream)) as (handle, _):
        return RadarFile(_time_ms(handle), url), _grid(partial(eccodes.codes_get, handle))


def read_field(file: RadarFile, product: Product = FLAG) -> Field:
    import eccodes  # slow to load, and a run with no new radar needs none of it

    with opened(file.url) as stream:
        with _message_of(product, _content(stream)) as (handle, message):
            if abs(_time_ms(handle) - file.time_ms) > 60_000:
                raise FileFormatError(
                    f"holds the radar of {time_text(_time_ms(handle))}, which is not what its "
                    "name says. Give it back its own name."
                )
            get = partial(eccodes.codes_get, handle)
            grid = _grid(get)
            picture = message[get("offsetBeforeData") : get("offsetAfterData")]
            bits = 16 if picture[24:25] == b"\x10" else 8
            plain_grey = struct.pack(">4s2I5B", b"IHDR", grid.columns, grid.rows, bits, 0, 0, 0, 0)
            if (
                get("packingType") != "grid_png"
                or picture[12:29] != plain_grey
                or get("bitmapPresent")
            ):
                eccodes.codes_set(handle, "missingValue", -1)
                return Field(grid, eccodes.codes_get_values(handle).reshape(grid.rows, -1))
            decimal = 10.0 ** -get("decimalScaleFactor")
            scale, offset = 2.0 ** get("binaryScaleFactor"), get("referenceValue")
        # ecCodes would turn the whole picture into float64, at many times the cost.
        return Field(grid, _decode_png(picture, grid, bits // 8), scale * decimal, offset * decimal)


def _decode_png(picture: bytes, grid: Grid, depth: int) -> Array:
    parts, start = [], 8
    while start < len(picture):
        size = int.from_bytes(picture[start : start + 4])
        if picture[start + 4 : start + 8] == b"IDAT":
            parts.append(picture[start + 8 : start + 8 + size])
        start += size + 12
    rows = np.empty((grid.rows, grid.columns * depth + 1), np.uint8)
    try:
        if len(imagecodecs.deflate_decode(b"".join(parts), out=rows.reshape(-1))) != rows.size:
            raise ValueError("its picture is too small")
        unfilter(rows, depth)
    except (imagecodecs.DeflateError, ValueError) as error:
        raise damaged(error) from None
    return rows[:, 1:].view(f">u{depth}")


def _content(stream: BinaryIO) -> bytes:
    gzipped = stream.read(2) == b"\x1f\x8b"
    size = stream.seek(0, 2)
    stream.seek(0)
    try:
        plain = gzip.GzipFile(fileobj=stream, mode="rb") if gzipped else stream
        content = plain.read(LARGEST_FILE_BYTES)
    except EOFError:
        raise cut_short(size) from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise damaged(error) from None
    if len(content) == LARGEST_FILE_BYTES:
        raise FileFormatError("holds 512 MiB or more, far beyond any MRMS file.")
    return content


def _messages(content: bytes) -> Iterator[bytes]:
    start = content.find(b"GRIB", 0, 256)
    if start < 0 or content[start + 7 : start + 8] not in (b"", b"\x02"):
        raise FileFormatError("is not a GRIB2 file.")
    while start >= 0:
        stop = start + max(int.from_bytes(content[start + 8 : start + 16]), 16)
        if stop > len(content):
            raise cut_short(len(content), stop if len(content) >= start + 16 else None)
        if content[stop - 4 : stop] != b"7777":
            raise damaged("a message has no end")
        yield content[start:stop]
        start = content.find(b"GRIB", stop)


@contextmanager
def _message_of(product: Product, content: bytes) -> Iterator[tuple[Any, bytes]]:
    """The product's first message and its handle; older files hold a second message."""
    import eccodes

    try:
        for message in _messages(content):
            with _ECCODES_LOCK:
                handle = eccodes.codes_new_from_message(message)
                try:
                    parameter = tuple(eccodes.codes_get(handle, key, int) for key in PARAMETER_KEYS)
                    if parameter == product.parameter:
                        yield handle, message
                        return
                finally:
                    eccodes.codes_release(handle)
    except (eccodes.CodesInternalError, ValueError, OverflowError) as error:
        raise damaged(error) from None
    raise FileFormatError(
        f"is the wrong product: GRIB parameter {parameter}, where {product.name} is "
        f"{product.parameter}."
    )


def _time_ms(handle: Any) -> int:
    import eccodes

    year, month, day, hour, minute, second = (eccodes.codes_get(handle, key) for key in TIME_KEYS)
    return int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()) * 1000


def _grid(get: Callable[[str], Any]) -> Grid:
    if get("gridType") != "regular_ll" or get("scanningMode") != 0:
        raise FileFormatError("is not on a latitude-longitude grid that runs north to south.")
    if not 0 < get("Nj") * get("Ni") == get("numberOfDataPoints") <= MOST_CELLS:
        raise FileFormatError(f"declares {get('Nj')} x {get('Ni')} cells, which no radar map has.")
    grid = Grid(
        get("latitudeOfFirstGridPointInDegrees"),
        get("longitudeOfFirstGridPointInDegrees"),
        get("jDirectionIncrementInDegrees"),
        get("iDirectionIncrementInDegrees"),
        get("Nj"),
        get("Ni"),
    )
    height = grid.north - get("latitudeOfLastGridPointInDegrees")
    width = (get("longitudeOfLastGridPointInDegrees") - grid.west) % 360
    # ecCodes gives a step that the file leaves out as -1e100, and not as an error.
    for span, step, cells in (
        (height, grid.latitude_step, grid.rows),
        (width, grid.longitude_step, grid.columns),
    ):
        if not abs(span - step * (cells - 1)) < 2 * step:
            raise FileFormatError("has no size of cell that fits its corners. Use NOAA's own file.")
    return grid
