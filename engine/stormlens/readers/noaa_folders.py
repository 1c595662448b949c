"""NOAA's layout of folders, so that a search enters only those that can hold what it needs."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from stormlens.readers.abi_names import CHANNELS, IMAGERY, PRODUCT, day_start_ms

HOUR_MS, DAY_MS, YEAR_3000_MS = 3_600_000, 86_400_000, 32_503_680_000_000
MOST_HOURS_NAMED = 31 * 24  # of a longer window, a bucket may hold little
GOES_FOLDER = re.compile(
    rf"/(?P<product>{PRODUCT})(?:/(?P<year>20\d\d)(?:/(?P<day>\d{{3}})(?:/(?P<hour>\d\d))?)?)?$"
)
GOES_STEM = re.compile(rf"(?P<product>{PRODUCT})-M\dC(?P<channel>\d\d)_G$")
RADAR_FOLDER = re.compile(r"/(?P<product>[\w-]+)_\d\d\.\d\d(?:/(?P<day>20\d{6}))?$")


class Wanted:
    """Everything. Folders are given without a closing slash."""

    takes_zarr = False  # as one file, whose URL ends in a slash

    def admits(self, folder: str) -> bool:
        return True

    def shortcuts(self, folder: str) -> list[str] | None:
        """All the folders of use far below this one, if they are known without looking."""
        return None

    def delimiter(self, folder: str) -> str:
        """What S3 should group this folder's names by."""
        return "/"


@dataclass(frozen=True)
class WantedScans(Wanted):
    start_ms: int
    end_ms: int
    sector: str | None

    def admits(self, folder: str) -> bool:
        if stem := GOES_STEM.search(folder):
            imagery = IMAGERY.fullmatch(stem["product"])
            in_sector = not (imagery and self.sector) or self.sector[4:] == imagery[1]
            return in_sector and int(stem["channel"]) in CHANNELS
        if not (parts := GOES_FOLDER.search(folder)):
            return True
        if not parts["year"]:
            return self._may_hold_scans(parts["product"])
        first = day_start_ms(int(parts["year"]), int(parts["day"] or 1))
        first += int(parts["hour"] or 0) * HOUR_MS
        length = HOUR_MS if parts["hour"] else DAY_MS if parts["day"] else 366 * DAY_MS
        return first < self.end_ms and self.start_ms < first + length

    def _may_hold_scans(self, product: str) -> bool:
        if kind := re.fullmatch(r"ABI-(?:L1b-Rad|L2-CMIP)([FCM])?.*", product):
            return not (kind[1] and self.sector) or self.sector[4] == kind[1]
        return not re.fullmatch(r"(?:ABI-L2|GLM|EXIS|MAG|SEIS|SUVI)-.*", product)

    def shortcuts(self, folder: str) -> list[str] | None:
        parts = GOES_FOLDER.search(folder)
        if not parts or parts["year"] or self.end_ms - self.start_ms > MOST_HOURS_NAMED * HOUR_MS:
            return None
        hours = range(self.start_ms - self.start_ms % HOUR_MS, self.end_ms, HOUR_MS)
        return [f"{folder}/{datetime.fromtimestamp(ms / 1000, UTC):%Y/%j/%H}" for ms in hours]

    def delimiter(self, folder: str) -> str:
        """An hour has 16 channels. Grouped up to the satellite's name, 14 need not be listed."""
        parts = GOES_FOLDER.search(folder)
        return "_G" if parts and parts["hour"] else "/"


@dataclass(frozen=True)
class WantedRadar(Wanted):
    product: str
    days: frozenset[str]
    """As YYYYMMDD."""

    def admits(self, folder: str) -> bool:
        if not (parts := RADAR_FOLDER.search(folder)):
            return True
        if parts["product"].endswith(self.product):
            return not parts["day"] or parts["day"] in self.days
        return not folder.endswith(f"/CONUS{parts[0]}")

    def shortcuts(self, folder: str) -> list[str] | None:
        parts = RADAR_FOLDER.search(folder)
        if not parts or parts["day"] or not folder.endswith(f"/CONUS{parts[0]}"):
            return None
        return [f"{folder}/{day}" for day in sorted(self.days)]


@dataclass(frozen=True)
class WantedRain(Wanted):
    product: str
    start_ms: int
    end_ms: int
    takes_zarr = True

    def admits(self, folder: str) -> bool:
        if not (parts := RADAR_FOLDER.search(folder)):
            return True
        if not (parts["day"] and parts["product"].endswith(self.product)):
            return WantedRadar(self.product, frozenset()).admits(folder)
        first, last = (
            str(np.datetime64(min(max(ms, 0), YEAR_3000_MS) // DAY_MS, "D")).replace("-", "")
            for ms in (self.start_ms, self.end_ms)
        )
        return first <= parts["day"] <= last
