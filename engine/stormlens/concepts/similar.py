"""`concepts similar`: a case's nearest analogues, each from another event."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stormlens.archive.disk import replace_files
from stormlens.archive.folders import folder_at
from stormlens.archive.schema import time_text
from stormlens.archive.storage import PathLike, Storage, local_path
from stormlens.archive.tables import table_bytes
from stormlens.concepts.cases import of_different_events
from stormlens.concepts.names import names_of
from stormlens.concepts.parts import CONCEPTS, Part, stored_parts, times_of
from stormlens.concepts.scoring import Scoring
from stormlens.concepts.summary import Discovery, read_summary
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.jit import Array
from stormlens.nowcast.spec import MINUTE_MS
from stormlens.readers.noaa_folders import HOUR_MS
from stormlens.readers.user_tables import frame_csv_bytes
from stormlens.runtime.engine import start_engine
from stormlens.settings import Compute, Similar, parse

KM_A_DEGREE, FARTHEST_KM = 111.2, 300
NEAR_MS = 48 * HOUR_MS  # from the start of a part that may hold a time
COLUMNS = [
    "time",
    "segment",
    "concept",
    "area_km2",
    "mean_rate",
    "peak_rate",
    "latitude",
    "longitude",
]


def concepts_similar(
    discovery: PathLike,
    output: PathLike | None = None,
    applied: PathLike | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """The case, and then its analogues, nearest first. Settings: `settings.Similar`.

    With `applied`, an output of `concepts apply`, its systems can be the case or analogues too.
    """
    chosen, folder = parse(Similar, settings), folder_at(discovery)
    found = read_summary(folder)
    scoring = Scoring.of(folder, found.models)
    clusterer = scoring.models()[0]
    width = len(clusterer.encoder.mean) if chosen.space == "z" else clusterer.prototypes.shape[1]
    parts = [
        part for own in ([folder_at(applied)] if applied else []) + [folder] for part in _parts(own)
    ]
    apart = found.split.minutes * MINUTE_MS if chosen.apart is None else chosen.apart * HOUR_MS
    case, vector = _find_case(parts, scoring.key, chosen, found, width)
    taken = int(times_of(case)[0])
    with start_engine(Compute()) as engine:
        search = partial(_nearest, scoring.key, chosen, vector, taken, apart)
        table = pd.concat(engine.all(search, parts), ignore_index=True)
    order = table.sort_values(["distance", "time", "segment"]).index
    best = of_different_events(order, times_of(table), max(apart, 1), chosen.count, [taken])
    if not best:
        raise StormlensError(
            f"No system lies {apart / HOUR_MS:g} hours or more from the case. Lower apart."
        )
    table = pd.concat([case.assign(distance=np.float32(0)), table.iloc[best]], ignore_index=True)
    named = names_of(folder, len(found.concepts), scoring.key)
    table.insert(3, "name", [named.get(number, "") for number in table["concept"]])
    if output:
        _save(table, output)
    return table


def _parts(folder: Storage) -> list[Part]:
    if not (parts := stored_parts(folder)):
        raise UsageError(f"{folder.root} holds no scored systems. Check the path.")
    return parts


def _table(part: Part, key: str) -> pd.DataFrame:
    found = part.find(CONCEPTS, COLUMNS)
    if not found or not found[1].startswith(key):
        raise StormlensError(
            f"{part.storage.place(part.file(CONCEPTS))} is lost, unfinished, or of other concepts. "
            "Run the command that wrote it again."
        )
    return found[0]


def _find_case(
    parts: list[Part], key: str, settings: Similar, found: Discovery, width: int
) -> tuple[pd.DataFrame, Array]:
    time = round(settings.time.timestamp() * 1000)
    starts = np.array([part.name for part in parts], "datetime64[ms]").view(np.int64)
    near = [part for part, gap in zip(parts, abs(starts - time), strict=True) if gap < NEAR_MS]
    others = [np.empty(0, np.int64)]
    for part in near:
        table = _table(part, key)
        others.append(times_of(table))
        gaps = abs(others[-1] - time)
        if len(gaps) and gaps.min() < found.network.frame_step * MINUTE_MS / 2:
            row = _choose(table[gaps == gaps.min()], settings)
            return table.loc[[row]], part.vectors(settings.space, width, np.array([row]))[0]
    hint = f"The discovery runs from {found.first} to {found.last}"
    if len(times := np.concatenate(others)):
        hint = f"The nearest is at {time_text(times[abs(times - time).argmin()])}"
    raise UsageError(
        f"There is no rain system at {time_text(time)}: it was dry, or was not assessed. {hint}. "
        "For a scene that `concepts apply` scored, give its folder as applied."
    )


def _choose(systems: pd.DataFrame, settings: Similar) -> Any:
    if settings.segment:
        if settings.segment > len(systems):
            raise UsageError(f"The segments at that time are 1 to {len(systems)}.")
        return systems.index[settings.segment - 1]
    if not settings.at:
        return systems["area_km2"].idxmax()
    if systems["latitude"].isna().any():
        raise UsageError("This radar grid has no latitudes and longitudes. Give segment instead.")
    north = systems["latitude"] - settings.at[0]
    east = (systems["longitude"] - settings.at[1] + 180) % 360 - 180
    km = np.hypot(north, east * np.cos(np.radians(settings.at[0]))) * KM_A_DEGREE
    if km.min() > FARTHEST_KM:
        raise UsageError(
            f"The nearest system of that time is {km.min():,.0f} km away. Give at as "
            f"LATITUDE,LONGITUDE, within {FARTHEST_KM} km of its centre."
        )
    return systems.index[int(np.argmin(km))]


def _nearest(
    key: str, settings: Similar, vector: Array, taken: int, apart: float, part: Part
) -> pd.DataFrame:
    """The part's best of each scene, which is all that can be chosen."""
    table = _table(part, key)
    chunks = part.chunks(settings.space, len(vector), len(table))
    distances = [
        np.empty(0, np.float32),
        *(np.linalg.norm(some - vector, axis=1) for some in chunks),
    ]
    table = table.assign(distance=np.concatenate(distances))[abs(times_of(table) - taken) >= apart]
    return table.sort_values("distance", kind="stable").drop_duplicates("time")


def _save(table: pd.DataFrame, output: PathLike) -> None:
    if (path := local_path(output)).suffix.lower() == ".parquet":
        content = table_bytes(table)
    else:
        reals = table.select_dtypes("float32").astype(float).round(4)
        times = [time_text(time) for time in times_of(table)]
        content = frame_csv_bytes(table.assign(time=times, **dict(reals)))
    replace_files({path: content})
