"""Lengths of time, and times counted back from now, as people write them."""

import re
from datetime import datetime, timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo, WithJsonSchema

from stormlens.settings import Time

UNITS = {
    "seconds": "s sec secs second seconds",
    "minutes": "m min mins minute minutes",
    "hours": "h hr hrs hour hours",
    "days": "d day days",
    "weeks": "w week weeks",
}
LONGEST = timedelta(days=36_500)
EVERYTHING = "all"


def duration(value: Any) -> timedelta:
    parts = re.fullmatch(r"(\d{1,8}(?:\.\d+)?)\s*([a-z]+)", str(value).strip().lower())
    for unit, spellings in UNITS.items():
        if parts and parts[2] in spellings.split():
            length = timedelta(**{unit: float(parts[1])})
            if not timedelta(0) < length <= LONGEST:
                raise ValueError("give more than nothing, and at most 100 years")
            return length
    raise ValueError('write a length of time as "90 minutes", "6 hours", "3 days" or "2 weeks"')


def in_words(length: timedelta) -> str:
    for unit, at_least in (("days", 3), ("hours", 2), ("minutes", 0)):
        if (count := length / timedelta(**{unit: 1})) >= at_least:
            break
    return f"{round(count, 1):g} {unit}"


def _counted_back(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str) or not info.context:
        return value
    now: datetime = info.context["now"]
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    words = value.strip().lower()
    if words.endswith(" ago"):
        return now - duration(words.removesuffix(" ago"))
    return {"now": now, "today": midnight, "yesterday": midnight - timedelta(1)}.get(words, value)


_TEXT = WithJsonSchema({"type": "string"})
Duration = Annotated[timedelta, BeforeValidator(duration), _TEXT]
Reach = Annotated[
    timedelta | None,
    BeforeValidator(lambda value: None if value == EVERYTHING else duration(value)),
    _TEXT,
]
JobTime = Annotated[Time, BeforeValidator(_counted_back), _TEXT]
