"""The table of each image's predicted class, and perhaps its day or event."""

import numpy as np
import pandas as pd

from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.readers.boxes.table import IMAGE
from stormlens.readers.user_columns import Columns, UserTable, as_heading, read_columns, recoded
from stormlens.seca.terms import cleaned
from stormlens.settings import Analyze
from stormlens.verify.tables import storm_days

PREDICTED = ("predicted_label", "predicted", "prediction", "predicted_class")
BLOCKS = ("block", "event", "day", "date", "time")


def read_predictions(table: UserTable, settings: Analyze) -> pd.DataFrame:
    """image, predicted_label, and block if there is one."""
    own = read_columns(table, "a table of predictions")
    images, classes = (own.filled(own.require(names)) for names in (IMAGE, PREDICTED))
    if not len(images):
        raise UsageError(f"{own.origin} has no rows.")
    found = pd.DataFrame({"image": images, "predicted_label": classes})
    if (block := as_heading(settings.block or "")) != "none":
        unasked = own.find(BLOCKS) if settings.method != "paper" else None
        if heading := own.require([block]) if block else unasked:
            found["block"] = (
                _days(own) if heading == "time" else recoded(own.filled(heading), cleaned)
            )
    found = found.drop_duplicates()
    if (twice := found["image"].duplicated()).any():
        row = int(found.index[twice][0])
        raise own.error(row, f"{images[row]} has another prediction further up. Keep one.")
    spellings: dict[str, str] = {}
    for name in classes.categories:
        if (other := spellings.setdefault(cleaned(name), name)) != name:
            raise own.error(
                int(max((classes == one).argmax() for one in (name, other))),
                f"the classes {other!r} and {name!r} differ only in letter case or spaces. Spell "
                "them alike, or rename one.",
            )
    return found.astype(str).reset_index(drop=True)


def _days(own: Columns) -> Array:
    text = own.filled("time")
    times = pd.to_datetime(text.categories, errors="coerce", utc=True, format="ISO8601")[text.codes]
    if times.hasnans:
        row = int(times.isna().argmax())
        raise own.error(
            row, f"write the time {str(text[row])[:40]!r} as 2019-07-28T11:47, or set block."
        )
    return np.datetime_as_string(storm_days(times.tz_localize(None).to_numpy()))
