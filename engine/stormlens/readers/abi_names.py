"""What NOAA's name for a GOES file says about it."""

import calendar
import re
from datetime import date
from typing import NamedTuple

CHANNELS = {2: "visible", 13: "infrared"}
# Dask and NumPy hand times on as nanoseconds, which end in 2262.
STAMP = r"20\d{12}"
PRODUCT = r"[A-Z]+-L\d[a-z]?-[A-Za-z0-9]+"
NAME = re.compile(
    rf"(?P<product>{PRODUCT})(?:-M\d(?:C(?P<channel>\d\d))?)?"
    rf"_(?P<satellite>G\d\d)_s(?P<start>{STAMP})_e\d{{14}}_c(?P<created>{STAMP})"
)
IMAGERY = re.compile(r"ABI-(?:L1b-Rad|L2-CMIP)(F|C|M1|M2)")
EPOCH_DAY = date(1970, 1, 1).toordinal()


class AbiFile(NamedTuple):
    """One channel of one scan. Files sort by scan, and then by issue."""

    sector: str
    time_ms: int
    band: str
    issued_ms: int
    url: str
    listed_bytes: int = 0
    """Its size, where the listing gave one."""


def identify(name: str, url: str, listed_bytes: int = 0) -> AbiFile | str | None:
    """The file that has this name, or in words what else it is; None if the name is not NOAA's."""
    parts = NAME.search(name)
    if not parts:
        return None
    imagery = IMAGERY.fullmatch(parts["product"])
    if not imagery or not parts["channel"]:
        return parts["product"]
    channel = int(parts["channel"])
    if channel not in CHANNELS:
        return f"channel {channel}"
    start, created = _milliseconds(parts["start"]), _milliseconds(parts["created"])
    if start is None or created is None:
        return None
    sector = f"{parts['satellite']}-{imagery[1]}"
    return AbiFile(sector, start, CHANNELS[channel], created, url, listed_bytes)


def _milliseconds(stamp: str) -> int | None:
    """YYYYDDDHHMMSS and tenths."""
    year, day, hour, minute = int(stamp[:4]), int(stamp[4:7]), int(stamp[7:9]), int(stamp[9:11])
    if not 1 <= day <= 365 + calendar.isleap(year) or hour > 23 or minute > 59:
        return None
    return day_start_ms(year, day) + (hour * 60 + minute) * 60_000 + int(stamp[11:]) * 100


def day_start_ms(year: int, day_of_year: int) -> int:
    return (date(year, 1, 1).toordinal() - EPOCH_DAY + day_of_year - 1) * 86_400_000
