"""Paths in a job file. They start at its folder, as cron and Slurm start a job anywhere."""

import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

_ON_WINDOWS = re.compile(r"[A-Za-z]:[\\/]|\\\\")


def beside_the_job(place: str, info: ValidationInfo) -> str:
    if not place.strip() or "\0" in place:
        raise ValueError("give a path or a URL")
    if re.search(r"[\b\t\n\f\r]", place):
        raise ValueError("in double quotes, a backslash changes the next letter, so write /")
    if "://" in place or not info.context:
        return place
    if _ON_WINDOWS.match(place) and os.name != "nt":
        raise ValueError("that is a drive of Windows, so give the path on this machine")
    place = os.fsdecode(place.encode())  # the same file in every locale
    if not os.path.lexists(Path(folder := info.context["folder"], place)):
        place = place.replace("\\", "/")
    return str(Path(folder, os.path.expanduser(place)))  # noqa: PTH111 (never raises)


Place = Annotated[str, AfterValidator(beside_the_job)]
Sources = Annotated[
    list[Place],
    Field(min_length=1),
    BeforeValidator(
        lambda given: [given] if isinstance(given, str) else given,
        json_schema_input_type=list[str] | str,
    ),
]
