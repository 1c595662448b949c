"""The table of each image's predicted class, and perhaps its day or event."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.readers.boxes.table import IMAGE
from stormlens.readers.user_columns import Columns, UserTable, as_heading, read_columns, recoded
from stormlens.runtime.progress import log
from stormlens.seca.terms import cleaned
from stormlens.settings import Analyze
from stormlens.verify.tables import storm_days

PREDICTED = ("predicted_label", "predicted", "prediction", "predicted_class")
BLOCKS = ("block", "event", "day", "date", "time")
AFTER_MIDNIGHT = r"(?<![\d:])(?!0?0:00(?::00)?$)\d\d?:\d\d"


def read_predictions(table: UserTable, settings: Analyze) -> pd.DataFrame:
    """image, predicted_label, and block if there is one."""
    own = read_columns(table, "a table of predictions")
    images, classes = (own.filled(own.require(names)) for names in (IMAGE, PREDICTED))
    classes = recoded(classes, lambda name: unicodedata.normalize("NFC", " ".join(name.split())))
    if not len(images):
        raise UsageError(f"{own.origin} has no rows.")
    found = pd.DataFrame({"image": images, "predicted_label": classes})
    if (block := as_heading(settings.block or "")) != "none":
        unasked = own.find(BLOCKS) if settings.method != "paper" else None
        if heading := own.require([block]) if block else unasked:
            found["block"] = _blocks(own, heading)
            log.info("Rows with the same %s are shuffled together.", heading.replace("time", "day"))
    found = found.drop_duplicates()
    if (twice := found["image"].duplicated()).any():
        row = int(found.index[twice][0])
        raise own.error(row, f"{images[row]} has another prediction further up. Keep one.")
    spellings: dict[str, str] = {}
    for name in classes.categories:
        if (other := spellings.setdefault(cleaned(name), name)) != name:
            raise own.error(
                int(max((classes == one).argmax() for one in (name, other))),
                f"the classes {other!r} and {name!r} differ only in letter case or the like. "
                "Spell them alike, or rename one.",
            )
    if "block" in found and "time" in own.frame:  # a block's rows must be in the order of time
        found = found.iloc[np.argsort(_times(own, "time")[found.index], kind="stable")]
    return found.astype(str).reset_index(drop=True)


def _blocks(own: Columns, heading: str) -> Any:
    text = own.filled(heading)
    has_hours = text.categories.astype(str).str.contains(AFTER_MIDNIGHT).any()
    if heading == "time" or (heading in ("day", "date") and has_hours):
        return np.datetime_as_string(storm_days(_times(own, heading)))
    return recoded(text, cleaned)


def _times(own: Columns, heading: str) -> Array:
    text = own.filled(heading)
    times = pd.to_datetime(text.categories, errors="coerce", utc=True, format="ISO8601")[text.codes]
    if times.hasnans:
        row = int(times.isna().argmax())
        raise own.error(
            row,
            f"write the {heading} {str(text[row])[:40]!r} as 2019-07-28T11:47, or rename it.",
        )
    return np.asarray(times.tz_localize(None))
