"""A time as people spell it. No spelling is guessed at, and none depends on the machine."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

_MONTH = r"(?:JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]*"
# Parsers alone take too much: 20190728 as seconds since 1970, or 2019-07-28+02:00 as two o'clock.
_TIME = re.compile(
    rf"""(?: (?P<iso> \d{{4}}-\d\d-\d\d | \d{{8}} | \d{{4}}-?W\d\d(?:-?\d)? )
           | (?P<spelt> \d{{4}}[-/.]\d\d?[-/.]\d\d?
                      | \d\d?[ -]{_MONTH}[ -]\d{{4}} | {_MONTH}\ \d\d?,?\ \d{{4}} ) )
    (?: (?: [T_] | ,?\ + | (?<=^\d{{8}})-? )
        (?P<clock> \d\d? (?: :?\d\d (?: :?\d\d (?:[.,]\d+)? )? )? )
        \ ? (?P<offset> [+-][\d:]+ )? )?
    (?(offset) | \ ? (?:Z|UTC|GMT)? )""",
    re.VERBOSE | re.ASCII,
)
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")


def _read(value: Any) -> Any:
    if isinstance(value, date | None):
        return value
    text = str(getattr(value, "values", value)).strip().upper()  # xarray keeps its time in values
    if parts := _TIME.fullmatch(text):
        clock = re.sub(r"^(?=\d:)", "0", parts["clock"] or "00")
        with suppress(ValueError):
            day = parts["iso"] or _iso_day(parts["spelt"])
            return datetime.fromisoformat(f"{day}T{clock}{parts['offset'] or ''}")
    doubt = "the order of day and month is never guessed, so " * bool(_YEAR_LAST.match(text))
    raise ValueError(
        f"{doubt}write a time as 2019-07-28, 2019-07-28T11:47 or 2019-07-28T11:47-05:00"
    )


def _iso_day(spelt: str) -> str:
    import pandas as pd  # slow to load, and `--help` needs these settings

    return pd.Timestamp(spelt).date().isoformat()


def _in_utc(value: datetime) -> datetime:
    if not 1900 < value.year < 3000:
        raise ValueError("the year is out of range")
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


Time = Annotated[datetime, BeforeValidator(_read), AfterValidator(_in_utc)]
