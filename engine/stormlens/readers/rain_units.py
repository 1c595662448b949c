"""From a radar product's numbers to mm/h."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from stormlens.kernels.jit import Array
from stormlens.kernels.radar import look_up

MILLIMETRES = {"mm": 1, "kgm-2": 1, "kg/m2": 1, "l/m2": 1, "cm": 10, "m": 1000, "in": 25.4}
HOURS = {"s": 1 / 3600, "min": 1 / 60, "h": 1, "d": 24}
SPELLINGS = {
    r"millimet(er|re)s?": "mm",
    r"inch(es)?": "in",
    r"hours?|hrs?": "h",
    r"minutes?|mins": "min",
    r"seconds?|secs?": "s",
    r"days?": "d",
    r"per": "/",
    r"[\s*^{}]|\.(?!\d)": "",
}
UNITS = re.compile(
    rf"({'|'.join(MILLIMETRES)})(?:/([1-9]\d*|\d*\.\d+)?({'|'.join(HOURS)})|({'|'.join(HOURS)})-1)?"
)
HEAVIEST_MM_H, EXTREME_DBZ = 5000.0, 98.0  # anything beyond is a code for missing
PIXELS_AT_ONCE = 1 << 16  # so that the temporaries stay in the cache
NOISE_MM_H = 1e-3
NETCDF_FILLS = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295}


class Units(NamedTuple):
    """Both 0 for reflectivity; `hours` alone 0 for an accumulation."""

    millimetres: float
    hours: float


def parse_units(text: object) -> Units | None:
    plain = str(text).lower()[:100]
    for spelling, usual in SPELLINGS.items():
        plain = re.sub(spelling, usual, plain)
    if re.fullmatch(r"db\(?z[he]?\)?", plain):
        return Units(0, 0)
    if not (parts := UNITS.fullmatch(plain)):
        return None
    return Units(MILLIMETRES[parts[1]], float(parts[2] or 1) * HOURS.get(parts[3] or parts[4], 0))


class Relation(NamedTuple):
    """Z = a R^b, and the dBZ up to which there is no echo."""

    a: float
    b: float
    no_echo_dbz: float


class Packing(NamedTuple):
    """How a variable's stored numbers stand for values, by CF's attributes."""

    scale: float = 1.0
    offset: float = 0.0
    missing: tuple[float, ...] = ()
    undetected: tuple[float, ...] = ()
    valid: tuple[float, float] = (-np.inf, np.inf)
    unsigned: bool = False

    @classmethod
    def of(cls, attributes: Mapping[str, Any], dtype: np.dtype[Any]) -> "Packing":
        unsigned = str(attributes.get("_Unsigned")).lower() == "true" and dtype.kind == "i"

        def numbers(*names: str) -> list[float]:
            found = [float(n) for name in names for n in np.ravel(attributes.get(name, []))]
            found = [float(dtype.type(n)) for n in found] if dtype.kind == "f" else found
            return [n % 256**dtype.itemsize if unsigned and n < 0 else n for n in found]

        scale, offset = (
            float(np.ravel(attributes.get(name, usual))[0])
            for name, usual in (("scale_factor", 1), ("add_offset", 0))
        )
        missing = numbers("_FillValue", "missing_value", "nodata")
        if not missing and not unsigned and dtype.str[1:] in NETCDF_FILLS:
            missing = [NETCDF_FILLS[dtype.str[1:]]]
        limits = [
            numbers("valid_range")[:1] or numbers("valid_min") or [-np.inf],
            numbers("valid_range")[1:] or numbers("valid_max") or [np.inf],
        ]
        valid = np.ravel(limits)
        given = [attributes.get(name, 0) for name in ("valid_range", "valid_min", "valid_max")]
        if dtype.kind != "f" and any(np.asarray(limit).dtype.kind == "f" for limit in given):
            valid = np.sort(((valid - offset) / scale).round())  # limits in physical units
        undetected = tuple(numbers("_Undetect", "undetect"))
        missing = [number for number in missing if number == number]
        return cls(scale, offset, tuple(missing), undetected, tuple(valid.tolist()), unsigned)


def rain_rate(
    stored: Array, packing: Packing, factor: float, relation: Relation, target: Array
) -> None:
    """Fills frames with mm/h. `factor` turns values into that, and is 0 for reflectivity."""
    if stored.dtype.kind in "iu" and stored.itemsize <= 2:
        table = _table(stored.dtype.str, packing, factor, relation)
        look_up(stored.view(f"u{stored.itemsize}"), table, target)
        return
    rows = max(PIXELS_AT_ONCE // stored.shape[2], 1)
    for frame, top in product(range(len(stored)), range(0, stored.shape[1], rows)):
        some = np.s_[frame, top : top + rows]
        target[some] = _converted(stored[some], packing, factor, relation)


@lru_cache(maxsize=16)
def _table(dtype: str, packing: Packing, factor: float, relation: Relation) -> Array:
    """A look-up is many times faster than a power."""
    codes = np.arange(256 ** int(dtype[-1]), dtype=f"u{dtype[-1]}").view(dtype)
    return _converted(codes, packing, factor, relation)


def _converted(stored: Array, packing: Packing, factor: float, relation: Relation) -> Array:
    if packing.unsigned:
        stored = stored.view(stored.dtype.str.replace("i", "u"))
    with np.errstate(over="ignore", invalid="ignore"):
        exact = stored.astype("f4" if stored.dtype.str[1:] == "f4" else "f8", copy=False)
        values = exact if packing[:2] == (1, 0) else exact * packing.scale + packing.offset
        if factor:
            rate: Array = (values * factor).astype(np.float32, copy=False)
            # Packing and rounding can leave a zero a little below itself.
            half_step = abs(packing.scale) * factor / 2 * (packing[:2] != (1, 0))
            usable = rate >= -max(half_step, NOISE_MM_H)
            np.maximum(rate, 0, out=rate)
        else:
            a, b, no_echo_dbz = relation
            rate = np.exp(values * float(np.log(10) / 10 / b) - float(np.log(a) / b))
            rate = (rate * (values > no_echo_dbz)).astype(np.float32, copy=False)
            usable = (abs(values) <= EXTREME_DBZ) | (values == -np.inf) | (values == -99)
    usable &= rate <= HEAVIEST_MM_H
    low, high = packing.valid
    if np.isfinite([low, high]).any():
        usable &= (stored >= low) & (stored <= high)
    for code in packing.missing:
        usable &= stored != code
    rate[~usable] = np.nan
    for code in set(packing.undetected) - set(packing.missing):
        rate[stored == code] = 0
    return rate
