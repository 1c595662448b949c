"""One ABI file, L1b or CMIP: its header, checked against its name, and its pixels."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import h5py
import numpy as np

from stormlens.archive.schema import time_text
from stormlens.archive.window import Window
from stormlens.errors import FileFormatError
from stormlens.kernels import geometry
from stormlens.kernels.inflate import NO_FILL
from stormlens.kernels.jit import Array
from stormlens.readers import hdf5
from stormlens.readers.abi_names import CHANNELS, AbiFile, identify
from stormlens.readers.hdf5_image import locate
from stormlens.readers.opening import opened

ZOOM = {"visible": geometry.FINE, "infrared": 1}
PLANCK = ("planck_fk1", "planck_fk2", "planck_bc1", "planck_bc2")
ELLIPSOID = {
    "perspective_point_height": geometry.SATELLITE_HEIGHT_M,
    "semi_major_axis": geometry.EQUATORIAL_RADIUS_M,
    "semi_minor_axis": geometry.POLAR_RADIUS_M,
}
SIGN_BIT = 0x8000


def identify_by_content(url: str) -> AbiFile | str:
    """For a file that was renamed: NOAA's own name for it is kept inside."""
    with opened(url) as stream, hdf5.netcdf(url, stream) as file:
        identity = identify(hdf5.text_attribute(file.id, "dataset_name"), url)
        if identity is None:
            raise FileFormatError(
                "is not a GOES file: neither its name nor dataset_name is NOAA's."
            )
        if isinstance(identity, str):
            return identity
        return identity._replace(time_ms=_start_ms(file))


def read_header(named: AbiFile) -> "Header":
    with opened(named.url) as stream, hdf5.netcdf(named.url, stream) as file:
        return Header(named, file)


def read_band(
    named: AbiFile, window: Window, counts: Array, accept: Callable[["Header"], None]
) -> Array | None:
    """Fill `counts`, and return the quality flags unless all are zero. `accept` may refuse."""
    fine = window.zoomed(ZOOM[named.band])
    with opened(named.url) as stream:
        with hdf5.netcdf(named.url, stream) as file:
            header = Header(named, file)
            accept(header)
            image, flags = locate(header.image, fine), locate(header.flags, fine)
        with hdf5.naming_damage():
            image.read_counts(stream, header.fill, header.sign_flip, counts)
            return flags.read_flags(stream)


class Header:
    """`shape` is at 2 km, and `columns` is the file's share of its scene's index row."""

    def __init__(self, named: AbiFile, file: h5py.File) -> None:
        self._file, self._zoom = file, ZOOM[named.band]
        calibrated = self._check_identity(named)
        self.image = hdf5.variable(file, "CMI" if calibrated else "Rad")
        self.flags = hdf5.variable(file, "DQF")
        self.shape = self._check_image()
        self.columns = self._position() | self._calibration(named.band, calibrated)

    def _check_identity(self, named: AbiFile) -> bool:
        """Whether the file is CMIP and not L1b."""
        file = self._file
        calibrated = bool(file.id.links.exists(b"CMI"))
        if not calibrated and not file.id.links.exists(b"Rad"):
            title = hdf5.text_attribute(file.id, "title") or "no title"
            raise FileFormatError(f"is the wrong product: it has neither Rad nor CMI ({title!r}).")
        channel = int(self._number("band_id"))
        if CHANNELS.get(channel) != named.band:
            raise FileFormatError(f"is the wrong product: it holds channel {channel}.")
        satellite, start = hdf5.text_attribute(file.id, "platform_ID"), _start_ms(file)
        if satellite != named.sector[:3] or abs(start - named.time_ms) >= 1000:
            raise FileFormatError(
                f"holds the {satellite} scan of {time_text(start)}, which is not what its name "
                "says. Give it back its own name."
            )
        return calibrated

    def _check_image(self) -> tuple[int, int]:
        shape, dtype, zoom = self.image.shape, self.image.dtype, self._zoom
        if dtype.kind not in "iu" or dtype.itemsize != 2 or self.flags.dtype.itemsize != 1:
            raise FileFormatError(
                "does not hold the instrument's 16-bit counts and 8-bit flags. Save it with "
                "NOAA's packing, for example by opening it with mask_and_scale=False."
            )
        if len(shape) != 2 or shape != self.flags.shape or 0 in shape:
            raise FileFormatError(f"is not one image with its flags: its shape is {shape}.")
        if max(shape) > geometry.FULL_DISK_SIDE * zoom:
            raise FileFormatError(f"declares {shape} pixels, which is more than a full disk.")
        if shape[0] % zoom or shape[1] % zoom:
            raise FileFormatError(f"has {shape} pixels. Crop it in whole 2 km pixels, 4 by 4.")
        return shape[0] // zoom, shape[1] // zoom

    def _position(self) -> dict[str, float]:
        x = hdf5.variable(self._file, "x")
        if h5py.h5ds.get_num_scales(self.image, 0) and h5py.h5ds.iterate(self.image, 0, x.__eq__):
            raise FileFormatError("is transposed. Save it with y before x.")
        projection = hdf5.variable(self._file, "goes_imager_projection")
        longitude = hdf5.number_attribute(projection, "longitude_of_projection_origin")
        standard = all(
            abs(hdf5.number_attribute(projection, name) - metres) < 5
            for name, metres in ELLIPSOID.items()
        )
        sweep = hdf5.text_attribute(projection, "sweep_angle_axis")
        if not standard or sweep != "x" or not abs(longitude) <= 360:
            raise FileFormatError("is not in the GOES-R fixed grid's projection.")
        return {
            "x_origin": self._origin("x", self.shape[1], geometry.PIXEL_RAD),
            "y_origin": self._origin("y", self.shape[0], -geometry.PIXEL_RAD),
            "projection_longitude": round(longitude, 4),
        }

    def _origin(self, axis: str, pixels: int, step: float) -> float:
        """The scan angle of the first 2 km pixel's centre."""
        dataset, zoom = hdf5.variable(self._file, axis), self._zoom
        if dataset.shape == (pixels * zoom,):
            scale, offset = _packing(dataset)
            angles = hdf5.numbers(dataset) * scale + offset
            drift = angles - angles[0] - np.arange(angles.size) * (step / zoom)
            if abs(drift).max() < 1e-6 and abs(angles[0]) < 0.2:
                # Rounding to 4 m makes both channels, stored in float32, give the same number.
                return round(float(angles[0]) + step * (zoom - 1) / zoom / 2, 7)
        raise FileFormatError(f"has been resampled or flipped: {axis} is not on the ABI's grid.")

    def _calibration(self, band: str, calibrated: bool) -> dict[str, float]:
        image = self.image
        fill = hdf5.number_attribute(image, "_FillValue")
        self.fill = NO_FILL if math.isnan(fill) else int(fill) & 0xFFFF
        unsigned = image.dtype.kind == "u" or hdf5.text_attribute(image, "_Unsigned") == "true"
        self.sign_flip = 0 if unsigned else SIGN_BIT  # signed counts are stored shifted up
        scale, offset = _packing(image, default_scale=np.nan)
        names = ("kappa0",) if band == "visible" else PLANCK
        coefficients = {name: 1.0 if calibrated else self._number(name) for name in names}
        for name, value in {"scale_factor": scale, "add_offset": offset, **coefficients}.items():
            lowest = -998 if name in ("add_offset", "planck_bc1") else 0
            if not lowest < value < 1e30:
                raise FileFormatError(f"cannot be calibrated: its {name} is {value}.")
        if calibrated and band == "infrared":
            coefficients = dict.fromkeys(PLANCK, np.nan)
        offset -= self.sign_flip * scale
        return {f"{band}_scale": scale, f"{band}_offset": offset, **coefficients}

    def _number(self, name: str) -> float:
        dataset = hdf5.variable(self._file, name)
        if math.prod(dataset.shape) != 1:
            raise FileFormatError(f"has several values of {name}; give one channel a file.")
        return float(hdf5.numbers(dataset).item())


def _packing(dataset: Any, default_scale: float = 1.0) -> tuple[float, float]:
    scale = hdf5.number_attribute(dataset, "scale_factor", default_scale)
    return scale, hdf5.number_attribute(dataset, "add_offset", 0.0)


def _start_ms(file: h5py.File) -> int:
    text = hdf5.text_attribute(file.id, "time_coverage_start")
    if not text:
        raise FileFormatError("lacks time_coverage_start. Use the file as NOAA issued it.")
    start = datetime.fromisoformat(text)
    return round(start.replace(tzinfo=start.tzinfo or UTC).timestamp() * 10) * 100
