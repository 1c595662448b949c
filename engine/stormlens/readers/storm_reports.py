"""A table of storm reports: when and where each was made."""

import re
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from stormlens.archive.storage import local_path
from stormlens.kernels.jit import Array
from stormlens.readers.user_columns import LARGEST_CSV_BYTES, Columns, UserTable, read_columns
from stormlens.readers.user_tables import read_text

KIND = "a table of storm reports"
TIMES = ("time", "time_utc", "datetime", "date_time", "timestamp", "valid", "valid_time", "utc")
LATITUDES = ("latitude", "lat", "slat", "begin_lat")
LONGITUDES = ("longitude", "lon", "long", "lng", "slon", "begin_lon")
ZONES = ("tz", "timezone", "time_zone", "cz_timezone")
PLAIN_HEADINGS = ["kind", "time", "latitude", "longitude", "magnitude"]
PLAIN_LINE = re.compile(r"\s*[^\s,;]+[ \t]+\d{12}Z?[ \t]")
COMPACT = re.compile(r"(\d{8})(\d{4}(?:\d\d)?Z?)")
DATE_AND_CLOCK = re.compile(r"(\d{4})[-/]?(\d\d?)[-/]?(\d\d?)[T ]+(\d\d?):?(\d\d\b.*|\d\d[Z\d].*)")


def read_reports(table: UserTable) -> pd.DataFrame:
    """time (UTC), latitude and longitude, and then the table's other columns."""
    columns = _plain_lines(table) or read_columns(table, KIND)
    if zone := columns.find(ZONES):
        local = ~pd.Series(columns.text(zone)).str.upper().isin(["UTC", "GMT", "Z"])
        if local.any():
            raise columns.error(
                int(local.argmax()), f"{zone} is not UTC. Convert the times, and drop it."
            )
    taken = [columns.require(names) for names in (TIMES, LATITUDES, LONGITUDES)]
    latitude, longitude = (
        _degrees(columns, *own) for own in zip(taken[1:], (90, 360), strict=True)
    )
    known = {
        "time": _times(columns, taken[0]),
        "latitude": latitude,
        "longitude": np.where(longitude > 180, longitude - 360, longitude),
    }
    others = {
        n: pd.Series(columns.text(n), dtype=str)
        for n in columns.frame.columns
        if n not in (*taken, *known)
    }
    return pd.DataFrame(known).assign(**others)


def _plain_lines(table: UserTable) -> Columns | None:
    """With no headings, as in `hail 201905052245Z 37.25 -101.28 1.0`."""
    if isinstance(table, pd.DataFrame) or (path := local_path(table)).suffix.lower() == ".parquet":
        return None
    if not PLAIN_LINE.match(text := read_text(path, KIND, LARGEST_CSV_BYTES)):
        return None
    lines = enumerate(text.splitlines(), 1)
    cells = {n: [*own.strip().split(maxsplit=4), *[""] * 4][:5] for n, own in lines if own.strip()}
    return Columns(
        str(path), KIND, "line", pd.DataFrame.from_dict(cells, "index", columns=PLAIN_HEADINGS)
    )


def _degrees(columns: Columns, heading: str, limit: int) -> Array:
    columns.filled(heading)
    values = columns.numbers(heading, is_small=True)
    if (wrong := ~(abs(values) <= limit)).any():
        row = int(wrong.argmax())
        raise columns.error(row, f"{heading} is {values[row]:g}, which is beyond {limit} degrees.")
    return values


def _times(columns: Columns, heading: str) -> Array:
    text = pd.Series(columns.filled(heading), dtype=str)
    if "date" in columns.frame:
        dates = pd.Series(columns.filled("date"), dtype=str).str.removesuffix(" 00:00:00")
        text = text.where(text.str.match(r"\d{4}[-/]|\d{8}"), dates + " " + text.str.zfill(4))
    codes, spellings = pd.factorize(text)
    times = np.array(list(map(_utc, spellings.tolist())), "datetime64[ms]")[codes]
    if (wrong := np.isnat(times)).any():
        row = int(wrong.argmax())
        advice = "Write it with the year first and a 24-hour clock in UTC, as 2019-05-05 22:45."
        raise columns.error(row, f"{heading} is {text[row][:40]!r}. {advice}")
    return times


def _utc(text: str) -> datetime | None:
    text = re.sub(r"\s*(UTC|GMT)$", "Z", text.upper())
    if compact := COMPACT.fullmatch(text):
        text = "T".join(compact.groups())
    if not (parts := DATE_AND_CLOCK.fullmatch(text)):
        return None
    year, month, day, hour, rest = parts.groups()
    seconds = re.sub(r"^(\d\d)(\d\d)", r"\1:\2", rest)
    try:
        time = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{seconds}")
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None
